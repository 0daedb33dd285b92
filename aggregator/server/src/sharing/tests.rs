//! Which GPUs are offered, and how long a claim lasts.

use gpuwatch_model::Hold;
use gpuwatch_proto::{Gpu, GpuProcess, GpuReading, GpuState, Host, Role};
use proptest::{prelude::*, test_runner::RngSeed};

use super::{choice::choose, *};

const NOW: f64 = 1000.0;

/// A letter for each GPU: `f` is free, `s` free with a small process, `o` free and of an older model,
/// and `b`, `c`, `a`, `x` and `?` are busy, claimed, allocated, broken and unknown.
fn host(name: &str, gpus: &str) -> Host {
    let gpu = |(index, kind): (u32, char)| {
        let reading = GpuReading {
            index: Some(index),
            uuid: Some(format!("GPU-{name}{index}")),
            name: Some(if kind == 'o' { "NVIDIA A10" } else { "NVIDIA A100-SXM4-80GB" }.into()),
            vendor: Some("nvidia".into()),
            memory_total_bytes: Some(if kind == 'o' { 24 } else { 80 }),
            memory_used_bytes: Some(u64::from(kind == 's')),
            processes: Vec::from_iter((kind == 's').then(GpuProcess::default)),
            ..GpuReading::default()
        };
        let state = match kind {
            'b' => GpuState::Busy,
            'c' => GpuState::Claimed,
            'a' => GpuState::Allocated,
            'x' => GpuState::Broken,
            '?' => GpuState::Unknown,
            _ => GpuState::Free,
        };
        let idle_since = Some(NOW - 100.0 * f64::from(index));
        Gpu { state: state.into(), reading: Some(reading), idle_since, ..Gpu::default() }
    };
    let (gpus, labels) = ((0..).zip(gpus.chars()).map(gpu).collect(), vec![name.into()]);
    Host { name: name.into(), online: true, gpus, labels, ..Host::default() }
}

fn reading(host: &mut Host, index: usize) -> &mut GpuReading {
    host.gpus[index].reading.as_mut().unwrap()
}

/// Such as "a [0, 1]", or for a miss "not a: busy [1]".
fn outcome(hosts: &[Host], wanted: &FindFreeGpusRequest) -> String {
    match choose(hosts.iter(), wanted, NOW) {
        Ok(choice) => format!("{} {:?}", choice.host.name, choice.offer().gpus),
        Err(miss) => miss.map_or("nothing".into(), |miss| {
            let obstacles = miss.obstacles.iter().map(|it| format!(" {} {:?}", it.reason, it.gpus));
            format!("not {}:{}", miss.host, String::from_iter(obstacles))
        }),
    }
}

fn count(count: u32) -> FindFreeGpusRequest {
    FindFreeGpusRequest { count, ..FindFreeGpusRequest::default() }
}

#[test]
fn the_best_host_has_empty_gpus_of_one_model_and_fewest_to_spare() {
    let model = |model: &str| FindFreeGpusRequest { model: model.into(), ..count(1) };
    for (a, b, wanted, expected) in [
        ("sf", "", count(0), "a [1]"),
        ("sf", "", count(2), "a [0, 1]"),
        ("sb", "ffff", count(1), "b [0]"),
        ("ffff", "bfbf", count(2), "b [1, 3]"),
        ("of", "fff", count(2), "b [0, 1]"),
        ("ofbf", "", count(2), "a [1, 3]"),
        ("of", "", model("a10"), "a [0]"),
        ("of", "", model("A100 80g"), "a [1]"),
        ("of", "", model("00"), "not a: model [0, 1]"),
        ("osf", "", FindFreeGpusRequest { memory_bytes: 80, ..count(2) }, "not a: memory [0, 1]"),
        (
            "fff",
            "",
            FindFreeGpusRequest { idle_seconds: 150.0, ..count(2) },
            "not a: idle_for [0, 1]",
        ),
        ("f", "ff", FindFreeGpusRequest { labels: vec!["b".into()], ..count(1) }, "b [0]"),
        (
            "f",
            "fbcax?",
            count(2),
            "not b: allocated [3] broken [4] busy [1] claimed [2] unknown [5]",
        ),
        ("oo", "b", model("a100"), "not b: busy [0]"),
        ("", "", count(1), "nothing"),
    ] {
        assert_eq!(outcome(&[host("a", a), host("b", b)], &wanted), expected, "{a} {b} {wanted:?}");
    }
}

#[test]
fn a_model_may_be_written_without_its_space() {
    let mut hosts = [host("a", "ff")];
    reading(&mut hosts[0], 1).name = Some("NVIDIA GeForce RTX 4090".into());
    for model in ["rtx4090", "RTX 4090", "4090"] {
        assert_eq!(
            outcome(&hosts, &FindFreeGpusRequest { model: model.into(), ..count(1) }),
            "a [1]"
        );
    }
}

fn variables(host: &Host, wanted: FindFreeGpusRequest) -> String {
    let offer = choose([host].into_iter(), &wanted, NOW).ok().unwrap().offer();
    Vec::from_iter(offer.env.iter().map(|(name, value)| format!("{name}={value}"))).join(" ")
}

#[test]
fn nvidias_gpus_go_by_index_unless_cuda_would_count_otherwise() {
    let (indexes, uuids) = (
        "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1,2",
        "CUDA_VISIBLE_DEVICES=GPU-a1,GPU-a2",
    );
    assert_eq!(variables(&host("a", "bff"), count(2)), indexes);
    assert_eq!(
        variables(&host("a", "bff"), FindFreeGpusRequest { uuids: true, ..count(2) }),
        uuids
    );
    let changes: [fn(&mut Host); 5] = [
        |host| reading(host, 0).fault = Some("GPU is lost".into()),
        |host| reading(host, 0).mig_enabled = true,
        |host| reading(host, 0).minor_number = Some(5),
        |host| drop(host.gpus.remove(0)),
        |host| (0..3).for_each(|at| reading(host, at).bus_id = Some(format!("{}", 9 - at))),
    ];
    for change in changes {
        let mut host = host("a", "bff");
        change(&mut host);
        assert_eq!(variables(&host, count(2)), uuids);
    }
}

#[test]
fn each_vendor_has_its_variable_and_a_hosts_text_never_reaches_the_shell() {
    let variables = |host: &Host, count| {
        variables(host, FindFreeGpusRequest { count, uuids: true, ..Default::default() })
    };
    let mut host = host("a", "fff");
    reading(&mut host, 1).uuid = Some("GPU-$(reboot)".into());
    assert_eq!(variables(&host, 2), "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=0,1");

    for index in [1, 2] {
        let gpu = reading(&mut host, index);
        (gpu.vendor, gpu.name) = (Some("amd".into()), Some("Radeon".into()));
    }
    assert_eq!(variables(&host, 2), "HIP_VISIBLE_DEVICES=0,1 ROCR_VISIBLE_DEVICES=0,1");
    reading(&mut host, 1).uuid = Some("GPU-5e".into());
    reading(&mut host, 2).rocm_device = Some("GPU-7f".into());
    assert_eq!(variables(&host, 2), "HIP_VISIBLE_DEVICES=0,1 ROCR_VISIBLE_DEVICES=GPU-5e,GPU-7f");
    assert_eq!(outcome(std::slice::from_ref(&host), &count(3)), "not a: vendor [0]");
    reading(&mut host, 0).mig_enabled = true;
    assert_eq!(outcome(&[host], &count(3)), "not a: mig [0]");
}

fn claim(id: &str, user: &str, host: &Host) -> Claim {
    let gpus = host.gpus.iter().flat_map(|gpu| &gpu.reading).map(ClaimedGpu::new).collect();
    Claim {
        id: id.into(),
        user: user.into(),
        host: host.name.clone(),
        boot_id: host.boot_id.clone(),
        start_time: 0.0,
        end_time: NOW,
        gpus,
    }
}

#[test]
fn a_claim_keeps_each_gpu_until_a_new_job_has_come_and_gone_or_its_time_is_up() {
    let mut claims = ClaimsFile { claims: vec![claim("1", "ana", &host("a", "sfff"))] };
    for (gpus, now, expected) in [
        ("s???", 1.0, "wwww"),
        ("ssff", 2.0, "wtww"),
        ("s?bf", 3.0, "w-tw"),
        ("", 4.0, ""),
        ("ssff", 5.0, "wt-w"),
        ("sfff", 6.0, "w--w"),
        ("sssf", 7.0, "w--w"),
        ("sfff", NOW, "----"),
    ] {
        let host = host("a", gpus);
        claims.settle(&[&host], now);
        let letter = |gpu| match claims.claims.iter().find_map(|claim| claim.hold(gpu, now)) {
            Some(Hold::Waiting) => 'w',
            Some(Hold::Taken) => 't',
            None => '-',
        };
        assert_eq!(String::from_iter(host.gpus.iter().map(letter)), expected, "at {now}");
    }
    assert_eq!(claims.claims, []);
}

#[test]
fn a_claim_is_on_its_machine_under_any_name() {
    let named = |name: &str, boot_id: &str, uuids| Host {
        name: name.into(),
        boot_id: Some(boot_id.into()),
        ..host(uuids, "f")
    };
    let claim = claim("1", "ana", &named("a", "boot", "a"));
    let hosts = [("a", "later", "a"), ("b", "boot", "a"), ("b", "other", "a"), ("b", "boot", "b")];
    let verdicts = hosts.map(|(name, boot_id, uuids)| claim.is_on(&named(name, boot_id, uuids)));
    assert_eq!(verdicts, [true, true, false, false]);
}

#[test]
fn a_member_releases_only_their_own() {
    let all = [("a1", "ana", "gpu1"), ("a2", "ana", "gpu2"), ("b1", "bo", "gpu1")];
    let claims =
        ClaimsFile { claims: all.map(|(id, user, name)| claim(id, user, &host(name, "f"))).into() };
    for (named, role, expected) in [
        (&[][..], Role::Admin, Ok("a1 a2")),
        (&["gpu1"], Role::Admin, Ok("a1")),
        (&["b", "a2"], Role::Admin, Ok("a2 b1")),
        (&["a2", "b"], Role::Member, Err("that claim is bo's")),
        (&["a"], Role::Member, Err("several claims")),
        (&["gpu3"], Role::Member, Err("neither")),
    ] {
        let named = Vec::from_iter(named.iter().map(ToString::to_string));
        match (claims.clone().release(&named, &Caller { user: "ana".into(), role }), expected) {
            (Ok(released), Ok(ids)) => {
                assert_eq!(
                    Vec::from_iter(released.into_iter().map(|it| it.claim.unwrap().id)).join(" "),
                    ids
                );
            }
            (Err(error), Err(words)) => assert!(error.to_string().contains(words), "{error}"),
            (outcome, _) => panic!("{named:?}: {outcome:?}"),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn only_free_gpus_are_offered_and_whenever_there_are_enough(
        layouts in prop::array::uniform3("[fsobcax?]{0,6}"),
        wanted in 1..4_u32,
    ) {
        let hosts = Vec::from_iter(["a", "b", "c"].iter().zip(&layouts).map(|(name, gpus)| host(name, gpus)));
        let has_enough = layouts.iter().any(|gpus| gpus.matches(['f', 's', 'o']).count() >= wanted as usize);
        let choice = choose(hosts.iter(), &count(wanted), NOW).ok();
        prop_assert_eq!(choice.is_some(), has_enough);
        for choice in choice.iter() {
            let mut indexes = choice.offer().gpus;
            indexes.dedup();
            prop_assert_eq!(indexes.len(), wanted as usize);
            prop_assert!(indexes.iter().all(|it| choice.host.gpus[*it as usize].state() == GpuState::Free));
        }
    }
}
