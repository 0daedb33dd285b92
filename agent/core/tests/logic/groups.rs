//! Which jobs say that they are one host's part of a larger one.

use std::time::Duration;

use gpuwatch_core::{
    host::Boot,
    process::{Environment, Tracker, Visibility},
};
use gpuwatch_proto::JobGroup;

use crate::fake::{Fake, UID, run};

/// Of a host with the addresses 10.0.0.1 and fd00::1.
const TABLES: &str = "Main:
  +-- 0.0.0.0/0 3 0 5
     +-- 10.0.0.0/24 2 0 2
        |-- 10.0.0.0
           /24 link UNICAST
        |-- 10.0.0.1
           /32 host LOCAL
        |-- 10.0.0.255
           /32 link BROADCAST
     |-- 127.0.0.1
        /32 host LOCAL
00000000000000000000000000000001 01 80 10 80       lo
fd000000000000000000000000000001 02 40 00 80     eth0
";

/// The key and the node of a job. Each command is the child of the one before, and may start with
/// variables.
fn group(commands: &[&str]) -> Option<(String, Option<u32>)> {
    whole_group(commands).map(|group| (group.key, group.node))
}

fn whole_group(commands: &[&str]) -> Option<JobGroup> {
    let outputs = [
        ("cat /proc/net/fib_trie /proc/net/if_inet6", TABLES),
        ("getent ahosts -- here", "127.0.1.1       STREAM here\n127.0.1.1       DGRAM\n"),
        ("getent ahosts -- there", "10.0.0.9        STREAM there.lab\n10.0.0.9        DGRAM\n"),
    ];
    let outputs = outputs.map(|(command, output)| (command.into(), output.into())).into();
    let mut machine = Fake { outputs, ..Fake::default() };
    for (pid, command) in (10..).zip(commands) {
        let (variables, command) = command.split_once("; ").unwrap_or(("", command));
        machine.spawn(pid, pid - 1, UID, command);
        machine.processes.last_mut()?.1.environment = Environment::parse(variables.split(' '));
    }
    let stats = machine.processes.iter().map(|(stat, _)| stat.clone()).collect();
    let time = (Boot { time: Some(0.0), uptime: Some(100.0) }, Duration::ZERO);
    let mut tracker = Tracker::new(UID, Visibility::default());
    let [job] = run(tracker.update(&mut machine, stats, &mut [], time)).try_into().ok().unwrap();
    job.group
}

#[test]
fn a_launcher_or_slurm_names_the_job_and_perhaps_the_node() {
    for (commands, key, node) in [
        (&["SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=2; python train.py"][..], "slurm 7", None),
        (&["SLURM_JOB_ID=7; torchrun --nnodes 2 --master_addr a train.py"], "slurm 7", None),
        (
            &["torchrun --nnodes=2 --node-rank 1 --master-addr a train.py"],
            "rendezvous 29500 ",
            Some(1),
        ),
        (
            &["torchrun --nnodes 1:4 --rdzv_endpoint a:1 --rdzv_id 9 train.py"],
            "rendezvous 1 9",
            None,
        ),
        (
            &["accelerate launch --num_machines 2 --machine_rank 0 --main_process_ip a train.py"],
            "rendezvous 29500 ",
            Some(0),
        ),
        // torchrun can have its master from `PET_MASTER_ADDR`, which only its ranks then show.
        (
            &["torchrun --nnodes 2 train.py", "MASTER_ADDR=a WORLD_SIZE=4; python train.py"],
            "ranks 29500 4",
            None,
        ),
        (
            &[
                "torchrun --nnodes 2 train.py",
                "MASTER_ADDR=127.0.0.1 WORLD_SIZE=4; python train.py",
            ],
            "rendezvous 29500 ",
            None,
        ),
        (
            &["torchrun train.py", "MASTER_ADDR=a WORLD_SIZE=16 GROUP_RANK=1; python train.py"],
            "ranks 29500 16",
            Some(1),
        ),
        (
            &[
                "PMIX_NAMESPACE=x OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2; python sft.py",
            ],
            "mpi x",
            None,
        ),
    ] {
        assert_eq!(group(commands), Some((key.into(), node)), "{commands:?}");
    }
}

#[test]
fn a_master_is_known_by_its_addresses_however_it_is_spelt() {
    for (options, port, is_master, master) in [
        ("--node_rank 0", 29500, true, "10.0.0.1 fd00::1"),
        ("--rdzv_endpoint localhost", 29400, true, "10.0.0.1 fd00::1"),
        ("--rdzv_endpoint [fd00::1]:7", 7, true, "10.0.0.1 fd00::1"),
        ("--master_addr here", 29500, true, "here 10.0.0.1 fd00::1"),
        ("--rdzv_endpoint THERE:29400", 29400, false, "there 10.0.0.9"),
        ("--rdzv_endpoint [fd00::9]", 29400, false, "fd00::9"),
        ("--master_addr 10.0.0.255", 29500, false, "10.0.0.255"),
        ("--master_addr unknown", 29500, false, "unknown"),
    ] {
        let group = whole_group(&[&format!("torchrun --nnodes 2 {options} train.py")]).unwrap();
        assert_eq!(
            (group.key, group.is_master, group.master.join(" ")),
            (format!("rendezvous {port} "), is_master, master.into()),
        );
    }
}

#[test]
fn a_task_knows_its_slurm_step_and_what_was_only_typed_in_one_does_not() {
    let mpi = "PMIX_NAMESPACE=x OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2";
    for (command, expected) in [
        ("; python train.py", (Some(3), false)),
        ("; srun python train.py", (None, true)),
        (&format!("{mpi}; python train.py"), (None, false)),
    ] {
        let group = whole_group(&[&format!("SLURM_JOB_ID=7 SLURM_STEP_ID=3 {command}")]).unwrap();
        assert_eq!((group.step, group.is_srun), expected, "{command}");
    }
}

#[test]
fn a_job_on_one_host_is_part_of_nothing() {
    for command in [
        "python train.py --nnodes 2 --master_addr a",
        "torchrun --nnodes 1 --master_addr a train.py",
        "torchrun train.py --nnodes 2 --master_addr a",
        "MASTER_ADDR=a WORLD_SIZE=1; python train.py",
        "SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=4 SLURM_STEP_NUM_NODES=1; python train.py",
        "SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=4; srun -N1 python train.py",
        "PMIX_NAMESPACE=x OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4; python train.py",
    ] {
        assert_eq!(group(&[command]), None, "{command}");
    }
}

#[test]
fn no_other_variable_is_kept() {
    let kept = Environment::parse(["HF_TOKEN=hunter2", "WORLD_SIZE=2"].into_iter());
    assert_eq!(kept, Environment::parse(["WORLD_SIZE=2"].into_iter()));
    assert_ne!(kept, Environment::default());
}
