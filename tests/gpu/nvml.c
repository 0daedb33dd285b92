/*
 * A stand-in for libnvidia-ml.so.1, for tests only. It answers from the file that
 * STAND_IN_GPUS names, which it reads again whenever the GPUs are counted:
 *
 *     driver 590.48.01          or "unloaded" or "hung"; an old one lacks the newer calls, and from 700 on
 *                               the deprecated ones are gone. With "mismatch", only initialising fails
 *     open /mnt/fifo            a file to open at every count, which can block in the kernel
 *     gpu util=97 used=30000    a line for each GPU; `defaults` below has the keys
 *     mig slot=2 used=300       an instance of the GPU above, with the same keys
 *     process 0 4021 1500       GPU, pid, MiB and perhaps a MIG slot; listed while that pid lives
 *     graphics 0 4022 540       the same for one that only draws, and "mps" for an MPS client
 *     xid 0 79                  GPU and code; an event, once it is added to the file
 *
 * A value may also be "n/a", "denied", "error" or "reset". "lost=1" drops a GPU off the bus,
 * and "hidden=1" keeps it from this login. In a name, "_" stands for a space. "mode" and
 * "recovery" take NVML's numbers, and "remap" is 1 while pending and 2 once failed. "serial" is
 * added to the number in the UUID, for a test whose GPUs must differ from every other test's.
 */
#include <errno.h>
#include <fcntl.h>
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

struct gpu { unsigned index, slot; int is_instance; char figures[256]; };
struct holder { unsigned gpu, pid, mib, slot; char list[16]; };
struct event { device gpu; u64 type, code; unsigned gpu_instance, compute_instance; };

static const char defaults[] = " util=0 used=0 total=81559 temp=30 power=70000 limit=700000"
                               " fan=n/a sm=345 mem=2619 throttle=1 list=0 lost=0 hidden=0"
                               " corrected=0 uncorrected=0 events=0 slot=0 name=Stand-in_GPU"
                               " mode=0 minor=n/a remap=0 recovery=0 serial=0";
static char driver[64];
static int is_mismatched;
static struct gpu gpus[MAX_GPUS], instances[MAX_GPUS][NVML_MIG_SLOTS];
static struct holder holders[MAX_PROCESSES];
static unsigned gpu_count, holder_count, subscribed_gpus, xids_seen;

static FILE *open_state(void) {
    const char *path = getenv("STAND_IN_GPUS");
    return path ? fopen(path, "r") : NULL;
}

static const char *value_in(const char *figures, const char *name) {
    char key[16];
    snprintf(key, sizeof key, " %s=", name);
    const char *text = strstr(figures, key);
    return (text ? text : strstr(defaults, key)) + strlen(key);
}

static void read_state(void) {
    FILE *file = open_state();
    char line[256], path[256];
    strcpy(driver, file ? "590.48.01" : "unloaded");
    gpu_count = holder_count = 0;
    while (file && fgets(line, sizeof line, file)) {
        struct holder holder = {0};
        sscanf(line, "driver %63s", driver);
        if (sscanf(line, "open %255s", path) == 1) close(open(path, O_RDWR));
        if (!strncmp(line, "gpu", 3) && gpu_count < MAX_GPUS) {
            for (unsigned slot = 0; slot < NVML_MIG_SLOTS; slot++) instances[gpu_count][slot].is_instance = 0;
            gpus[gpu_count].index = gpu_count;
            strcpy(gpus[gpu_count++].figures, line);
        }
        if (!strncmp(line, "mig", 3) && gpu_count) {
            unsigned slot = atoi(value_in(line, "slot")) % NVML_MIG_SLOTS;
            instances[gpu_count - 1][slot] = (struct gpu){gpu_count - 1, slot, 1, ""};
            strcpy(instances[gpu_count - 1][slot].figures, line);
        }
        if (sscanf(line, "%15s %u %u %u %u", holder.list, &holder.gpu, &holder.pid, &holder.mib, &holder.slot) >= 4 &&
            holder_count < MAX_PROCESSES && (kill(holder.pid, 0) == 0 || errno == EPERM))
            holders[holder_count++] = holder;
    }
    if (file) fclose(file);
}

static int load(void) {
    for (read_state(); !strcmp(driver, "hung"); read_state()) usleep(100000);
    if ((is_mismatched = !strcmp(driver, "mismatch"))) strcpy(driver, "590.48.01");
    return strcmp(driver, "unloaded") ? NVML_SUCCESS : NVML_DRIVER_NOT_LOADED;
}

static int figure(device gpu, const char *name, unsigned *value) {
    const char *text = value_in(gpu->figures, name);
    if (!strncmp(text, "n/a", 3)) return NVML_NOT_SUPPORTED;
    if (!strncmp(text, "denied", 6)) return NVML_NO_PERMISSION;
    if (!strncmp(text, "reset", 5)) return NVML_RESET_REQUIRED;
    return sscanf(text, "%u", value) == 1 ? NVML_SUCCESS : NVML_UNKNOWN;
}

int stand_in_driver_is_before(unsigned major) { return strtoul(driver, NULL, 10) < major; }

int nvmlInit_v2(void) {
    int status = load();
    return is_mismatched ? NVML_VERSION_MISMATCH : status;
}

int nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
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
    unsigned lost = 0, hidden = 0;
    if (index >= gpu_count) return NVML_INVALID_ARGUMENT;
    *gpu = &gpus[index];
    figure(*gpu, "lost", &lost);
    figure(*gpu, "hidden", &hidden);
    return hidden ? NVML_NO_PERMISSION : lost ? NVML_GPU_IS_LOST : NVML_SUCCESS;
}

int nvmlDeviceGetIndex(device gpu, unsigned *index) {
    *index = gpu->index;
    return NVML_SUCCESS;
}

int nvmlDeviceGetName(device gpu, char *text, unsigned size) {
    const char *name = value_in(gpu->figures, "name");
    snprintf(text, size, "%.*s", (int)strcspn(name, " \n"), name);
    for (char *space = text; (space = strchr(space, '_'));) *space = ' ';
    return NVML_SUCCESS;
}

int nvmlDeviceGetUUID(device gpu, char *text, unsigned size) {
    snprintf(text, size, "%s-%08u-0000-0000-0000-%012u", gpu->is_instance ? "MIG" : "GPU", gpu->slot,
             gpu->index + atoi(value_in(gpu->figures, "serial")));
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

int stand_in_memory(device gpu, struct memory *memory) {
    unsigned used = 0, total = 0;
    int status = figure(gpu, "used", &used);
    figure(gpu, "total", &total);
    *memory = (struct memory){memory->version, total * MIB, RESERVED_MIB * MIB,
                              (total - used - RESERVED_MIB) * MIB, used * MIB};
    return status;
}

int nvmlDeviceGetMemoryInfo_v2(device gpu, struct memory *memory) {
    return stand_in_driver_is_before(510) ? NVML_FUNCTION_NOT_FOUND : stand_in_memory(gpu, memory);
}

int nvmlDeviceGetMemoryInfo(device gpu, u64 total_free_used[3]) {
    struct memory memory = {0};
    int status = stand_in_memory(gpu, &memory);
    memcpy(total_free_used, (u64[]){memory.total, memory.free, memory.used + memory.reserved}, 3 * sizeof(u64));
    return status;
}

int nvmlDeviceGetTotalEccErrors(device gpu, int uncorrected, int counter, u64 *count) {
    unsigned errors = 0;
    int status = figure(gpu, uncorrected ? "uncorrected" : "corrected", &errors);
    *count = errors;
    return status;
}

int stand_in_figure(device gpu, const char *name, unsigned *value) { return figure(gpu, name, value); }

int nvmlDeviceGetTemperature(device gpu, int sensor, unsigned *celsius) {
    return stand_in_driver_is_before(700) ? figure(gpu, "temp", celsius) : NVML_FUNCTION_NOT_FOUND;
}

int nvmlDeviceGetTemperatureV(device gpu, unsigned version_sensor_celsius[3]) {
    if (stand_in_driver_is_before(565)) return NVML_FUNCTION_NOT_FOUND;
    if (version_sensor_celsius[0] != (12 | 1 << 24)) return NVML_ARGUMENT_VERSION_MISMATCH;
    return figure(gpu, "temp", &version_sensor_celsius[2]);
}

int nvmlDeviceGetMinorNumber(device gpu, unsigned *minor) {
    if (figure(gpu, "minor", minor)) *minor = gpu->index;
    return NVML_SUCCESS;
}

int nvmlDeviceGetRemappedRows(device gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    unsigned state = 0;
    int status = stand_in_driver_is_before(450) ? NVML_FUNCTION_NOT_FOUND : figure(gpu, "remap", &state);
    *corrected = 0, *uncorrected = state, *pending = state == 1, *failed = state == 2;
    return status;
}

int nvmlDeviceGetFieldValues(device gpu, int count, struct field *fields) {
    for (struct field *field = fields; field < fields + count; field++) {
        unsigned action = 0;
        int is_known = field->id == NVML_FIELD_RECOVERY_ACTION && !stand_in_driver_is_before(565);
        field->status = is_known ? figure(gpu, "recovery", &action) : NVML_NOT_SUPPORTED;
        field->type = NVML_VALUE_UNSIGNED, field->value = action;
    }
    return NVML_SUCCESS;
}

int nvmlDeviceGetComputeMode(device gpu, unsigned *mode) { return figure(gpu, "mode", mode); }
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

static int throttle_reasons(device gpu, u64 *mask) {
    unsigned bits = 0;
    int status = figure(gpu, "throttle", &bits);
    *mask = bits;
    return status;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(device gpu, u64 *mask) {
    return stand_in_driver_is_before(700) ? throttle_reasons(gpu, mask) : NVML_FUNCTION_NOT_FOUND;
}

int nvmlDeviceGetCurrentClocksEventReasons(device gpu, u64 *mask) {
    return stand_in_driver_is_before(535) ? NVML_FUNCTION_NOT_FOUND : throttle_reasons(gpu, mask);
}

int stand_in_processes(device gpu, const char *kind, unsigned *count, struct process *list) {
    unsigned room = *count, unused;
    int status = figure(gpu, "list", &unused);
    if (status) return status;
    *count = 0;
    for (struct holder *holder = holders; holder < holders + holder_count; holder++) {
        if (holder->gpu != gpu->index || (gpu->is_instance && holder->slot != gpu->slot)) continue;
        if (strcmp(holder->list, kind)) continue;
        if (*count < room) list[*count] = (struct process){holder->pid, holder->mib * MIB, ~0U, ~0U};
        ++*count;
    }
    return *count > room ? NVML_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

/* Writes the list as records of this size, as each version of the call has its own. */
static int records(device gpu, const char *kind, unsigned *count, char *to, size_t size) {
    struct process list[MAX_PROCESSES];
    int status = stand_in_processes(gpu, kind, count, list);
    for (unsigned at = 0; !status && at < *count; at++) {
        memset(to + at * size, 0, size);
        memcpy(to + at * size, &list[at], size < sizeof *list ? size : sizeof *list);
    }
    return status;
}

static size_t v3_record_size(void) {
    unsigned minor = 0;
    return sscanf(driver, "535.%u", &minor) == 1 && minor >= 43 && minor < 98 ? 32 : 24;
}

#define PROCESS_LISTS(name, kind)                                                                                  \
    int name(device gpu, unsigned *count, char *to) { return records(gpu, kind, count, to, 16); }                  \
    int name##_v2(device gpu, unsigned *count, char *to) {                                                         \
        return stand_in_driver_is_before(460) ? NVML_FUNCTION_NOT_FOUND : records(gpu, kind, count, to, 24);       \
    }                                                                                                              \
    int name##_v3(device gpu, unsigned *count, char *to) {                                                         \
        return stand_in_driver_is_before(510) ? NVML_FUNCTION_NOT_FOUND                                            \
                                              : records(gpu, kind, count, to, v3_record_size());                   \
    }
PROCESS_LISTS(nvmlDeviceGetComputeRunningProcesses, "process")
PROCESS_LISTS(nvmlDeviceGetGraphicsRunningProcesses, "graphics")
PROCESS_LISTS(nvmlDeviceGetMPSComputeRunningProcesses, "mps")

int nvmlDeviceGetMigDeviceHandleByIndex(device gpu, unsigned slot, device *instance) {
    *instance = &instances[gpu->index][slot];
    return (*instance)->is_instance ? NVML_SUCCESS : NVML_NOT_FOUND;
}

int nvmlDeviceGetMaxMigDeviceCount(device gpu, unsigned *count) {
    *count = NVML_MIG_SLOTS;
    return NVML_SUCCESS;
}

int nvmlDeviceGetMigMode(device gpu, unsigned *current, unsigned *pending) {
    *current = *pending = 0;
    for (unsigned slot = 0; slot < NVML_MIG_SLOTS; slot++) *current |= instances[gpu->index][slot].is_instance;
    return NVML_SUCCESS;
}

/* Whether the file has an `xid` line that has not been seen. It touches nothing that `read_state` does. */
static int next_xid(unsigned *index, unsigned *code) {
    FILE *file = open_state();
    char line[256];
    unsigned count = 0;
    while (file && count <= xids_seen && fgets(line, sizeof line, file))
        count += sscanf(line, "xid %u %u", index, code) == 2;
    if (file) fclose(file);
    return count > xids_seen && ++xids_seen;
}

/* Earlier events are not replayed. */
int nvmlEventSetCreate(void **set) {
    for (unsigned index, code; next_xid(&index, &code);) continue;
    *set = &subscribed_gpus;
    subscribed_gpus = 0;
    return NVML_SUCCESS;
}

int nvmlEventSetFree(void *set) { return NVML_SUCCESS; }

int nvmlDeviceRegisterEvents(device gpu, u64 types, void *set) {
    unsigned unused;
    int status = figure(gpu, "events", &unused);
    if (!status && types & NVML_EVENT_XID) subscribed_gpus |= 1u << gpu->index;
    return status;
}

int nvmlEventSetWait_v2(void *set, struct event *event, unsigned milliseconds) {
    for (unsigned waited = 0, index, code; waited < milliseconds; waited += 1000, sleep(1))
        while (next_xid(&index, &code))
            if (subscribed_gpus >> index & 1)
                return *event = (struct event){&gpus[index], NVML_EVENT_XID, code, ~0U, ~0U}, NVML_SUCCESS;
    return NVML_TIMEOUT;
}
