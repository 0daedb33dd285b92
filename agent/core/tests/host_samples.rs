//! What real hosts' tools and /proc print. The samples are kept outside the project:
//!
//!     GPUWATCH_SAMPLES=DIRECTORY cargo test -p gpuwatch-core --test host_samples

#![allow(clippy::unwrap_used, reason = "in a test, to panic is to report")]

use std::{env, fs, path::PathBuf};

use gpuwatch_core::{
    host::{Usage, parse_df},
    process::{Cgroup, ProcStat},
};
use gpuwatch_proto::Container;

fn sample(name: &str) -> String {
    let directory = env::var_os("GPUWATCH_SAMPLES").expect("GPUWATCH_SAMPLES names the samples");
    fs::read_to_string(PathBuf::from(directory).join("host").join(name)).unwrap()
}

#[test]
fn busyboxs_df_is_read_whether_or_not_it_wraps() {
    let usage = |total: u64, used: u64, available: u64| {
        Ok(Usage {
            total_bytes: total << 10,
            used_bytes: used << 10,
            available_bytes: available << 10,
        })
    };
    for name in ["busybox-df-k.txt", "busybox-df-Pk.txt"] {
        // A probe asks about one mount, and so gets the header and that mount's row.
        let both = sample(name);
        let (header, last) = (both.lines().next().unwrap(), both.lines().last().unwrap());
        assert_eq!(parse_df(&both), usage(65536, 8192, 57344));
        assert_eq!(parse_df(&format!("{header}\n{last}\n")), usage(32768, 0, 32768));
    }
}

#[test]
fn a_complaint_of_dfs_is_an_error_and_not_a_disk() {
    assert_eq!(parse_df(&sample("busybox-df-l-error.txt")), Err("invalid option -- 'l'".into()));
}

/// The `ps` samples show why it is never run: BusyBox's has no start time or uid to give.
#[test]
fn proc_tells_what_busyboxs_ps_cannot() {
    let complaint = sample("busybox-ps-error.txt");
    let columns: Vec<&str> = complaint.trim().rsplit(' ').next().unwrap().split(',').collect();
    assert!(["pcpu", "uid", "etimes"].iter().all(|wanted| !columns.contains(wanted)));

    let stat = ProcStat::parse(&sample("proc-stat-odd-comm.txt")).unwrap();
    assert_eq!((stat.id.pid, &*stat.comm, stat.parent), (11, "py) R (x y", 1));
    assert_eq!(stat.id.start_ticks, 58779);
    assert!(sample("busybox-ps.txt").contains(&stat.comm));
}

#[test]
fn cgroups_name_slurm_jobs_and_containers() {
    let slurm = |slurm_job_id| Cgroup { in_slurm: true, slurm_job_id, container: None };
    let under = |runtime: &str| {
        let id = "0123456789abcdef".repeat(4);
        let container = Container { id, runtime: Some(runtime.into()), name: None };
        Cgroup { container: Some(Box::new(container)), ..Cgroup::default() }
    };
    let expected = [
        vec![slurm(Some(397)); 4],
        vec![slurm(None)],
        vec![under("docker"); 2],
        vec![under("podman"), Cgroup::default()],
    ];
    let read = Vec::from_iter(sample("cgroup-lines.txt").lines().map(Cgroup::parse));
    assert_eq!(read, expected.concat());
}
