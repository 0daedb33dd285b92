//! What became of a run, and why.
//! It only puts together what is on record, and makes no verdict of its own.

mod circumstances;
mod context;
mod findings;
mod guesses;
mod neighbours;
mod outage;

use gpuwatch_proto::{ExplainRunResponse, Run};

pub use self::{
    context::{HostContext, LEAD_SECONDS, window},
    outage::begins_too_late,
};

/// A job on hundreds of hosts that all lose contact is still explained in a few lines.
const MAX_FINDINGS: usize = 64;

/// `run` is as the caller may see it, and `log_withheld` if that is without its log's text.
pub fn explain(
    run: Run,
    contexts: &[HostContext],
    log_withheld: bool,
    now: f64,
) -> ExplainRunResponse {
    let (mut findings, mut earliest_end_time) = (Vec::new(), None::<f64>);
    for context in contexts {
        let unseen_since = outage::before_end(&run, context);
        findings.extend(findings::of(&run, context, unseen_since, now));
        earliest_end_time = earliest_end_time.into_iter().chain(unseen_since).reduce(f64::min);
    }
    findings.sort_by(|a, b| a.time.total_cmp(&b.time));
    let guesses = guesses::of(&run, &findings, earliest_end_time);
    findings.truncate(MAX_FINDINGS);
    let unrecorded = contexts.iter().filter(|context| !context.is_recorded());
    ExplainRunResponse {
        step: last_step(&run),
        earliest_end_time,
        findings,
        guesses,
        unrecorded_hosts: unrecorded.map(|context| context.host.clone()).collect(),
        log_withheld,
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
