//! What an ended run has left behind: workers that live on, and GPU memory that is still held.

use gpuwatch_proto::{EventKind, GpuProcess, Run};

use crate::{
    hosts::{HostState, Leftover},
    units,
};

/// The driver may list a process for a moment after its end.
const RELEASE_SECONDS: f64 = 10.0;

pub fn note(run: &Run, state: &HostState, now: f64) -> Option<String> {
    let (end, trainer) = (run.end_time?, run.pid?);
    let was_restarted = run.events.iter().any(|event| event.kind() == EventKind::RunRestarted);
    let is_its = |it: &&Leftover| {
        let is_alike =
            it.command == run.command() && (run.start_time..=end).contains(&it.start_time);
        it.trainer.map_or(is_alike, |pid| pid == trainer || is_alike && was_restarted)
    };
    let workers = state.links.values().flat_map(|link| &link.leftovers).filter(is_its);
    let workers = Vec::from_iter(workers.map(|worker| worker.pid));
    // A forked worker holds the trainer's context, which the driver lists under the dead pid.
    let is_holder =
        |it: &&GpuProcess| workers.contains(&it.pid) || it.pid == trainer && it.user.is_none();
    let held = state.gpus().iter().filter_map(|gpu| {
        let gpu = gpu.reading.as_ref()?;
        let bytes = gpu.processes.iter().filter(is_holder).map(|it| it.memory_bytes);
        let bytes = bytes.reduce(|a, b| Some(a?.saturating_add(b?)))?;
        let amount = bytes.map(|bytes| format!("{:.1} GiB", bytes as f64 / units::GIBIBYTE));
        Some(format!("{} on GPU {}", amount.as_deref().unwrap_or("memory"), gpu.index?))
    });
    let held = held.reduce(|a, b| format!("{a} and {b}"));
    let pids = workers.iter().map(u32::to_string).reduce(|a, b| format!("{a} {b}"));
    match (pids, held) {
        (Some(pids), Some(held)) => Some(format!(
            "its workers outlived it, and still hold {held}. `kill {pids}` frees that"
        )),
        (Some(pids), None) => Some(format!("its workers outlived it. `kill {pids}` ends them")),
        (None, Some(held)) if now > end + RELEASE_SECONDS => Some(format!(
            "{held} is still held under its pid. `fuser -v /dev/nvidia*` shows by which processes"
        )),
        _ => None,
    }
}
