//! Where one job's lines may end and the next one's begin.

use crate::support::{Reading, case_logs};

fn bar(label: &str, step: u32, total: u32, postfix: &str) -> String {
    format!("\r{label} 50%|##  | {step}/{total} [00:01<00:01,  9.00it/s{postfix}]\n")
}

fn bars(label: &str, total: u32) -> String {
    bar(label, 0, total, "")
        + &String::from_iter(
            (1..=total).map(|step| bar(label, step, total, &format!(", loss=0.{step}"))),
        )
}

fn steps(first: u32, last: u32, total: u32) -> String {
    (first..=last).map(|step| format!("step {step}/{total} loss=0.{step}\n")).collect()
}

#[test]
fn the_first_break_is_at_the_next_jobs_first_count() {
    let epochs = "Epoch 1/2\nloss=0.5\nEpoch 2/2\nloss=0.4\n";
    for (old, new, follows_ending) in [
        // The very same lines are no other rank's copies here.
        (steps(1, 9, 9), steps(1, 9, 9), true),
        (steps(1, 5, 9), steps(1, 9, 9), false),
        (steps(1, 9, 9), steps(10, 20, 20), true),
        (steps(1, 5, 9) + "KeyError: 'x'\n", steps(6, 9, 9), true),
        ("KeyError: 'x'\n".into(), steps(1, 9, 9), true),
        (epochs.into(), epochs.into(), true),
        // A second bar's steps are added to the first's, so its points do not go back.
        (bars("", 9), bars("", 9)[1..].into(), true),
        (bars("Epoch 1/2:", 9) + &bars("Epoch 2/2:", 9), bars("Epoch 1/2:", 9)[1..].into(), true),
    ] {
        let mut reading = Reading::new();
        let found = reading.feed(format!("{old}{new}")).ingest.breaks().first().copied();
        let found = found.map(|it| (it.offset, it.follows_ending, it.has_gone_back));
        assert_eq!(found, Some((old.len() as u64, follows_ending, false)), "{old}{new}");
    }
}

#[test]
fn a_jobs_last_words_are_no_break() {
    for last in ["final loss=0.1\n", "step 9/9 loss=0.9\n", "Test: step 1/4 acc=0.9\n"] {
        assert_eq!(Reading::new().feed(steps(1, 9, 9) + last).ingest.breaks(), [], "{last}");
    }
}

/// Such a break would cut a job's own log, if it came just as the job ended.
#[test]
fn only_restarts_and_folds_start_over_after_an_ending() {
    let starts_over = |log: &[u8]| {
        let mut reading = Reading::new();
        let breaks = reading.feed(log).ingest.breaks();
        breaks.iter().any(|it| it.goes_back && it.follows_ending && !it.has_gone_back)
    };
    let cases = case_logs().into_iter().filter(|(_, log)| starts_over(log));
    let names = Vec::from_iter(cases.map(|(path, _)| path.file_stem().unwrap().to_owned()));
    assert_eq!(names, ["restart-after-oom", "restart-repeats-itself", "kfold"]);
}
