//! Which of a host's jobs are using the processor.

use std::collections::HashMap;

use gpuwatch_proto::JobWork;

/// Of one core. Watchdogs and launchers that only poll use less.
const BUSY_TICKS_PER_SECOND: f64 = 10.0;
const LEAST_CPU_SECONDS: f64 = 1.0;

/// By their launchers' pids.
#[derive(Default)]
pub struct CpuMeter {
    time: f64,
    jobs: HashMap<u32, (u64, Option<bool>)>,
}

impl CpuMeter {
    pub fn read(&mut self, jobs: &[JobWork], now: f64) {
        let seconds = now - self.time;
        if (0.0..LEAST_CPU_SECONDS).contains(&seconds) {
            return;
        }
        // The count falls when a process ends, which is a sign of life too.
        let is_busy = |job: &JobWork| {
            let used = job.cpu_ticks.checked_sub(self.jobs.get(&job.pid)?.0);
            Some(used.is_none_or(|ticks| ticks as f64 >= BUSY_TICKS_PER_SECOND * seconds))
        };
        self.jobs = jobs.iter().map(|job| (job.pid, (job.cpu_ticks, is_busy(job)))).collect();
        self.time = now;
    }

    pub fn is_busy(&self, pid: u32) -> Option<bool> {
        self.jobs.get(&pid)?.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_busy_from_a_tenth_of_a_core() {
        let mut meter = CpuMeter::default();
        let seen = [(10.0, 500), (10.5, 600), (12.0, 600), (14.0, 619), (16.0, 640), (18.0, 9)]
            .map(|(now, cpu_ticks)| {
                meter.read(&[JobWork { pid: 7, cpu_ticks }], now);
                meter.is_busy(7)
            });
        assert_eq!(seen, [None, None, Some(true), Some(false), Some(true), Some(true)]);
    }
}
