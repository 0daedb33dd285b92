//! What a log says of its end: that training is done, that a process died, or that an error was survived.

use std::process::Command;

use gpuwatch_ingest::{Outcome, Purpose, Summary};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::Reading;

fn steps(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|step| format!("step {step}/40 loss={:.4}\n", 2.0 / f64::from(step))).collect()
}

fn after(last_step: u32, text: &str) -> Summary {
    Reading::of(steps(1..=last_step) + text).summary()
}

fn is_complete(summary: &Summary) -> bool {
    summary.progress.as_ref().is_some_and(|progress| progress.complete)
}

/// What a real interpreter writes to one file from both streams, with its usual buffering.
fn python(code: &str) -> String {
    let log = tempfile::NamedTempFile::new().expect("there is a place for the log");
    let script = log.path().with_extension("py");
    let source = format!(
        "import atexit, logging, sys, threading, traceback, weakref\ndef fail(): raise OSError(5, 'lost')\n{code}\n"
    );
    std::fs::write(&script, source).expect("the script is written");
    let file = || log.as_file().try_clone().expect("the log is open");
    let mut python = Command::new("python3");
    python.arg(&script).env_remove("PYTHONUNBUFFERED").stdout(file()).stderr(file());
    python.status().expect("python3 runs");
    std::fs::remove_file(script).expect("the script is there");
    std::fs::read_to_string(log).expect("the log is text")
}

#[test]
fn a_log_that_says_that_training_is_over_is_complete() {
    for line in [
        "Epoch 13: early stopping",
        "Early stopping!",
        "Early stopping triggered after 20 steps",
        "No improvement for 5 epochs, stopping early.",
        "No improvement for 5 epochs, stopping.",
        "EarlyStopping: Training stopped early as no improvement observed in last 100 epochs.",
        "`Trainer.fit` stopped: `max_steps=20` reached.",
        "Monitored metric val_loss did not improve in the last 3 records. Signaling Trainer to stop.",
        "2026-03-02 09:00:14 INFO Training complete in 1m 7s",
        "Finished Training",
        "Training done.",
        "训练完成",
        "{'train_runtime': 12.5, 'train_samples_per_second': 25.6, 'train_loss': 0.4, 'epoch': 0.5}",
    ] {
        let summary = after(20, &format!("{line}\n"));
        assert!(summary.done && is_complete(&summary), "{line}");
    }
}

#[test]
fn talk_of_stopping_or_the_end_of_a_part_is_not() {
    for line in [
        "EarlyStopping counter: 2 out of 10",
        "Early stopping counter: 2/10",
        "Early stopping patience: 3",
        "Early stopping: 2/10",
        "No improvement. Early stopping in 3 epochs",
        "Using early stopping",
        "Epoch 3 training finished",
        "Training finished iteration 2 at 09:00:14",
        "Training completed for epoch 3",
        "The model is saved when training is done",
        "Training finished with errors",
        "Tokenizer training complete",
        "Warmup training done",
        "Training stopped: the loss is too high, error 3",
    ] {
        assert!(!after(20, &format!("{line}\n")).done, "{line}");
    }
    assert!(!Reading::of("Early stopping on val_loss\n").summary().done);
}

#[test]
fn training_that_goes_on_is_not_done_unless_its_steps_were_only_in_a_buffer() {
    assert!(!after(20, &format!("Training complete\n{}", steps(21..=22))).done);
    let stopped = "`Trainer.fit` stopped: `max_steps=30` reached.\n";
    assert!(after(20, &format!("{stopped}{}", steps(21..=30))).done);
    assert!(!after(20, &format!("{stopped}{}", steps(1..=1))).done);
}

#[test]
fn a_loop_is_complete_with_the_last_report_that_it_makes() {
    let every_tenth = |first: u32, last: u32| {
        let line = |step| format!("step {step}/1000 loss={}\n", 2000 - step);
        is_complete(&Reading::of(String::from_iter((first..=last).step_by(10).map(line))).summary())
    };
    assert_eq!([every_tenth(0, 980), every_tenth(0, 990)], [false, true]);
    assert_eq!([every_tenth(10, 990), every_tenth(10, 1000)], [false, true]);
    assert!(!is_complete(&Reading::of("step 0/1000 loss=2.5\nstep 500/1000 loss=1.5\n").summary()));

    for epochs in [[0.25, 0.5], [0.5, 1.0], [1.5, 3.0]] {
        let report = |(step, epoch): (u32, f64)| {
            format!(
                "\r {}%|##  | {step}/40 [00:01<00:01, 9.0it/s]\n{{'loss': 0.{step}, 'epoch': {epoch:?}}}\n",
                step * 100 / 40
            )
        };
        let log = String::from_iter([20, 40].into_iter().zip(epochs).map(report));
        let closed = "\r100%|####| 40/40 [00:02<00:00, 9.0it/s]\n";
        assert!(is_complete(&Reading::of(log + closed).summary()), "{epochs:?}");
    }
}

#[test]
fn an_error_that_did_not_end_the_program_is_no_failure() {
    for code in [
        "threading.Thread(target=fail).start()",
        "def twice():\n try: fail()\n except OSError:\n  try: fail()\n  except OSError: fail()\nthreading.Thread(target=twice).start()",
        "atexit.register(fail)",
        "class A:\n def __del__(self): fail()\nA()",
        "class A: pass\na = A(); weakref.finalize(a, fail)",
        "try: fail()\nexcept OSError: traceback.print_exc()\nprint('The upload failed, continuing')",
        "try: fail()\nexcept OSError: traceback.print_exc()\nprint('Model saved to out/')",
        "try: fail()\nexcept OSError: traceback.print_exc()\nprint('test accuracy: 0.91')",
        "def main():\n try: fail()\n except OSError: traceback.print_exc()\n print('Training complete')\nmain()",
        "def main():\n try: fail()\n except OSError: logging.warning('no upload', exc_info=True)\nmain()",
    ] {
        let log = python(code);
        assert!(log.contains("OSError: [Errno 5] lost"), "{log}");
        let summary = after(40, &log);
        assert_eq!((summary.outcome, is_complete(&summary)), (Outcome::Ok, true), "{log}");
    }
}

#[test]
fn a_threads_error_is_none_wherever_the_buffered_steps_land_in_it() {
    let log = python("threading.Thread(target=fail).start()");
    for (at, _) in log.match_indices('\n') {
        let (before, rest) = log.split_at(at + 1);
        let summary = Reading::of([before, &steps(1..=40), rest].concat()).summary();
        assert_eq!((summary.outcome, is_complete(&summary)), (Outcome::Ok, true), "{before}");
        let crashed = Reading::of([before, &steps(1..=40), rest, "ValueError: bad\n"].concat());
        assert_eq!(crashed.summary().outcome, Outcome::Traceback, "{before}");
    }
}

#[test]
fn a_real_error_after_the_last_step_is_one() {
    for (code, afterwards) in [
        ("fail()", ""),
        ("fail()", "Training finished.\n"),
        ("logging.warning('slow disk'); fail()", ""),
        ("print('Training complete'); fail()", ""),
        ("t = threading.Thread(target=lambda: 1 / 0); t.start(); t.join(); fail()", ""),
        ("atexit.register(lambda: 1 / 0); fail()", ""),
        ("atexit.register(lambda: print('Saved logs to runs/1')); fail()", ""),
        (
            "def main():\n try: fail()\n except OSError: traceback.print_exc(); sys.exit(1)\nmain()",
            "",
        ),
    ] {
        let log = python(code) + afterwards;
        let cause = after(40, &log).cause.map(|cause| cause.text);
        assert_eq!(cause.as_deref(), Some("OSError: [Errno 5] lost"), "{log}");
    }
}

#[test]
fn steps_that_were_in_a_buffer_do_not_outlive_an_error_that_hydra_printed() {
    let error = "Error executing job with overrides: []\nTraceback (most recent call last):\n  \
        File \"train.py\", line 9, in main\n    step()\nValueError: bad shape\n\n";
    let summary = Reading::of(format!("{error}{}", steps(1..=20))).summary();
    assert_eq!((summary.outcome, summary.fatal), (Outcome::Traceback, true));
}

#[test]
fn the_last_words_of_a_runtime_or_a_shell_are_a_fatal_failure() {
    for line in [
        "Killed",
        "run.sh: line 3:  4711 Killed                  python train.py",
        "[1]+  Killed                  nohup python train.py",
        "zsh: killed     python train.py",
        "srun: error: gpu1: task 0: Killed",
        " 50%|#####     | 20/40 [00:02<00:02,  9.00it/s]Killed",
        "Floating point exception",
        "Bus error (core dumped)",
        "run.sh: line 3:  4711 CPU time limit exceeded  python train.py",
        "Memory access fault by GPU node-1 (Agent handle: 0x5600) on address 0x7f00. Reason: Unknown.",
        "free(): invalid pointer",
        "panic: runtime error: index out of range [5] with length 3",
        "fatal error: concurrent map writes",
        "[4411] signal (11.1): Segmentation fault",
        "*** stack smashing detected ***: terminated",
        "*** SIGSEGV received at time=1767344400 on cpu 3 ***",
        "mpirun noticed that process rank 1 with PID 0 on node gpu1 exited on signal 9 (Killed).",
    ] {
        let summary = after(20, &format!("{line}\n"));
        assert_eq!((summary.outcome, summary.fatal), (Outcome::Traceback, true), "{line}");
        assert!(line.ends_with(&summary.cause.expect("it has a cause").text), "{line}");
    }
    for line in ["12 killed", "The dragon was killed", "Killed 3 stale workers"] {
        assert_eq!(after(20, &format!("{line}\n")).outcome, Outcome::Ok, "{line}");
    }
}

#[test]
fn a_handlers_word_of_a_signal_is_a_cancellation() {
    for line in ["Caught SIGTERM, saving checkpoint and exiting", "SIGINT received. Stopping"] {
        assert_eq!(after(20, &format!("{line}\n")).outcome, Outcome::Cancelled, "{line}");
    }
}

#[test]
fn a_thread_that_dies_on_the_gpu_with_steps_left_was_the_training() {
    let log = python(
        "def train(): raise RuntimeError('CUDA error: device-side assert triggered')
threading.Thread(target=train).start()",
    );
    let went_on = log.clone() + &steps(21..=22);
    let outcomes = [after(20, &log), after(40, &log), after(20, &went_on)].map(|it| it.outcome);
    assert_eq!(outcomes, [Outcome::Traceback, Outcome::Ok, Outcome::Ok]);
}

#[test]
fn a_server_goes_on_from_the_error_of_one_request() {
    let log = python("def serve():\n try: fail()\n except OSError: traceback.print_exc()\nserve()");
    let outcome = |greeting| Reading::of(format!("{greeting}{log}")).summary().outcome;
    assert_eq!(["Serving on port 80\n", ""].map(outcome), [Outcome::Ok, Outcome::Traceback]);
}

#[test]
fn an_error_that_is_no_failure_is_kept_while_it_is_near_the_end() {
    let last_error = |text: &str| after(40, text).last_error.map(|cause| cause.text);
    let crash = python("fail()") + "Continuing with cleanup\n";
    assert_eq!(last_error(&crash).as_deref(), Some("OSError: [Errno 5] lost"));
    for line in ["Error: the validation set is empty", "train.py: error: unrecognized arguments"] {
        assert_eq!(last_error(&format!("{line}\nBye\n")).as_deref(), Some(line));
        assert_eq!(last_error(&format!("{line}\n{}", steps(1..=1))), None);
        assert_eq!(last_error(&format!("{line}\n{}", "Still here\n".repeat(20))), None);
    }
    assert_eq!(last_error("On the held-out set the model has an error: 0.25\n"), None);
}

#[test]
fn a_worker_that_dies_is_fatal_and_an_exception_alone_is_not() {
    let worker = python(
        "import multiprocessing\nmultiprocessing.get_context('fork').Process(target=fail).start()",
    );
    assert_eq!([worker, python("fail()")].map(|log| after(40, &log).fatal), [true, false]);
}

#[test]
fn a_server_greets_and_a_debugger_prompts() {
    let greeting = "INFO:     Uvicorn running on http://0.0.0.0:8000 (Press CTRL+C to quit)\n";
    let mut reading = Reading::new();
    assert_eq!(reading.feed(greeting).summary().purpose, Some(Purpose::Server));
    assert_eq!(reading.feed(steps(1..=2)).summary().purpose, None);
    assert_eq!(reading.feed("-> x = 1\n(Pdb) ").summary().purpose, Some(Purpose::Interactive));
    assert_eq!(reading.feed(steps(3..=3)).summary().purpose, None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_words_after_a_death_undo_it(
        lines in prop::collection::vec(
            prop::sample::select(&[
                "Training finished\n", "Model saved\n", "continuing\n", "Early stopping\n", "\n",
                "WARNING: slow\n", "Exception in thread T:\n", "Traceback (most recent call last):\n",
                "  File \"threading.py\", line 9, in _bootstrap_inner\n", "ValueError: bad\n",
            ][..]),
            0..12,
        ),
    ) {
        let summary = after(40, &format!("Segmentation fault\n{}", lines.concat()));
        prop_assert_eq!((summary.outcome, summary.fatal), (Outcome::Traceback, true));
    }
}
