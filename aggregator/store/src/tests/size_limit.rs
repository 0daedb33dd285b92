//! What goes when the database reaches its size limit.

use std::collections::BTreeSet;

use gpuwatch_model::history::Query;
use gpuwatch_proto::{GetHistoryRequest, GpuReading};

use super::*;

const LIMIT: u64 = 2_000_000;
/// About a twentieth of the limit.
const RUN_POINTS: u64 = 12_000;

/// It watches the hosts 1, 2 and 3.
fn limited() -> Server {
    let mut server = Server::new();
    server.watch("gpu2", &[]);
    server.watch("gpu3", &[]);
    server.retention.max_bytes = LIMIT;
    server.restart();
    server
}

impl Server {
    /// Ten minutes go by.
    fn add_run(&mut self, number: u64, host: HostId, is_live: bool) {
        let run = TestRun { number, host, is_live, last_active: self.now };
        self.store.save(run.with_points(0..RUN_POINTS));
        self.idle_until(self.now - START + 600.0);
    }

    fn kept(&self, numbers: Range<u64>) -> Vec<u64> {
        numbers.filter(|number| has_run(self.queries(), *number)).collect()
    }

    fn read_load(&mut self) {
        let (uuid, utilization_percent) = (Some("a".into()), Some(5));
        let gpu = GpuReading { uuid, utilization_percent, ..GpuReading::default() };
        self.read("gpu1", self.now - START + 1.0, [gpu]);
    }

    /// The times that "gpu1" has history of.
    fn history_times(&self) -> Vec<f64> {
        let (host, step_seconds) = ("gpu1".into(), Some(3600));
        let request = GetHistoryRequest { host, step_seconds, ..Default::default() };
        let query = Query::new(request, self.now).unwrap();
        let past = self.queries().history(&query).unwrap().unwrap();
        let is_read = |at: &usize| past.series[0].seconds[*at] > 0.0;
        (0..past.times.len()).filter(is_read).map(|at| past.times[at]).collect()
    }
}

#[test]
fn a_warning_comes_first_and_then_the_oldest_ended_runs_and_history_go() {
    let mut server = limited();
    server.read_load();
    server.add_run(1, 1, true);
    // Nearly all the bytes are in the last hundredth of the time on record.
    server.idle_until(600.0 * DAY);
    for number in 2..30 {
        server.read_load();
        server.add_run(number, 1 + number as u32 % 3, false);
        let (share, warning) =
            (server.used_bytes() as f64 / LIMIT as f64, server.store.health().warning);
        assert!(share <= 1.0 && warning.is_some() == (share >= 0.8), "{share}: {warning:?}");
        if !has_run(server.queries(), 2) {
            assert!(share > 0.8, "more was deleted than need be: {share}");
        }
    }
    let kept = server.kept(2..30);
    assert_eq!(kept, Vec::from_iter(kept[0]..30));
    assert_eq!(server.store.take_expired(), Vec::from_iter((2..kept[0]).map(run_id)));
    assert_eq!(curve_of(server.queries(), 1), points(1, 0..RUN_POINTS));
    let times = server.history_times();
    assert!(times[0] > START + 600.0 * DAY && times.last() > Some(&(server.now - 2.0 * HOUR)));

    let health = server.store.health();
    assert!(health.full_hosts.is_empty() && health.warning.unwrap().contains("80%"));
}

#[test]
fn a_host_with_many_ended_runs_gives_up_its_own() {
    let mut server = limited();
    server.read_load();
    (1..5).for_each(|number| server.add_run(number, 1, false));
    (5..40).for_each(|number| server.add_run(number, 2, false));
    assert_eq!((server.kept(1..6), server.history_times()), (vec![1, 2, 3, 4], vec![START]));
    assert!(has_run(server.queries(), 39) && server.used_bytes() <= LIMIT);
    assert!(server.store.health().full_hosts.is_empty());
}

#[test]
fn a_host_whose_live_runs_reach_the_limit_is_refused_and_no_other_suffers() {
    let mut server = limited();
    server.read_load();
    server.add_run(1, 1, false);
    let mut live = 100..100;
    while !server.store.health().has_no_room_for(2) {
        server.add_run(live.end, 2, true);
        live.end += 1;
        assert!(live.end < 125, "it is never refused");
    }
    assert!(server.store.health().warning.unwrap().contains("new points from gpu2 are not kept"));
    assert_eq!((server.kept(1..2), server.history_times()), (vec![1], vec![START]));

    // The others keep their half of the room.
    for number in 2..20 {
        server.add_run(number, 1 + 2 * (number as u32 % 2), false);
        assert!(server.kept(1..20).len() >= number.min(6) as usize, "after run {number}");
        assert!(server.used_bytes() < LIMIT * 3 / 2);
    }
    assert_eq!(server.store.health().full_hosts, BTreeSet::from([2]));

    for number in live {
        let run = TestRun { number, host: 2, is_live: false, last_active: server.now };
        server.store.save(run.with_points(0..0));
    }
    (0..2).for_each(|_| server.fold());
    assert!(server.store.health().full_hosts.is_empty() && server.used_bytes() <= LIMIT);
    assert!(has_run(server.queries(), 19));
}

#[test]
fn a_lower_limit_leaves_the_largest_host_its_half() {
    let mut server = limited();
    server.retention.max_bytes = 10 * LIMIT;
    server.restart();
    (1..11).for_each(|number| server.add_run(number, 1, false));
    (11..21).for_each(|number| server.add_run(number, 3, false));
    (21..33).for_each(|number| server.add_run(number, 2, false));
    server.retention.max_bytes = LIMIT;
    server.restart();
    server.idle_until(DAY);
    assert!(server.used_bytes() <= LIMIT && server.kept(21..33).len() >= 8);
}

#[test]
fn live_runs_of_many_hosts_are_never_deleted_and_the_hosts_are_refused() {
    let mut server = limited();
    (1..22).for_each(|number| server.add_run(number, 1 + number as u32 % 3, true));
    assert_eq!(server.kept(1..22).len(), 21);
    assert_eq!(server.store.health().full_hosts, BTreeSet::from([1, 2, 3]));
}
