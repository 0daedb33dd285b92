use gpuwatch_proto::{Figure, GpuReading};

use super::bench::{Bench, holders, printing, with_sysfs};

/// Its sysfs files. `more` has lines of `NAME:TEXT`, separated by spaces.
pub fn card(number: u32, address: &str, more: &str) -> String {
    let usual =
        format!("vendor:0x1002 uevent:PCI_SLOT_NAME={address} mem_info_vram_total:8000000000");
    let lines = more.split_whitespace().chain(usual.split(' '));
    lines.map(|line| format!("/sys/class/drm/card{number}/device/{line}\n")).collect()
}

fn node(number: u32, id: u32, location: u32) -> String {
    let node = format!("/sys/class/kfd/kfd/topology/nodes/{number}");
    format!(
        "{node}/gpu_id:{id}\n{node}/properties:location_id {location}\n{node}/properties:domain 0\n"
    )
}

fn read(sysfs: &[String]) -> Vec<GpuReading> {
    Bench::new("amdgpu").read(with_sysfs(&sysfs.concat())).gpus
}

#[test]
fn only_amdgpu_cards_count_and_in_pci_order() {
    let others =
        "/sys/class/drm/card0/device/vendor:0x8086\n/sys/class/drm/card3/device/vendor:0x1002\n";
    let gpus = read(&[
        others.into(),
        card(1, "0000:c3:00.0", "gpu_busy_percent:1 uevent:PCI_ID=1002:73DF"),
        card(10, "0000:03:00.0", "gpu_busy_percent:10 unique_id:0"),
    ]);
    let seen = gpus.iter().map(|it| (it.index(), it.utilization_percent(), it.name(), it.uuid()));
    assert_eq!(Vec::from_iter(seen), [(0, 10, "", ""), (1, 1, "AMD device 73DF", "")]);
}

#[test]
fn sensors_are_chosen_by_label_and_scaled() {
    let sensors = "temp1_label:mem temp1_input:90000 temp2_label:junction temp2_input:44600 pwm1:255 \
        power1_average:19500000 power1_cap:303000000 freq1_input:2100000000 freq2_input:96000000";
    let files: String = sensors.split(' ').map(|line| format!("hwmon/hwmon3/{line} ")).collect();
    let gpu = read(&[card(0, "0000:03:00.0", &files)]).remove(0);
    assert_eq!((gpu.power_watts, gpu.power_limit_watts), (Some(19.5), Some(303.0)));
    assert_eq!(
        [gpu.temperature_celsius, gpu.fan_percent, gpu.sm_clock_mhz, gpu.memory_clock_mhz],
        [45, 100, 2100, 96].map(Some)
    );
}

#[test]
fn a_card_that_gives_no_load_is_idle_only_if_it_is_asleep() {
    let gpus = read(&[
        card(0, "0000:03:00.0", "power/runtime_status:suspended"),
        card(1, "0000:04:00.0", "power/runtime_status:active"),
    ]);
    assert_eq!([gpus[0].utilization_percent, gpus[1].utilization_percent], [Some(0), None]);
    assert!(gpus[1].gap(Figure::Utilization).unwrap().error.is_some());
}

#[test]
fn processes_reach_their_card_through_the_topology() {
    let processes = ["7/vram_11:500", "7/vram_22:0", "8/vram_22:600", "9/vram_23:700"];
    let gpus = read(&[
        card(0, "0000:03:00.0", ""),
        card(1, "0000:c3:00.0", ""),
        card(2, "0000:d3:00.0", ""),
        node(0, 0, 0) + &node(1, 22, 0x300) + &node(2, 23, 0x301) + &node(3, 11, 0xc300),
        processes.map(|line| format!("/sys/class/kfd/kfd/proc/{line}\n")).concat(),
    ]);
    assert_eq!(holders(&gpus[0]), [(8, Some(600)), (9, Some(700))]);
    assert_eq!(holders(&gpus[1]), [(7, Some(500))]);
    let is_known = gpus.iter().map(|gpu| gpu.gap(Figure::Processes).is_none());
    assert_eq!(Vec::from_iter(is_known), [true, true, false]);
}

#[test]
fn a_gpu_has_the_name_that_rocm_knows_it_by() {
    let cards = [
        card(0, "0000:03:00.0", "unique_id:aa"),
        card(1, "0000:04:00.0", "unique_id:bb"),
        card(2, "0000:05:00.0", ""),
    ];
    let differing = "/sys/class/kfd/kfd/topology/nodes/2/properties:unique_id 4660\n";
    let nodes = node(0, 0, 0) + &node(1, 7, 0x500) + &node(2, 8, 0x300) + &node(3, 9, 0x400);
    let gpus = read(&[cards.concat(), nodes, differing.into()]);
    let names = Vec::from_iter(gpus.iter().map(GpuReading::rocm_device));
    assert_eq!(names, ["GPU-0000000000001234", "GPU-00000000000000bb", "0"]);
}

#[test]
fn a_card_whose_compute_node_cannot_be_read_is_denied() {
    let cards = card(0, "0000:03:00.0", "") + &card(1, "0000:04:00.0", "");
    let denied =
        |nodes: String| Vec::from_iter(read(&[cards.clone(), nodes]).iter().map(|gpu| gpu.denied));
    assert_eq!(denied(node(0, 0, 0) + &node(2, 8, 0x400)), [true, false]);
    assert_eq!(denied(node(0, 0, 0)), [true, true]);
    assert_eq!(
        denied(String::new()),
        [false, false],
        "without the compute driver, nothing is known"
    );
}

#[test]
fn every_shape_of_amd_smis_answers_is_read() {
    let plain = r#"{"gpu": 0, "usage": {"gfx_usage": "42 %"}, "mem_usage": {"used_vram": 3},
        "temperature": {"edge": "N/A", "hotspot": 61}, "power": "N/A"}"#;
    let with_units = plain.replace(": 3", r#": {"value": 3, "unit": "MB"}"#);
    let info = r#""process_info": {"pid": 7, "mem_usage": {"value": 2, "unit": "GB"}}"#;
    for (metrics, processes) in [
        (plain.into(), format!(r#"[{{"gpu": 0, {info}}}]"#)),
        (format!("[{with_units}]"), format!(r#"[{{"gpu": 0, "process_list": [{{{info}}}]}}]"#)),
        (
            format!("[WARNING] old driver\n{{\"gpu_data\": [{with_units}]}}"),
            r#"{"gpu": 0, "process_info": {"pid": 7, "mem_usage": "2048.0 MB"}}"#.into(),
        ),
    ] {
        let texts = [
            ("amd-smi metric", metrics.as_str()),
            ("amd-smi process", &processes),
            ("amd-smi list", r#"[{"gpu": 0, "bdf": "0000:c1:00.0", "uuid": "u"}]"#),
            (
                "amd-smi static",
                r#"[{"gpu": 0, "asic": {"market_name": "MI"}, "driver": {"version": "6"}}]"#,
            ),
        ];
        let mut bench = Bench::new("amd-smi");
        bench.read(printing(&texts));
        let gpu = bench.read(printing(&texts)).gpus.remove(0);
        assert_eq!(
            (
                gpu.utilization_percent,
                gpu.memory_used_bytes,
                gpu.temperature_celsius,
                gpu.power_watts
            ),
            (Some(42), Some(3 << 20), Some(61), None)
        );
        assert_eq!(
            [gpu.uuid(), gpu.bus_id(), gpu.name(), gpu.driver()],
            ["u", "00000000:C1:00.0", "MI", "6"]
        );
        assert_eq!(holders(&gpu), [(7, Some(2 << 30))]);
        assert_eq!(
            bench.queries.concat().concat().matches("amd-smi").count(),
            2,
            "names come once"
        );
    }
}

#[test]
fn rocm_smis_keys_are_matched_in_any_case() {
    let cards = r#"{"system": {"Driver version": "6.8"},
        "card1": {"card SERIES": "0x1002", "gpu use (%)": "N/A", "Unique ID": "0x0", "sclk clock speed:": "(800Mhz)"},
        "card0": {"Card series": "MI", "GPU use (%)": "7", "Unique ID": "0xab", "Current Socket Graphics Package Power (W)": "3.5"}}"#;
    let gpus = Bench::new("rocm-smi").read(printing(&[("rocm-smi", cards)])).gpus;
    let seen = gpus
        .iter()
        .map(|it| (it.name(), it.uuid(), it.utilization_percent, it.power_watts, it.sm_clock_mhz));
    assert_eq!(
        Vec::from_iter(seen),
        [("MI", "GPU-00000000000000ab", Some(7), Some(3.5), None), ("", "", None, None, Some(800))]
    );
}
