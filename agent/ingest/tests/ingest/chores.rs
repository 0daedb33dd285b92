//! What a log tells of evaluations, checkpoints and compilation.

use crate::support::Reading;

const TRAINING: &str = "step=1 loss=2.5\nstep=2 loss=2.4\n";

#[test]
fn a_chore_lasts_until_the_next_training_step() {
    for chore in [
        "Evaluating...\n",
        "Start eval\n",
        "***** Running Evaluation *****\n",
        "step 3: saving checkpoint to out/\n",
        "Saving the model... ",
        "compiling the model (takes a minute)\n",
        "[eval] step 2 loss 2.6\n",
        "val_loss=2.6\n",
        "\rValidation:  30%|███       | 3/10 [00:06<00:14,  2.00s/it]",
    ] {
        let mut reading = Reading::new();
        assert!(!reading.feed(TRAINING).summary().at_chore);
        assert!(reading.feed(chore).summary().at_chore, "{chore}");
        assert!(reading.feed("\nall is quiet\n").summary().at_chore, "{chore}");
        assert!(!reading.feed("step=4 loss=2.3\n").summary().at_chore, "{chore}");
    }
}

#[test]
fn a_training_line_is_no_chore() {
    for line in ["step=3 loss=2.3 val_loss=2.6\n", "step=3 loss=2.3 checkpoint_time=0.5\n"] {
        assert!(!Reading::new().feed(TRAINING).feed(line).summary().at_chore, "{line}");
    }
}

#[test]
fn in_a_log_without_steps_a_loss_ends_it() {
    let mut reading = Reading::new();
    assert!(reading.feed("loss=2.5\nSaving a checkpoint\n").summary().at_chore);
    assert!(!reading.feed("loss=2.4\n").summary().at_chore);
}
