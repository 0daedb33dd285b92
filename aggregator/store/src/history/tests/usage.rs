//! Totals, against a timeline whose answer is known.

use std::ops::Range;

use gpuwatch_model::history::UsageQuery;
use gpuwatch_proto::{GetUsageRequest, GetUsageResponse, Grouping, SlurmJob, Usage};

use super::*;

fn reading(model: &str, utilization: u32, watts: Option<f64>, users: &[(&str, u64)]) -> GpuReading {
    let process = |&(user, bytes): &(&str, u64)| GpuProcess {
        user: Some(user.into()),
        memory_bytes: Some(bytes),
        ..GpuProcess::default()
    };
    GpuReading {
        name: Some(model.into()),
        power_watts: watts,
        memory_total_bytes: Some(100),
        memory_used_bytes: Some(users.iter().map(|(_, bytes)| bytes).sum()),
        processes: users.iter().map(process).collect(),
        ..gpu(model, Some(utilization))
    }
}

/// The times of readings that stand for just these hours: the first for a second, and the rest
/// for up to a minute.
fn seconds_of(hours: Range<f64>) -> impl Iterator<Item = f64> {
    let minutes = (hours.start * 60.0) as u32 + 1..=(hours.end * 60.0) as u32;
    [hours.start * HOUR + 1.0].into_iter().chain(minutes.map(|it| f64::from(it) * 60.0))
}

impl Server {
    /// Follows the [`timeline`] for these hours.
    fn follow(&mut self, hours: Range<f64>) {
        for (host, labels) in [("gpu1", &["big", "lab"][..]), ("gpu2", &[])] {
            self.watch(host, labels);
            self.connect(host, 60, "");
        }
        for second in seconds_of(hours) {
            let (h100, a100, l4) = timeline((second - 0.5) / HOUR);
            self.read("gpu2", second, [l4]);
            if second > 3.5 * HOUR {
                // A late reading can bring an allocation with it, with no report from Slurm.
                let mut gpus = [h100, a100].map(|it| Gpu { reading: Some(it), ..Gpu::default() });
                gpus[0].allocation = Some(Box::new(job_of("bo")));
                self.read_late([(second, gpus.into())], 60.0);
            } else {
                self.read("gpu1", second, [h100, a100]);
            }
            if second % 1500.0 == 0.0 {
                self.flush();
            }
        }
        self.flush();
    }

    fn usage(&self, by: Grouping, (since, until): (f64, f64), step_hours: u32) -> GetUsageResponse {
        let range = Some(TimeRange {
            since: Some(START + since * HOUR),
            until: Some(START + until * HOUR),
        });
        let request = GetUsageRequest { hosts: Vec::new(), range, by: by.into(), step_hours };
        let query = UsageQuery::new(request, vec!["gpu1".into()], START + 99.0 * DAY).unwrap();
        self.queries().usage(&query).unwrap().unwrap()
    }
}

fn job_of(user: &str) -> SlurmJob {
    SlurmJob { user: Some(user.into()), ..SlurmJob::default() }
}

/// Its name, held and active hours, kWh and coverage.
fn figures(usage: &Usage) -> String {
    let known = [usage.held_hours, usage.active_hours, usage.kwh]
        .map(|it| it.map_or("-".into(), |it| it.to_string()));
    format!("{} {} {}", usage.name.as_deref().unwrap_or("-"), known.join(" "), usage.coverage)
}

fn table(account: &GetUsageResponse) -> Vec<String> {
    account.rows.iter().chain(&account.total).map(figures).collect()
}

/// | Hours | gpu1's H100 | gpu1's A100 | gpu2's L4, with no power figure |
/// |---|---|---|---|
/// | 0 to 1.5 | ana at work, 600 W | nobody, 50 W | nobody |
/// | 1.5 to 2.5 | ana and bo, 3 to 1, at work, 400 W | bo idle, 100 W | cy at work |
/// | 2.5 to 3.5 | no server | | |
/// | 3.5 to 4 | allocated to bo and unused, 100 W | unreadable | cy at work |
fn timeline(hour: f64) -> (GpuReading, GpuReading, GpuReading) {
    let (h100, a100, l4) = match hour {
        ..1.5 => (
            reading("H100", 90, Some(600.0), &[("ana", 60)]),
            reading("A100", 0, Some(50.0), &[]),
            &[][..],
        ),
        ..2.5 => (
            reading("H100", 90, Some(400.0), &[("ana", 40), ("bo", 20), ("ana", 20)]),
            reading("A100", 0, Some(100.0), &[("bo", 30)]),
            &[("cy", 9)][..],
        ),
        _ => (
            reading("H100", 0, Some(100.0), &[]),
            reading("A100", 0, None, &[]).without_figures(),
            &[("cy", 9)][..],
        ),
    };
    (h100, a100, reading("L4", 50 * l4.len() as u32, None, l4))
}

#[test]
fn the_totals_hold_across_a_restart_and_the_thinning_of_history() {
    let mut server = Server::new();
    server.follow(0.0..2.5);
    server.restart();
    server.follow(3.5..4.0);
    for has_thinned in [false, true] {
        if has_thinned {
            server.idle_until(60.0 * DAY);
        }
        let total = "- 5.5 4 1.525 0.708333333";
        let by_user = server.usage(Grouping::User, (0.0, 4.0), 0);
        assert_eq!(
            table(&by_user),
            [
                "ana 2.25 2.25 1.2 0.708333333",
                "bo 1.75 0.25 0.25 0.708333333",
                "cy 1.5 1.5 - 0.708333333",
                total
            ]
        );
        assert_eq!(by_user.unheld_kwh, Some(0.075));
        for (by, rows) in [
            (Grouping::Host, &["gpu1 4 2.5 1.525 0.6875", "gpu2 1.5 1.5 - 0.75"][..]),
            (
                Grouping::Model,
                &["H100 3 2.5 1.35 0.75", "L4 1.5 1.5 - 0.75", "A100 1 0 0.175 0.625"],
            ),
            (
                Grouping::Label,
                &["big 4 2.5 1.525 0.6875", "lab 4 2.5 1.525 0.6875", "- 1.5 1.5 - 0.75"],
            ),
        ] {
            assert_eq!(table(&server.usage(by, (0.0, 4.0), 0)), [rows, &[total]].concat());
        }
    }
    assert_eq!(server.ask((0.0, HOUR), Some(60)), Err(QueryError::TooFine(3600)));

    server.idle_until(740.0 * DAY);
    assert_eq!(table(&server.usage(Grouping::User, (0.0, 4.0), 0)), ["- - - - 0"]);
}

#[test]
fn a_step_with_no_readings_is_unknown_and_one_with_no_use_is_zero() {
    let mut server = Server::new();
    server.follow(0.0..2.0);
    let account = server.usage(Grouping::User, (0.2, 2.7), 1);
    assert_eq!((account.since, account.until), (START, START + 3.0 * HOUR));
    let bo = account.rows.iter().find(|row| row.name() == "bo").unwrap();
    assert_eq!(
        Vec::from_iter(bo.steps.iter().map(figures)),
        ["- 0 0 0 1", "- 0.625 0.125 0.1 1", "- - - - 0"]
    );

    // Only a host that is still watched is missed.
    assert_eq!(table(&server.usage(Grouping::Host, (5.0, 6.0), 0)), ["gpu1 - - - 0", "- - - - 0"]);
}

#[test]
fn a_second_name_for_a_machine_changes_no_total() {
    let mut server = Server::new();
    server.watch("gpu0", &[]);
    for host in ["gpu0", "gpu1"] {
        server.connect(host, 60, "the same boot");
        server.read(host, -HOUR, [reading("H100", 90, None, &[("ana", 50)])]);
    }
    for second in seconds_of(0.0..1.0) {
        for host in ["gpu0", "gpu1"] {
            server.read(host, second, [reading("H100", 90, None, &[("ana", 50)])]);
        }
    }
    server.flush();
    assert_eq!(table(&server.usage(Grouping::Host, (0.0, 1.0), 0)), ["gpu0 1 1 - 1", "- 1 1 - 1"]);
}

#[test]
fn an_allocation_names_the_holder_where_processes_do_not_and_a_lost_gpu_names_none() {
    let idle = reading("H100", 0, None, &[]);
    let lost = GpuReading { fault: Some("lost".into()), ..idle.without_figures() };
    let mut busy = reading("H100", 90, None, &[("", 40), ("bo", 20)]);
    busy.processes[0].user = None;
    for (reading, owner, expected) in [
        (idle, Some("ana"), &["ana"][..]),
        (busy, Some("ana"), &["ana", "bo"]),
        (lost.clone(), Some("ana"), &["ana"]),
        (lost, None, &[]),
    ] {
        let mut server = Server::new();
        let gpu = Gpu {
            reading: Some(reading),
            allocation: owner.map(job_of).map(Box::new),
            ..Gpu::default()
        };
        server.read_late([(1.0, vec![gpu])], 1.0);
        server.flush();
        let rows = server.usage(Grouping::User, (0.0, 1.0), 0).rows;
        assert_eq!(Vec::from_iter(rows.iter().map(Usage::name)), expected);
    }
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn the_shares_of_a_reading_add_up_to_its_time(
        processes in prop::collection::vec((prop::option::of("[ab]?"), prop::option::of(0..3_u64)), 0..5),
        since in 1..8000_u32,
        length in 1..600_u32,
    ) {
        let process = |(user, memory_bytes)| GpuProcess { user, memory_bytes, ..GpuProcess::default() };
        let processes = processes.into_iter().map(process).collect();
        let gpu = GpuReading { processes, ..reading("H100", 90, None, &[]) };
        let mut server = Server::new();
        server.connect("gpu1", 600, "");
        for second in [since, since + length] {
            server.read("gpu1", second.into(), [gpu.clone()]);
        }
        server.restart();
        // The first reading stands for a second.
        let seconds: f64 = server.select("SELECT sum(seconds) FROM usage");
        prop_assert!((seconds - f64::from(1 + length)).abs() < 1e-9);
    }
}
