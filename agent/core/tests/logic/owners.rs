//! Jobs that lead to the same file, workers that are left behind, and jobs with many logs.

use gpuwatch_core::process::{Environment, ProcStat};
use gpuwatch_proto::ProcessId;

use crate::lab::{LOG, Lab, OOM, steps};

#[test]
fn two_jobs_in_one_file_give_no_points_until_one_is_left() {
    let mut lab = Lab::new();
    lab.start(7, 1, "python train.py --lr 1");
    lab.print(7, &(steps(1, 2, 9) + "step 3/9 loss=3"));
    lab.ticks(1);
    lab.start(8, 1, "python train.py --lr 2");
    lab.print(8, &(".5\n".to_owned() + &steps(1, 2, 9)));
    lab.ticks(2);
    assert_eq!(lab.pids(), [7, 8]);
    let reason = lab.jobs[1].search.as_ref().unwrap().no_curve_reason();
    assert!(
        reason.contains("shares /lab/nohup.out with pid 7") && reason.contains(">run1.log"),
        "{reason}"
    );

    lab.print(8, OOM);
    lab.end(8);
    lab.ticks(1);
    lab.print(7, &steps(4, 5, 9));
    lab.ticks(1);
    assert_eq!(lab.outline(), ["7 1-2", "7+8 failed", "7 4-5 open"]);
}

#[test]
fn only_ranks_children_and_helpers_are_part_of_the_job_whose_file_they_write() {
    for (delay, parent, command, is_part) in [
        (1, 1, "python train.py --rank 1 --device=cuda:1 --lr 1", true),
        (60, 1, "python train.py --rank 1 --lr 1", false),
        (1, 1, "python train.py --rank 1 --lr 2", false),
        (1, 1, "python train.py --rank 0 --lr 1", false),
        (60, 7, "python evaluate.py --lr 1", true),
        (60, 1, "python plot.py", true),
        (60, 1, "python finetune.py", false),
    ] {
        let mut lab = Lab::new();
        lab.start(7, 1, "python train.py --rank 0 --lr 1");
        lab.wait(delay);
        lab.start(8, parent, command);
        lab.ticks(2);
        assert_eq!(lab.outline(), [if is_part { "7 open" } else { "7+8 open" }], "{command}");
        assert_eq!(lab.jobs.len(), if is_part { 1 } else { 2 });
    }
}

#[test]
fn ranks_that_meet_at_one_address_are_one_job_whatever_their_commands() {
    let mut lab = Lab::new();
    for pid in [7, 8] {
        lab.start(pid, 1, &format!("python train.py --seed {pid}"));
        let variables = ["MASTER_ADDR=localhost", "WORLD_SIZE=2", "SLURM_RESTART_COUNT=3"];
        lab.machine.processes.last_mut().unwrap().1.environment =
            Environment::parse(variables.into_iter());
    }
    lab.ticks(1);
    assert_eq!((lab.pids(), lab.jobs[0].requeues), (vec![7], 3));
}

#[test]
fn a_script_yields_its_output_to_each_training_that_it_starts() {
    let mut lab = Lab::new();
    lab.start(5, 1, "python sweep.py");
    lab.ticks(1);
    for pid in [7, 8] {
        lab.start(pid, 5, "python train.py");
        lab.print(pid, &steps(1, 3, 9));
        lab.ticks(1);
        assert_eq!(lab.pids(), [5, pid]);
        lab.print(pid, &steps(4, 9, 9));
        lab.end(pid);
        lab.ticks(4);
    }
    assert_eq!(lab.outline(), ["7 1-9 complete", "8 1-9 complete"]);
}

/// Trainer 7 has failed, and 8 lives on.
fn with_orphan(parent: u32, command: &str) -> Lab {
    let mut lab = Lab::new();
    lab.start(7, 1, "python train.py");
    lab.start(8, parent, command);
    lab.gpus.push(7);
    lab.print(7, &steps(1, 3, 9));
    lab.ticks(2);
    lab.print(7, OOM);
    lab.end(7);
    lab.ticks(20);
    lab
}

#[test]
fn a_worker_that_outlives_its_trainer_keeps_the_gpu_but_not_the_log() {
    let mut lab = with_orphan(7, "python train.py");
    let job = &lab.jobs[0];
    assert_eq!(
        (job.left_by.map(|it| it.pid), job.training, &job.gpus[..]),
        (Some(7), false, &[0][..])
    );
    assert_eq!(lab.outline(), ["7 1-3 failed"]);

    lab.start(9, 1, "python train.py");
    lab.print(9, &steps(1, 2, 9));
    lab.ticks(3);
    assert_eq!((lab.pids(), &lab.outline()[1..]), (vec![8, 9], &["9 1-2 open".to_owned()][..]));
}

#[test]
fn a_rank_that_goes_on_training_is_a_job_again() {
    let mut lab = with_orphan(1, "python train.py --rank 1");
    assert!(lab.jobs[0].left_by.is_some());
    lab.print(8, &steps(4, 5, 9));
    lab.ticks(6);
    assert_eq!(lab.outline(), ["7 1-3 failed", "8 4-5 open"]);
    assert!(lab.jobs[0].left_by.is_none() && lab.jobs[0].training);
}

#[test]
fn a_fork_with_no_trainer_above_it_was_left_by_one_that_was_never_seen() {
    for (group, flags, left_by) in
        [(7, 0x40_0040, Some(ProcessId::default())), (8, 0x40_0040, None), (7, 0x40_0000, None)]
    {
        let mut lab = Lab::new();
        lab.start(8, 1, "python train.py");
        let stat =
            format!("8 (python) S 1 {group} 7 0 -1 {flags} 0 0 0 0 5 6 0 0 20 0 1 0 100000 0");
        lab.machine.processes[0].0 = ProcStat::parse(&stat).unwrap();
        lab.print(7, &steps(1, 3, 9));
        lab.ticks(5);
        assert_eq!((lab.jobs[0].left_by, lab.outline().is_empty()), (left_by, left_by.is_some()));
    }
}

#[test]
fn each_trials_log_is_found_promptly_however_many_came_before() {
    let mut lab = Lab::new();
    lab.start(7, 1, "python train.py --multirun");
    for trial in 0..40 {
        let path = format!("/lab/{trial}/train.log");
        lab.hold(7, 3, &path);
        for step in 1..=20 {
            // Every other trial stops early, and so only goes quiet.
            lab.machine.append(&path, steps(step, step, 20 + trial % 2).as_bytes());
            lab.ticks(1);
            assert!(step < 6 || !lab.segments(&path).is_empty(), "{path}");
        }
        assert_eq!(lab.segments(&path)[0].points.len(), 20);
    }
}

#[test]
fn a_job_that_pauses_in_every_epoch_is_soon_looked_at_as_seldom_as_any() {
    let looks = [false, true].map(|pauses| {
        let mut lab = Lab::new();
        lab.start(7, 1, "python train.py");
        lab.hold(7, 3, LOG.replace("nohup", "train").as_str());
        for second in 0..3600 {
            if !pauses || second % 20 < 10 {
                lab.print(7, &steps(second, second, 9000));
            }
            lab.ticks(1);
        }
        lab.machine.looks
    });
    assert!(looks[0] < 140 && looks[1] < 200, "{looks:?}");
}
