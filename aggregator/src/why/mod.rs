//! An explanation as plain text, with no colour, and with what hosts wrote made harmless.

#[cfg(test)]
mod tests;

use gpuwatch_core::records::is_own_log;
use gpuwatch_model::{phrases::overrun, units, why::last_step};
use gpuwatch_proto::{
    Cause, EventKind, ExplainRunResponse, Finding, Outcome, Run, RunEvent, RunState, Word,
};
use gpuwatch_server::words::harmless_line;
use jiff::{Timestamp, ZonedDateTime, tz::TimeZone};

use crate::render::runs;

const SHOWN_QUOTES: usize = 3;
const SHOWN_EVENTS: usize = 4;
const SHOWN_FINDINGS: usize = 8;
const SHOWN_NOTES: usize = 3;
const QUOTE_WIDTH: usize = 400;
const WITHHELD: &str =
    "Its log's text is withheld: only an admin, or the member whose run it is, may read it.";

/// What `aggregator why` prints.
pub fn text(answer: &ExplainRunResponse) -> String {
    in_zone(answer, TimeZone::system())
}

/// What `aggregator wait` prints, without the newline.
pub fn one_line(run: &Run) -> String {
    let cause = run.cause.as_ref().map(|cause| &cause.text);
    let reasons = run.stall.iter().map(|stall| &stall.detail).chain(cause);
    let reasons = String::from_iter(reasons.map(|text| format!(": {}", shortened(text))));
    harmless_line(&format!("{} {}{reasons}", title(run), predicate(run)))
}

pub(super) fn in_zone(answer: &ExplainRunResponse, zone: TimeZone) -> String {
    let Some(run) = &answer.run else { return String::new() };
    let times = TimeFormat { zone, now: answer.time };
    let mut lines = vec![heading(run), verdict(run, answer.earliest_end_time, &times)];
    lines.extend(run.stall.iter().map(|stall| stall.detail.clone()));
    lines.extend(runs::origin(run).map(|origin| format!("In {origin}.")));
    lines.extend(overrun(run).map(|why| format!("It is short of time: {why}.")));
    lines.extend(first_error(run));
    lines.extend((answer.log_withheld && run.log.is_some()).then(|| WITHHELD.into()));
    lines.extend(earlier_error(run));
    let events = Vec::from_iter(run.events.iter().rev().map(|it| event(it, &times)));
    lines.extend(list("In the run, latest first:", events, SHOWN_EVENTS));
    let findings = answer.findings.iter().map(|it| finding(it, run, &times));
    lines.extend(list("Also seen:", findings.collect(), SHOWN_FINDINGS));
    lines.extend(answer.guesses.iter().map(|guess| format!("Guess: {guess}.")));
    lines.extend(absences(run, answer));
    lines.extend(runs::notes(run, SHOWN_NOTES).iter().map(|note| format!("Note: {note}")));
    lines.iter().map(|line| harmless_line(line) + "\n").collect()
}

struct TimeFormat {
    zone: TimeZone,
    now: f64,
}

impl TimeFormat {
    /// With the date, unless that is today.
    fn show(&self, time: f64) -> String {
        let is_today = self.zoned(time).date() == self.zoned(self.now).date();
        self.zoned(time).strftime(if is_today { "%T" } else { "%F %T" }).to_string()
    }

    fn ago(&self, time: f64) -> String {
        units::duration(self.now - time) + " ago"
    }

    fn zoned(&self, time: f64) -> ZonedDateTime {
        Timestamp::from_second(time as i64).unwrap_or_default().to_zoned_datetime(self.zone.clone())
    }
}

fn title(run: &Run) -> String {
    if run.name.is_empty() { run.id.clone() } else { format!("{} ({})", run.name, run.id) }
}

fn heading(run: &Run) -> String {
    let user = run.user.as_ref().map(|user| format!(" of {user}")).unwrap_or_default();
    let more = match run.nodes.len() {
        0 | 1 => runs::gpus(run).map(|gpus| format!(", GPU {gpus}")).unwrap_or_default(),
        2 => format!(" and {}", run.nodes[1].host),
        nodes => format!(" and {} other hosts", nodes - 1),
    };
    format!("{}{user} on {}{more}", title(run), run.host)
}

/// Such as "failed (oom) at step 40/100 with exit code 1" or "is running".
fn predicate(run: &Run) -> String {
    let verb = run.end_time.is_none().then(|| "is".into());
    let place = place(run).map(|place| format!("at {place}"));
    let words = [verb, Some(runs::state(run)), place, runs::further_status(run)];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

/// Such as "step 120/500" or "epoch 3/10, step 4200".
fn place(run: &Run) -> Option<String> {
    let is_counted = run.progress.as_ref().is_some_and(|progress| progress.unit == "step");
    let step = last_step(run).filter(|_| !is_counted).map(|step| format!("step {step}"));
    let parts = run.progress.iter().map(runs::progress).chain(step);
    parts.reduce(|progress, step| format!("{progress}, {step}"))
}

fn verdict(run: &Run, earliest_end_time: Option<f64>, times: &TimeFormat) -> String {
    let (did, at) = (predicate(run), place(run).map(|it| format!(" at {it}")).unwrap_or_default());
    let moved =
        run.progress_time.map(|time| format!(" Its last progress was {}.", times.ago(time)));
    let moved = moved.unwrap_or_default();
    match (run.end_time, earliest_end_time, &run.stall) {
        (Some(end), ..) if run.state() == RunState::Unknown => {
            format!(
                "Its process went at {}{at}. Slurm has yet to say how its job ended.",
                times.show(end)
            )
        }
        (Some(end), Some(earliest), _) => format!(
            "It {did}, between {} and {}, while its host was not being read.",
            times.show(earliest),
            times.show(end)
        ),
        (Some(end), None, _) => format!(
            "It {did}, at {} ({}), after {}.",
            times.show(end),
            times.ago(end),
            units::duration(end - run.start_time)
        ),
        (None, _, Some(stall)) if stall.usual_gap_seconds == 0.0 => format!(
            "It {did}, with no sign of work since {} ({}).",
            times.show(stall.since),
            times.ago(stall.since)
        ),
        (None, _, Some(stall)) => format!(
            "It {did}, with no progress since {} ({}). Its usual gap is {}.",
            times.show(stall.since),
            times.ago(stall.since),
            units::duration(stall.usual_gap_seconds.max(1.0))
        ),
        _ if run.state() == RunState::Running => format!("It {did}.{moved}"),
        _ => {
            let why = match run.pid {
                _ if run.from_slurm => "Slurm is not being heard. It may well be running",
                Some(_) => "its host is not being read. It may well be running",
                None => "no process is known for its log, and that has not been seen to grow",
            };
            let at = if at.is_empty() { at } else { format!(" It was last seen{at}.") };
            format!("Its state is unknown: {why}.{at}{moved}")
        }
    }
}

/// Where it came from and its line or, for a run with no cause, what its log shows. Not yet harmless.
pub fn first_error(run: &Run) -> Vec<String> {
    match &run.cause {
        Some(cause) => {
            let is_stop = cause.outcome() == Outcome::Cancelled;
            let heading = if is_stop { "First sign of the stop" } else { "First error" };
            vec![format!("{heading}, {}:", origin(cause)), quote(&cause.text)]
        }
        None if run.evidence.is_empty() => Vec::new(),
        None => {
            let quotes = run.evidence.iter().take(SHOWN_QUOTES).map(|it| quote(&it.text));
            ["Its log says:".into()].into_iter().chain(quotes).collect()
        }
    }
}

/// That of the last attempt that had one, before the present attempt.
fn earlier_error(run: &Run) -> Vec<String> {
    let cause = run.events.iter().rev().find_map(|event| event.cause.as_deref());
    let lines = |it: &Cause| [format!("Error before a restart, {}:", origin(it)), quote(&it.text)];
    cause.into_iter().flat_map(lines).collect()
}

fn quote(text: &str) -> String {
    format!("  > {}", shortened(text))
}

fn origin(cause: &Cause) -> String {
    let line = cause.line.map(|line| format!(":{line}")).unwrap_or_default();
    let parts = [
        cause.rank.map(|rank| format!("from rank {rank}")),
        cause.log.is_none().then(|| match cause.outcome() {
            Outcome::Gpu => "from the GPU's driver".into(),
            _ => "from Slurm".into(),
        }),
        cause.host.as_ref().map(|host| format!("on {host}")),
        cause.file.as_ref().map(|file| format!("at {file}{line}")),
        cause.log.as_ref().map(|log| format!("in {log}")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

fn event(event: &RunEvent, times: &TimeFormat) -> String {
    let what = match event.kind() {
        EventKind::NonFiniteLoss => "Non-finite loss".into(),
        EventKind::LossSpike => "Loss spike".into(),
        EventKind::ErrorSurvived => "Survived an error".into(),
        EventKind::RunRestarted => "Restarted".into(),
        EventKind::RunResumed => "Went back to work after a stall".into(),
        other => other.word().unwrap_or("event".into()).replace('_', " "),
    };
    let time = event.time.map(|time| times.show(time) + "  ").unwrap_or_default();
    let step = event.step.map(|step| format!(" at step {step}")).unwrap_or_default();
    let detail = event.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{time}{what}{step}{detail}")
}

fn finding(finding: &Finding, run: &Run, times: &TimeFormat) -> String {
    let host = if run.nodes.len() > 1 { format!("{}: ", finding.host) } else { String::new() };
    format!("{}  {host}{}", times.show(finding.time), finding.detail)
}

fn list(heading: &str, items: Vec<String>, limit: usize) -> Vec<String> {
    let more = items.len().checked_sub(limit + 1).map(|more| format!("and {} more", more + 1));
    let heading = (!items.is_empty()).then(|| heading.to_owned());
    let shown = items.into_iter().take(limit).chain(more).map(|item| format!("  {item}"));
    heading.into_iter().chain(shown).collect()
}

/// Having seen nothing is worth saying, and differs from not having looked.
fn absences(run: &Run, answer: &ExplainRunResponse) -> Vec<String> {
    let mut lines = Vec::new();
    let absence = match (run.state(), run.outcome()) {
        (RunState::Ended, Outcome::Unspecified) => {
            Some("No log of it was read, so nothing says how it ended.")
        }
        (RunState::Ended, Outcome::Ok) if run.progress.as_ref().is_some_and(|it| it.complete) => {
            Some("It had stalled after its last step, so it may have been killed there.")
        }
        (RunState::Ended, Outcome::Ok) => {
            Some("Its log shows neither an error nor that it reached its end.")
        }
        (_, Outcome::ExitCode | Outcome::Crash)
            if run.log.is_some() && run.cause.is_none() && !answer.log_withheld =>
        {
            Some("Its log shows no error. `aggregator logs` has its last words.")
        }
        _ => None,
    };
    lines.extend(absence.map(Into::into));
    if run.state() == RunState::Ended
        && run.exit_status().is_none()
        && !run.from_slurm
        && run.outcome() != Outcome::Cancelled
    {
        let advice = match run.logs.iter().any(|log| is_own_log(log)) {
            true => "`aggregator run` has none if it was killed, or ran a shell around the job",
            false => "`aggregator run -- COMMAND` records that on any host",
        };
        lines.push(format!("Its exit status is not known. {advice}."));
    }
    if run.from_slurm {
        lines.push("Its nodes are not watched, so nothing is known of its GPUs.".into());
    } else if let Some(host) = answer.unrecorded_hosts.first() {
        let more = if answer.unrecorded_hosts.len() > 1 { " and others" } else { "" };
        let advice = "`aggregator serve` records them";
        lines.push(format!("No readings of {host}{more} are on record for that time. {advice}."));
    } else if answer.findings.is_empty() && answer.earliest_end_time.is_none() {
        lines.push("Nothing unusual was seen on its GPUs or its host.".into());
    }
    lines
}

fn shortened(text: &str) -> String {
    console::truncate_str(text.trim(), QUOTE_WIDTH, "…").into()
}
