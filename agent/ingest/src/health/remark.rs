//! What a line of prose says of how the job is doing.

use super::classify::{is_talk, shell_report};
use super::phrases::{ABORTS, DISMISSALS, FAULTS};
use super::source_line::Lowered;

/// Training has come to its end. All phrases are in lower case.
const COMPLETIONS: &[&str] = &[
    "training complete",
    "training is complete",
    "training has complete",
    "training successfully complete",
    "training finished",
    "training is finished",
    "training has finished",
    "training done",
    "training is done",
    "training ended",
    "finished training",
    "completed training",
    "done training",
    "epochs completed in",
    "训练完成",
    "训练结束",
];
/// It has been stopped on purpose, if it had begun.
const EARLY_STOPS: &[&str] = &[
    "early stop",
    "early-stop",
    "stopping early",
    "stopped early",
    "stopping training",
    "training stopped",
    "epochs, stopping",
    "epochs. stopping",
    "早停",
];
/// Lightning says so on stderr, ahead of whatever steps the job's stdout still holds.
const TRAINER_STOPS: &[&str] = &["trainer.fit` stopped: ", "signaling trainer to stop"];
/// With one of these, a line about stopping early gives a setting, a count or a failure.
const NO_STOPS: &[&str] = &[
    "counter",
    "count:",
    "count ",
    "enabled",
    "disabled",
    "using ",
    "callback",
    "monitor",
    "not trigger",
    "false",
    "nan",
    "error",
    "fail",
    "interrupt",
    "signal",
    "out of",
    "计数",
];
/// Beside a completion, these show that only a part of the training is over.
const PARTS: &[&str] = &[
    "epoch",
    "iteration",
    "fold",
    "round",
    "stage",
    "phase",
    "trial",
    "client",
    "task",
    "tokenizer",
    "warm",
];
const GREETINGS: &[&str] = &[
    "running on http",
    "running on local url",
    "serving http",
    "serving on ",
    "serving at ",
    "listening on ",
    "listening at ",
    "application startup complete",
    "server started",
    "server is ready",
    "ready to roll",
    "started httpservice",
    "waiting for requests",
    "waiting for messages",
    "waiting for jobs",
    "waiting for tasks",
    "celery@",
];
const CONTINUATIONS: &[&str] = &[
    "continuing",
    "carrying on",
    "moving on",
    "proceeding",
    "falling back",
    "retrying",
    "skipping",
    "ignoring",
];
const LOGS: &[&str] = &[" log ", " logs", "logs "];
const COMPLAINTS: &[&str] = &["error:", "error]", "error - ", "fatal:"];
/// Prompts wait on their line, so they are looked for on the unfinished one.
const PROMPTS: [&str; 6] = ["(Pdb)", "(Pdb++)", "(Pdb+)", "ipdb>", "(gdb)", ">>>"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remark {
    /// A runtime, a launcher or a shell says that a process has died.
    Death,
    Completion,
    EarlyStop,
    TrainerStop,
    /// A server is ready for requests.
    Greeting,
    /// The program says that it goes on in spite of something.
    Continuation,
    /// Something has been saved.
    Result,
    Warning,
    /// The line calls something an error, which a program may well go on from.
    Complaint,
}

impl Remark {
    /// For a line that shows a failure.
    pub fn of_failure(line: &Lowered) -> Option<Self> {
        let is_death = [FAULTS, ABORTS, DISMISSALS].iter().any(|phrases| line.has_any(phrases));
        (is_death || shell_report(line).is_some()).then_some(Remark::Death)
    }

    /// For any other line.
    pub fn of(line: &Lowered) -> Option<Self> {
        let says = |phrases: &[&str], is_meant: fn(&str, &str) -> bool| {
            phrases.iter().any(|phrase| {
                line.split(phrase).is_some_and(|(before, after)| {
                    is_meant(before, after) && !is_talk(phrase, (before, after), line)
                })
            })
        };
        Some(match () {
            _ if line.has_any(TRAINER_STOPS) => Remark::TrainerStop,
            _ if says(COMPLETIONS, is_of_whole) => Remark::Completion,
            _ if EARLY_STOPS.iter().any(|it| line.split(it).is_some_and(is_a_stop)) => {
                Remark::EarlyStop
            }
            _ if line.has_any(GREETINGS) => Remark::Greeting,
            _ if line.has_any(CONTINUATIONS) => Remark::Continuation,
            // An exit handler saves its logs after a crash too.
            _ if says(&["saved"], |_, _| true) && !line.has_any(LOGS) => Remark::Result,
            _ if line.has("warning") => Remark::Warning,
            _ => says(COMPLAINTS, is_in_words).then_some(Remark::Complaint)?,
        })
    }
}

pub fn is_prompt(unfinished_line: &str) -> bool {
    PROMPTS.iter().any(|prompt| unfinished_line.trim_ascii_end().ends_with(prompt))
}

/// Not `Epoch 3 training finished`, `Training finished iteration 2` or `when training is done`.
fn is_of_whole(before: &str, after: &str) -> bool {
    let mut next = after.trim_start_matches('d').split_whitespace();
    let next = next.find(|word| !["for", "of", "on", "the"].contains(word)).unwrap_or_default();
    let is_part = PARTS.iter().any(|part| before.contains(part) || next == *part);
    let is_pending = ["when ", "once ", "until ", "not "].iter().any(|it| before.contains(it));
    !is_part && !is_pending && !after.contains("error") && !after.contains("fail")
}

/// Not `validation error: 0.25`.
fn is_in_words(_: &str, after: &str) -> bool {
    !after.trim_ascii_start().starts_with(|c: char| c.is_ascii_digit())
}

/// Not `Early stopping patience: 2/10`, nor `No improvement. Early stopping in 3 epochs`.
fn is_a_stop((before, after): (&str, &str)) -> bool {
    let after =
        after.trim_start_matches("ping").trim_start_matches("ped").trim_start_matches([' ', ':']);
    let is_count = after.starts_with(|c: char| c.is_ascii_digit() || c == '=')
        || ["patience", "in ", "is ", "with ", "check", "wait"]
            .iter()
            .any(|it| after.starts_with(it));
    let is_pending =
        ["will ", "if ", "before ", "until ", "for "].iter().any(|it| before.ends_with(it));
    !is_count && !is_pending && !NO_STOPS.iter().any(|it| before.contains(it) || after.contains(it))
}
