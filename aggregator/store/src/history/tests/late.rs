//! Readings that come after newer ones.

use super::*;

fn held(second: f64, load: u32) -> Host {
    let process = GpuProcess { user: Some("ana".into()), ..GpuProcess::default() };
    host(second, [GpuReading { processes: vec![process], ..gpu("a", Some(load)) }])
}

fn broken_if(is_broken: bool, second: u32) -> Host {
    let fault = is_broken.then(|| "it has fallen off the bus".into());
    host(second.into(), [GpuReading { fault, ..gpu("a", None) }])
}

impl Server {
    async fn hear_late(&self, readings: impl Iterator<Item = Host>) {
        self.store.save_late_readings(readings.collect()).await.unwrap();
    }

    /// The seconds that the load is on record for, and its mean.
    async fn load(&mut self) -> (f64, f64) {
        self.save().await;
        let past = self.ask((0.0, 3600.0), Some(3600)).await.unwrap();
        (past.series[0].seconds[0], past.series[0].mean[0])
    }
}

#[tokio::test]
async fn they_fill_a_past_gap_and_join_the_holdings_on_each_side() {
    let mut server = Server::new();
    (1..=10).for_each(|second| server.see(held(second.into(), 0)));
    server.save().await;
    (91..=100).for_each(|second| server.see(held(second.into(), 0)));
    server.hear_late((5..60).map(|second| held(f64::from(second) + 0.25, 50))).await;
    server.hear_late((60..100).map(|second| held(f64::from(second) + 0.25, 50))).await;

    assert_eq!(server.load().await, (100.0, 40.0));
    let raw = server.ask((0.0, 101.0), Some(0)).await.unwrap();
    assert!(known(&raw.series[0].max).iter().all(Option::is_some), "a gap is left");
    let holdings = server.store.archive().holdings(everything((0, None))).await.unwrap().holdings;
    let spans = holdings.iter().map(|it| (it.start_time - START, it.end_time - START));
    assert_eq!(Vec::from_iter(spans), [(0.0, 100.0)]);
}

#[tokio::test]
async fn those_of_a_short_stall_are_not_counted_again_by_the_next_live_one() {
    let mut server = Server::new();
    server.see(held(1.0, 0));
    server.hear_late([2.0, 3.0].map(|second| held(second, 100)).into_iter()).await;
    server.see(held(4.0, 0));
    assert_eq!(server.load().await, (4.0, 50.0));
}

#[tokio::test]
async fn they_are_not_counted_twice_once_the_finest_tier_has_expired() {
    let mut server = Server::new();
    (1..=100).for_each(|second| server.see(held(second.into(), 10)));
    server.save().await;
    server.store.expire(Retention::default(), vec!["gpu1".into()], START + DAY).await.unwrap();
    assert_eq!(server.ask((0.0, 100.0), Some(0)).await, Err(Refusal::TooFine(10)));
    server.hear_late((50..=110).map(|second| held(second.into(), 10))).await;
    assert_eq!(server.load().await, (110.0, 10.0));
}

#[tokio::test]
async fn they_undo_no_newer_news_of_a_gpu_s_health() {
    let mut server = Server::new();
    server.see(broken_if(true, 100));
    server.save().await;
    server.hear_late((1..50).map(|second| broken_if(false, second))).await;
    assert_eq!(server.events().await, [(100.0, EventKind::GpuBroken)]);

    let mut server = Server::new();
    server.see(broken_if(false, 100));
    server.hear_late((1..50).map(|second| broken_if(second >= 20, second))).await;
    server.see(broken_if(false, 101));
    let expected = [(20.0, EventKind::GpuBroken), (101.0, EventKind::GpuRecovered)];
    assert_eq!(server.events().await, expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..ProptestConfig::default() })]

    #[test]
    fn each_second_counts_once_whoever_sends_it_and_however_often(
        live in prop::collection::btree_set(0..20_u32, 0..20),
        resent in prop::collection::vec((1..=200_u32, 1..60_u32, any::<bool>()), 0..8),
    ) {
        let load = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let mut server = Server::new();
            let seconds = live.iter().flat_map(|ten| ten * 10 + 1..=ten * 10 + 10);
            seconds.for_each(|second| server.see(held(second.into(), 7)));
            for (first, count, is_saved) in resent.into_iter().chain([(1, 200, false)]) {
                if is_saved {
                    server.save().await;
                }
                let seconds = (first..=200).take(count as usize);
                server.hear_late(seconds.map(|second| held(second.into(), 7))).await;
            }
            server.load().await
        });
        prop_assert_eq!(load, (200.0, 7.0));
    }
}
