//! The samples of a host's runs. A curve gives only its newest value, since its points' times come
//! from logs and can be older than a receiver accepts.

use std::cmp::Reverse;

use gpuwatch_proto::{Host, Run, RunState, Word};

use super::{
    catalogue::*,
    samples::{Labels, Printed, Samples},
};

pub const MAX_RUNS: usize = 64;
pub const MAX_CURVES: usize = 64;
const MAX_GPUS: usize = 128;
/// Long enough for any scraper to see how a run ended, and for an alert to fire on that.
pub const LINGER_SECONDS: f64 = 300.0;

/// `runs` are the host's own, oldest first.
pub fn add(samples: &mut Samples, host: &Host, runs: &[Run], now: f64) {
    let is_recent = |run: &&Run| run.end_time.is_none_or(|end| now - end < LINGER_SECONDS);
    let mut runs: Vec<&Run> = runs.iter().rev().filter(is_recent).collect();
    runs.sort_by_key(|run| (run.end_time.is_some(), run.state() == RunState::Unknown));
    samples.limit(&mut runs, MAX_RUNS);

    let of_host = Labels::of("host", &host.name);
    for run in runs {
        let labels = of_host.and([("run", &run.id), ("user", run.user())]);
        let [state, outcome] =
            [run.state().word(), run.outcome().word()].map(Option::unwrap_or_default);
        samples.add(RUN_STATE, &labels.and([("state", &state), ("outcome", &outcome)]), true);
        samples.add(RUN_START, &labels, run.start_time);
        samples.add(RUN_END, &labels, run.end_time);
        if !host.online || run.state() == RunState::Unknown {
            continue;
        }
        for gpu in run.gpus.iter().take(MAX_GPUS).filter(|_| run.end_time.is_none()) {
            samples.add(RUN_GPU, &labels.with("gpu", &gpu.to_string()), true);
        }
        // Until a log has been read to its end, its newest point is an old one.
        if !host.backfilling {
            add_values(samples, &labels, run);
        }
    }
}

fn add_values(samples: &mut Samples, labels: &Labels, run: &Run) {
    if let Some(progress) = &run.progress {
        let counted = labels.with("unit", &progress.unit);
        samples.add(RUN_PROGRESS, &counted, progress.current);
        samples.add(RUN_TARGET, &counted, progress.total);
        samples.add(RUN_REMAINING, labels, progress.seconds_left);
    }
    samples.add(RUN_STEP, labels, run.latest.iter().filter_map(|curve| curve.step).max());
    let mut curves = Vec::from_iter(&run.latest);
    // What was printed once is more likely a setting. The sort is stable, and so the choice is.
    curves.sort_by_key(|curve| Reverse(curve.count > 1));
    samples.limit(&mut curves, MAX_CURVES);
    for curve in curves {
        samples.add(RUN_VALUE, &labels.with("curve", &curve.name), Printed(curve.value));
    }
}
