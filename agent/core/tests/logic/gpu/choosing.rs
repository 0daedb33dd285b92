//! Which source is used, and what happens while none answers.

use std::time::Duration;

use gpuwatch_core::gpu::{DriverCall, GpuWatch, Output};
use gpuwatch_proto::{GpuSample, Start};
use proptest::prelude::*;

use super::{
    amd::card,
    bench::{Bench, Host, printing, with_sysfs},
    nvidia_smi::{ROW, smi},
};

const SECOND: Duration = Duration::from_secs(1);

fn either(mut first: impl Host, mut second: impl Host) -> impl Host {
    move |call: &str| first(call).or_else(|| second(call))
}

fn asked(bench: &Bench, start: &str) -> bool {
    bench.queries.concat().iter().any(|call| call.starts_with(start))
}

#[test]
fn a_reading_is_one_query_and_what_is_missing_is_tried_ever_more_rarely() {
    let mut bench = Bench::new("");
    let no_library = [("nvml", "it cannot be loaded")];
    let mut retries = Vec::new();
    for second in 1..=100 {
        let sample = bench.read(either(printing(&no_library), smi(ROW, 0)));
        assert_eq!(
            (sample.source(), sample.source_reason()),
            ("nvidia-smi", "it cannot be loaded")
        );
        assert!(sample.error.is_none() && !asked(&bench, "gpustat"));
        assert!(second == 1 || bench.queries.len() <= 2, "{:?}", bench.queries);
        retries.extend(asked(&bench, "nvml").then_some(second));
    }
    assert_eq!(retries, [1, 2, 4, 8, 16, 32, 62, 92]);
}

#[test]
fn the_next_source_takes_over_within_the_same_reading() {
    let gpustat =
        [("gpustat", r#"{"gpus": [{"index": 0, "uuid": "GPU-a", "utilization.gpu": 3}]}"#)];
    let mut bench = Bench::new("");
    bench.read(smi(ROW, 0));
    let sample = bench.read(either(smi("Segmentation fault", 139), printing(&gpustat)));
    assert_eq!((sample.source(), sample.gpus.len(), &sample.error), ("gpustat", 1, &None));
    assert!(sample.source_reason().contains("nvidia-smi fails: Segmentation fault"));
}

#[test]
fn one_vendors_trouble_is_shown_only_where_it_matters() {
    let (large, no_driver) =
        (card(0, "0000:03:00.0", ""), [("rocm-smi", "Driver not initialized")]);
    let small = card(0, "0000:03:00.0", "mem_info_vram_total:536870912");
    let read = |nvidia: (&str, i32), sysfs: &str| {
        let amd = either(printing(&no_driver), with_sysfs(sysfs));
        let sample = Bench::new("").read(either(smi(nvidia.0, nvidia.1), amd));
        (
            Vec::from_iter(sample.gpus.iter().map(|gpu| gpu.index())),
            sample.error.unwrap_or_default(),
        )
    };
    assert_eq!(read((ROW, 0), ""), (vec![0], String::new()));
    assert_eq!(read((ROW, 0), &large), (vec![0, 1], String::new()));
    assert_eq!(read(("", 9), &large), (vec![0], String::new()));
    assert!(
        matches!(read(("", 18), &large), (gpus, why) if gpus == [0] && why.contains("mismatch"))
    );
    assert!(read(("", 127), "").1.starts_with("the amdgpu driver is not loaded"));
    // The processor's own graphics neither count beside NVIDIA's GPUs, nor hide their trouble.
    assert_eq!(read((ROW, 0), &small), (vec![0], String::new()));
    assert!(
        matches!(read(("", 9), &small), (gpus, why) if gpus.is_empty() && why.contains("not loaded"))
    );
    assert_eq!(read(("", 127), &small), (vec![0], String::new()));
}

#[test]
fn none_makes_no_call_and_is_no_error() {
    let mut bench = Bench::new("none");
    assert_eq!(bench.read(smi(ROW, 0)), GpuSample::default());
    assert!(bench.queries.is_empty());
}

#[test]
fn the_recipes_never_ask_for_nvml() {
    let forced = Start { gpu_source: Some("nvml".into()), ..Start::default() };
    let mut watch = GpuWatch::new(&forced, false);
    assert_eq!(watch.begin(SECOND), []);
    assert_eq!(watch.current(SECOND).error(), "NVML needs the agent");
}

#[test]
fn a_first_answer_is_pending_until_it_is_overdue() {
    let mut watch = Bench::new("nvml").watch;
    assert_eq!(watch.begin(Duration::ZERO)[0].calls, [DriverCall::AwaitStuck, DriverCall::Nvml]);
    let (interval, early, late) = (300 * SECOND, 9 * SECOND, 10 * SECOND);
    assert!(watch.wait(interval, Duration::ZERO) <= SECOND);
    assert!(watch.next_reading(interval, early) < late);
    assert_eq!(watch.current(early), GpuSample { pending: true, ..GpuSample::default() });

    let hung = watch.current(late);
    assert!(!hung.pending && hung.error().contains("NVIDIA driver has not answered for 10 s"));
    assert_eq!(
        (watch.wait(interval, late), watch.next_reading(interval, late)),
        (Duration::ZERO, interval)
    );
}

#[test]
fn a_hung_driver_is_asked_once_and_its_last_answer_soon_stops_counting() {
    let mut bench = Bench::new("nvidia-smi");
    bench.read(smi(ROW, 0));
    let (mut watch, at) = (bench.watch, Duration::from_secs);
    assert!(watch.begin(at(100)).len() == 1 && watch.begin(at(101)).is_empty());
    assert_eq!(watch.wait(SECOND, at(101)), Duration::ZERO);
    assert_eq!(watch.next_reading(at(112), at(109)), at(110));
    assert_eq!(watch.current(at(109)).gpus[0].utilization_percent, Some(97));
    let hung = watch.current(at(110));
    assert_eq!((hung.gpus[0].uuid(), hung.gpus[0].utilization_percent), ("GPU-a", None));
}

#[test]
fn a_driver_that_is_always_slow_is_given_longer() {
    let (mut watch, mut now) = (Bench::new("command").watch, Duration::ZERO);
    let mut round = |seconds: u32| {
        let calls = watch.begin(now)[0].calls.len();
        now += seconds * SECOND;
        let meanwhile = watch.current(now);
        watch.finish(0, vec![Output::new(r#"{"gpus": [{}]}"#, 0); calls], now);
        (meanwhile.error.is_some(), meanwhile.source_reason().contains("slow"))
    };
    let (hung, slow, fine) = ((true, false), (false, true), (false, false));
    assert_eq!(
        [30, 30, 30, 61, 1, 1, 11].map(&mut round),
        [hung, hung, slow, hung, slow, fine, hung]
    );
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    /// Each step passes some seconds, and perhaps answers one poller: well, badly or too briefly.
    #[test]
    fn figures_are_never_stale_and_a_lane_never_has_two_queries(
        steps in prop::collection::vec((0..8_u32, 0..4_usize, 0..4_u8), 0..60),
    ) {
        let (mut watch, mut now) = (Bench::new("").watch, Duration::ZERO);
        let (mut under_way, mut last_good) = (Vec::new(), None);
        for (seconds, which, quality) in steps {
            now += seconds * SECOND;
            under_way.extend(watch.begin(now));
            prop_assert!(under_way.len() < 2 || (under_way.len() == 2 && under_way[0].poller != under_way[1].poller));
            if which < under_way.len() {
                let query = under_way.remove(which);
                let answer = |call: &DriverCall| match call {
                    DriverCall::Run(argv) if quality > 1 => smi(ROW, 0)(&argv.join(" ")),
                    _ => None,
                };
                let outputs = query.calls.iter().map(|call| answer(call).unwrap_or_default());
                last_good = if query.poller == 0 && quality > 1 { Some(now) } else { last_good };
                let outputs = outputs.skip(usize::from(quality == 0)).collect();
                under_way.extend(watch.finish(query.poller, outputs, now));
            }
            let sample = watch.current(now);
            prop_assert!(sample.pending || sample.error.is_some() || !sample.gpus.is_empty());
            if sample.gpus.iter().any(|gpu| gpu.utilization_percent.is_some()) {
                let allowed = if sample.source_reason().contains("slow") { 98 } else { 18 };
                prop_assert!(last_good.is_some_and(|then| now - then < allowed * SECOND));
            }
        }
    }
}
