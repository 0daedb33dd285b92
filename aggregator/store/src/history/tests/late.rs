//! Readings that come after newer ones.

use super::*;

/// A reading of one GPU, with its seconds after [`START`].
type Timed = (f64, GpuReading);

fn held(second: f64, load: u32) -> Timed {
    let process = GpuProcess { user: Some("ana".into()), ..GpuProcess::default() };
    (second, GpuReading { processes: vec![process], ..gpu("a", Some(load)) })
}

fn broken_if(is_broken: bool, second: u32) -> Timed {
    let fault = is_broken.then(|| "it has fallen off the bus".into());
    (second.into(), GpuReading { fault, ..sound() })
}

impl Server {
    fn see(&mut self, (second, gpu): Timed) {
        self.read("gpu1", second, [gpu]);
    }

    fn hear_late(&mut self, readings: impl Iterator<Item = Timed>) {
        let alone = |gpu| vec![Gpu { reading: Some(gpu), ..Gpu::default() }];
        self.read_late(readings.map(|(second, gpu)| (second, alone(gpu))), 1.0);
    }

    /// The seconds that the load is on record for, and its mean.
    fn load(&mut self) -> (f64, f64) {
        self.flush();
        let past = self.ask((0.0, 3600.0), Some(3600)).unwrap();
        (past.series[0].seconds[0], past.series[0].mean[0])
    }
}

#[test]
fn they_fill_a_past_gap_and_join_the_holdings_on_each_side() {
    let mut server = Server::new();
    (1..=10).for_each(|second| server.see(held(second.into(), 0)));
    server.flush();
    (91..=100).for_each(|second| server.see(held(second.into(), 0)));
    server.hear_late((5..60).map(|second| held(f64::from(second) + 0.25, 50)));
    server.hear_late((60..100).map(|second| held(f64::from(second) + 0.25, 50)));

    assert_eq!(server.load(), (100.0, 40.0));
    let raw = server.ask((0.0, 101.0), Some(0)).unwrap();
    assert!(known(&raw.series[0].max).iter().all(Option::is_some), "a gap is left");
    let holdings = server.queries().holdings(&everything((0, None))).unwrap().holdings;
    let spans = holdings.iter().map(|it| (it.start_time - START, it.end_time - START));
    assert_eq!(Vec::from_iter(spans), [(0.0, 100.0)]);
}

#[test]
fn those_of_a_short_stall_are_not_counted_again_by_the_next_live_one() {
    let mut server = Server::new();
    server.see(held(1.0, 0));
    server.hear_late([2.0, 3.0].map(|second| held(second, 100)).into_iter());
    server.see(held(4.0, 0));
    assert_eq!(server.load(), (4.0, 50.0));
}

#[test]
fn they_are_not_counted_twice_once_the_finest_tier_has_expired() {
    let mut server = Server::new();
    (1..=100).for_each(|second| server.see(held(second.into(), 10)));
    server.flush();
    server.idle_until(DAY);
    assert_eq!(server.ask((0.0, 100.0), Some(0)), Err(QueryError::TooFine(10)));
    server.hear_late((50..=110).map(|second| held(second.into(), 10)));
    assert_eq!(server.load(), (110.0, 10.0));
}

#[test]
fn they_undo_no_newer_news_of_a_gpu_s_health() {
    let mut server = Server::new();
    server.see(broken_if(true, 100));
    server.flush();
    server.hear_late((1..50).map(|second| broken_if(false, second)));
    assert_eq!(server.events(), [(100.0, EventKind::GpuBroken)]);

    let mut server = Server::new();
    server.see(broken_if(false, 100));
    server.hear_late((1..50).map(|second| broken_if(second >= 20, second)));
    server.see(broken_if(false, 101));
    let expected = [(20.0, EventKind::GpuBroken), (101.0, EventKind::GpuRecovered)];
    assert_eq!(server.events(), expected);
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn each_second_counts_once_whoever_sends_it_and_however_often(
        live in prop::collection::btree_set(0..20_u32, 0..20),
        resent in prop::collection::vec((1..=200_u32, 1..60_u32, 0..4_u8), 0..8),
    ) {
        let mut server = Server::new();
        let seconds = live.iter().flat_map(|ten| ten * 10 + 1..=ten * 10 + 10);
        seconds.for_each(|second| server.see(held(second.into(), 7)));
        for (first, count, storing) in resent.into_iter().chain([(1, 200, 0)]) {
            match storing {
                0 => {}
                1 => server.flush(),
                2 => server.fold(),
                _ => server.restart(),
            }
            let seconds = (first..=200).take(count as usize);
            server.hear_late(seconds.map(|second| held(second.into(), 7)));
        }
        prop_assert_eq!(server.load(), (200.0, 7.0));
    }
}
