use std::time::Duration;

use gpuwatch_core::gpu::{
    LatestSample,
    nvidia_smi::{self, GPU_QUERY, Output},
};
use gpuwatch_proto::{Figure, GpuSample};
use proptest::prelude::*;

const ROW: &str = "0, GPU-a, 00000000:3B:00.0, 580.1, 97, 300, 400, 63, 231.40, 250.00, [N/A], 1410, 1215, 0x0000000000000205, Card, Mk II";

fn parse(gpus: &str, status: i32, processes: (&str, i32)) -> GpuSample {
    let output = |text: &str, status| Output { text: text.into(), status };
    nvidia_smi::parse(GPU_QUERY, &output(gpus, status), &output(processes.0, processes.1))
}

#[test]
fn a_row_counts_whatever_the_exit_status() {
    let sample = parse(
        &format!("{ROW}\nWARNING: infoROM is corrupted"),
        14,
        ("GPU-a, 7, [N/A]\nGPU-z, 8, 1", 14),
    );
    let [gpu] = &sample.gpus[..] else { panic!("{sample:?}") };
    assert_eq!(
        (gpu.name(), gpu.memory_used_bytes, gpu.fan_percent),
        ("Card, Mk II", Some(300 << 20), None)
    );
    assert_eq!(gpu.throttle_reasons, ["sw_power_cap", "0x200"]);
    assert_eq!(
        Vec::from_iter(gpu.processes.iter().map(|it| (it.pid, it.memory_bytes))),
        [(7, None)]
    );
    assert_eq!((&sample.error, gpu.gap(Figure::Processes)), (&None, None));
}

#[test]
fn a_failed_process_query_is_not_an_empty_list() {
    assert!(parse(ROW, 0, ("", 255)).gpus[0].gap(Figure::Processes).is_some());
}

#[test]
fn each_failure_has_its_own_diagnosis() {
    for (text, status, why) in [
        ("sh: nvidia-smi: not found", 127, "no NVIDIA GPU found"),
        ("", 9, "driver is not loaded"),
        ("", 12, "cannot find libnvidia-ml"),
        ("Failed to initialize NVML: Driver/library version mismatch", 255, "Reboot"),
        ("Failed to initialize NVML: Unknown Error", 255, "Unknown Error"),
        ("", 0, "printed nothing"),
    ] {
        let sample = parse(text, status, (text, status));
        assert!(sample.gpus.is_empty() && sample.error().contains(why), "{sample:?}");
    }
}

#[test]
fn a_lost_gpu_keeps_its_identity() {
    for place in ["GPU0: 0000:3B:00.0", "GPU0000:3B:00.0"] {
        let mut latest = LatestSample::default();
        latest.finish(parse(ROW, 0, ("", 0)));
        let lost = format!("Unable to determine the device handle for {place}: Unknown Error");
        latest.finish(parse(&lost, 15, (&lost, 15)));
        let gpu = latest.current(Duration::ZERO).gpus.remove(0);
        assert_eq!(
            (gpu.index, gpu.uuid(), gpu.fault(), gpu.power_watts),
            (Some(0), "GPU-a", "GPU is lost", None)
        );
    }
}

#[test]
fn a_hung_source_is_asked_once_and_its_last_answer_soon_stops_counting() {
    let (mut latest, at) = (LatestSample::default(), Duration::from_secs);
    latest.finish(parse(ROW, 0, ("", 0)));
    assert!(latest.begin(at(100)) && !latest.begin(at(101)));
    assert_eq!(latest.wait(at(1), at(101)), Duration::ZERO);
    assert_eq!(latest.current(at(109)).gpus[0].utilization_percent, Some(97));
    let hung = latest.current(at(110));
    assert!(hung.error().contains("has not answered for 10 s"));
    assert_eq!(hung.gpus[0].utilization_percent, None);
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_cell_that_is_no_number_is_absent_and_spoils_nothing_else(cell in r"(nan|inf|-1|[^0-9,\s][^,\n]{0,12})") {
        let gpu = parse(&ROW.replace("231.40", &cell), 0, ("", 0)).gpus.remove(0);
        prop_assert_eq!((gpu.power_watts, gpu.power_limit_watts), (None, Some(250.0)));
        prop_assert!(gpu.gap(Figure::Power).is_some());
    }

    #[test]
    fn any_output_gives_gpus_or_a_reason(text in r"([0-9]|, |\n|Unable to determine the device handle for GPU|: |\PC){0,60}", status: i32) {
        let sample = parse(&text, status, (&text, status));
        prop_assert!(!sample.gpus.is_empty() || sample.error.is_some());
    }
}
