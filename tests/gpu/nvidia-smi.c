/*
 * A stand-in for `nvidia-smi --query-…=FIELDS [-i INDEX] --format=csv,noheader,nounits`,
 * `nvidia-smi -L`, `nvidia-smi -q -d PIDS` and the MIG rows of plain `nvidia-smi`, for tests only. Like the real
 * one, it formats what NVML says.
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

static void refuse(const char *field) {
    printf("Field \"%s\" is not a valid field to query.\n\n", field);
    exit(2);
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
        status = stand_in_memory(gpu, &memory);
        sprintf(cell, "%llu", (IS("memory.used") ? memory.used : memory.total) >> 20);
    } else if (IS("clocks_throttle_reasons.active") || IS("clocks_event_reasons.active")) {
        status = stand_in_figure(gpu, "throttle", &number);
        sprintf(cell, "0x%016X", number);
    } else if (IS("compute_mode")) {
        status = stand_in_figure(gpu, "mode", &number);
        strcpy(cell, (const char *[]){"Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"}[number]);
    } else if (IS("remapped_rows.pending") || IS("remapped_rows.failure")) {
        status = stand_in_driver_is_before(450) ? NVML_NOT_SUPPORTED : stand_in_figure(gpu, "remap", &number);
        strcpy(cell, number == (IS("remapped_rows.pending") ? 1u : 2u) ? "Yes" : "No");
    } else if (IS("gpu_recovery_action")) {
        status = stand_in_figure(gpu, "recovery", &number);
        strcpy(cell, (const char *[]){"None", "Reset", "Reboot", "Drain P2P", "Drain and Reset"}[number]);
    } else if (IS("ecc.errors.corrected.volatile.total") || IS("ecc.errors.uncorrected.volatile.total")) {
        status = nvmlDeviceGetTotalEccErrors(gpu, !!strstr(field, "uncorrected"), 0, &mask);
        sprintf(cell, "%llu", mask);
    } else if (IS("mig.mode.current")) {
        status = nvmlDeviceGetMigMode(gpu, &number, &rates.gpu);
        strcpy(cell, number ? "Enabled" : "Disabled");
    } else {
        if (IS("index")) number = index;
        else if (IS("pid") && process) number = process->pid;
        else if (IS("used_gpu_memory") && process) number = process->memory >> 20;
        else if (IS("utilization.gpu")) status = nvmlDeviceGetUtilizationRates(gpu, &rates), number = rates.gpu;
        else if (IS("temperature.gpu")) status = stand_in_figure(gpu, "temp", &number);
        else if (IS("fan.speed")) status = nvmlDeviceGetFanSpeed(gpu, &number);
        else if (IS("clocks.sm")) status = nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_SM, &number);
        else if (IS("clocks.mem")) status = nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_MEMORY, &number);
        else refuse(field);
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

static void print_names(unsigned index, device gpu) {
    char name[96], uuid[96];
    nvmlDeviceGetName(gpu, name, sizeof name), nvmlDeviceGetUUID(gpu, uuid, sizeof uuid);
    printf("GPU %u: %s (UUID: %s)\n", index, name, uuid);
    for (unsigned slot = 0; slot < NVML_MIG_SLOTS; slot++) {
        device instance;
        if (nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot, &instance)) continue;
        nvmlDeviceGetName(instance, name, sizeof name), nvmlDeviceGetUUID(instance, uuid, sizeof uuid);
        printf("  %-15s Device %2u: (UUID: %s)\n", strstr(name, "MIG "), slot, uuid);
    }
}

static void print_instances(unsigned index, device gpu) {
    for (unsigned slot = 0; slot < NVML_MIG_SLOTS; slot++) {
        struct process list[64];
        struct memory memory = {0};
        unsigned count = 64, id = slot + 3;
        device instance;
        if (nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot, &instance)) continue;
        stand_in_memory(instance, &memory), stand_in_processes(instance, "process", &count, list);
        printf("|  %u  %2u   0   %u  | %6lluMiB / %5lluMiB | 14  0 |\n", index, id, slot, memory.used >> 20, memory.total >> 20);
        for (unsigned at = 0; at < count; at++)
            printf("|    %u   %2u    0  %8u   C   python3   %lluMiB |\n", index, id, list[at].pid, list[at].memory >> 20);
    }
}

static void print_all_processes(unsigned index, device gpu) {
    const char *lists[][2] = {{"process", "C"}, {"graphics", "G"}, {"mps", "M+C"}};
    printf("\nGPU 00000000:%02X:00.0\n    Processes\n", 0x10 + index);
    for (unsigned kind = 0; kind < 3; kind++) {
        struct process list[64];
        unsigned count = 64;
        if (stand_in_processes(gpu, lists[kind][0], &count, list)) continue;
        for (unsigned at = 0; at < count; at++)
            printf("        GPU instance ID  : N/A\n        Process ID       : %u\n            Type         : %s\n"
                   "            Name         : a : b\n            Used GPU Memory : %llu MiB\n",
                   list[at].pid, lists[kind][1], list[at].memory >> 20);
    }
}

/* A driver refuses the first field of `--query-gpu` that it does not know. */
static void check_fields(const char *query) {
    const struct { const char *name; unsigned since, until; } fields[] = {
        {"clocks_throttle_reasons.active", 0, 700}, {"clocks_event_reasons.active", 535, ~0U},
        {"mig.mode.current", 450, ~0U}, {"remapped_rows.pending", 550, ~0U},
        {"remapped_rows.failure", 550, ~0U}, {"gpu_recovery_action", 565, ~0U},
    };
    for (unsigned at = 0; at < sizeof fields / sizeof *fields; at++)
        if (strstr(query, fields[at].name) &&
            (stand_in_driver_is_before(fields[at].since) || !stand_in_driver_is_before(fields[at].until)))
            refuse(fields[at].name);
}

static void print_gpu(const char *query, unsigned index, device gpu) {
    struct process processes[64];
    unsigned holding = 64;
    if (!query) print_instances(index, gpu);
    else if (!strcmp(query, "-L")) print_names(index, gpu);
    else if (!strcmp(query, "-q")) print_all_processes(index, gpu);
    else if (strncmp(query, "--query-compute-apps=", 21)) print_row(query, index, gpu, NULL);
    else if (!stand_in_processes(gpu, "process", &holding, processes))
        for (unsigned at = 0; at < holding; at++) print_row(query, index, gpu, &processes[at]);
}

int main(int argc, char **argv) {
    unsigned first = 0, end, visible = 0;
    int is_list = argc == 1 || (argc == 2 && !strcmp(argv[1], "-L")) || (argc == 4 && !strcmp(argv[3], "PIDS"));
    int is_single = argc == 5 && !strcmp(argv[2], "-i");
    if (!is_list && ((argc != 3 && !is_single) || strcmp(argv[argc - 1], "--format=csv,noheader,nounits"))) return 2;
    int status = nvmlInit_v2();
    if (!status) status = nvmlDeviceGetCount_v2(&end);
    if (status == NVML_VERSION_MISMATCH) return puts("Failed to initialize NVML: Driver/library version mismatch"), status;
    if (status) return puts("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."), status;
    if (!is_list && !strncmp(argv[1], "--query-gpu=", 12)) check_fields(argv[1]);
    if (is_single) first = atoi(argv[3]), end = first < end ? first + 1 : 0;

    device gpu;
    for (unsigned index = first; index < end; index++) {
        /* An older driver gives up at a lost GPU, and does not say its index. */
        if (nvmlDeviceGetHandleByIndex_v2(index, &gpu) != NVML_GPU_IS_LOST || !stand_in_driver_is_before(550)) continue;
        printf("Unable to determine the device handle for GPU0000:%02X:00.0: Unknown Error\n", 0x10 + index);
        return NVML_GPU_IS_LOST;
    }
    for (unsigned index = first; index < end; index++) {
        status = nvmlDeviceGetHandleByIndex_v2(index, &gpu);
        visible += status != NVML_NO_PERMISSION;
        if (status == NVML_GPU_IS_LOST)
            printf("Unable to determine the device handle for GPU%u: 0000:%02X:00.0: Unknown Error\n", index, 0x10 + index);
        else if (!status)
            print_gpu(argv[1], index, gpu);
    }
    return visible ? 0 : (puts("No devices were found"), 6);
}
