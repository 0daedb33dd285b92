//! Totals, against a timeline whose answer is known.

use gpuwatch_proto::{GetUsageRequest, GetUsageResponse, Grouping, SlurmJob, Usage};

use super::*;
use crate::{fleet::by_reading, settings::Thresholds};

const HOUR: f64 = 3600.0;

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

impl Server {
    /// Readings that stand for just these hours: the first for a second, and the rest for up to a minute.
    async fn watch(&mut self, hours: std::ops::Range<f64>, at: impl Fn(f64) -> Vec<Host>) {
        let minutes = (hours.start * 60.0) as u32 + 1..=(hours.end * 60.0) as u32;
        for second in
            [hours.start * HOUR + 1.0].into_iter().chain(minutes.map(|it| f64::from(it) * 60.0))
        {
            for mut host in at((second - 0.5) / HOUR) {
                (host.read_time, host.interval) = (Some(START + second), Some(60.0));
                host.gpus.iter_mut().for_each(|gpu| by_reading(gpu, Thresholds::default()));
                self.see(host);
            }
            if second % 1500.0 == 0.0 {
                self.save().await;
            }
        }
        self.restart().await;
    }

    async fn usage(
        &self,
        by: Grouping,
        (since, until): (f64, f64),
        step_hours: u32,
    ) -> GetUsageResponse {
        let range = Some(TimeRange {
            since: Some(START + since * HOUR),
            until: Some(START + until * HOUR),
        });
        let request = GetUsageRequest { hosts: Vec::new(), range, by: by.into(), step_hours };
        let query = UsageQuery::new(request, vec!["gpu1".into()], START + 99.0 * DAY).unwrap();
        self.store.archive().usage(query).await.unwrap().unwrap()
    }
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
fn timeline(hour: f64) -> Vec<Host> {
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
    let mut first = Host { labels: vec!["big".into(), "lab".into()], ..host(0.0, [h100, a100]) };
    first.gpus[0].allocation =
        (hour > 3.5).then(|| SlurmJob { user: Some("bo".into()), ..SlurmJob::default() });
    vec![
        first,
        Host { name: "gpu2".into(), ..host(0.0, [reading("L4", 50 * l4.len() as u32, None, l4)]) },
    ]
}

#[tokio::test]
async fn the_totals_hold_across_a_restart_and_the_thinning_of_history() {
    let mut server = Server::new();
    server.watch(0.0..2.5, timeline).await;
    server.watch(3.5..4.0, timeline).await;
    for age in [0.0, 60.0 * DAY] {
        server
            .store
            .expire(Retention::default(), Vec::new(), START + 4.0 * HOUR + age)
            .await
            .unwrap();
        let total = "- 5.5 4 1.525 0.708333333";
        let by_user = server.usage(Grouping::User, (0.0, 4.0), 0).await;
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
            assert_eq!(table(&server.usage(by, (0.0, 4.0), 0).await), [rows, &[total]].concat());
        }
    }
    assert_eq!(server.ask((0.0, HOUR), Some(60)).await, Err(Refusal::TooFine(3600)));

    server.store.expire(Retention::default(), Vec::new(), START + 740.0 * DAY).await.unwrap();
    assert_eq!(table(&server.usage(Grouping::User, (0.0, 4.0), 0).await), ["- - - - 0"]);
}

#[tokio::test]
async fn a_step_with_no_readings_is_unknown_and_one_with_no_use_is_zero() {
    let mut server = Server::new();
    server.watch(0.0..2.0, timeline).await;
    let account = server.usage(Grouping::User, (0.2, 2.7), 1).await;
    assert_eq!((account.since, account.until), (START, START + 3.0 * HOUR));
    let bo = account.rows.iter().find(|row| row.name() == "bo").unwrap();
    assert_eq!(
        Vec::from_iter(bo.steps.iter().map(figures)),
        ["- 0 0 0 1", "- 0.625 0.125 0.1 1", "- - - - 0"]
    );

    // Only a host that is still watched is missed.
    assert_eq!(
        table(&server.usage(Grouping::Host, (5.0, 6.0), 0).await),
        ["gpu1 - - - 0", "- - - - 0"]
    );
}

#[tokio::test]
async fn a_second_name_for_a_machine_changes_no_total() {
    let mut server = Server::new();
    let first =
        || Host { name: "gpu0".into(), ..host(0.0, [reading("H100", 90, None, &[("ana", 50)])]) };
    let second = || Host { name: "gpu1".into(), same_as: Some("gpu0".into()), ..first() };
    server.watch(0.0..1.0, |_| vec![first(), second()]).await;
    assert_eq!(
        table(&server.usage(Grouping::Host, (0.0, 1.0), 0).await),
        ["gpu0 1 1 - 1", "- 1 1 - 1"]
    );
}

#[test]
fn an_allocation_names_the_holder_where_processes_do_not_and_a_lost_gpu_names_none() {
    for (state, users, owner, expected) in [
        (GpuState::Allocated, &[Some("root")][..], Some("ana"), &["ana"][..]),
        (GpuState::Busy, &[None, Some("bo")], Some("ana"), &["ana", "bo"]),
        (GpuState::Broken, &[], Some("ana"), &["ana"]),
        (GpuState::Broken, &[], None, &[]),
    ] {
        let process = |user: &Option<&str>| GpuProcess {
            user: user.map(Into::into),
            ..GpuProcess::default()
        };
        let gpu = Gpu {
            state: state.into(),
            reading: Some(GpuReading {
                processes: users.iter().map(process).collect(),
                ..GpuReading::default()
            }),
            allocation: owner
                .map(|user| SlurmJob { user: Some(user.into()), ..SlurmJob::default() }),
            ..Gpu::default()
        };
        let holders = crate::history::usage::entries(&gpu, 0, 1000).into_iter().map(|it| it.1);
        let expected = expected.iter().map(|user| Holder::User(Some(user.to_string())));
        assert_eq!(Vec::from_iter(holders), Vec::from_iter(expected), "{state:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_shares_of_a_reading_add_up_to_its_time(
        processes in prop::collection::vec((prop::option::of("[ab]?"), prop::option::of(0..3_u64)), 0..5),
        since in 0..8_000_000_i64,
        length in 1..600_000_i64,
    ) {
        let processes = processes.into_iter().map(|(user, memory_bytes)| GpuProcess { user, memory_bytes, ..GpuProcess::default() });
        let host = host(0.0, [GpuReading { processes: processes.collect(), ..gpu("a", None) }]);
        let entries = crate::history::usage::entries(&host.gpus[0], since, since + length);
        let sum: f64 = entries.iter().map(|(_, _, tally)| tally.seconds).sum();
        prop_assert!((sum - seconds(length)).abs() < 1e-9);
    }
}
