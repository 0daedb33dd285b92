use gpuwatch_proto::{Disk, Gpu, GpuReading, GpuState, Xid, XidCause};

use super::{ProblemKind::*, *};

/// "gpu1", with one GPU and one disk.
fn with(kinds: &[ProblemKind], reading: GpuReading) -> Host {
    let state = if kinds.contains(&GpuBroken) { GpuState::Broken } else { GpuState::Busy };
    let reading = Some(GpuReading { index: Some(0), ..reading });
    let problems = kinds.iter().map(|kind| match kind {
        DiskFull | DiskFilling => problem(*kind, None, "/data"),
        _ => problem(*kind, Some(0), "why"),
    });
    Host {
        gpus: vec![Gpu { state: state.into(), reading, ..Gpu::default() }],
        disks: vec![Disk { mount: "/data".into(), available_bytes: Some(1), ..Disk::default() }],
        problems: problems.collect(),
        ..online("gpu1")
    }
}

fn having(kinds: &[ProblemKind]) -> Host {
    with(kinds, GpuReading::default())
}

fn with_xid(kinds: &[ProblemKind], code: u32, cause: XidCause, time: f64) -> Host {
    let (cause, meaning, time) = (cause.into(), Some("known".into()), Some(time));
    let xids = vec![Xid { code, cause, meaning, time, count: 1 }];
    with(kinds, GpuReading { xids, ..GpuReading::default() })
}

#[test]
fn a_host_is_gone_only_if_it_was_there_and_stays_away() {
    let mut world = World::new();
    world.host(offline("misspelt"));
    for _ in 0..3 {
        world.host(offline("gpu1"));
        assert_eq!(world.within(89), NOTHING);
        world.host(online("gpu1"));
    }
    world.restart();
    world.host(offline("gpu1"));
    assert_eq!(world.within(90), ["raised host_gone"]);
    world.restart();
    world.pass(10);
    world.host(offline("gpu1"));
    assert_eq!(world.within(600), NOTHING);
    world.host(online("gpu1"));
    assert_eq!(world.within(1), ["cleared host_gone"]);
}

#[test]
fn hosts_that_go_together_make_one_message_and_so_does_their_return() {
    let mut world = World::new();
    let names = Vec::from_iter((0..25).map(|number| format!("rack{number}")));
    names.iter().for_each(|name| world.host(online(name)));
    for name in &names {
        world.host(offline(name));
        world.pass(1);
    }
    assert_eq!(world.within(90), ["raised host_gone x25"]);
    for name in &names[1..] {
        world.host(online(name));
        assert_eq!(world.within(2), NOTHING);
    }
    assert_eq!(world.within(12), ["cleared host_gone x24"]);
    world.host(online(&names[0]));
    assert_eq!(world.within(1), ["cleared host_gone"]);
}

#[test]
fn the_alerts_of_a_host_that_is_removed_are_closed() {
    let mut world = World::new();
    world.host(offline("gpu1"));
    assert_eq!(world.within(90), ["raised host_gone"]);
    world.observe(Change::HostRemoved("gpu1".into()));
    world.pass(61);
    assert_eq!(world.take("lab")[0].alerts[0].resolution(), "gpu1 is no longer watched");
}

#[test]
fn trouble_that_comes_and_goes_is_told_once_and_lost_contact_does_not_end_it() {
    for (kind, word) in [
        (GpuBroken, "gpu_broken"),
        (GpuThrottled, "thermal_throttling"),
        (DiskFull, "disk_full"),
        (DiskFilling, "disk_filling"),
    ] {
        let mut world = World::new();
        world.ledger.patience.host_gone_after = 1e6;
        for _ in 0..5 {
            world.host(having(&[kind]));
            world.pass(40);
            world.host(having(&[]));
            world.pass(100);
        }
        world.host(offline("gpu1"));
        assert_eq!(world.within(2000), [format!("raised {word}")]);
        world.host(having(&[]));
        assert_eq!(world.within(2000), [format!("cleared {word}")]);
    }
}

#[test]
fn a_gpu_that_is_still_hot_after_a_restart_has_not_cleared() {
    let mut world = World::new();
    world.host(having(&[GpuThrottled]));
    assert_eq!(world.within(1), ["raised thermal_throttling"]);
    world.restart();
    let throttle_reasons = vec!["hw_thermal_slowdown".into()];
    world.host(with(&[], GpuReading { throttle_reasons, ..GpuReading::default() }));
    assert_eq!(world.within(600), NOTHING);
}

#[test]
fn a_disk_that_has_filled_up_is_no_longer_filling() {
    let mut world = World::new();
    world.host(having(&[DiskFilling]));
    assert_eq!(world.within(30), ["raised disk_filling"]);
    for _ in 0..100 {
        world.host(having(&[DiskFull, DiskFilling]));
        world.pass(1);
    }
    assert_eq!(world.told("lab"), ["raised disk_full"]);
    assert_eq!(world.active(), ["disk_full"]);
}

#[test]
fn an_xid_is_told_once_unless_it_is_the_jobs_fault() {
    let mut world = World::new();
    world.host(with_xid(&[], 31, XidCause::Application, world.now));
    assert_eq!(world.within(1), NOTHING);
    for _ in 0..20 {
        let host = with_xid(&[], 92, XidCause::Unspecified, world.now);
        world.host(host.clone());
        world.skip(600);
        world.host(host);
    }
    assert_eq!(world.told("lab"), ["raised xid"]);
    world.skip(3600);
    world.route("xids", &["xid"]);
    world.host(with_xid(&[GpuBroken], 79, XidCause::Hardware, world.now));
    assert_eq!(world.within(60), ["raised gpu_broken"]);
    assert_eq!(world.told("xids"), ["raised gpu_broken"]);
}

#[test]
fn the_servers_own_disk_is_an_incident_too() {
    let mut world = World::new();
    world.storage_trouble = Some("the disk is full");
    assert_eq!(world.within(600), ["raised storage"]);
    world.storage_trouble = None;
    assert_eq!(world.within(121), ["cleared storage"]);
}
