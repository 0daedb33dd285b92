//! What is remembered of a GPU from one reading to the next.

use std::time::Duration;

use gpuwatch_core::gpu::Output;
use gpuwatch_proto::{Figure, GpuReading, GpuSample, Xid};

use super::{
    bench::{Bench, Host},
    nvidia_smi::{NEXT_ROW, ROW, smi},
};

/// The helper, with one GPU that has just raised these.
fn raising(codes: impl IntoIterator<Item = u32>) -> impl Host {
    let xids = codes.into_iter().map(|code| Xid { code, count: 1, ..Xid::default() }).collect();
    reporting(GpuReading { xids, ..GpuReading::default() })
}

fn reporting(gpu: GpuReading) -> impl Host {
    let gpu = GpuReading { uuid: Some("GPU-a".into()), ..gpu };
    let sample = Some(GpuSample { gpus: vec![gpu], ..GpuSample::default() });
    move |_: &str| Some(Output { sample: sample.clone(), ..Output::default() })
}

fn counts(gpu: &GpuReading) -> Vec<(u32, u64)> {
    gpu.xids.iter().map(|xid| (xid.code, xid.count)).collect()
}

#[test]
fn only_the_hardwares_xids_are_faults() {
    let passing = [13, 31, 43, 45, 94, 144, 150, 12345];
    let needing_a_reset = [48, 79, 95, 109, 110, 119, 120, 136, 140, 143, 154, 155, 156, 158];
    for (codes, is_fault) in [(&passing[..], false), (&needing_a_reset, true)] {
        for &code in codes {
            let gpu = Bench::new("nvml").read(raising([code])).gpus.remove(0);
            assert_eq!((gpu.fault.is_some(), counts(&gpu)), (is_fault, vec![(code, 1)]));
        }
    }
}

#[test]
fn a_recovery_action_is_a_fault_for_as_long_as_the_driver_asks_for_it() {
    let mut bench = Bench::new("nvml");
    let faults = ["reset", "none"].map(|action| {
        let xids = vec![Xid { code: 154, count: 1, ..Xid::default() }];
        let gpu =
            GpuReading { recovery_action: Some(action.into()), xids, ..GpuReading::default() };
        bench.read(reporting(gpu)).gpus.remove(0).fault
    });
    assert_eq!(faults, [Some("the driver asks for a recovery action: reset".into()), None]);
}

#[test]
fn a_fault_outlasts_a_flood_of_other_xids_an_hour_and_a_failing_driver() {
    let mut bench = Bench::new("nvml");
    bench.read(raising([13, 48]));
    assert_eq!(counts(&bench.read(raising([13])).gpus[0]), [(48, 1), (13, 2)]);
    assert_eq!(bench.read(raising(200..300)).gpus[0].xids.len(), 16);
    bench.now += Duration::from_secs(3600);
    assert_eq!(counts(&bench.read(raising([])).gpus[0]), [(48, 1)]);
    assert!(bench.read(|_: &str| None).gpus[0].fault().starts_with("Xid 48"));
}

#[test]
fn the_kernels_log_gives_each_new_xid_once() {
    let line =
        |time, bus, code| format!("[{time}.0] NVRM: Xid (PCI:0000:{bus}:00): {code}, pid=7\n");
    let (mut bench, mut log) = (Bench::new("nvidia-smi"), String::from("1700000000\n"));
    let mut read = |more: &str| {
        log += more;
        bench.now += Duration::from_secs(10);
        let host = |call: &str| smi(ROW, 0)(call).or(Some(Output::new(&log, 0)));
        counts(&bench.read(host).gpus[0])
    };
    assert_eq!(read(&line(1, "3b", 79)), []);
    assert_eq!(read(&(line(2, "3b", 31) + &line(3, "5e", 48))), [(31, 1)]);
    assert_eq!(read(""), [(31, 1)]);
    assert_eq!(read(&line(4, "3b", 31)), [(31, 2)]);
    let of_instance = "[5.0] NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 48, pid=7\n";
    assert_eq!(read(of_instance), [(31, 2), (48, 1)]);
}

#[test]
fn a_closed_kernel_log_is_a_gap_and_is_not_tried_again() {
    let mut bench = Bench::new("nvidia-smi");
    let host = |call: &str| smi(ROW, 0)(call).or(Some(Output::new("1700000000\nclosed\n", 0)));
    bench.read(host);
    bench.now += Duration::from_secs(60);
    assert!(bench.read(host).gpus[0].gap(Figure::Xids).unwrap().error().contains("closed"));
    assert!(!bench.queries.concat().concat().contains("dmesg"));
}

#[test]
fn a_gpu_that_drops_off_the_list_is_lost_though_its_index_is_taken() {
    let mut bench = Bench::new("nvidia-smi");
    bench.read(smi(&format!("{ROW}\n{NEXT_ROW}"), 0));
    let gpus = bench.read(smi(&NEXT_ROW.replacen('1', "0", 1), 0)).gpus;
    let seen = gpus.iter().map(|gpu| (gpu.index, gpu.uuid(), gpu.fault.is_some()));
    assert_eq!(Vec::from_iter(seen), [(Some(0), "GPU-b", false), (None, "GPU-a", true)]);
}

#[test]
fn gpus_that_a_lost_one_hides_are_unknown_and_not_lost() {
    let mut bench = Bench::new("nvidia-smi");
    bench.read(smi(&format!("{ROW}\n{NEXT_ROW}"), 0));
    let sample =
        bench.read(smi("Unable to determine the device handle for GPU0000:3B:00.0: x", 255));
    let seen = sample.gpus.iter().map(|gpu| (gpu.uuid(), gpu.fault(), gpu.utilization_percent));
    assert_eq!(Vec::from_iter(seen), [("GPU-a", "GPU is lost", None), ("GPU-b", "", None)]);
    assert!(sample.error.is_some());
}
