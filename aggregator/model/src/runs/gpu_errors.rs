//! A GPU's errors as evidence: they fail a run that dies of one without a word in its log.

use gpuwatch_proto::{Cause, GpuReading, Outcome, Run, Xid, XidCause};

use super::record::{Attempt, RecordedGpuError, RunRecord};

/// A job's clean-up, reports of bad memory that was dealt with, and a change of recovery action.
const HARMLESS_XIDS: [u32; 4] = [45, 63, 92, 154];
/// How far apart the driver, the log and the list of processes may see one moment.
const SLACK_SECONDS: f64 = 15.0;
/// A job that lives this long after an error has not died of it, unless it hung.
const DYING_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, PartialEq)]
pub struct GpuError {
    gpu: u32,
    text: String,
    time: f64,
    /// The GPU is broken, so it hits every job there. An Xid alone is one job's.
    pub(super) is_fault: bool,
}

impl GpuError {
    pub fn all(gpus: &[GpuReading], now: f64) -> Vec<Self> {
        let of_gpu = |reading: &GpuReading| {
            let gpu = reading.index?;
            if let Some(fault) = &reading.fault {
                return Some(Self { gpu, text: fault.clone(), time: now, is_fault: true });
            }
            let is_harmful = |xid: &&Xid| {
                xid.cause() == XidCause::Hardware || !HARMLESS_XIDS.contains(&xid.code)
            };
            let xid = reading.xids.iter().rfind(is_harmful)?;
            let meaning = xid.meaning.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
            let text = format!("Xid {}{meaning}", xid.code);
            Some(Self { gpu, text, time: xid.time.filter(|it| it.is_finite())?, is_fault: false })
        };
        gpus.iter().filter_map(of_gpu).collect()
    }

    pub fn repeats(&self, earlier: &Self) -> bool {
        (self.gpu, &self.text) == (earlier.gpu, &earlier.text)
            && (self.is_fault || self.time == earlier.time)
    }

    /// Whether an attempt was on the GPU at the time.
    pub(super) fn hits(&self, run: &RunRecord, attempt: &Attempt) -> bool {
        run.end_time.is_none_or(|end| end > self.time - SLACK_SECONDS)
            && attempt.job.left_by.is_none()
            && attempt.job.gpus.contains(&self.gpu)
            && attempt.job.start_time() <= self.time
    }

    pub(super) fn note(&self, run: &mut RunRecord, host: &str) {
        let (text, host) = (format!("GPU {}: {}", self.gpu, self.text), Some(host.into()));
        let cause = Cause { text, outcome: Outcome::Gpu.into(), host, ..Cause::default() };
        // A fault is told again at each connection, and is no newer for that.
        if run.gpu_error.as_ref().is_none_or(|known| !known.is_fault || known.cause != cause) {
            run.gpu_error = Some(Box::new(RecordedGpuError {
                cause,
                time: self.time,
                is_fault: self.is_fault,
            }));
        }
    }
}

/// Gives an ended run its GPU's error as its outcome, if that is what it died of.
pub(super) fn blame(run: &mut Run, error: Option<&RecordedGpuError>) {
    if let Some(RecordedGpuError { cause, time, is_fault }) = error
        && run.end_time.is_some()
        && !run.outcome().is_more_than_a_status()
        && died_of(run, *time, *is_fault)
    {
        run.set_outcome(Outcome::Gpu);
        run.cause = Some(Box::new(Cause { time: Some(*time), ..cause.clone() }));
    }
}

fn died_of(run: &Run, time: f64, is_fault: bool) -> bool {
    let is_complete = run.progress.as_ref().is_some_and(|progress| progress.complete);
    let went_on = run.progress_time.map(|progress| progress > time + SLACK_SECONDS);
    let hung = is_fault && went_on == Some(false);
    !is_complete && went_on != Some(true) && (hung || run.end_time() < time + DYING_SECONDS)
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::Progress;

    use super::*;

    #[test]
    fn a_run_has_died_of_an_error_only_if_it_got_no_further() {
        for (progress_time, end_time, is_fault, complete, expected) in [
            (Some(99.0), 102.0, false, false, true),
            (None, 102.0, false, false, true),
            (Some(99.0), 102.0, true, true, false),
            (Some(120.0), 125.0, true, false, false),
            // It hung, and was killed the next day.
            (Some(99.0), 90_000.0, true, false, true),
            (Some(99.0), 90_000.0, false, false, false),
            (None, 90_000.0, true, false, false),
        ] {
            let progress = Some(Progress { complete, ..Progress::default() });
            let run = Run { progress_time, end_time: Some(end_time), progress, ..Run::default() };
            assert_eq!(died_of(&run, 100.0, is_fault), expected, "{run:?} {is_fault}");
        }
    }

    #[test]
    fn the_clean_up_after_a_kill_is_no_error() {
        let errors = |codes: &[u32]| {
            let xid = |code: &u32| Xid { code: *code, time: Some(5.0), ..Xid::default() };
            let xids = codes.iter().map(xid).collect();
            GpuError::all(&[GpuReading { index: Some(0), xids, ..GpuReading::default() }], 9.0)
        };
        assert_eq!(errors(&[45]), []);
        let expected = GpuError { gpu: 0, text: "Xid 31".into(), time: 5.0, is_fault: false };
        assert_eq!(errors(&[31, 45]), [expected]);
    }
}
