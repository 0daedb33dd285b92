//! Masks the secrets in messages. Agents mask what they send, but the store may hold text that was
//! masked by an earlier, weaker rule, and a push agent may still have that rule.

use gpuwatch_core::redact;
use gpuwatch_proto::{Alert, Run, RunEvent, report};

/// What the fleet shows of a report with no store in between.
pub fn report(report: &mut report::Kind) {
    match report {
        report::Kind::Reading(reading) => {
            let gpus = reading.gpus.iter_mut().flat_map(|sample| &mut sample.gpus);
            let processes = gpus.flat_map(|gpu| &mut gpu.processes);
            processes.flat_map(|process| &mut process.command).for_each(redact::in_place);
        }
        report::Kind::Jobs(jobs) => {
            let searches = jobs.jobs.iter_mut().flat_map(|job| &mut job.search);
            searches.for_each(|search| redact::in_place(&mut search.subject));
        }
        _ => {}
    }
}

pub fn run(run: &mut Run) {
    let evidence = run.evidence.iter_mut().map(|line| &mut line.text);
    let cause = run.cause.iter_mut().map(|cause| &mut cause.text);
    let events = run.events.iter_mut().flat_map(|RunEvent { detail, cause, .. }| {
        detail.iter_mut().chain(cause.iter_mut().map(|cause| &mut cause.text))
    });
    run.command.iter_mut().chain(evidence).chain(cause).chain(events).for_each(redact::in_place);
}

pub fn alert(alert: &mut Alert) {
    let cause = alert.cause.iter_mut().map(|cause| &mut cause.text);
    alert.detail.iter_mut().chain(cause).for_each(redact::in_place);
}
