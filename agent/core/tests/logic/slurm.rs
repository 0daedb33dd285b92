//! When Slurm is asked, and what is made of its answers.

use std::time::Duration;

use gpuwatch_core::{
    ingest::Clock,
    logs::Logs,
    machine::{Login, Now},
    slurm::{SlurmWatch, first_of, lists},
};
use gpuwatch_proto::{AskSlurm, SlurmReport, Start};
use proptest::prelude::*;

use crate::fake::{Fake, UID, run};

fn at(second: u64) -> Now {
    Now {
        steady: Duration::from_secs(second),
        clock: Clock { now: 1000.0 + second as f64, utc_offset: 0 },
    }
}

fn watch() -> SlurmWatch {
    SlurmWatch::new(Some(AskSlurm::default()), UID, Duration::ZERO)
}

fn begin(watch: &mut SlurmWatch, second: u64) -> Option<Vec<String>> {
    watch.begin(at(second).steady, || "#".into())
}

fn ask(watch: &mut SlurmWatch, second: u64, output: &str) -> SlurmReport {
    begin(watch, second).unwrap();
    watch.poll(Some(output.into()), at(second)).unwrap()
}

/// A line of `squeue`, from fields that are divided by semicolons.
fn job(id: u32, fields: &str) -> String {
    format!("{id}R#{}F#\n", fields.replace(';', "F#"))
}

/// The account's jobs, each with its logs.
fn own_jobs(watch: &SlurmWatch, second: u64) -> Vec<(u32, Vec<String>)> {
    own_jobs_on(&mut Fake::default(), watch, second)
}

fn own_jobs_on(machine: &mut Fake, watch: &SlurmWatch, second: u64) -> Vec<(u32, Vec<String>)> {
    let mut logs = Logs::new(Start::default(), Login { uid: UID, ..Login::default() });
    run(logs.update(machine, (Vec::new(), watch), at(second)));
    let searches = logs.changed_jobs().unwrap().jobs.into_iter().filter_map(|job| job.search);
    searches
        .map(|it| (it.slurm_job_id(), it.candidates.into_iter().map(|it| it.path).collect()))
        .collect()
}

#[test]
fn a_query_follows_the_last_by_30_s_and_never_joins_one_that_hangs() {
    let mut watch = watch();
    assert!(begin(&mut watch, 0).is_some() && watch.is_starting());
    assert_eq!(watch.poll(None, at(11)), None);
    assert_eq!(watch.poll(None, at(12)).unwrap().error(), "no answer came in 10 s");
    assert!(
        watch.poll(None, at(13)).is_none()
            && begin(&mut watch, 99).is_none()
            && !watch.is_starting()
    );

    let down = "\nS# node n1\nslurm_load_jobs error: Unable to contact slurm controller\n";
    assert!(watch.poll(Some(down.into()), at(100)).unwrap().error().starts_with("slurm_load_jobs"));
    assert!(begin(&mut watch, 129).is_none());
    assert!(begin(&mut watch, 130).is_some());
}

#[test]
fn a_missing_configuration_means_no_cluster_only_if_slurm_has_never_answered() {
    let complaint = "scontrol: fatal: Could not establish a configuration source";
    let mut watch = watch();
    assert!(ask(&mut watch, 0, complaint).unconfigured && begin(&mut watch, 299).is_none());
    assert!(!ask(&mut watch, 300, "S# node\nS# own\nS# end\n").unconfigured);
    assert_eq!(ask(&mut watch, 330, complaint).error(), complaint);

    let reconnected = AskSlurm { has_answered: true, ..AskSlurm::default() };
    let mut watch = SlurmWatch::new(Some(reconnected), UID, Duration::ZERO);
    assert_eq!(ask(&mut watch, 0, complaint).error(), complaint);
}

#[test]
fn a_gpu_of_which_a_job_has_a_part_is_allocated() {
    for (used, expected, allocated) in [
        ("gpu:a:1(IDX:2),shard:a:3(3/4,0/4,0/4)", [Some(true), Some(false), Some(true)], 2),
        ("gpu:a:0(IDX:N/A),mps:50(0/100,50/100,0/100)", [Some(false), Some(true), Some(false)], 1),
        ("gpu:a:0(IDX:N/A),shard:a:2(IDX:0-1)", [Some(true), Some(true), Some(false)], 2),
        ("gpu:a:0(IDX:N/A),shard:a:0(IDX:N/A),mps:0", [Some(false); 3], 0),
        ("gpu:a:0(IDX:N/A),shard:a:4(0/4,0/4,0/4)", [None; 3], 1),
        ("gpu:a:0(IDX:N/A),shard:4", [None; 3], 1),
    ] {
        let nodes = format!("m|mixed|gpu:a:3|{used}|\nn|mixed|gpu:a:3|{used}|");
        let report =
            ask(&mut watch(), 0, &format!("S# node n\nS# nodes\n{nodes}\nS# jobs\nS# end\n"));
        assert_eq!(Vec::from_iter(report.slots.iter().map(|it| it.allocated)), expected, "{used}");
        assert_eq!(report.nodes[0].gpus[0].allocated, allocated, "{used}");
    }
}

#[test]
fn a_node_learns_which_job_has_which_gpu_and_no_name_can_forge_a_job() {
    let jobs = job(7, "RUNNING;900;901;NONE;0;ana;n[1-2];a\n8R?RUNNING")
        + &job(9, "FAILED;900;901;950;768;bo;n1;b");
    let node = format!(
        "S# node n1\nS# nodes\nn1|mixed|gpu:a100:2(S:0),gpu:l4:2,shard:8|gpu:a100:1(IDX:1),gpu:l4:2(IDX:2-3),shard:0(0/4,0/4)|\nS# jobs\n{jobs}"
    );
    let details = "S# gpus 7\nJobId=6 ArrayJobId=7\n Nodes=n1 GRES=gpu:1(IDX:3)\nJobId=7 JobName=a\n \
                   Nodes=n2 CPU_IDs=0 GRES=gpu:1(IDX:0)\n Nodes=n1 CPU_IDs=0 GRES=gpu:a100:1(IDX:1),gpu:l4:1(IDX:2)\n";
    let mut watch = watch();
    let first = ask(&mut watch, 0, &format!("{node}{details}S# end\n"));
    let slots = Vec::from_iter(first.slots.iter().map(|slot| (slot.allocated(), slot.job)));
    assert_eq!(slots, [(false, None), (true, Some(7)), (true, Some(7)), (true, None)]);
    let jobs = Vec::from_iter(first.jobs.iter().map(|it| (it.id, it.end_time, it.exit_code)));
    assert_eq!(jobs, [(7, None, None), (9, Some(950.0), Some(3))]);

    assert_eq!(begin(&mut watch, 30).unwrap().last().unwrap(), "7");
    assert_eq!(watch.poll(Some(format!("{node}S# end\n")), at(30)), Some(first));
}

#[test]
fn a_login_node_counts_only_the_gpus_that_a_job_could_get() {
    let nodes = "a|mixed|gpu:h100:4(S:0-1)|gpu:h100:3(IDX:0,2-3)|\na|mixed|gpu:h100:4|gpu:h100:3|\n\
                 b|draining|gpu:4|gpu:(null):1(IDX:0)|\nc|idle*|gpu:2|gpu:0|\nd|idle~|gpu:2|gpu:0|\ngpu-less|idle|(null)|gpu:0|";
    let report = ask(&mut watch(), 0, &format!("S# node\nS# nodes\n{nodes}\nS# own\nS# end\n"));
    let counts = report
        .nodes
        .iter()
        .flat_map(|node| &node.gpus)
        .map(|it| (it.model(), it.allocated, it.unallocated, it.unavailable));
    assert_eq!(
        Vec::from_iter(counts),
        [("h100", 3, 1, 0), ("", 1, 0, 3), ("", 0, 0, 2), ("", 0, 2, 0)]
    );
}

#[test]
fn a_lists_first_node_is_spelt_as_it_is_there() {
    let lists = ["n1", "gpu-[07-09,12],a", "r[2,4]n[1-3]x", ""];
    assert_eq!(lists.map(first_of), ["n1", "gpu-07", "r2n1x", ""]);
}

#[test]
fn a_jobs_output_files_are_where_sbatch_puts_them() {
    for (stdout, stderr, expected) in [
        ("/w/slurm-10_4.out", "/w/slurm-10_4.out", &["/w/slurm-10_4.out"][..]),
        (
            "/w/%x-%N-%3a-%A_%j.txt",
            "logs/%u%%%q.err",
            &["/w/fit-n1-004-10_12.txt", "/w/logs/ana%%q.err"],
        ),
        (r"/w/\%j", "", &["/w/%j"]),
        ("/dev/null", "/dev/null", &[]),
    ] {
        let own = job(
            12,
            &format!(
                "RUNNING;900;901;NONE;0;ana;n[1-2];fit;1;n1;10;4;/w;{stdout};{stderr};/w/fit.sh"
            ),
        );
        let mut watch = watch();
        ask(&mut watch, 0, &format!("S# node\nS# own\n{own}S# end\n"));
        assert_eq!(own_jobs(&watch, 0)[0].1, expected);
    }
}

#[test]
fn an_output_file_whose_name_depends_on_the_release_is_found_under_either() {
    for (task, pattern, file) in [
        ("14", "/w/slurm-12.out", "/w/slurm-10_14.out"),
        ("14", "/w/slurm-12.out", "/w/slurm-12.out"),
        ("N/A", "/w/slurm-12.out", "/w/slurm-12.out"),
        ("14", "/w/%b-%2r-%S", "/w/4-03-sAB12"),
        ("14", "/w/%j-%b", "/w/12-%b"),
    ] {
        let fields = "RUNNING;900;901;NONE;0;ana;n1;fit;1;n1;10";
        let own = job(12, &format!("{fields};{task};/w;{pattern};;/w/fit.sh;3;sAB12"));
        let (mut watch, mut machine) = (watch(), Fake { time: 950_000, ..Fake::default() });
        machine.append(file, b"loss=1\n");
        ask(&mut watch, 0, &format!("S# node\nS# own\n{own}S# end\n"));
        assert_eq!(own_jobs_on(&mut machine, &watch, 0)[0].1, [file]);
    }
}

#[test]
fn an_exit_code_is_read_in_both_of_squeues_forms() {
    for (printed, code) in
        [("768", 3), ("9", 137), ("0", 0), ("3:0", 3), ("0:9", 137), ("0:0", 0), ("137:0", 137)]
    {
        let ended = job(9, &format!("FAILED;900;901;950;{printed};bo;n1;b"));
        let report = ask(&mut watch(), 0, &format!("S# node n1\nS# jobs\n{ended}S# end\n"));
        assert_eq!(report.jobs[0].exit_code, Some(code), "{printed}");
    }
}

#[test]
fn a_job_that_came_and_went_between_two_queries_is_read_once() {
    let failed = |id, start| {
        job(id, &format!("FAILED;900;{start};{start};256;ana;n1;a;1;n1;1;N/A;/w;/w/{id};;(null)"))
    };
    let answer = format!("S# node\nS# own\n{}{}S# end\n", failed(1, 950), failed(2, 1020));
    let mut watch = watch();
    ask(&mut watch, 0, &format!("S# node\nS# own\n{}S# end\n", failed(1, 950)));
    assert_eq!(own_jobs(&watch, 0), []);
    ask(&mut watch, 30, &answer);
    assert_eq!(
        (own_jobs(&watch, 31), own_jobs(&watch, 40)),
        (vec![(2, vec!["/w/2".into()])], vec![])
    );
    ask(&mut watch, 60, &answer);
    assert_eq!(own_jobs(&watch, 60), []);
}

#[test]
fn a_list_of_nodes_has_just_the_names_that_it_spells() {
    let list = "a1,gpu[08-10,3],r[1-2]n[9-10]";
    assert!(["a1", "gpu08", "gpu10", "gpu3", "r2n9", "r1n10"].iter().all(|name| lists(list, name)));
    assert!(
        !["a", "a10", "gpu8", "gpu03", "gpu11", "gpu", "r3n9", ""]
            .iter()
            .any(|name| lists(list, name))
    );
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn no_answer_makes_more_than_a_node_can_have(
        output in r"(\nS# (node n|nodes|jobs|own|gpus 1)\n|\n|n\||\||gpu:|shard:|\(IDX:|[(),/:%\[\]-]|[0-9]{1,11}|1R#|(F#){1,8}|RUNNING|\PC){0,60}",
    ) {
        let mut watch = watch();
        begin(&mut watch, 0);
        let report = watch.poll(Some(format!("{output}\nS# end\n")), at(0)).unwrap_or_default();
        prop_assert!(report.slots.len() <= 256 && own_jobs(&watch, 0).len() <= report.jobs.len());
    }
}
