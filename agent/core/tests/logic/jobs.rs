//! Which processes make one job.

use std::time::Duration;

use gpuwatch_core::{
    host::Boot,
    process::{Cgroup, Environment, Tracker, Visibility},
};
use gpuwatch_proto::{Container, GpuProcess, GpuReading, ProcessKind};
use proptest::prelude::*;

use crate::fake::{Fake, UID, run};

const OTHER: u32 = 2000;

/// Each job's launcher and GPUs. `holders[n]` holds GPU n.
fn jobs(tracker: &mut Tracker, machine: &mut Fake, holders: &[u32]) -> Vec<(u32, Vec<u32>)> {
    let gpu = |(index, pid): (u32, &u32)| GpuReading {
        index: Some(index),
        processes: vec![GpuProcess { pid: *pid, ..GpuProcess::default() }],
        ..GpuReading::default()
    };
    let mut gpus: Vec<GpuReading> = (0..).zip(holders).map(gpu).collect();
    let listed = machine
        .processes
        .iter()
        .filter(|(_, it)| it.uid == UID || tracker.watched().contains(&it.pid));
    let stats = listed.map(|(stat, _)| stat.clone()).collect();
    let time = (Boot { time: Some(0.0), uptime: Some(100.0) }, Duration::ZERO);
    run(tracker.update(machine, stats, &mut gpus, time))
        .into_iter()
        .map(|job| (job.id.pid, job.gpus))
        .collect()
}

#[test]
fn ranks_and_workers_belong_to_their_launcher_and_nothing_else_does() {
    let mut machine = Fake::default();
    for (pid, parent, uid, command) in [
        (1, 0, 0, "python3 /sbin/supervisor"),
        // Another account's launcher, with a shell in between.
        (10, 1, OTHER, "python3 -m torch.distributed.run train.py"),
        (11, 10, OTHER, "bash rank.sh"),
        (12, 11, OTHER, "python3 -u train.py"),
        (13, 10, OTHER, "python3 -u train.py"),
        // A script that runs itself again for a second rank, and forks a data loader.
        (20, 1, UID, "python fit.py"),
        (21, 20, UID, "/env/bin/python /abs/fit.py"),
        (22, 21, UID, "/env/bin/python /abs/fit.py"),
        // A notebook server is no job, and each kernel is one.
        (30, 1, UID, "python /env/bin/jupyter-lab"),
        (31, 30, UID, "python -m ipykernel_launcher -f a.json"),
        (32, 30, UID, "python -m ipykernel_launcher -f b.json"),
        (40, 1, UID, "vim train.py"),
        (50, 1, OTHER, "python cpu_only.py"),
    ] {
        machine.spawn(pid, parent, uid, command);
    }
    let expected = [(10, vec![0, 1]), (20, vec![2, 3]), (31, vec![4]), (32, vec![])];
    let mut tracker = Tracker::new(UID, Visibility::default());
    let holders = [12, 13, 20, 21, 31, 9999];
    assert_eq!(jobs(&mut tracker, &mut machine, &holders), expected);

    // Nothing is asked twice, not even about the pid that is hidden.
    machine.questions = 0;
    assert_eq!(jobs(&mut tracker, &mut machine, &holders), expected);
    assert_eq!(machine.questions, 0);
}

#[test]
fn a_job_outlives_its_hold_on_a_gpu_but_not_its_process() {
    let (mut machine, mut tracker) = (Fake::default(), Tracker::new(UID, Visibility::default()));
    machine.spawn(10, 1, OTHER, "./simulate");
    assert_eq!(jobs(&mut tracker, &mut machine, &[10]), [(10, vec![0])]);
    assert_eq!(jobs(&mut tracker, &mut machine, &[]), [(10, vec![0])]);

    // The same pid, for another process.
    machine.processes[0].0.id.start_ticks += 1;
    assert_eq!(jobs(&mut tracker, &mut machine, &[]), []);
}

#[test]
fn a_display_server_or_an_mps_server_is_no_job_and_a_renderer_is_one() {
    use ProcessKind::{Compute, Display, Graphics, MpsServer};
    for (command, listed_as, kind, is_job) in [
        ("/usr/lib/xorg/Xorg vt2", Graphics, Display, false),
        ("/usr/share/code/code --type=gpu-process", Graphics, Display, false),
        ("nvidia-cuda-mps-server", Compute, MpsServer, false),
        ("blender -b scene.blend", Graphics, Graphics, true),
    ] {
        let mut machine = Fake::default();
        machine.spawn(10, 1, OTHER, command);
        let holder = GpuProcess { pid: 10, kind: listed_as.into(), ..GpuProcess::default() };
        let mut gpus =
            [GpuReading { processes: vec![holder], index: Some(0), ..GpuReading::default() }];
        let time = (Boot { time: Some(0.0), uptime: Some(100.0) }, Duration::ZERO);
        let mut tracker = Tracker::new(UID, Visibility::default());
        let jobs = run(tracker.update(&mut machine, Vec::new(), &mut gpus, time));
        let holder = &gpus[0].processes[0];
        assert_eq!((holder.kind(), holder.user(), !jobs.is_empty()), (kind, "2000", is_job));
    }
}

#[test]
fn in_a_container_a_recent_drivers_list_may_lack_processes() {
    for (namespace, driver, may_hide) in [
        ("pid:[4026532001]", "535.113.01", true),
        ("pid:[4026532001]", "535.104.05", false),
        ("pid:[4026531836]", "590.48.01", false),
    ] {
        let (vendor, driver) = (Some("nvidia".into()), Some(driver.into()));
        let mut gpus = [GpuReading { vendor, driver, ..GpuReading::default() }];
        let mut tracker = Tracker::new(UID, Visibility::new("", namespace, true));
        run(tracker.update(&mut Fake::default(), Vec::new(), &mut gpus, Default::default()));
        assert_eq!(gpus[0].may_hide_processes, may_hide);
    }
}

#[test]
fn a_drivers_pids_are_doubted_only_in_a_container_that_has_a_gpu_device() {
    for (namespace, has_device, believed) in [
        ("pid:[4026532001]", true, &[10][..]),
        ("pid:[4026532001]", false, &[10, 20]),
        ("pid:[4026531836]", true, &[10, 20]),
    ] {
        let mut machine = Fake { gpu_users: vec![10], ..Fake::default() };
        machine.spawn(10, 1, UID, "./simulate");
        machine.spawn(20, 1, UID, "vim");
        let mut tracker = Tracker::new(UID, Visibility::new("", namespace, has_device));
        let found = jobs(&mut tracker, &mut machine, &[10, 20]);
        assert_eq!(Vec::from_iter(found.iter().map(|(pid, _)| *pid)), believed);

        machine.questions = 0;
        assert_eq!(jobs(&mut tracker, &mut machine, &[10, 20]), found);
        assert_eq!(machine.questions, 0);
    }
}

#[test]
fn in_a_container_the_drivers_pids_are_one_jobs_only_if_they_can_be_no_others() {
    let launch =
        [(10, 1, "torchrun train.py"), (11, 10, "python train.py"), (12, 10, "python train.py")];
    let with_loader = [(10, 1, "python a.py"), (11, 10, "python a.py")];
    let two_jobs = [(10, 1, "python a.py"), (20, 1, "python b.py")];
    for (processes, strangers, expected) in [
        (&launch[..], &[901, 902][..], &[0, 1][..]),
        (&launch, &[901, 902, 903], &[]),
        (&with_loader, &[901, 901], &[0, 1]),
        (&with_loader, &[901, 902], &[]),
        (&two_jobs, &[901, 902], &[]),
        (&two_jobs, &[901], &[]),
    ] {
        let mut machine =
            Fake { gpu_users: processes.iter().map(|it| it.0).collect(), ..Fake::default() };
        processes
            .iter()
            .for_each(|(pid, parent, command)| machine.spawn(*pid, *parent, UID, command));
        let mut tracker = Tracker::new(UID, Visibility::new("", "pid:[4026532001]", true));
        let found = jobs(&mut tracker, &mut machine, strangers);
        assert_eq!(
            Vec::from_iter(found.into_iter().flat_map(|it| it.1)),
            expected,
            "{processes:?} {strangers:?}"
        );
    }
}

#[test]
fn a_steps_tasks_belong_to_the_srun_that_prints_their_output() {
    let mut machine = Fake::default();
    for (pid, parent, job, command) in [
        (10, 1, "SLURM_JOB_ID=7", "srun -n2 python a.py"),
        (11, 10, "SLURM_JOB_ID=7", "srun -n2 python a.py"),
        (12, 1, "SLURM_JOB_ID=7", "srun python b.py"),
        (13, 1, "SLURM_JOB_ID=8", "srun bash wrapper.sh"),
        (14, 1, "SLURM_JOB_ID=9", "srun --pty bash"),
        (20, 2, "SLURM_JOB_ID=7 SLURM_STEP_ID=0", "/env/bin/python a.py"),
        (21, 2, "SLURM_JOB_ID=7 SLURM_STEP_ID=0", "/env/bin/python a.py"),
        (22, 2, "SLURM_JOB_ID=7 SLURM_STEP_ID=1", "/env/bin/python b.py"),
        (23, 2, "SLURM_JOB_ID=8 SLURM_STEP_ID=0", "python a.py"),
        (24, 2, "SLURM_JOB_ID=9 SLURM_STEP_ID=0", "python a.py"),
    ] {
        machine.spawn(pid, parent, UID, command);
        machine.processes.last_mut().unwrap().1.environment = Environment::parse(job.split(' '));
    }
    let found =
        jobs(&mut Tracker::new(UID, Visibility::default()), &mut machine, &[20, 21, 22, 23, 24]);
    assert_eq!(
        found,
        [(10, vec![0, 1]), (12, vec![2]), (13, vec![3]), (14, vec![]), (24, vec![4])]
    );
}

#[test]
fn slurms_own_daemons_and_lookalikes_are_in_no_job() {
    for path in
        ["/system.slice/slurmstepd.scope/system", "/slurm", "/batch/job_7", "/slurmd.service/a"]
    {
        assert_eq!(Cgroup::parse(&format!("0::{path}\n")), Cgroup::default(), "{path}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_job_and_a_container_are_found_at_any_depth(
        job: u32,
        id in "[0-9a-f]{64}",
        above in "(/[a-z:.]{1,9}){0,3}",
        slurm in "slurm|slurm_n1|(n1_)?slurmstepd[.]scope",
        (prefix, runtime) in prop::sample::select(vec![
            ("", None),
            ("docker-", Some("docker")),
            ("libpod-", Some("podman")),
            ("kubepods-pod1.slice:cri-containerd:", Some("kubernetes")),
            ("kubepods.slice/docker-", Some("kubernetes")),
        ]),
    ) {
        let text = format!("2:cpu:/\n1:memory:{above}/{slurm}/job_{job}/step_0\n0::{above}/{prefix}{id}.scope\n");
        let container = Some(Container { id, runtime: runtime.map(Into::into), name: None });
        let expected = Cgroup { in_slurm: true, slurm_job_id: Some(job), container: container.map(Box::new) };
        prop_assert_eq!(Cgroup::parse(&text), expected);
    }
}

#[test]
fn a_command_may_show_what_a_job_is_for() {
    use gpuwatch_proto::Purpose::*;
    for (command, expected) in [
        ("python train.py --port 8000", Training),
        ("python main.py --lr 0.1", Training),
        ("python /home/jupyter/app/observe.py", Unspecified),
        ("srun python main.py --lr 0.1", Unspecified),
        ("python -m vllm.entrypoints.openai.api_server", Server),
        ("python /env/bin/vllm serve model", Server),
        ("python app.py", Server),
        ("python -m ipykernel_launcher -f a.json", Interactive),
        ("python -m pdb train.py", Interactive),
        ("python -i train.py", Interactive),
        ("python /x/ms-python.debugpy-2026/debugpy/launcher 5678 -- train.py", Interactive),
        ("python", Interactive),
        ("python -", Unspecified),
    ] {
        let mut machine = Fake::default();
        machine.spawn(7, 1, UID, command);
        let stats = vec![machine.processes[0].0.clone()];
        let time = (Boot { time: Some(0.0), uptime: Some(100.0) }, Duration::ZERO);
        let jobs = run(Tracker::new(UID, Visibility::default()).update(
            &mut machine,
            stats,
            &mut [],
            time,
        ));
        assert_eq!(jobs[0].purpose, expected, "{command}");
    }
}
