//! Jobs on several hosts.

use std::ops::Range;

use gpuwatch_proto::{Cursor, Job, JobGroup, ProcessId, Run, Search, SlurmJob};
use proptest::{prelude::*, test_runner::RngSeed};

use super::host::{Host, Lines, lines, process};

impl Host {
    /// Jobs of one group, each with its pid and its node.
    fn parts(&self, user: &str, parts: &[(u32, Option<u32>)]) {
        let job = |&(pid, node): &(u32, Option<u32>)| Job {
            id: Some(process(pid)),
            training: true,
            own: true,
            group: Some(JobGroup { key: "slurm 7".into(), node, ..JobGroup::default() }),
            search: Some(Search { user: Some(user.into()), ..Search::default() }),
            ..Job::default()
        };
        self.list(parts.iter().map(job).collect());
    }

    fn read(&self, inode: u64, steps: Range<u64>, bias: f64) {
        let cursor = Cursor { inode: Some(inode), ..Cursor::default() };
        self.log(Lines { cursor, bias, ..lines(1, steps) });
    }

    /// The hosts of each run.
    fn spans(&self) -> Vec<String> {
        let hosts = |run: &Run| Vec::from_iter(run.places().map(|it| it.0.as_str())).join(" ");
        let mut spans = Vec::from_iter(self.listed().iter().map(hosts));
        spans.sort();
        spans
    }
}

fn two_nodes() -> [Host; 2] {
    let first = Host::new();
    let second = first.beside("gpu2");
    first.parts("ana", &[(1, None)]);
    second.parts("ana", &[(1, None)]);
    [first, second]
}

#[test]
fn node_0_leads_a_run_that_keeps_each_nodes_id_and_ends_with_the_last() {
    let first = Host::new();
    let second = first.beside("gpu2");
    second.parts("ana", &[(1, Some(1))]);
    first.parts("ana", &[(1, Some(0))]);
    assert_eq!([first.spans(), second.spans()], [["gpu1 gpu2"]; 2]);

    let alone = Host::new();
    alone.parts("ana", &[(1, Some(0))]);
    let heirs = first.table.borrow().heirs(&alone.listed()[0].id);
    assert_eq!(heirs[0], first.listed()[0].id);

    first.parts("ana", &[]);
    assert_eq!(first.runs(), [(Some(1), false, vec![])]);
    second.parts("ana", &[]);
    assert_eq!(first.runs(), [(Some(1), true, vec![])]);
}

#[test]
fn jobs_that_only_look_alike_stay_apart() {
    for (user, node) in [("bo", 1), ("ana", 0)] {
        let first = Host::new();
        first.parts("ana", &[(1, Some(0))]);
        first.beside("gpu2").parts(user, &[(1, Some(node))]);
        assert_eq!(first.spans(), ["gpu1"]);
    }
    let only = Host::new();
    only.parts("ana", &[(1, None), (2, None)]);
    assert_eq!(only.spans(), ["gpu1", "gpu1"]);

    let [first, _second] = two_nodes();
    first.parts("ana", &[(2, None)]);
    assert_eq!(first.spans(), ["gpu1", "gpu1 gpu2"]);
}

#[test]
fn two_slurm_steps_at_once_are_two_runs_each_with_its_own_srun() {
    let job = |pid, step: Option<u32>, command: &str| Job {
        id: Some(process(pid)),
        training: true,
        own: true,
        group: Some(JobGroup {
            key: "slurm 7".into(),
            step,
            is_srun: step.is_none(),
            ..JobGroup::default()
        }),
        search: Some(Search { subject: command.into(), ..Search::default() }),
        ..Job::default()
    };
    let first = Host::new();
    let sruns = vec![job(1, None, "srun -N2 python a.py"), job(2, None, "srun -N2 python b.py")];
    first.list(sruns);
    for (node, step, script) in [("a1", 0, "a"), ("b1", 1, "b"), ("b2", 1, "b"), ("a2", 0, "a")] {
        let tasks = vec![job(1, Some(step), &format!("/env/bin/python {script}.py"))];
        first.beside(node).list(tasks);
    }
    assert_eq!(first.spans(), ["gpu1 a1 a2", "gpu1 b1 b2"]);
    assert_eq!(first.beside("a1").listed()[0].pid, Some(1));
}

#[test]
fn nodes_that_meet_at_one_host_are_one_run_whatever_each_calls_it() {
    let first = Host::new();
    for (host, is_master, master) in [
        ("a2", false, "a-ib 10.1.0.1"),
        ("a3", false, "10.0.0.1"),
        ("b1", true, "10.0.0.2 172.17.0.1"),
        ("gpu1", true, "10.0.0.1 10.1.0.1 172.17.0.1"),
        ("b2", false, "b 10.0.0.2"),
        ("c2", false, "c"),
        ("c3", false, "c"),
    ] {
        let master = master.split(' ').map(Into::into).collect();
        let group = JobGroup { key: "rendezvous".into(), master, is_master, ..JobGroup::default() };
        let job =
            Job { id: Some(process(1)), training: true, group: Some(group), ..Job::default() };
        first.beside(host).list(vec![job]);
    }
    let (b, c) = (first.beside("b1"), first.beside("c2"));
    let spans = [first.spans(), b.spans(), c.spans()];
    assert_eq!(spans, [["a2 a3 gpu1"], ["b1 b2"], ["c2 c3"]]);
}

#[test]
fn a_slurm_job_that_its_node_and_a_login_node_both_report_is_one_run_of_the_nodes() {
    let job = |id, user: &str| Job {
        id: Some(id),
        training: true,
        own: true,
        slurm: Some(Box::new(SlurmJob { id: 7, ..SlurmJob::default() })),
        search: Some(Search { user: Some(user.into()), ..Search::default() }),
        ..Job::default()
    };
    let tell = |host: &Host, jobs: &[Job]| host.list(jobs.into());
    let queued = [job(ProcessId { pid: 7, start_ticks: 0, from_slurm: true }, "ana")];
    for is_node_first in [true, false] {
        let node = Host::new();
        let (login, of_node) = (node.beside("login"), [job(process(1), "ana")]);
        let mut reports = [(&login, &queued), (&node, &of_node), (&login, &queued)];
        for (host, jobs) in &mut reports[is_node_first.into()..] {
            tell(host, *jobs);
        }
        tell(&node.beside("other"), &[job(process(1), "bo")]);
        let [run] = login.listed().try_into().unwrap();
        assert_eq!((&*run.host, run.pid, run.nodes, run.events), ("gpu1", Some(1), vec![], vec![]));
        // The queue is up to 30 s behind, and a script may go on to other work.
        tell(&node, &[]);
        assert_eq!(node.runs(), [(Some(1), true, vec![])]);
    }
}

#[test]
fn files_of_one_name_and_inode_on_cloned_disks_are_not_one_file() {
    let [first, second] = two_nodes();
    first.read(5, 1..3, 1.0);
    second.read(5, 1..4, 2.0);
    let [run] = first.listed().try_into().unwrap();
    assert_eq!(run.logs, ["/a.log", "gpu2:/a.log"]);
    assert_eq!(Vec::from_iter(run.latest.iter().map(|curve| curve.count)), [2, 3]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

    #[test]
    fn however_nodes_take_turns_a_shared_log_gives_each_point_once(
        reads in prop::collection::vec((0..2_usize, 1..5_u64), 1..12),
    ) {
        let (nodes, mut reached) = (two_nodes(), [1, 1]);
        for (node, count) in reads {
            nodes[node].read(5, reached[node]..reached[node] + count, 1.0);
            reached[node] += count;
        }
        let steps = Vec::from_iter(1..reached[0].max(reached[1]));
        assert_eq!(nodes[0].runs(), [(Some(1), false, steps)]);
    }
}
