//! Puts what the ingest has found into the protocol's words.

use gpuwatch_proto::{self as proto, LogSummary};

use crate::{
    ingest::{Cause, Event, EventKind, Outcome, Purpose, Summary},
    redact,
};

/// The ingest's summary as a message, with secrets masked.
pub fn summarize(summary: Summary) -> LogSummary {
    let evidence = summary.evidence.into_iter();
    LogSummary {
        progress: summary.progress.map(|progress| proto::Progress {
            current: progress.current,
            total: progress.total,
            unit: progress.unit,
            per_second: progress.per_second,
            seconds_left: progress.seconds_left,
            complete: progress.complete,
        }),
        outcome: outcome(summary.outcome).into(),
        evidence: evidence
            .map(|line| proto::Evidence { offset: line.offset, text: redact::text(&line.text) })
            .collect(),
        cause: summary.cause.map(cause).map(Box::new),
        last_error: summary.last_error.map(cause).map(Box::new),
        events: summary.events.into_iter().map(event).collect(),
        at_chore: summary.at_chore,
        done: summary.done,
        fatal: summary.fatal,
        purpose: match summary.purpose {
            None => proto::Purpose::Unspecified,
            Some(Purpose::Server) => proto::Purpose::Server,
            Some(Purpose::Interactive) => proto::Purpose::Interactive,
        }
        .into(),
        skipped_lines: summary.skipped_lines,
        binary: summary.binary,
        ..LogSummary::default()
    }
}

fn outcome(outcome: Outcome) -> proto::Outcome {
    match outcome {
        Outcome::Ok => proto::Outcome::Ok,
        Outcome::Nan => proto::Outcome::Nan,
        Outcome::Traceback => proto::Outcome::Traceback,
        Outcome::Oom => proto::Outcome::Oom,
        Outcome::Nccl => proto::Outcome::Nccl,
        Outcome::Cancelled => proto::Outcome::Cancelled,
    }
}

fn cause(cause: Cause) -> proto::Cause {
    proto::Cause {
        text: redact::text(&cause.text),
        offset: Some(cause.offset),
        rank: cause.rank,
        file: cause.source.as_ref().map(|source| redact::text(&source.file)),
        line: cause.source.map(|source| source.line),
        time: cause.time,
        outcome: outcome(cause.outcome).into(),
        ..proto::Cause::default()
    }
}

fn event(Event { kind, offset, step, time, detail }: Event) -> proto::RunEvent {
    let kind = match kind {
        EventKind::NonFiniteLoss => proto::EventKind::NonFiniteLoss,
        EventKind::LossSpike => proto::EventKind::LossSpike,
        EventKind::ErrorSurvived => proto::EventKind::ErrorSurvived,
    };
    let detail = Some(redact::text(&detail));
    proto::RunEvent { kind: kind.into(), time, step, offset: Some(offset), detail, cause: None }
}
