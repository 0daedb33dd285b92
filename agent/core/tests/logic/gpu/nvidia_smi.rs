use std::time::Duration;

use gpuwatch_core::gpu::Output;
use gpuwatch_proto::{Figure, GpuSample, ProcessKind};
use proptest::prelude::*;

use super::bench::{Bench, Host, cut, holders};

const FIELDS: &str = "index,uuid,pci.bus_id,utilization.gpu,memory.used,power.draw,power.limit,\
    clocks_throttle_reasons.active,name";
pub const ROW: &str = "0, GPU-a, 00000000:3B:00.0, 97, 300, 231.40, 250.00, 0x205, Card, Mk II";
pub const NEXT_ROW: &str = "1, GPU-b, 00000000:5E:00.0, 5, 300, 80.00, 250.00, 0x1, Card";

/// It lists no processes, and exits with `status` from both queries.
pub fn smi(rows: &str, status: i32) -> impl Host + '_ {
    move |call: &str| match call.strip_prefix("nvidia-smi --query-")? {
        query if query.starts_with("gpu=") => Some(Output::new(cut(call, FIELDS, rows), status)),
        _ => Some(Output::new("", status)),
    }
}

fn read(rows: &str, status: i32) -> GpuSample {
    Bench::new("nvidia-smi").read(smi(rows, status))
}

#[test]
fn a_row_counts_whatever_the_exit_status() {
    let rows = format!("{ROW}\nWARNING: infoROM is corrupted");
    let sample = Bench::new("nvidia-smi").read(|call: &str| match call.contains("compute-apps") {
        true => Some(Output::new("GPU-a, 7, [N/A]\nGPU-z, 8, 1\nGPU-a, 9, 2", 14)),
        false => smi(&rows, 14)(call),
    });
    let [gpu] = &sample.gpus[..] else { panic!("{sample:?}") };
    assert_eq!(
        (gpu.name(), gpu.memory_used_bytes, gpu.fan_percent),
        ("Card, Mk II", Some(300 << 20), None)
    );
    assert_eq!(gpu.throttle_reasons, ["sw_power_cap", "0x200"]);
    assert_eq!(holders(gpu), [(7, None), (9, Some(2 << 20))]);
    assert_eq!((&sample.error, gpu.gap(Figure::Processes)), (&None, None));
}

#[test]
fn a_failed_process_query_is_not_an_empty_list() {
    assert!(read(ROW, 255).gpus[0].gap(Figure::Processes).is_some());
}

#[test]
fn each_failure_has_its_own_diagnosis() {
    for (text, status, why) in [
        ("sh: nvidia-smi: not found", 127, "not on this login's PATH"),
        ("", 6, "no GPUs are visible"),
        ("", 9, "driver is not loaded"),
        ("", 12, "cannot find libnvidia-ml"),
        ("", 18, "version mismatch"),
        ("Failed to initialize NVML: Driver/library version mismatch", 255, "Reboot"),
        ("Failed to initialize NVML: Unknown Error", 255, "Unknown Error"),
        ("Field \"uuid\" is not a valid field to query.", 2, "not a valid field"),
        ("", Output::TIMED_OUT, "stopped after 120 s"),
        ("", 0, "printed nothing"),
    ] {
        let sample = read(text, status);
        assert!(sample.gpus.is_empty() && sample.error().contains(why), "{sample:?}");
    }
}

#[test]
fn a_field_that_is_refused_is_not_asked_for_again() {
    for (complaint, power) in [("Field \"fan.speed\" is not valid", Some(231.4)), ("Usage:", None)]
    {
        let host = |call: &str| match call.contains("fan.speed") {
            true => Some(Output::new(complaint, 2)),
            false => smi(ROW, 0)(call),
        };
        let mut bench = Bench::new("nvidia-smi");
        let gpu = bench.read(host).gpus.remove(0);
        assert_eq!((gpu.utilization_percent, gpu.power_watts), (Some(97), power));
        bench.read(host);
        assert_eq!(bench.queries.len(), 1);
    }
}

#[test]
fn gpus_are_asked_one_by_one_for_as_long_as_a_lost_one_hides_them() {
    let lost = "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error";
    let host = |call: &str| match call.split_once(" -i ").map(|(_, rest)| rest.split(' ').next()) {
        None | Some(Some("0")) => Some(Output::new(lost, 15)),
        Some(Some("1")) if call.contains("compute-apps") => Some(Output::new("GPU-b, 7, 1", 0)),
        Some(Some("1")) => smi(NEXT_ROW, 0)(call),
        Some(_) => Some(Output::new("No devices were found", 6)),
    };
    let singles =
        |bench: &Bench| bench.queries.concat().iter().filter(|it| it.contains(" -i ")).count();
    let (mut bench, both) = (Bench::new("nvidia-smi"), format!("{ROW}\n{NEXT_ROW}"));
    bench.read(smi(&both, 0));
    bench.read(host);
    let sample = bench.read(host);
    let [lost, other] = &sample.gpus[..] else { panic!("{sample:?}") };
    assert_eq!((lost.index, lost.uuid(), lost.fault()), (Some(0), "GPU-a", "GPU is lost"));
    assert_eq!(
        (other.utilization_percent, holders(other).len(), &sample.error),
        (Some(5), 1, &None)
    );
    assert_eq!(singles(&bench), 2);

    bench.read(smi(&both, 0));
    assert_eq!(bench.read(smi(&both, 0)).gpus[0].fault, None);
    assert_eq!(singles(&bench), 0);
}

#[test]
fn mig_instances_are_pieced_together_from_the_list_and_the_tables() {
    let list = "GPU 0: Card (UUID: GPU-z)\n  MIG 7g.40gb  Device  0: (UUID: MIG-z)\n\
        GPU 1: Card (UUID: GPU-a)\n  MIG 1g.5gb   Device  0: (UUID: MIG-a)\n  \
        MIG 1g.5gb+me Device  1: (UUID: MIG-b)\nGPU 2: Card (UUID: GPU-y)";
    let tables = "|   1  Card 8 9   On  | 00000000:3B:00.0 Off |   On |
        |  0    9   0   0  |  900MiB / 40000MiB | 98  0 |
        |  1    9   0   0  |   30MiB /  4864MiB | 14  0 |
        |                  |    1MiB /  8191MiB |       |
        |  1   13   0   1  |    2MiB /  4864MiB | 14  0 |
        |    0    9    0     6   C   python    890MiB |
        |    1    9    0     7   C   a | b: c   20MiB |";
    let row = "1, GPU-a, [Insufficient Permissions], Enabled";
    let mut sample = Bench::new("nvidia-smi").read(|call: &str| match call {
        "nvidia-smi -L" => Some(Output::new(list, 0)),
        "nvidia-smi" => Some(Output::new(tables, 0)),
        _ if !call.contains("--query-gpu") => None,
        _ => Some(Output::new(cut(call, "index,uuid,memory.used,mig.mode.current", row), 0)),
    });
    let gpu = sample.gpus.remove(0);
    let seen = gpu.mig_instances.iter().map(|it| (it.uuid(), it.profile(), &it.pids[..]));
    assert_eq!(Vec::from_iter(seen), [("MIG-a", "1g.5gb", &[7][..]), ("MIG-b", "1g.5gb+me", &[])]);
    assert_eq!((gpu.memory_used_bytes, holders(&gpu)), (Some(32 << 20), vec![(7, Some(20 << 20))]));
}

#[test]
fn other_processes_are_looked_for_only_while_memory_is_unaccounted_for() {
    let all = "GPU 00000000:3B:00.0
    Processes
        GPU instance ID                   : N/A
        Process ID                        : 5
            Type                          : G
            Name                          : /usr/lib/xorg/Xorg
            Used GPU Memory               : 100 MiB
        Process ID                        : 7
            Type                          : C+G
            Name                          : python
            Used GPU Memory               : 50 MiB
        Process ID                        : 8
            Type                          : M+C
            Name                          : python
            Used GPU Memory               : Not available in WDDM driver model";
    let mut bench = Bench::new("nvidia-smi");
    let mut read = |computing: &str| {
        let gpus = bench.read(|call: &str| match call {
            "nvidia-smi -q -d PIDS" => Some(Output::new(all, 0)),
            _ if call.contains("compute-apps") => Some(Output::new(computing, 0)),
            _ => smi(ROW, 0)(call),
        });
        let kinds = Vec::from_iter(gpus.gpus[0].processes.iter().map(|it| (it.pid, it.kind())));
        (kinds, bench.queries.concat().concat().contains("PIDS"))
    };
    let (compute, graphics) = ((7, ProcessKind::Compute), (5, ProcessKind::Graphics));
    let all = vec![compute, graphics, (8, ProcessKind::MpsClient)];
    assert_eq!(read("GPU-a, 7, 290"), (vec![compute], false));
    assert_eq!(read("GPU-a, 7, 50"), (all.clone(), true));
    assert_eq!(read("GPU-a, 7, 120"), (all, false));
    assert_eq!(read("GPU-a, 7, 290"), (vec![compute], false));
}

#[test]
fn minor_numbers_come_from_the_drivers_files() {
    let files = "/proc/driver/nvidia/gpus/0000:3b:00.0/information:Model: \t\t Card\n\
        /proc/driver/nvidia/gpus/0000:3b:00.0/information:Device Minor: \t 6\n";
    let rows = format!("{ROW}\n{NEXT_ROW}");
    let host = |call: &str| call.starts_with("files ").then(|| Output::new(files, 0));
    let sample = Bench::new("nvidia-smi").read(|call: &str| host(call).or(smi(&rows, 0)(call)));
    assert_eq!(Vec::from_iter(sample.gpus.iter().map(|it| it.minor_number)), [Some(6), None]);
}

#[test]
fn an_old_drivers_remapped_rows_come_from_a_query_of_their_own() {
    let mut bench = Bench::new("nvidia-smi");
    let faults = ["0, 0", "1, 0", "Yes, Yes", "[N/A], [N/A]"].map(|cells| {
        bench.now += Duration::from_secs(30);
        let host = |call: &str| match call.split_once('=')? {
            ("nvidia-smi --query-remapped-rows", _) => {
                Some(Output::new(format!("GPU-a, {cells}"), 0))
            }
            (_, fields) if fields.contains("remapped_rows") => Some(Output::new("Usage:", 2)),
            _ => smi(ROW, 0)(call),
        };
        bench.read(host).gpus[0].fault().to_owned()
    });
    let (pending, failed) =
        ("bad memory is waiting to be remapped", "bad memory could not be remapped");
    assert_eq!(faults, ["", pending, failed, ""]);
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_cell_that_is_no_number_is_absent_and_spoils_nothing_else(
        cell in r"(nan|inf|-1|1e999|4294967295|1x|[^0-9,\s][^,\n]{0,12})",
    ) {
        let gpu = read(&ROW.replace("231.40", &cell), 0).gpus.remove(0);
        prop_assert_eq!((gpu.power_watts, gpu.power_limit_watts), (None, Some(250.0)));
        prop_assert!(gpu.gap(Figure::Power).is_some());
    }
}
