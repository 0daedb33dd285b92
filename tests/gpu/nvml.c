/*
 * A stand-in for libnvidia-ml.so.1, for tests only. It answers from the file that
 * STAND_IN_GPUS names, which it reads again whenever the GPUs are counted:
 *
 *     driver 590.48.01          or "mismatch", "unloaded" or "hung"
 *     gpu util=97 used=30000    a line for each GPU; `defaults` below has the keys
 *     process 0 4021 1500       GPU, pid and MiB; listed while that pid lives
 *
 * A value may also be "n/a", "denied", "error" or "reset". "lost=1" drops a GPU off the bus.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nvml.h"

#define MIB (1ULL << 20)
#define RESERVED_MIB 479
#define MAX_GPUS 16
#define MAX_PROCESSES 64

struct gpu { unsigned index; char figures[256]; };
struct holder { unsigned gpu, pid, mib; };

static const char defaults[] = " util=0 used=0 total=81559 temp=30 power=70000 limit=700000"
                               " fan=n/a sm=345 mem=2619 throttle=1 list=0 lost=0";
static char driver[64];
static struct gpu gpus[MAX_GPUS];
static struct holder holders[MAX_PROCESSES];
static unsigned gpu_count, holder_count;

static void read_state(void) {
    const char *path = getenv("STAND_IN_GPUS");
    FILE *file = path ? fopen(path, "r") : NULL;
    char line[256];
    strcpy(driver, file ? "590.48.01" : "unloaded");
    gpu_count = holder_count = 0;
    while (file && fgets(line, sizeof line, file)) {
        struct holder holder;
        sscanf(line, "driver %63s", driver);
        if (!strncmp(line, "gpu", 3) && gpu_count < MAX_GPUS) {
            gpus[gpu_count].index = gpu_count;
            strcpy(gpus[gpu_count++].figures, line);
        }
        if (sscanf(line, "process %u %u %u", &holder.gpu, &holder.pid, &holder.mib) == 3 &&
            holder_count < MAX_PROCESSES && (kill(holder.pid, 0) == 0 || errno == EPERM))
            holders[holder_count++] = holder;
    }
    if (file) fclose(file);
}

static int load(void) {
    for (read_state(); !strcmp(driver, "hung"); read_state()) usleep(100000);
    if (!strcmp(driver, "mismatch")) return NVML_VERSION_MISMATCH;
    return strcmp(driver, "unloaded") ? NVML_SUCCESS : NVML_DRIVER_NOT_LOADED;
}

static int figure(device gpu, const char *name, unsigned *value) {
    char key[16];
    snprintf(key, sizeof key, " %s=", name);
    const char *text = strstr(gpu->figures, key);
    text = (text ? text : strstr(defaults, key)) + strlen(key);
    if (!strncmp(text, "n/a", 3)) return NVML_NOT_SUPPORTED;
    if (!strncmp(text, "denied", 6)) return NVML_NO_PERMISSION;
    if (!strncmp(text, "reset", 5)) return NVML_RESET_REQUIRED;
    return sscanf(text, "%u", value) == 1 ? NVML_SUCCESS : NVML_UNKNOWN;
}

int nvmlInit_v2(void) { return load(); }
int nvmlInitWithFlags(unsigned flags) { return load(); }
int nvmlShutdown(void) { return NVML_SUCCESS; }
const char *nvmlErrorString(int code) { return "Stand-in Error"; }

int nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, "%s", driver);
    return NVML_SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    int status = load();
    *count = gpu_count;
    return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu) {
    unsigned lost = 0;
    if (index >= gpu_count) return NVML_INVALID_ARGUMENT;
    *gpu = &gpus[index];
    figure(*gpu, "lost", &lost);
    return lost ? NVML_GPU_IS_LOST : NVML_SUCCESS;
}

int nvmlDeviceGetIndex(device gpu, unsigned *index) {
    *index = gpu->index;
    return NVML_SUCCESS;
}

int nvmlDeviceGetName(device gpu, char *text, unsigned size) {
    snprintf(text, size, "Stand-in GPU");
    return NVML_SUCCESS;
}

int nvmlDeviceGetUUID(device gpu, char *text, unsigned size) {
    snprintf(text, size, "GPU-00000000-0000-0000-0000-%012u", gpu->index);
    return NVML_SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(device gpu, struct pci *pci) {
    *pci = (struct pci){.bus = 0x10 + gpu->index};
    snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", pci->bus);
    return NVML_SUCCESS;
}

int nvmlDeviceGetUtilizationRates(device gpu, struct utilization *rates) {
    rates->memory = 0;
    return figure(gpu, "util", &rates->gpu);
}

int nvmlDeviceGetMemoryInfo_v2(device gpu, struct memory *memory) {
    unsigned used = 0, total = 0;
    int status = figure(gpu, "used", &used);
    figure(gpu, "total", &total);
    *memory = (struct memory){memory->version, total * MIB, RESERVED_MIB * MIB,
                              (total - used - RESERVED_MIB) * MIB, used * MIB};
    return status;
}

int nvmlDeviceGetTemperature(device gpu, int sensor, unsigned *celsius) { return figure(gpu, "temp", celsius); }
int nvmlDeviceGetPowerUsage(device gpu, unsigned *milliwatts) { return figure(gpu, "power", milliwatts); }
int nvmlDeviceGetPowerManagementLimit(device gpu, unsigned *milliwatts) { return figure(gpu, "limit", milliwatts); }
int nvmlDeviceGetEnforcedPowerLimit(device gpu, unsigned *milliwatts) { return figure(gpu, "limit", milliwatts); }
int nvmlDeviceGetFanSpeed(device gpu, unsigned *percent) { return figure(gpu, "fan", percent); }
int nvmlDeviceGetFanSpeed_v2(device gpu, unsigned fan, unsigned *percent) { return figure(gpu, "fan", percent); }
int nvmlDeviceGetEncoderUtilization(device gpu, unsigned *percent, unsigned *period) { return NVML_NOT_SUPPORTED; }
int nvmlDeviceGetDecoderUtilization(device gpu, unsigned *percent, unsigned *period) { return NVML_NOT_SUPPORTED; }

int nvmlDeviceGetClockInfo(device gpu, int clock, unsigned *mhz) {
    return figure(gpu, clock == NVML_CLOCK_MEMORY ? "mem" : "sm", mhz);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(device gpu, u64 *mask) {
    unsigned bits = 0;
    int status = figure(gpu, "throttle", &bits);
    *mask = bits;
    return status;
}

int nvmlDeviceGetComputeRunningProcesses_v3(device gpu, unsigned *count, struct process *list) {
    unsigned room = *count, unused;
    int status = figure(gpu, "list", &unused);
    if (status) return status;
    *count = 0;
    for (struct holder *holder = holders; holder < holders + holder_count; holder++) {
        if (holder->gpu != gpu->index) continue;
        if (*count < room) list[*count] = (struct process){holder->pid, holder->mib * MIB, ~0U, ~0U};
        ++*count;
    }
    return *count > room ? NVML_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(device gpu, unsigned *count, struct process *list) {
    *count = 0;
    return NVML_SUCCESS;
}
