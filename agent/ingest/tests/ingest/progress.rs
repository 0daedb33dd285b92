//! When the outermost loop has reached its end, and how long that will take.

use gpuwatch_ingest::Progress;

use crate::support::Reading;

fn progress(log: &str) -> Progress {
    Reading::of(log).summary().progress.expect("the log has a counter")
}

#[test]
fn only_the_last_line_completes_the_loop() {
    for (start, end) in [
        ("step 1/200 loss 2.5\nstep 199/200 loss 1.5\n", "step 200/200 loss 1.4\n"),
        ("step 0/200 loss 2.5\nstep 198/200 loss 1.5\n", "step 199/200 loss 1.4\n"),
        ("Epoch 1/2\nloss: 2.5\nEpoch 2/2\nlr: 0.1\n", "loss: 1.5\n"),
        ("Epoch 0/3 loss 2.5\nEpoch 1/3 loss 2.0\n", "Epoch 2/3 loss 1.5\n"),
        ("Epoch 10/10\n30/100 [=>....] - loss: 2.5\n", "100/100 [======] - loss: 1.5\n"),
        (
            "epoch 1/2 batch 40/90 loss 2.5\nepoch 1/2 batch 80/90 loss 2.4\n\
             epoch 2/2 batch 40/90 loss 2.3\n",
            "epoch 2/2 batch 80/90 loss 2.2\n",
        ),
        (
            "epoch 1/2 step 40 loss 2.5\nepoch 1/2 step 80 loss 2.4\nepoch 2/2 step 120 loss 2.3\n",
            "epoch 2/2 step 160 loss 2.2\n",
        ),
        (
            " 0%|     | 0/9 [00:00<?, ?it/s]\r 89%|████ | 8/9 [00:08<00:01, 1.0it/s, loss=2.5]\r",
            "100%|█████| 9/9 [00:09<00:00, 1.0it/s, loss=1.5]\n",
        ),
    ] {
        assert!(!progress(start).complete, "{start}");
        assert!(progress(&[start, end].concat()).complete, "{start}{end}");
    }
}

#[test]
fn a_full_loop_that_may_not_be_the_job_is_not_complete() {
    for log in [
        "Shards: 100%|█████| 2/2 [00:02<00:00, 1.0it/s]\n",
        "Epoch 0: 100%|█████| 9/9 [00:09<00:00, 1.0it/s, loss=1.5]\n",
        "epoch 1 batch 9/9 loss 2.5\nepoch 2 batch 1/9 loss 2.4\nepoch 2 batch 9/9 loss 2.3\n",
        "epoch 1/2 batch 9/9 loss 2.5\nepoch 2/2\n",
    ] {
        assert!(!progress(log).complete, "{log}");
    }
}

#[test]
fn the_time_left_includes_the_rest_of_the_last_epoch() {
    let log = "09:00:10 epoch 3/3 step 10/100 loss 2.5\n09:00:25 epoch 3/3 step 25/100 loss 2.0\n";
    assert_eq!(progress(log).seconds_left, Some(75.0));
}
