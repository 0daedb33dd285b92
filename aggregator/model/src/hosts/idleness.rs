//! How long each GPU has been without work.

use std::collections::BTreeMap;

use gpuwatch_proto::{Gpu, GpuReading, GpuState};

use crate::history::{IdlePeriod, is_occupied};

/// A gap in the readings that is longer than this and an interval starts the count again.
/// A restart of the server is shorter.
const LONGEST_GAP_SECONDS: f64 = 120.0;

/// By the GPU's id, with the processes that it last had.
#[derive(Default)]
pub struct Idleness(BTreeMap<String, (IdlePeriod, Vec<u32>)>);

impl Idleness {
    /// Takes up where the last server left off.
    pub fn restore(&mut self, gpu: String, period: IdlePeriod) {
        self.0.entry(gpu).or_insert((period, Vec::new()));
    }

    /// Sets each `idle_since` from a reading at `time`. To give the same one again changes nothing.
    pub fn read(&mut self, gpus: &mut [Gpu], time: f64, interval: f64) {
        self.0.retain(|_, (period, _)| time - period.last_seen <= LONGEST_GAP_SECONDS + interval);
        for gpu in gpus {
            gpu.idle_since = self.period(gpu, time);
        }
    }

    /// For a GPU that is in use, though its figures do not show it.
    pub fn restart(&mut self, gpu: &mut Gpu) {
        gpu.idle_since = None;
        gpu.reading.as_ref().and_then(GpuReading::id).and_then(|id| self.0.remove(&*id));
    }

    fn period(&mut self, gpu: &Gpu, time: f64) -> Option<f64> {
        let reading = gpu.reading.as_ref().filter(|_| gpu.state() != GpuState::Unknown)?;
        let (id, is_occupied) = (reading.id()?, is_occupied(gpu));
        let before = self.0.remove(&*id);
        let is_idle = gpu.state() == GpuState::Free || is_occupied && gpu.working == Some(false);
        is_idle.then_some(())?;
        // A small process may outlast every owner, so the largest stands for the owner.
        let largest = reading.job_processes().max_by_key(|process| process.memory_bytes);
        let goes_on = |(period, earlier): &(IdlePeriod, Vec<u32>)| {
            let has_changed_hands =
                !earlier.is_empty() && largest.is_some_and(|it| !earlier.contains(&it.pid));
            period.is_occupied == is_occupied && !(is_occupied && has_changed_hands)
        };
        let (since, earlier) = before
            .filter(goes_on)
            .map_or((time, Vec::new()), |(period, pids)| (period.since.min(time), pids));
        let pids = largest.map_or(earlier, |_| reading.processes.iter().map(|it| it.pid).collect());
        self.0.insert(id.into(), (IdlePeriod { since, last_seen: time, is_occupied }, pids));
        Some(since)
    }
}

#[cfg(test)]
mod tests {
    use GpuState::*;
    use gpuwatch_proto::GpuProcess;

    use super::*;

    fn since(
        idleness: &mut Idleness,
        time: f64,
        (state, working, pid): (GpuState, bool, u32),
    ) -> Option<f64> {
        // Pid 1 is always there. With 0, the processes could not be listed.
        let process =
            |pid: u32| GpuProcess { pid, memory_bytes: Some(pid.into()), ..GpuProcess::default() };
        let processes = if pid == 0 { Vec::new() } else { vec![process(pid), process(1)] };
        let reading = Some(GpuReading { index: Some(0), processes, ..GpuReading::default() });
        let mut gpus =
            [Gpu { state: state.into(), working: Some(working), reading, ..Gpu::default() }];
        idleness.read(&mut gpus, time, 1.0);
        gpus[0].idle_since
    }

    #[test]
    fn the_count_starts_again_at_work_a_new_owner_or_a_long_gap() {
        let mut idleness = Idleness::default();
        for (time, reading, expected) in [
            (0.0, (Free, false, 1), Some(0.0)),
            (50.0, (Free, false, 2), Some(0.0)),
            (60.0, (Busy, false, 2), Some(60.0)),
            (70.0, (Unknown, false, 2), None),
            (170.0, (Busy, false, 2), Some(60.0)),
            (171.0, (Busy, true, 2), None),
            (172.0, (Busy, false, 2), Some(172.0)),
            (172.5, (Busy, false, 0), Some(172.0)),
            (173.0, (Busy, false, 3), Some(173.0)),
            (300.0, (Busy, false, 3), Some(300.0)),
            (301.0, (Broken, false, 3), None),
            (302.0, (Busy, false, 3), Some(302.0)),
        ] {
            assert_eq!(since(&mut idleness, time, reading), expected, "at {time}");
        }
    }

    #[test]
    fn a_saved_period_goes_on_only_after_a_short_restart() {
        for (time, expected) in [(1100.0, 5.0), (1200.0, 1200.0)] {
            let mut idleness = Idleness::default();
            idleness.restore(
                "0".into(),
                IdlePeriod { since: 5.0, last_seen: 1000.0, is_occupied: true },
            );
            assert_eq!(since(&mut idleness, time, (Busy, false, 1)), Some(expected));
        }
    }
}
