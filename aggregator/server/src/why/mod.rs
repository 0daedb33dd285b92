//! What became of a run, and why.
//!
//! [`gather`] collects a [`scene`] for each of its hosts. The rest is pure.

mod findings;
mod gather;
mod guesses;
mod neighbours;
mod outage;
mod scene;

use gpuwatch_proto::{ExplainRunResponse, Run};

pub use self::{gather::gather, scene::Scene};
use crate::access::Caller;

/// A job on hundreds of hosts that all lose contact is still explained in a few lines.
const MAX_FINDINGS: usize = 64;

pub fn explain(mut run: Run, scenes: &[Scene], caller: &Caller, now: f64) -> ExplainRunResponse {
    caller.censor(&mut run);
    let (mut findings, mut earliest_end_time) = (Vec::new(), None::<f64>);
    for scene in scenes {
        let unseen_since = outage::before_end(&run, scene);
        findings.extend(findings::of(&run, scene, unseen_since, now));
        earliest_end_time = earliest_end_time.into_iter().chain(unseen_since).reduce(f64::min);
    }
    findings.sort_by(|a, b| a.time.total_cmp(&b.time));
    let guesses = guesses::of(&run, &findings, earliest_end_time);
    findings.truncate(MAX_FINDINGS);
    let unrecorded = scenes.iter().filter(|scene| !scene.is_recorded());
    ExplainRunResponse {
        step: last_step(&run),
        earliest_end_time,
        findings,
        guesses,
        unrecorded_hosts: unrecorded.map(|scene| scene.host.clone()).collect(),
        log_withheld: !caller.may_read_logs_of(run.user.as_deref()),
        time: now,
        run: Some(run),
    }
}

pub fn last_step(run: &Run) -> Option<u64> {
    let counted = run.progress.as_ref().filter(|it| it.unit == "step").map(|it| it.current);
    let headline = run.latest.iter().find(|curve| run.headline.as_ref() == Some(&curve.name));
    let any = || run.latest.iter().filter_map(|curve| curve.step).max();
    counted.or_else(|| headline?.step).or_else(any)
}
