//! What a run's logs say besides their points: when they progressed, and what happened in them.

use gpuwatch_proto::{LogBatch, LogSummary, RunEvent};

use super::record::Segment;
use crate::masking;

pub const MAX_EVENTS: usize = 16;

/// The summary to keep for a segment. `time` is of the log's last write.
pub(super) fn of(
    batch: &LogBatch,
    before: &LogSummary,
    segment: &Segment,
    time: f64,
) -> LogSummary {
    let mut summary = batch.summary.clone().unwrap_or_default();
    // A shared log's events may be another job's.
    summary.events.retain(|event| {
        !segment.is_shared() && event.offset.is_none_or(|offset| offset >= segment.start)
    });
    masking::summary(&mut summary);
    dated(summary, before, time)
}

/// Adds the events of a run's logs to its others, and keeps the latest, oldest first.
pub fn add_events<'a>(events: &mut Vec<RunEvent>, logs: impl Iterator<Item = &'a LogSummary>) {
    for log in logs {
        // Each rank's log may tell of the same step.
        let earlier = events.len();
        for event in &log.events {
            let is_same = |it: &RunEvent| (it.kind, it.step) == (event.kind, event.step);
            if event.step.is_none() || !events[..earlier].iter().any(is_same) {
                events.push(event.clone());
            }
        }
    }
    events.sort_by(|a, b| a.time().total_cmp(&b.time()));
    events.drain(..events.len().saturating_sub(MAX_EVENTS));
}

/// Gives its events and its cause a time, which they then keep: they are known by it.
fn dated(mut summary: LogSummary, before: &LogSummary, now: f64) -> LogSummary {
    let own_or_now =
        |own: Option<f64>| own.filter(|it| (0.0..now + 1.0).contains(it)).or(Some(now));
    summary.events.drain(..summary.events.len().saturating_sub(MAX_EVENTS));
    for event in &mut summary.events {
        let known =
            before.events.iter().find(|it| (it.kind, it.offset) == (event.kind, event.offset));
        // Only the server gives an event a cause, and marks it as log text.
        event.cause = None;
        event.time = known.map_or(own_or_now(event.time), |known| known.time);
    }
    if let Some(cause) = &mut summary.cause {
        let known = before.cause.as_ref().filter(|known| known.offset == cause.offset);
        cause.time = known.map_or(own_or_now(cause.time), |known| known.time);
    }
    summary
}

#[cfg(test)]
mod tests {
    use gpuwatch_proto::EventKind;

    use super::*;

    fn spikes(at: &[(u64, Option<f64>)]) -> LogSummary {
        let spike = |&(step, time): &(u64, Option<f64>)| RunEvent {
            kind: EventKind::LossSpike.into(),
            step: Some(step),
            offset: Some(step * 80),
            time,
            ..RunEvent::default()
        };
        LogSummary { events: at.iter().map(spike).collect(), ..LogSummary::default() }
    }

    #[test]
    fn an_event_keeps_the_time_that_it_was_first_given() {
        let first = dated(spikes(&[(1, Some(5.0)), (2, None)]), &spikes(&[]), 10.0);
        let again = spikes(&[(1, Some(5.0)), (2, None), (3, Some(9999.0))]);
        let expected = spikes(&[(1, Some(5.0)), (2, Some(10.0)), (3, Some(20.0))]);
        assert_eq!(dated(again, &first, 20.0), expected);
    }

    #[test]
    fn what_every_rank_tells_of_is_one_event() {
        let logs = [spikes(&[(7, Some(2.0))]), spikes(&[(3, Some(1.0)), (7, Some(2.5))])];
        let mut events = Vec::new();
        add_events(&mut events, logs.iter());
        assert_eq!(events, spikes(&[(3, Some(1.0)), (7, Some(2.0))]).events);
    }
}
