/*
 * A stand-in for `nvidia-smi --query-…=FIELDS --format=csv,noheader,nounits`, for
 * tests only. Like the real one, it formats what NVML says.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvml.h"

#define IS(name) !strcmp(field, name)

static char cell[128];

static const char *marker(int status) {
    switch (status) {
    case NVML_NOT_SUPPORTED: return "[N/A]";
    case NVML_NO_PERMISSION: return "[Insufficient Permissions]";
    case NVML_RESET_REQUIRED: return "[GPU requires reset]";
    default: return "[Unknown Error]";
    }
}

/* Fills `cell`, and returns NVML's status. */
static int read_cell(const char *field, unsigned index, device gpu, const struct process *process) {
    struct utilization rates = {0};
    struct memory memory = {0};
    struct pci pci;
    unsigned number = 0;
    u64 mask = 0;
    int status = NVML_SUCCESS;

    if (IS("uuid") || IS("gpu_uuid")) return nvmlDeviceGetUUID(gpu, cell, sizeof cell);
    if (IS("name")) return nvmlDeviceGetName(gpu, cell, sizeof cell);
    if (IS("driver_version")) return nvmlSystemGetDriverVersion(cell, sizeof cell);
    if (IS("pci.bus_id")) {
        status = nvmlDeviceGetPciInfo_v3(gpu, &pci);
        strcpy(cell, pci.bus_id);
    } else if (IS("power.draw") || IS("power.limit")) {
        status = (IS("power.draw") ? nvmlDeviceGetPowerUsage : nvmlDeviceGetPowerManagementLimit)(gpu, &number);
        sprintf(cell, "%.2f", number / 1000.0);
    } else if (IS("memory.used") || IS("memory.total")) {
        status = nvmlDeviceGetMemoryInfo_v2(gpu, &memory);
        sprintf(cell, "%llu", (IS("memory.used") ? memory.used : memory.total) >> 20);
    } else if (IS("clocks_throttle_reasons.active")) {
        status = nvmlDeviceGetCurrentClocksThrottleReasons(gpu, &mask);
        sprintf(cell, "0x%016llX", mask);
    } else {
        if (IS("index")) number = index;
        else if (IS("pid") && process) number = process->pid;
        else if (IS("used_gpu_memory") && process) number = process->memory >> 20;
        else if (IS("utilization.gpu")) status = nvmlDeviceGetUtilizationRates(gpu, &rates), number = rates.gpu;
        else if (IS("temperature.gpu")) status = nvmlDeviceGetTemperature(gpu, 0, &number);
        else if (IS("fan.speed")) status = nvmlDeviceGetFanSpeed(gpu, &number);
        else if (IS("clocks.sm")) status = nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_SM, &number);
        else if (IS("clocks.mem")) status = nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_MEMORY, &number);
        else printf("Field \"%s\" is not a valid field to query.\n\n", field), exit(2);
        sprintf(cell, "%u", number);
    }
    return status;
}

static void print_row(const char *query, unsigned index, device gpu, const struct process *process) {
    char *fields = strdup(strchr(query, '=') + 1);
    for (char *field = strtok(fields, ","); field; field = strtok(NULL, ",")) {
        int status = read_cell(field, index, gpu, process);
        printf("%s%s", field == fields ? "" : ", ", status ? marker(status) : cell);
    }
    putchar('\n');
    free(fields);
}

int main(int argc, char **argv) {
    unsigned count;
    if (argc != 3 || !strchr(argv[1], '=') || strcmp(argv[2], "--format=csv,noheader,nounits")) return 2;
    int status = nvmlDeviceGetCount_v2(&count);
    if (status == NVML_VERSION_MISMATCH) return puts("Failed to initialize NVML: Driver/library version mismatch"), status;
    if (status) return puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."), status;
    if (!count) return puts("No devices were found"), 6;

    for (unsigned index = 0; index < count; index++) {
        struct process processes[64];
        unsigned holding = 64;
        device gpu;
        if (nvmlDeviceGetHandleByIndex_v2(index, &gpu))
            printf("Unable to determine the device handle for GPU%u: 0000:%02X:00.0: Unknown Error\n", index, 0x10 + index);
        else if (!strncmp(argv[1], "--query-gpu=", 12))
            print_row(argv[1], index, gpu, NULL);
        else if (!nvmlDeviceGetComputeRunningProcesses_v3(gpu, &holding, processes))
            for (unsigned at = 0; at < holding; at++) print_row(argv[1], index, gpu, &processes[at]);
    }
    return 0;
}
