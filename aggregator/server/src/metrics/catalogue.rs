//! Every metric's name, type and meaning.

#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub name: &'static str,
    pub kind: &'static str,
    pub help: &'static str,
}

macro_rules! catalogue {
    ($($constant:ident: $kind:ident $name:literal $help:literal;)*) => {
        $(pub const $constant: Metric = Metric { name: $name, kind: stringify!($kind), help: $help };)*

        #[cfg(test)]
        pub const ALL: &[Metric] = &[$($constant),*];
    };
}

catalogue! {
    HOST_INFO: gauge "gpuwatch_host_info" "How the host is read.";
    HOST_LABEL: gauge "gpuwatch_host_label" "A group that the host is in.";
    HOST_UP: gauge "gpuwatch_host_up" "Whether the host's readings are current.";
    HOST_PAUSED: gauge "gpuwatch_host_paused" "Whether the host's GPUs are left alone.";
    HOST_READ: gauge "gpuwatch_host_last_reading_timestamp_seconds" "When its last reading arrived.";
    HOST_CPU: gauge "gpuwatch_host_cpu_utilization_ratio" "How busy the cores are. 1 is all of them.";
    HOST_CPUS: gauge "gpuwatch_host_cpus" "The number of cores.";
    HOST_MEMORY_USED: gauge "gpuwatch_host_memory_used_bytes" "Memory that is not available.";
    HOST_MEMORY_TOTAL: gauge "gpuwatch_host_memory_total_bytes" "The host's memory.";
    HOST_SWAP_USED: gauge "gpuwatch_host_swap_used_bytes" "Swap in use.";
    HOST_SWAP_TOTAL: gauge "gpuwatch_host_swap_total_bytes" "The host's swap.";
    HOST_LOAD1: gauge "gpuwatch_host_load1" "The load average over a minute.";
    HOST_LOAD5: gauge "gpuwatch_host_load5" "The load average over 5 minutes.";
    HOST_LOAD15: gauge "gpuwatch_host_load15" "The load average over 15 minutes.";
    HOST_RECEIVED: gauge "gpuwatch_host_network_received_bytes_per_second" "Traffic in.";
    HOST_SENT: gauge "gpuwatch_host_network_sent_bytes_per_second" "Traffic out.";
    DISK_USED: gauge "gpuwatch_host_disk_used_bytes" "Space in use.";
    DISK_AVAILABLE: gauge "gpuwatch_host_disk_available_bytes" "What can still be written without root.";
    DISK_TOTAL: gauge "gpuwatch_host_disk_total_bytes" "The filesystem's size.";

    GPU_INFO: gauge "gpuwatch_gpu_info" "What the GPU is.";
    GPU_STATE: gauge "gpuwatch_gpu_state" "The GPU's present state, such as free or busy.";
    GPU_UTILIZATION: gauge "gpuwatch_gpu_utilization_ratio" "The share of the time that a kernel ran.";
    GPU_MEMORY_USED: gauge "gpuwatch_gpu_memory_used_bytes" "GPU memory in use.";
    GPU_MEMORY_TOTAL: gauge "gpuwatch_gpu_memory_total_bytes" "The GPU's memory.";
    GPU_TEMPERATURE: gauge "gpuwatch_gpu_temperature_celsius" "The GPU's temperature.";
    GPU_POWER: gauge "gpuwatch_gpu_power_watts" "The power that the GPU draws.";
    GPU_POWER_LIMIT: gauge "gpuwatch_gpu_power_limit_watts" "The power that it may draw.";
    GPU_FAN: gauge "gpuwatch_gpu_fan_speed_ratio" "The fan's speed. 1 is full.";
    GPU_SM_CLOCK: gauge "gpuwatch_gpu_sm_clock_hertz" "The cores' clock.";
    GPU_MEMORY_CLOCK: gauge "gpuwatch_gpu_memory_clock_hertz" "The memory's clock.";
    GPU_THROTTLED: gauge "gpuwatch_gpu_throttled" "A reason why the clocks are held down.";
    GPU_PROCESSES: gauge "gpuwatch_gpu_processes" "The number of processes, without display servers and MPS servers.";
    GPU_ECC: counter "gpuwatch_gpu_ecc_errors_total" "Memory errors since the GPU was reset.";
    GPU_XIDS: counter "gpuwatch_gpu_xid_errors_total" "Errors of NVIDIA's driver while it was watched.";
    MIG_MEMORY_USED: gauge "gpuwatch_gpu_mig_memory_used_bytes" "Memory in use in a MIG instance.";
    MIG_MEMORY_TOTAL: gauge "gpuwatch_gpu_mig_memory_total_bytes" "A MIG instance's memory.";
    OWNER_PROCESSES: gauge "gpuwatch_gpu_owner_processes" "A user's processes on the GPU.";
    OWNER_MEMORY: gauge "gpuwatch_gpu_owner_memory_bytes" "The GPU memory that a user holds.";

    RUN_STATE: gauge "gpuwatch_run_state" "The run's present state, and what its log shows.";
    RUN_GPU: gauge "gpuwatch_run_gpu" "A GPU that the run is using.";
    RUN_START: gauge "gpuwatch_run_start_timestamp_seconds" "When the run started.";
    RUN_END: gauge "gpuwatch_run_end_timestamp_seconds" "When the run ended.";
    RUN_PROGRESS: gauge "gpuwatch_run_progress" "How far the outermost loop has come.";
    RUN_TARGET: gauge "gpuwatch_run_progress_target" "Where the outermost loop ends.";
    RUN_REMAINING: gauge "gpuwatch_run_remaining_seconds" "The time left, at the present pace.";
    RUN_STEP: gauge "gpuwatch_run_step" "The highest step among the curves' newest points.";
    RUN_VALUE: gauge "gpuwatch_run_value" "The newest point of a curve.";

    BUILD_INFO: gauge "gpuwatch_build_info" "The aggregator's version.";
    HOSTS: gauge "gpuwatch_hosts" "The number of hosts that this aggregator watches.";
    FLEET_DELAY: gauge "gpuwatch_fleet_delay_seconds" "How long the fleet's task took to answer.";
    STORAGE_UP: gauge "gpuwatch_storage_up" "Whether the database is being written.";
    OMITTED: gauge "gpuwatch_omitted_items" "Owners, runs and curves that are over their limits.";
    PROCESS_CPU: counter "process_cpu_seconds_total" "Processor time that the aggregator has used.";
    PROCESS_MEMORY: gauge "process_resident_memory_bytes" "The aggregator's resident memory.";
    PROCESS_FILES: gauge "process_open_fds" "The aggregator's open files.";
    PROCESS_FILE_LIMIT: gauge "process_max_fds" "How many files it may open.";
    PROCESS_START: gauge "process_start_time_seconds" "When the aggregator started.";
    WRITE_SENT: counter "gpuwatch_remote_write_sent_samples_total" "Samples that the receiver took.";
    WRITE_DROPPED: counter "gpuwatch_remote_write_dropped_samples_total" "Samples that were given up.";
    WRITE_RETRIES: counter "gpuwatch_remote_write_retries_total" "Requests that had to be sent again.";
    WRITE_QUEUED: gauge "gpuwatch_remote_write_queue_bytes" "What waits to be sent.";
    WRITE_CAPACITY: gauge "gpuwatch_remote_write_queue_limit_bytes" "What may wait to be sent.";

    DCGM_UTILIZATION: gauge "DCGM_FI_DEV_GPU_UTIL" "Utilisation, from 0 to 100.";
    DCGM_USED: gauge "DCGM_FI_DEV_FB_USED" "GPU memory in use, in MiB.";
    DCGM_FREE: gauge "DCGM_FI_DEV_FB_FREE" "The total memory less that in use, in MiB.";
    DCGM_TOTAL: gauge "DCGM_FI_DEV_FB_TOTAL" "The GPU's memory, in MiB.";
    DCGM_TEMPERATURE: gauge "DCGM_FI_DEV_GPU_TEMP" "The temperature, in degrees Celsius.";
    DCGM_POWER: gauge "DCGM_FI_DEV_POWER_USAGE" "The power drawn, in watts.";
    DCGM_POWER_LIMIT: gauge "DCGM_FI_DEV_POWER_MGMT_LIMIT" "The power limit, in watts.";
    DCGM_FAN: gauge "DCGM_FI_DEV_FAN_SPEED" "The fan's speed, from 0 to 100.";
    DCGM_SM_CLOCK: gauge "DCGM_FI_DEV_SM_CLOCK" "The cores' clock, in MHz.";
    DCGM_MEMORY_CLOCK: gauge "DCGM_FI_DEV_MEM_CLOCK" "The memory's clock, in MHz.";
    DCGM_XID: gauge "DCGM_FI_DEV_XID_ERRORS" "The code of the latest Xid, or 0 if there was none.";
    DCGM_CORRECTED: counter "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL" "Corrected memory errors.";
    DCGM_UNCORRECTED: counter "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL" "Uncorrected memory errors.";
}
