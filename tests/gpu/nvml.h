/* The part of NVML's interface that the stand-in library and its nvidia-smi share. */
#pragma once

enum {
    NVML_SUCCESS = 0,
    NVML_INVALID_ARGUMENT = 2,
    NVML_NOT_SUPPORTED = 3,
    NVML_NO_PERMISSION = 4,
    NVML_NOT_FOUND = 6,
    NVML_INSUFFICIENT_SIZE = 7,
    NVML_DRIVER_NOT_LOADED = 9,
    NVML_TIMEOUT = 10,
    NVML_FUNCTION_NOT_FOUND = 13,
    NVML_GPU_IS_LOST = 15,
    NVML_RESET_REQUIRED = 16,
    NVML_VERSION_MISMATCH = 18,
    NVML_ARGUMENT_VERSION_MISMATCH = 25,
    NVML_UNKNOWN = 999,
};
enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEMORY = 2, NVML_EVENT_XID = 8, NVML_MIG_SLOTS = 7 };
enum { NVML_FIELD_RECOVERY_ACTION = 230, NVML_VALUE_UNSIGNED = 1 };

typedef struct gpu *device;
typedef unsigned long long u64;

struct utilization { unsigned gpu, memory; };
struct memory { unsigned version; u64 total, reserved, free, used; };
struct process { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; };
struct field { unsigned id, scope; long long time, latency; unsigned type, status; u64 value; };
struct pci { char legacy_id[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; };

int nvmlInit_v2(void);
int nvmlSystemGetDriverVersion(char *text, unsigned size);
int nvmlDeviceGetCount_v2(unsigned *count);
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu);
int nvmlDeviceGetName(device gpu, char *text, unsigned size);
int nvmlDeviceGetUUID(device gpu, char *text, unsigned size);
int nvmlDeviceGetPciInfo_v3(device gpu, struct pci *pci);
int nvmlDeviceGetUtilizationRates(device gpu, struct utilization *rates);
int nvmlDeviceGetPowerUsage(device gpu, unsigned *milliwatts);
int nvmlDeviceGetPowerManagementLimit(device gpu, unsigned *milliwatts);
int nvmlDeviceGetFanSpeed(device gpu, unsigned *percent);
int nvmlDeviceGetClockInfo(device gpu, int clock, unsigned *mhz);
int nvmlDeviceGetTotalEccErrors(device gpu, int uncorrected, int counter, u64 *count);
int nvmlDeviceGetMigMode(device gpu, unsigned *current, unsigned *pending);
int nvmlDeviceGetMigDeviceHandleByIndex(device gpu, unsigned slot, device *instance);

/* Not NVML's: the real nvidia-smi is built for its own driver, and so always has the right calls. */
int stand_in_driver_is_before(unsigned major);
int stand_in_memory(device gpu, struct memory *memory);
int stand_in_figure(device gpu, const char *name, unsigned *value);
int stand_in_processes(device gpu, const char *kind, unsigned *count, struct process *list);
