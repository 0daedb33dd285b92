//! What `nvidia-smi`'s two queries leave out. Each takes a call of its own, so it is asked seldom,
//! and the last answer is read again in between.

use std::time::Duration;

use gpuwatch_proto::{GpuProcess, GpuReading, ProcessKind};

use super::cells::{self, MAX_PROCESSES, MEBI};
use crate::gpu::{DriverCall, Output};

const PERIOD: Duration = Duration::from_secs(30);
const DEVICE_FILES: &str = "/proc/driver/nvidia/gpus/*/information";
const ALL_PROCESSES: &str = "nvidia-smi -q -d PIDS";
const REMAPPED_ROWS: &str = "nvidia-smi \
    --query-remapped-rows=gpu_uuid,remapped_rows.pending,remapped_rows.failure \
    --format=csv,noheader,nounits";
/// Of the memory that no compute process accounts for, this much can be the driver's own,
const DRIVERS_BYTES: u64 = 64 << 20;
/// and a change of this much can be a process that has come or gone.
const PROCESS_BYTES: u64 = 128 << 20;

#[derive(Default)]
pub(super) struct Extras {
    device_files: Kept,
    /// Wanted only while memory is unaccounted for.
    all_processes: Kept,
    /// Each GPU's such memory, as of its last large change.
    unlisted_bytes: Vec<u64>,
    /// Wanted only from a driver that has no such fields in its main query.
    remapped_rows: Kept,
}

/// One call's last answer.
#[derive(Default)]
struct Kept {
    is_wanted: bool,
    is_asked: bool,
    next_call: Duration,
    text: Option<String>,
}

impl Extras {
    pub fn calls(&mut self, wants_rows: bool, now: Duration) -> Vec<DriverCall> {
        (self.device_files.is_wanted, self.remapped_rows.is_wanted) = (true, wants_rows);
        let calls = [
            self.device_files.is_due(now).then_some(DriverCall::Files(DEVICE_FILES)),
            self.all_processes.is_due(now).then(|| DriverCall::words(ALL_PROCESSES)),
            self.remapped_rows.is_due(now).then(|| DriverCall::words(REMAPPED_ROWS)),
        ];
        calls.into_iter().flatten().collect()
    }

    /// Takes the answers to its calls from the start of `outputs`, and returns the rest.
    pub fn take<'a>(&mut self, mut outputs: &'a [Output]) -> &'a [Output] {
        for kept in [&mut self.device_files, &mut self.all_processes, &mut self.remapped_rows] {
            if std::mem::take(&mut kept.is_asked) {
                (kept.text, outputs) = (Some(outputs[0].text.clone()), &outputs[1..]);
            }
        }
        outputs
    }

    /// Completes the GPUs. Returns false if that takes a call that has never been made.
    pub fn complete(&mut self, gpus: &mut [GpuReading]) -> bool {
        let unlisted = Vec::from_iter(gpus.iter().map(GpuReading::unlisted_bytes));
        let processes = &mut self.all_processes;
        processes.is_wanted = unlisted.iter().any(|bytes| *bytes >= DRIVERS_BYTES);
        let is_change = |(now, before): (&u64, &u64)| now.abs_diff(*before) >= PROCESS_BYTES;
        if !processes.is_wanted
            || unlisted.len() != self.unlisted_bytes.len()
            || unlisted.iter().zip(&self.unlisted_bytes).any(is_change)
        {
            (processes.next_call, self.unlisted_bytes) = (Duration::ZERO, unlisted);
        }
        if !processes.is_wanted {
            processes.text.iter_mut().for_each(String::clear);
        }
        add_processes(gpus, processes.text());
        add_minor_numbers(gpus, self.device_files.text());
        add_remapped_rows(gpus, self.remapped_rows.text());
        !processes.is_wanted || processes.text.is_some()
    }
}

impl Kept {
    fn is_due(&mut self, now: Duration) -> bool {
        self.is_asked = self.is_wanted && now >= self.next_call;
        if self.is_asked {
            self.next_call = now + PERIOD;
        }
        self.is_asked
    }

    fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }
}

/// Under "GPU 00000000:3B:00.0" come "Process ID : 7", "Type : G" and "Used GPU Memory : 540 MiB".
fn add_processes(gpus: &mut [GpuReading], text: &str) {
    let (mut gpu, mut pid, mut kind) = (None, None, None);
    for line in text.lines() {
        // SSH-only mode loses the indentation.
        let Some((name, value)) = line.split_once(" : ") else {
            if let Some(address) = line.strip_prefix("GPU ") {
                let bus_id = cells::bus_id(address.trim());
                gpu = gpus.iter().position(|gpu| gpu.bus_id == bus_id);
            }
            continue;
        };
        match (name.trim(), value.trim()) {
            ("Process ID", value) => (pid, kind) = (cells::whole(value), None),
            ("Type", "G") => kind = Some(ProcessKind::Graphics),
            ("Type", value) if value.starts_with('M') => kind = Some(ProcessKind::MpsClient),
            ("Used GPU Memory", value) => {
                let Some(((at, pid), kind)) = gpu.zip(pid.take()).zip(kind) else { continue };
                let memory_bytes = cells::number(value, MEBI).map(|bytes| bytes as u64);
                let other =
                    GpuProcess { pid, memory_bytes, kind: kind.into(), ..GpuProcess::default() };
                if gpus[at].processes.len() < MAX_PROCESSES {
                    gpus[at].add_other_process(other);
                }
            }
            _ => {}
        }
    }
}

/// From lines such as "/proc/driver/nvidia/gpus/0000:3b:00.0/information:Device Minor: 2".
fn add_minor_numbers(gpus: &mut [GpuReading], text: &str) {
    let lines = text.lines().filter_map(|line| line.split_once("/information:Device Minor:"));
    for (directory, number) in lines {
        let bus_id = directory.rsplit('/').next().and_then(cells::bus_id);
        if let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.bus_id == bus_id) {
            gpu.minor_number = cells::whole(number.trim());
        }
    }
}

fn add_remapped_rows(gpus: &mut [GpuReading], text: &str) {
    for line in text.lines() {
        let [uuid, pending, failed] = Vec::from_iter(line.split(',').map(str::trim))[..] else {
            continue;
        };
        if let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.uuid() == uuid) {
            set_remapping(gpu, pending, failed);
        }
    }
}

/// Older drivers print 0 and 1, and newer ones No and Yes.
pub(super) fn set_remapping(gpu: &mut GpuReading, pending: &str, failed: &str) {
    let flag = |cell| match cell {
        "No" | "0" => Some(false),
        "Yes" | "1" => Some(true),
        _ => None,
    };
    if let Some((is_pending, has_failed)) = flag(pending).zip(flag(failed)) {
        gpu.set_row_remapping(is_pending, has_failed);
    }
}
