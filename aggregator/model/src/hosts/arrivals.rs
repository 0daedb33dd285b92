//! Which GPUs have a job that has just started. While it loads its data, it holds only a context.

use gpuwatch_core::gpu::free::has_hidden_process;
use gpuwatch_proto::{Figure, GpuProcess, GpuReading};

const NEW_SECONDS: f64 = 300.0;

/// The processes that tell no start time, each with when it was first seen.
#[derive(Default)]
pub struct Arrivals {
    seen: Vec<(NewProcess, f64)>,
    has_read: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct NewProcess {
    gpu: Option<u32>,
    /// `None` for one that shows only by its memory.
    pid: Option<u32>,
}

impl Arrivals {
    pub fn read(&mut self, gpus: &[GpuReading], now: f64) {
        if gpus.is_empty() {
            return;
        }
        let before = std::mem::take(&mut self.seen);
        for gpu in gpus {
            if gpu.gap(Figure::Processes).is_some() {
                self.seen.extend(before.iter().filter(|(arrival, _)| arrival.gpu == gpu.index));
                continue;
            }
            let undated = jobs(gpu).filter(|it| it.start_time.is_none()).map(|it| Some(it.pid));
            for pid in undated.chain(has_hidden_process(gpu).then_some(None)) {
                let arrival = NewProcess { gpu: gpu.index, pid };
                // Memory that was in use from the first may be a desktop's, outside the container.
                let first_seen = if pid.is_some() || self.has_read { now } else { f64::MIN };
                let known = before.iter().find(|(known, _)| *known == arrival);
                self.seen.push(known.copied().unwrap_or((arrival, first_seen)));
            }
        }
        self.has_read = true;
    }

    pub fn has_newcomer(&self, gpu: &GpuReading, now: f64) -> bool {
        let first_seen = self.seen.iter().filter(|(it, _)| it.gpu == gpu.index).map(|it| it.1);
        let mut starts = jobs(gpu).filter_map(|process| process.start_time).chain(first_seen);
        starts.any(|start| now - start < NEW_SECONDS)
    }
}

fn jobs(gpu: &GpuReading) -> impl Iterator<Item = &GpuProcess> {
    gpu.job_processes().filter(|process| process.computes())
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::ProcessKind::{self, *};

    use super::*;

    fn with(kind: ProcessKind, start_time: Option<f64>) -> GpuReading {
        let process = GpuProcess { pid: 7, kind: kind.into(), start_time, ..Default::default() };
        GpuReading { processes: vec![process], ..GpuReading::default() }
    }

    /// Whether the GPU has a newcomer at each reading.
    fn follow<const N: usize>(readings: [(f64, GpuReading); N]) -> [bool; N] {
        let mut arrivals = Arrivals::default();
        readings.map(|(now, gpu)| {
            arrivals.read(std::slice::from_ref(&gpu), now);
            arrivals.has_newcomer(&gpu, now)
        })
    }

    #[test]
    fn only_a_process_that_computes_is_new_and_for_five_minutes() {
        let kinds = [Compute, MpsClient, Unspecified, Graphics, Display, MpsServer];
        let are_new = follow(kinds.map(|kind| (1299.0, with(kind, Some(1000.0)))));
        assert_eq!(are_new, [true, true, true, false, false, false]);
        assert_eq!(follow([(1300.0, with(Compute, Some(1000.0)))]), [false]);
    }

    #[test]
    fn a_process_of_unknown_age_is_counted_from_when_it_was_first_seen() {
        let (undated, unread) = (|| with(Compute, None), GpuReading::default().without_figures());
        let readings = [(0.0, undated()), (299.0, undated()), (300.0, unread), (301.0, undated())];
        assert_eq!(follow(readings), [true, true, false, false]);
    }

    #[test]
    fn in_a_container_memory_that_appears_is_a_new_process() {
        let using = |mib: u64| GpuReading {
            may_hide_processes: true,
            memory_used_bytes: Some(mib << 20),
            ..GpuReading::default()
        };
        let readings = [(0.0, using(500)), (1.0, using(4)), (2.0, using(524)), (302.0, using(524))];
        assert_eq!(follow(readings), [false, false, true, false]);
    }
}
