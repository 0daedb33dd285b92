//! Masks the secrets in messages. Agents mask what they send, but the store may hold text that was
//! masked by an earlier, weaker rule, and a push agent may still have that rule.

use gpuwatch_core::redact;
use gpuwatch_proto::{Alert, LogSummary, report};

pub fn report(report: &mut report::Kind) {
    match report {
        report::Kind::Reading(reading) => {
            let gpus = reading.gpus.iter_mut().flat_map(|sample| &mut sample.gpus);
            let processes = gpus.flat_map(|gpu| &mut gpu.processes);
            // A job's ranks all have the same command.
            let mut last = None;
            for command in processes.flat_map(|process| &mut process.command) {
                if last != Some(&*command) {
                    redact::in_place(command);
                    last = Some(command);
                }
            }
        }
        report::Kind::Jobs(jobs) => {
            let searches = jobs.jobs.iter_mut().flat_map(|job| &mut job.search);
            searches.for_each(|search| redact::in_place(&mut search.subject));
        }
        _ => {}
    }
}

pub(crate) fn summary(summary: &mut LogSummary) {
    let evidence = summary.evidence.iter_mut().map(|line| &mut line.text);
    let causes = summary.cause.iter_mut().chain(&mut summary.last_error).map(|it| &mut it.text);
    let details = summary.events.iter_mut().flat_map(|event| &mut event.detail);
    evidence.chain(causes).chain(details).for_each(redact::in_place);
}

pub fn alert(alert: &mut Alert) {
    let cause = alert.cause.iter_mut().map(|cause| &mut cause.text);
    alert.detail.iter_mut().chain(cause).for_each(redact::in_place);
}
