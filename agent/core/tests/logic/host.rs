use std::time::Duration;

use gpuwatch_core::{
    host::{DiskWatch, LoadFiles, LoadMeter, Usage, parse_df, parse_utc_offset},
    process::ProcStat,
};
use gpuwatch_proto::{HostLoad, NetworkRate};
use proptest::prelude::*;

fn files(cpu: &str, received: u64, uptime: f64) -> LoadFiles {
    let traffic = |name, received| format!("{name}:{received} 1 0 0 0 0 0 0 500 1 0 0 0 0 0 0\n");
    [
        format!("cpu  {cpu}\ncpu0 0\ncpu1 0\nbtime 1000\n"),
        "MemTotal: 100 kB\nMemFree: 1 kB\nMemAvailable: 60 kB\nSwapTotal: 8 kB\nSwapFree: 7 kB\n"
            .into(),
        "0.50 0.25 0.10 1/99 4021\n".into(),
        format!(
            "Inter-| Receive\n{}{}{}",
            traffic("    lo", 9),
            traffic("  eth0", received),
            traffic("veth1", 9)
        ),
        format!("{uptime} 0\n"),
    ]
}

#[test]
fn rates_cover_the_last_interval_and_never_the_time_since_boot() {
    let mut meter = LoadMeter::default();
    let first = meter.read(&files("10 0 0 9000 0 0 0 0 0 0", 1000, 50.0));
    assert_eq!((first.cpu_percent, first.networks[0].received_bytes_per_second), (None, None));

    let network = NetworkRate {
        interface: "eth0".into(),
        received_bytes_per_second: Some(2000),
        sent_bytes_per_second: Some(0),
    };
    let expected = HostLoad {
        cpu_percent: Some(75.0),
        cpu_count: Some(2),
        memory_used_bytes: Some(40 << 10),
        memory_total_bytes: Some(100 << 10),
        swap_used_bytes: Some(1 << 10),
        swap_total_bytes: Some(8 << 10),
        load1: Some(0.5),
        load5: Some(0.25),
        load15: Some(0.1),
        networks: vec![network],
        load_errors: Vec::new(),
    };
    // Guest time is already part of user time, and waiting for a disk is idle.
    assert_eq!(meter.read(&files("110 0 50 9030 20 0 0 0 100 0", 5000, 52.0)), expected);
    assert_eq!(meter.boot().start_time(250), Some(1002.5));

    let reset = meter.read(&files("1 0 0 1 0 0 0 0 0 0", 3, 53.0));
    assert_eq!((reset.cpu_percent, reset.networks[0].received_bytes_per_second), (None, None));
}

#[test]
fn an_unreadable_file_spoils_only_its_own_figures() {
    let mut files = files("", 1, 1.0);
    files[0].clear();
    let load = LoadMeter::default().read(&files);
    assert_eq!((load.cpu_count, load.load1), (None, Some(0.5)));
    assert_eq!(load.load_errors, ["/proc/stat cannot be read"]);
}

#[test]
fn each_filesystem_is_probed_once_and_a_dead_one_no_more() {
    let table = "/dev/a / ext4 rw 0 0\nproc /proc proc rw 0 0\n/dev/a /bound ext4 rw 0 0\n\
                 tmpfs /run/user/1 tmpfs rw 0 0\nserver:/x /my\\040runs nfs rw 0 0\n";
    let (mut watch, at) = (DiskWatch::default(), Duration::from_secs);
    assert_eq!(watch.begin(table, at(0)), ["/", "/my runs"]);
    watch.finish("/", Ok(Usage { total_bytes: 9, used_bytes: 5, available_bytes: 3 }));
    assert_eq!(watch.changes(at(1)).unwrap().disks.len(), 1);
    assert_eq!(watch.changes(at(2)), None);

    let dead = watch.changes(at(10)).unwrap().disks.remove(1);
    assert_eq!((dead.error(), dead.total_bytes), ("the mount does not answer", None));
    assert!(!watch.is_due(at(29)) && watch.is_due(at(30)));
    assert_eq!(watch.begin(table, at(30)), ["/"]);

    watch.finish("/my runs", Err("Permission denied (os error 13)".into()));
    assert_eq!(watch.changes(at(31)).unwrap().disks.len(), 1);
}

#[test]
fn df_is_read_whatever_its_names_hold() {
    let usage = Ok(Usage { total_bytes: 64 << 10, used_bytes: 8 << 10, available_bytes: 50 << 10 });
    for row in ["//nas/my share 2 64 8 50 13% /mnt/a b 7", "a-very-long-name\n    64 8 50 13% /"] {
        assert_eq!(
            parse_df(&format!(
                "Filesystem 1024-blocks Used Available Capacity Mounted on\n{row}\n"
            )),
            usage
        );
    }
    assert_eq!(parse_df("df: /x: Permission denied\n"), Err("Permission denied".into()));
}

#[test]
fn zones_west_of_greenwich_are_negative() {
    assert_eq!(
        ["+0530\n", "-0330", "UTC"].map(parse_utc_offset),
        [Some(19_800), Some(-12_600), None]
    );
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn no_name_disturbs_the_fields_of_a_process(comm in r"[ ()\nRSZ0-9]{0,15}") {
        let stat = ProcStat::parse(&format!("11 ({comm}) S 1 12 0 0 -1 0 0 0 0 0 30 4 0 0 20 0 1 0 58779 0\n")).unwrap();
        prop_assert_eq!((stat.id.pid, stat.parent, stat.group, stat.cpu_ticks, stat.id.start_ticks), (11, 1, 12, 34, 58779));
        prop_assert_eq!(stat.comm, comm);
    }

    #[test]
    fn any_counters_give_a_percentage_or_nothing(ticks in prop::array::uniform2("([0-9]{1,20} ){0,10}"), bytes: [u64; 2]) {
        let mut meter = LoadMeter::default();
        meter.read(&files(&ticks[0], bytes[0], 1.0));
        let percent = meter.read(&files(&ticks[1], bytes[1], 1.0)).cpu_percent;
        prop_assert!(percent.is_none_or(|percent| (0.0..=100.0).contains(&percent)));
    }
}
