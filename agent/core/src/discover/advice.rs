//! Tells the owner of a job with no curve why that is, and what to do.

use gpuwatch_proto::LogSummary;

use super::findings::{Findings, Output};
use crate::{process::JobTree, tail::Tail};

const REDIRECT: &str =
    "Start it with `> train.log 2>&1`, or name its log with `deploy-agent --log`";

const NOT_FOUND: &str = "no log of it was found, since only its command line can be seen";
const BINARY: &str = "the log is binary, not text. Name a text log instead";
const NOTHING_PARSES: &str = "nothing in the log parses as a metric. \
    Print lines like `step=1 loss=0.5`, or add a pattern under [curves] in the settings";

/// `logs` are the job's followed logs. `None` if one of them gives curves.
pub(crate) fn no_curve_reason(
    job: Option<(&JobTree, &Findings)>,
    logs: &[&Tail],
    own_uid: u32,
) -> Option<String> {
    if logs.iter().any(|log| log.has_points()) {
        return None;
    }
    let readable: Vec<&&Tail> = logs.iter().filter(|log| log.refusal().is_none()).collect();
    if readable.is_empty() {
        let refused = logs.first().and_then(|log| Some((log.file(), log.refusal()?)));
        let refused = refused.map(|(path, refusal)| format!("{path} is not read: {refusal}"));
        return Some(match (job, refused) {
            (Some((job, findings)), refused)
                if findings.output == Output::Hidden && job.uid != own_uid =>
            {
                format!(
                    "the job is another account's, and {}. Enrol the host as {} to see its curves",
                    refused.as_deref().unwrap_or(NOT_FOUND),
                    job.user
                )
            }
            (_, Some(refused)) => refused,
            (Some((_, findings)), None) => without_a_log(findings),
            (None, None) => "no file matches yet".into(),
        });
    }

    let may_buffer = job.is_some_and(|(job, findings)| {
        findings.output == Output::File && job.own_log.is_none() && job.command.may_buffer()
    });
    let is_empty = readable.iter().all(|log| log.bytes_read() == 0);
    Some(match (is_empty, may_buffer) {
        _ if readable.iter().all(|log| log.is_binary()) => BINARY.into(),
        (true, true) => {
            "the log is empty, so output is probably buffered. Set PYTHONUNBUFFERED=1".into()
        }
        (true, false) => "the log is still empty".into(),
        (false, true) => format!("{NOTHING_PARSES}. If output is buffered, set PYTHONUNBUFFERED=1"),
        (false, false) => NOTHING_PARSES.into(),
    })
}

/// The same for a log on its own, with no job to look at.
pub fn no_curve_in_log(summary: &LogSummary) -> String {
    match &summary.error {
        Some(error) => format!("the log is not read: {error}"),
        None if summary.binary => BINARY.into(),
        None => NOTHING_PARSES.into(),
    }
}

/// What may be missing from a log's curves.
pub fn log_notes(
    LogSummary { skipped_bytes, skipped_lines, unread_bytes, error, .. }: &LogSummary,
) -> Vec<String> {
    let notes = [
        (*skipped_bytes > 0)
            .then(|| format!("the first {} MB were not read", skipped_bytes.div_ceil(1 << 20))),
        (*skipped_lines > 0)
            .then(|| format!("lines skipped as too long or too deeply nested: {skipped_lines}")),
        (*unread_bytes > 0).then(|| {
            format!("it grows faster than it is read, and is {} MB ahead", unread_bytes >> 20)
        }),
        error.clone(),
    ];
    notes.into_iter().flatten().collect()
}

fn without_a_log(findings: &Findings) -> String {
    let why = match findings.output {
        Output::Terminal(_) => {
            return "its output is a terminal. Start it with `2>&1 | tee train.log` or, \
                    if it runs in tmux, use `deploy-agent --tmux`"
                .into();
        }
        Output::Interactive => {
            return "it is an interactive job, whose output Slurm sends to no file. \
                    Name its log with `deploy-agent --log`"
                .into();
        }
        Output::File => "its output goes to another job's log",
        Output::Elsewhere => "its output goes to a pipe or socket, and not on to a file",
        Output::Discarded => "its output is discarded",
        Output::Deleted => "its log has been deleted",
        Output::Hidden => "its open files cannot be seen",
    };
    format!("{why}. {REDIRECT}")
}
