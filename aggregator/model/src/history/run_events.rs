//! What is new in a run since it was last seen.

use gpuwatch_proto::{EventKind, Run, RunEvent, RunState, Word};

/// A time, what happened then, and a detail.
type TimedEvent = (f64, EventKind, Option<String>);

/// What has been told of a run.
#[derive(Default)]
pub struct RunEvents {
    has_started: bool,
    end_time: Option<f64>,
    pub stalled_since: Option<f64>,
    events: Vec<RunEvent>,
}

impl RunEvents {
    /// The store knows each by its time, so one that is told again after a restart has the same.
    pub fn news(&mut self, run: &Run, now: f64) -> Vec<TimedEvent> {
        let mut news = Vec::new();
        if !std::mem::replace(&mut self.has_started, true) {
            news.push((run.start_time.min(now), EventKind::RunStarted, run.user.clone()));
        }
        if self.stalled_since.take_if(|since| run.progress_time > Some(*since)).is_some() {
            news.push((run.progress_time(), EventKind::RunResumed, None));
        }
        if let Some(stall) = run.stall.as_ref().filter(|_| self.stalled_since.is_none()) {
            self.stalled_since = Some(stall.since);
            news.push((stall.since, EventKind::RunStalled, Some(stall.detail.clone())));
        }
        if self.events != run.events {
            let new = run.events.iter().filter(|event| !self.events.contains(event));
            // A stall that ends with work, and not with progress, is told among these.
            let has_resumed = new.clone().any(|event| event.kind() == EventKind::RunResumed);
            self.stalled_since.take_if(|_| has_resumed && run.stall.is_none());
            news.extend(new.map(|it| (it.time.unwrap_or(now), it.kind(), it.detail.clone())));
            self.events = run.events.clone();
        }
        let awaits_slurm = run.end_time.is_some() && run.state() == RunState::Unknown;
        if !awaits_slurm && std::mem::replace(&mut self.end_time, run.end_time) != run.end_time {
            self.stalled_since = None;
            news.extend(run.end_time.map(|time| (time, EventKind::RunEnded, run.state().word())));
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use EventKind::*;
    use gpuwatch_proto::Stall;

    use super::*;

    #[test]
    fn each_turn_of_a_run_is_told_once() {
        let at = |time| Run { progress_time: Some(time), ..Run::default() };
        let stalled = Run { stall: Some(Stall { since: 5.0, ..Stall::default() }), ..at(5.0) };
        let spike = RunEvent { kind: LossSpike.into(), time: Some(8.0), ..RunEvent::default() };
        let spiked = Run { events: vec![spike], ..at(9.0) };
        let mut events = RunEvents::default();
        for (run, expected) in [
            (at(5.0), &[(0.0, RunStarted)][..]),
            (stalled.clone(), &[(5.0, RunStalled)]),
            // Out of contact, and back.
            (at(5.0), &[]),
            (stalled, &[]),
            (at(7.0), &[(7.0, RunResumed)]),
            (spiked.clone(), &[(8.0, LossSpike)]),
            (Run { end_time: Some(10.0), ..spiked }, &[(10.0, RunEnded)]),
        ] {
            let news = events.news(&run, 99.0);
            assert_eq!(Vec::from_iter(news.into_iter().map(|it| (it.0, it.1))), expected);
        }
    }
}
