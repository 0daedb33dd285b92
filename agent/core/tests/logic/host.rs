use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use gpuwatch_core::{
    host::{DiskWatch, LoadMeter, Usage, parse_df, parse_utc_offset},
    process::ProcStat,
};
use gpuwatch_proto::{HostLoad, NetworkRate};
use proptest::prelude::*;

type Files = BTreeMap<String, String>;

fn files(cpu: &str, received: u64, uptime: f64) -> Files {
    let traffic = |name, received| format!("{name}:{received} 1 0 0 0 0 0 0 500 1 0 0 0 0 0 0\n");
    let texts = [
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
    ];
    let names = ["stat", "meminfo", "loadavg", "net/dev", "uptime"];
    names.map(|name| format!("/proc/{name}")).into_iter().zip(texts).collect()
}

/// Like a shell, it gives only the files that the meter has asked for.
fn read(meter: &mut LoadMeter, files: &Files) -> HostLoad {
    let asked: Vec<String> = meter.paths().collect();
    let text = |path: &str| files.get(path).filter(|_| asked.iter().any(|it| it == path)).cloned();
    meter.read(&|path| text(path).unwrap_or_default(), 5000.0)
}

#[test]
fn rates_cover_the_last_interval_and_never_the_time_since_boot() {
    let mut meter = LoadMeter::new("");
    let first = read(&mut meter, &files("10 0 0 9000 0 0 0 0 0 0", 1000, 50.0));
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
        ..HostLoad::default()
    };
    // Guest time is already part of user time, and waiting for a disk is idle.
    assert_eq!(read(&mut meter, &files("110 0 50 9030 20 0 0 0 100 0", 5000, 52.0)), expected);
    assert_eq!(meter.boot().start_time(250), Some(1002.5));

    let reset = read(&mut meter, &files("1 0 0 1 0 0 0 0 0 0", 3, 53.0));
    assert_eq!((reset.cpu_percent, reset.networks[0].received_bytes_per_second), (None, None));
}

#[test]
fn only_the_lowest_of_a_stack_of_interfaces_is_counted() {
    let server = "eno1/type:1 eno1/device/uevent:x eno2/type:1 eno2/device/uevent:x \
        bond0/type:1 bond0/lower_eno1/type:1 bond0/lower_eno2/type:1 \
        lan/type:1 lan/lower_bond0/type:1 lan/lower_vnet0/type:1 lan/lower_guest/type:1 \
        storage/type:1 storage/lower_lan/type:1 vnet0/type:1 vnet0/tun_flags:0x1 guest/type:1 \
        wg0/type:65534 ib0/type:32 ib0/device/uevent:x docker0/type:1";
    for (sysfs, counted) in [
        (server, &["eno1", "eno2", "ib0"][..]),
        ("eth0/type:1 tunl0/type:768", &["eth0"]),
        ("tap0/type:1 tap0/tun_flags:0x1", &["tap0"]),
    ] {
        let names = sysfs.split(' ').filter_map(|file| file.split('/').next());
        let traffic = |name| format!("{name}:9 1 0 0 0 0 0 0 9 1 0 0 0 0 0 0\n");
        let traffic = BTreeSet::from_iter(names).into_iter().map(traffic).collect();
        let lines = sysfs.split(' ').map(|line| format!("/sys/class/net/{line}\n"));
        let mut meter = LoadMeter::new("");
        meter.interfaces.read(&String::from_iter(lines), 5000.0);
        let load = read(&mut meter, &Files::from([("/proc/net/dev".into(), traffic)]));
        assert_eq!(Vec::from_iter(load.networks.iter().map(|it| &it.interface)), counted);
        assert_eq!(meter.interfaces.wanted_files(), None);
    }
}

#[test]
fn a_new_interface_is_not_counted_until_its_place_is_known() {
    let mut meter = LoadMeter::new("");
    meter.interfaces.read("/sys/class/net/eno1/type:1\n", 5000.0);
    assert_eq!(read(&mut meter, &files("", 1, 1.0)).networks, []);
    assert!(meter.interfaces.wanted_files().is_some());
}

#[test]
fn an_unreadable_file_spoils_only_its_own_figures() {
    let mut files = files("", 1, 1.0);
    files.remove("/proc/stat");
    let mut meter = LoadMeter::new("");
    let load = read(&mut meter, &files);
    assert_eq!((load.cpu_count, load.load1), (None, Some(0.5)));
    assert_eq!(load.load_errors, ["/proc/stat cannot be read"]);
    assert_eq!(meter.boot().time, Some(4999.0));
}

#[test]
fn the_time_of_boot_moves_only_when_the_clock_is_set() {
    let mut meter = LoadMeter::new("");
    let times = [1000, 1001, 4600].map(|time| {
        read(&mut meter, &Files::from([("/proc/stat".into(), format!("btime {time}"))]));
        meter.boot().time
    });
    assert_eq!(times, [1000.0, 1000.0, 4600.0].map(Some));
}

#[test]
fn a_containers_own_limits_count_and_a_mere_logins_do_not() {
    let container = format!("/kubepods/pod1/cri:{}", "ab".repeat(32));
    for (group, expected) in [
        (&*container, (Some(50.0), Some(1), Some(3000), Some(9000))),
        ("/user.slice", (Some(100.0), Some(2), Some(40 << 10), Some(100 << 10))),
    ] {
        let mut meter = LoadMeter::new(&format!("0::{group}/init.scope\n"));
        let [_, load] = [1, 2].map(|second| {
            let mut files = files(&format!("{second} 0 0 0"), 1, second.into());
            let limits = [
                ("memory.max", "9000"),
                ("memory.current", "5000"),
                ("memory.stat", "active_file 1\ninactive_file 2000"),
                ("cpu.max", "50000 100000"),
                ("cpu.stat", &format!("usage_usec {}", second * 250_000)),
            ];
            files.extend(
                limits.map(|(name, it)| (format!("/sys/fs/cgroup{group}/{name}"), it.into())),
            );
            files.insert("/sys/fs/cgroup/memory.max".into(), "max".into());
            read(&mut meter, &files)
        });
        let seen =
            (load.cpu_percent, load.cpu_count, load.memory_used_bytes, load.memory_total_bytes);
        assert_eq!(seen, expected);
        assert_eq!(meter.paths().count() == 5, load.container_limits.is_empty());
    }
}

#[test]
fn each_filesystem_is_probed_once_and_a_dead_one_no_more() {
    let table = "/dev/a / ext4 rw 0 0\nproc /proc proc rw 0 0\n/dev/a /bound ext4 rw 0 0\n\
                 tmpfs /run/user/1 tmpfs rw 0 0\nserver:/x /my\\040runs nfs rw 0 0\n";
    let (mut watch, at) = (DiskWatch::default(), Duration::from_secs);
    watch.set_table(table);
    assert_eq!(watch.begin(at(0)), ["/", "/my runs"]);
    watch.calls.end("/");
    watch.record("/", Ok(Usage { total_bytes: 9, used_bytes: 5, available_bytes: 3 }));
    assert_eq!(watch.changes(at(1)).unwrap().disks.len(), 1);
    assert_eq!((watch.changes(at(2)), watch.calls.patience_left(at(2))), (None, at(3)));

    let dead = watch.changes(at(5)).unwrap().disks.remove(1);
    assert_eq!((dead.error(), dead.total_bytes), ("the mount does not answer", None));
    let obstacles = ["/my runs/a.log", "/my runs2/a.log"].map(|it| watch.calls.obstacle(it, at(5)));
    assert_eq!(obstacles, [Some("/my runs"), None]);
    assert_eq!((watch.begin(at(29)), watch.begin(at(30))), (vec![], vec!["/".into()]));

    watch.calls.end("/my runs");
    watch.record("/my runs", Err("Permission denied (os error 13)".into()));
    assert_eq!(watch.changes(at(31)).unwrap().disks.len(), 1);
}

#[test]
fn a_mount_that_is_not_worth_showing_is_named_if_it_hangs() {
    let mut watch = DiskWatch::default();
    watch.set_table("a:/x /run/media/x nfs rw 0 0\n");
    assert!(watch.calls.begin("/run/media/x", Duration::ZERO));
    assert_eq!(watch.changes(Duration::from_secs(5)).unwrap().disks[0].mount, "/run/media/x");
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
    fn a_mount_that_stops_answering_is_asked_once_more_and_named_in_time(
        interval in 1..=3_u64,
        stop in 0..100_u64,
    ) {
        let mut watch = DiskWatch::default();
        watch.set_table("a:/x /x nfs rw 0 0\n");
        let (mut stuck, mut named) = (0, None);
        for second in (0..200).step_by(interval as usize) {
            let now = Duration::from_secs(second);
            for mount in watch.begin(now) {
                if second < stop { watch.calls.end(&mount) } else { stuck += 1 }
            }
            let is_named = watch.changes(now).is_some_and(|it| !it.disks.is_empty());
            named = named.or(is_named.then_some(second));
        }
        prop_assert_eq!(stuck, 1);
        prop_assert!((stop..stop + 15).contains(&named.unwrap()));
    }

    #[test]
    fn any_counters_give_a_percentage_or_nothing(ticks in prop::array::uniform2("([0-9]{1,20} ){0,10}"), bytes: [u64; 2]) {
        let mut meter = LoadMeter::new("");
        read(&mut meter, &files(&ticks[0], bytes[0], 1.0));
        let percent = read(&mut meter, &files(&ticks[1], bytes[1], 1.0)).cpu_percent;
        prop_assert!(percent.is_none_or(|percent| (0.0..=100.0).contains(&percent)));
    }
}
