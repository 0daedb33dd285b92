//! The incidents of runs.

use std::{collections::BTreeSet, sync::Arc};

use gpuwatch_proto::{
    Alert,
    AlertKind::{self, *},
    Cause, EventKind, Outcome, Run, RunEvent, RunState,
};

use super::{Detector, Observed, RunView, draft, shortened};
use crate::{
    alerts::incidents::{Key, NEWS_SECONDS, Subject},
    notice::Notice,
    phrases, units,
};

/// Spikes, and errors that a run survives, come in bursts.
const BURST_SECONDS: f64 = 600.0;
/// A log's own times are often whole seconds.
const ROUNDING_SECONDS: f64 = 1.0;

impl Detector {
    pub(super) fn take_run(&mut self, notice: &Arc<Notice>, now: f64) {
        let Some(run) = notice.run() else { return };
        // What is read of a log's past says nothing of its present.
        let is_current = self.hosts.get(&run.host).is_some_and(|host| !host.backfilling);
        let is_alive = is_current && matches!(run.state(), RunState::Running | RunState::Stalled);
        let before = self.runs.remove(&run.id);
        let was_seen_alive = is_alive || before.as_ref().is_some_and(|it| it.was_seen_alive);
        self.runs.insert(run.id.clone(), RunView { notice: notice.clone(), was_seen_alive });

        let before = before.filter(|it| is_current && it.was_seen_alive);
        if let Some(before) = before.as_ref().and_then(|it| it.notice.run()) {
            for event in run.events.iter().filter(|event| !before.events.contains(event)) {
                self.take_event(event, run, now);
            }
        }
        let subject = Subject::Run(run.id.clone());
        let is_well =
            run.stall.is_none() && run.outcome() != Outcome::Nan && run.overrun_seconds.is_none();
        let was_well =
            self.incidents.active_keys(&subject).chain(self.holds.keys(&subject)).next().is_none();
        let kinds = [RunFailed, RunKilled, RunStalled, NonFiniteLoss, RunShortOfTime];
        for kind in kinds.into_iter().filter(|_| !(is_well && was_well)) {
            let sign = if is_alive { self.sign(kind, run, now) } else { Observed::Unknown };
            self.weigh(key(run, kind), sign, now);
        }
        match run.state() {
            RunState::Failed => self.take_end(RunFailed, run, was_seen_alive, now),
            RunState::Finished => self.take_end(RunFinished, run, was_seen_alive, now),
            RunState::Ended if is_killed(run) => self.take_end(RunKilled, run, was_seen_alive, now),
            RunState::Ended => self.take_end(RunEnded, run, was_seen_alive, now),
            _ => {}
        }
    }

    /// What a live run shows of a kind of trouble.
    fn sign(&self, kind: AlertKind, run: &Run, now: f64) -> Observed {
        let is_after_last = |kind, time: f64| {
            let last = self.incidents.latest(&key(run, kind)).map(|alert| alert.start_time);
            last.is_none_or(|last| time > last + ROUNDING_SECONDS)
        };
        let has_moved_since = |kind| is_after_last(kind, run.progress_time());
        let is_back_at_work = |event: &RunEvent| {
            event.kind() == EventKind::RunResumed && is_after_last(RunStalled, event.time())
        };
        let present = |time| Observed::Present(Box::new(self.of_run(kind, run, time)));
        let absent = |what| Observed::Absent(sentence(run, what));
        match (kind, run.outcome(), &run.stall) {
            (RunStalled, _, Some(stall)) => present(stall.since),
            (RunStalled, ..) if has_moved_since(RunStalled) => absent("is making progress again"),
            (RunStalled, ..) if run.events.iter().any(is_back_at_work) => {
                absent("is at work again")
            }
            // Until a restarted run prints something, its outcome is that of the last attempt.
            (NonFiniteLoss, Outcome::Nan, _) if has_moved_since(RunFailed) => present(now),
            (NonFiniteLoss, Outcome::Ok, _) => absent("has a finite loss again"),
            (RunFailed | RunKilled, Outcome::Ok, None) if has_moved_since(kind) => {
                absent("is running again")
            }
            (RunShortOfTime, ..) if run.overrun_seconds.is_some() => present(now),
            (RunShortOfTime, ..)
                if run.progress.as_ref().is_some_and(|it| it.seconds_left.is_some()) =>
            {
                absent("now has time enough")
            }
            _ => Observed::Unknown,
        }
    }

    fn take_end(&mut self, kind: AlertKind, run: &Run, was_seen_alive: bool, now: f64) {
        let time = run.end_time.or(run.progress_time).unwrap_or(run.start_time);
        let (alert, failure) = (self.of_run(kind, run, time), key(run, RunFailed));
        let is_known = |key| self.incidents.latest(key).is_some_and(|it| it.start_time >= time);
        // A job that died unwatched is given its end when it is found gone, however much later.
        let is_stale = run
            .cause
            .as_ref()
            .and_then(|cause| cause.time)
            .is_some_and(|time| time < now - NEWS_SECONDS);
        let is_news = !is_known(&failure)
            && !is_known(&key(run, kind))
            && self.incidents.is_recent(time, now)
            && (was_seen_alive || run.has_job() && !is_stale);
        // The same failure again, or one that comes of a loss that was already told.
        let same_trouble = [failure.clone(), key(run, NonFiniteLoss)].into_iter().find(|key| {
            self.incidents.active(key).is_some_and(|told| {
                key.kind == NonFiniteLoss || told.start_time >= time || is_alike(told, &alert)
            })
        });

        let title = alert.title.clone();
        let heir = match same_trouble.filter(|_| kind == RunFailed) {
            Some(told) => self.incidents.rewrite(&told, alert, now),
            None => is_news.then(|| self.incidents.raise(alert, now)),
        };
        let overcome = [RunFailed, RunKilled].into_iter().filter(|_| kind == RunFinished);
        // Why it was killed may be learnt a moment later, from its GPU or from Slurm.
        let overcome = overcome.chain((kind == RunFailed).then_some(RunKilled));
        for ended in [RunStalled, NonFiniteLoss, RunShortOfTime].into_iter().chain(overcome) {
            self.incidents.close(&key(run, ended), Some(title.clone()), heir.as_deref(), now);
        }
    }

    fn take_event(&mut self, event: &RunEvent, run: &Run, now: f64) {
        let kind = match event.kind() {
            EventKind::LossSpike => LossSpike,
            EventKind::ErrorSurvived => ErrorSurvived,
            _ => return,
        };
        let is_old = event.time.is_some_and(|time| time < run.start_time - ROUNDING_SECONDS);
        let last = self.incidents.latest(&key(run, kind));
        if !is_old && last.is_none_or(|last| now - last.start_time > BURST_SECONDS) {
            let at = event.step.map(|step| format!("at step {step}"));
            let detail = joined([at, event.detail.clone()]);
            let alert = Alert { step: event.step, detail, ..self.of_run(kind, run, now) };
            self.incidents.raise(alert, now);
        }
    }

    fn of_run(&self, kind: AlertKind, run: &Run, time: f64) -> Alert {
        let (what, more) = match kind {
            RunFailed => ("has failed", failure(run.outcome()).map(Into::into)),
            RunKilled if run.outcome() == Outcome::Killed => ("has been killed", None),
            RunKilled => ("has vanished", Some("short of its end and with no error".into())),
            RunStalled => ("has stalled", stall(run)),
            NonFiniteLoss => ("has a loss that is not finite", None),
            RunShortOfTime => ("is short of time", phrases::overrun(run)),
            LossSpike => ("has had a loss spike", None),
            ErrorSurvived => ("has survived an error", None),
            RunFinished => ("has finished", None),
            _ if run.outcome() == Outcome::Cancelled => ("has been cancelled", None),
            _ => ("has ended", Some("with no sign of success or failure".into())),
        };
        let others = run.nodes.iter().map(|node| &node.host).filter(|host| **host != run.host);
        let other_hosts = Vec::from_iter(others.cloned());
        let hosts = other_hosts.iter().chain([&run.host]).filter_map(|name| self.hosts.get(name));
        let labels: BTreeSet<String> = hosts.flat_map(|host| host.labels.clone()).collect();
        let cause = run
            .cause
            .clone()
            .filter(|_| matches!(kind, RunFailed | RunKilled | RunStalled | NonFiniteLoss));
        Alert {
            detail: joined([position(run), more, phrases::exit_status(run)]),
            host: Some(run.host.clone()),
            other_hosts,
            labels: labels.into_iter().collect(),
            run: Some(run.id.clone()),
            run_name: Some(shortened(&run.name)).filter(|name| !name.is_empty()),
            user: run.user.as_deref().map(shortened),
            step: step(run),
            outcome: run.outcome,
            exit_code: run.exit_code,
            signal: run.signal.clone(),
            cause: cause
                .map(|cause| Cause {
                    text: shortened(&cause.text),
                    file: cause.file.as_deref().map(shortened),
                    ..*cause
                })
                .map(Box::new),
            ..draft(kind, sentence(run, what), time)
        }
    }
}

/// By a signal that is not how its owner would cancel it, or by something unknown before its end.
fn is_killed(run: &Run) -> bool {
    run.outcome() == Outcome::Killed || run.outcome() == Outcome::Ok && run.is_short_of_its_end()
}

fn key(run: &Run, kind: AlertKind) -> Key {
    Key::new(Subject::Run(run.id.clone()), kind)
}

/// So that a job that is restarted again and again, and dies the same way, is one incident.
fn is_alike(a: &Alert, b: &Alert) -> bool {
    let wording = |alert: &Alert| {
        alert.cause.as_ref().map(|cause| cause.text.replace(|char: char| char.is_numeric(), ""))
    };
    (a.outcome, a.exit_code, &a.signal) == (b.outcome, b.exit_code, &b.signal)
        && wording(a) == wording(b)
}

fn sentence(run: &Run, what: &str) -> String {
    let name = if run.name.is_empty() { &run.id } else { &run.name };
    shortened(&format!("{name} on {} {what}", run.host))
}

fn step(run: &Run) -> Option<u64> {
    run.latest.iter().filter_map(|value| value.step).max()
}

fn position(run: &Run) -> Option<String> {
    let progress = run.progress.as_ref().map(|progress| {
        let total = progress.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let unit = if progress.unit.is_empty() { "step" } else { &progress.unit };
        format!("at {unit} {}{total}", progress.current)
    });
    progress.or_else(|| Some(format!("at step {}", step(run)?)))
}

fn stall(run: &Run) -> Option<String> {
    let stall = run.stall.as_ref()?;
    Some(match stall.usual_gap_seconds {
        0.0 => stall.detail.clone(),
        gap => {
            format!("where its pauses had been up to {}. {}", units::duration(gap), stall.detail)
        }
    })
}

fn failure(outcome: Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Nan => Some("with a loss that is not finite"),
        Outcome::Traceback => Some("with an error"),
        Outcome::Nccl => Some("as communication between its ranks failed"),
        Outcome::Oom => Some("out of memory"),
        Outcome::Gpu => Some("with an error of its GPU"),
        Outcome::JobFailed => Some("as its Slurm job did"),
        Outcome::TimeLimit => Some("at its Slurm job's time limit"),
        Outcome::ExitCode | Outcome::Crash | Outcome::Killed => None,
        Outcome::Ok | Outcome::Cancelled | Outcome::Unspecified => None,
    }
}

fn joined<const N: usize>(parts: [Option<String>; N]) -> Option<String> {
    parts.into_iter().flatten().reduce(|a, b| format!("{a}, {b}")).as_deref().map(shortened)
}
