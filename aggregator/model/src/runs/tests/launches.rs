//! Restarts, and jobs on several hosts.

use gpuwatch_proto::{EventKind, JobGroup, Run, SlurmJob};

use super::*;

impl Host {
    fn beside(&self, host: &str) -> Self {
        Self(self.0.clone(), Source { host: host.into(), ..self.1.clone() })
    }

    /// Jobs of one group, each with its pid and its node.
    async fn parts(&self, user: &str, parts: &[(u32, Option<u32>)]) {
        let job = |&(pid, node): &(u32, Option<u32>)| Job {
            id: Some(process(pid)),
            training: true,
            own: true,
            group: Some(JobGroup { key: "slurm 7".into(), node, ..JobGroup::default() }),
            search: Some(Search { user: Some(user.into()), ..Search::default() }),
            ..Job::default()
        };
        let jobs = parts.iter().map(job).collect();
        self.0.record_jobs(&self.1, true, report(jobs), NOW).await.unwrap();
    }

    /// Reads on in a file that has a line of ten bytes for each step.
    async fn read(&self, inode: u64, steps: std::ops::Range<u64>, scale: f64) {
        let job = Some(process(1));
        let cursor = Cursor {
            path: "/a.log".into(),
            inode: Some(inode),
            offset: steps.end * 10,
            writer: job,
            ..Cursor::default()
        };
        let sample = |step| Sample {
            value: step as f64 * scale,
            step: Some(step),
            offset: step * 10,
            ..Sample::default()
        };
        let (names, samples) = (vec!["loss".into()], steps.map(sample).collect());
        let batch = LogBatch { cursor: Some(cursor), names, samples, job, ..LogBatch::default() };
        self.0.record_batches(&self.1, "boot", vec![batch], NOW).await.unwrap();
    }

    async fn listed(&self) -> Vec<Run> {
        let changes = self.0.recent_runs(&self.1.host, NOW).await.unwrap();
        changes.changed.into_iter().map(|facts| facts.run).collect()
    }

    /// The hosts of each run.
    async fn spans(&self) -> Vec<String> {
        let hosts = |run: &Run| Vec::from_iter(run.places().map(|it| it.0.as_str())).join(" ");
        let mut spans = Vec::from_iter(self.listed().await.iter().map(hosts));
        spans.sort();
        spans
    }
}

async fn two_nodes() -> [Host; 2] {
    let first = Host::new();
    let second = first.beside("gpu2");
    first.parts("ana", &[(1, None)]).await;
    second.parts("ana", &[(1, None)]).await;
    [first, second]
}

#[tokio::test]
async fn a_restart_is_marked_where_the_curve_had_got_to() {
    let host = Host::new();
    for (pid, steps) in [(1, 1..4), (2, 3..6)] {
        host.jobs(&[pid]).await;
        host.log(Lines { closed: true, ..lines(pid, steps) }).await;
    }
    let [run] = host.listed().await.try_into().unwrap();
    let events = Vec::from_iter(run.events.iter().map(|event| (event.kind(), event.detail())));
    assert_eq!(events, [(EventKind::RunRestarted, "it had reached step 3")]);
    let (curves, _) = host.0.curves(&run.id, Vec::new(), MAX_POINTS, Seen::new()).await.unwrap();
    assert_eq!((curves[0].count, &curves[0].restarts[..]), (6, &[3][..]));
}

#[tokio::test]
async fn node_0_leads_a_run_that_keeps_each_nodes_id_and_ends_with_the_last() {
    let first = Host::new();
    let second = first.beside("gpu2");
    second.parts("ana", &[(1, Some(1))]).await;
    first.parts("ana", &[(1, Some(0))]).await;
    assert_eq!([first.spans().await, second.spans().await], [["gpu1 gpu2"]; 2]);

    let alone = Host::new();
    alone.parts("ana", &[(1, Some(0))]).await;
    let heirs = first.0.heirs(&alone.listed().await[0].id).await.unwrap();
    assert_eq!(heirs[0].run.id, first.listed().await[0].id);

    first.parts("ana", &[]).await;
    assert_eq!(first.runs().await, [(Some(1), false, vec![])]);
    second.parts("ana", &[]).await;
    assert_eq!(first.runs().await, [(Some(1), true, vec![])]);
}

#[tokio::test]
async fn jobs_that_only_look_alike_stay_apart() {
    for (user, node) in [("bo", 1), ("ana", 0)] {
        let first = Host::new();
        first.parts("ana", &[(1, Some(0))]).await;
        first.beside("gpu2").parts(user, &[(1, Some(node))]).await;
        assert_eq!(first.spans().await, ["gpu1"]);
    }
    let only = Host::new();
    only.parts("ana", &[(1, None), (2, None)]).await;
    assert_eq!(only.spans().await, ["gpu1", "gpu1"]);

    let [first, _second] = two_nodes().await;
    first.parts("ana", &[(2, None)]).await;
    assert_eq!(first.spans().await, ["gpu1", "gpu1 gpu2"]);
}

#[tokio::test]
async fn two_slurm_steps_at_once_are_two_runs_each_with_its_own_srun() {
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
    first.0.record_jobs(&first.1, true, report(sruns), NOW).await.unwrap();
    for (node, step, script) in [("a1", 0, "a"), ("b1", 1, "b"), ("b2", 1, "b"), ("a2", 0, "a")] {
        let tasks = vec![job(1, Some(step), &format!("/env/bin/python {script}.py"))];
        first.0.record_jobs(&first.beside(node).1, true, report(tasks), NOW).await.unwrap();
    }
    assert_eq!(first.spans().await, ["gpu1 a1 a2", "gpu1 b1 b2"]);
    assert_eq!(first.beside("a1").listed().await[0].pid, Some(1));
}

#[tokio::test]
async fn nodes_that_meet_at_one_host_are_one_run_whatever_each_calls_it() {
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
        first.0.record_jobs(&first.beside(host).1, true, report(vec![job]), NOW).await.unwrap();
    }
    let (b, c) = (first.beside("b1"), first.beside("c2"));
    let spans = [first.spans().await, b.spans().await, c.spans().await];
    assert_eq!(spans, [["a2 a3 gpu1"], ["b1 b2"], ["c2 c3"]]);
}

#[tokio::test]
async fn a_slurm_job_that_its_node_and_a_login_node_both_report_is_one_run_of_the_nodes() {
    let job = |id, user: &str| Job {
        id: Some(id),
        training: true,
        own: true,
        slurm: Some(SlurmJob { id: 7, ..SlurmJob::default() }),
        search: Some(Search { user: Some(user.into()), ..Search::default() }),
        ..Job::default()
    };
    let tell = async |host: &Host, jobs: &[Job]| {
        host.0.record_jobs(&host.1, true, report(jobs.into()), NOW).await.unwrap();
    };
    let queued = [job(ProcessId { pid: 7, start_ticks: 0, from_slurm: true }, "ana")];
    for is_node_first in [true, false] {
        let node = Host::new();
        let (login, of_node) = (node.beside("login"), [job(process(1), "ana")]);
        let mut reports = [(&login, &queued), (&node, &of_node), (&login, &queued)];
        for (host, jobs) in &mut reports[is_node_first.into()..] {
            tell(host, *jobs).await;
        }
        tell(&node.beside("other"), &[job(process(1), "bo")]).await;
        let [run] = login.listed().await.try_into().unwrap();
        assert_eq!((&*run.host, run.pid, run.nodes, run.events), ("gpu1", Some(1), vec![], vec![]));
        // The queue is up to 30 s behind, and a script may go on to other work.
        tell(&node, &[]).await;
        assert_eq!(node.runs().await, [(Some(1), true, vec![])]);
    }
}

#[tokio::test]
async fn files_of_one_name_and_inode_on_cloned_disks_are_not_one_file() {
    let [first, second] = two_nodes().await;
    first.read(5, 1..3, 1.0).await;
    second.read(5, 1..4, 2.0).await;
    let [run] = first.listed().await.try_into().unwrap();
    assert_eq!(run.logs, ["/a.log", "gpu2:/a.log"]);
    assert_eq!(Vec::from_iter(run.latest.iter().map(|curve| curve.count)), [2, 3]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

    #[test]
    fn however_nodes_take_turns_a_shared_log_gives_each_point_once(
        reads in prop::collection::vec((0..2_usize, 1..5_u64), 1..12),
    ) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let (nodes, mut reached) = (two_nodes().await, [1, 1]);
            for (node, count) in reads {
                nodes[node].read(5, reached[node]..reached[node] + count, 1.0).await;
                reached[node] += count;
            }
            let steps = Vec::from_iter(1..reached[0].max(reached[1]));
            assert_eq!(nodes[0].runs().await, [(Some(1), false, steps)]);
        });
    }
}
