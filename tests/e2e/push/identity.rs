//! Who gets in, and as which host. The agents here are the test's own, on the agent's own client.

use std::env::consts::ARCH;

use gpuwatch_proto::Credentials;
use gpuwatch_tests::{Lab, eventually};
use gpuwatch_uplink::Version;
use tonic::Code;

use super::{
    caller::{Caller, invited},
    serve, status_when,
};
use crate::checks::says;

#[test]
fn an_agent_can_report_only_as_the_host_that_its_token_named() {
    let (lab, caller) = (Lab::default(), Caller::new());
    let server = serve(&lab);
    let [ours, theirs] = ["a", "b"].map(|name| caller.join(invited(&lab, &server, name)).unwrap());

    let without = Credentials { certificate: Vec::new(), ..ours.clone() };
    assert_eq!(caller.attach(&without, 0).err(), Some(Code::Unauthenticated));
    let borrowed = Credentials { certificate: theirs.certificate.clone(), ..ours.clone() };
    assert!(caller.attach(&borrowed, 0).is_err());
    let same_key =
        Credentials { private_key: theirs.private_key.clone(), ..invited(&lab, &server, "c") };
    assert_eq!(caller.join(same_key).err(), Some(Code::PermissionDenied));
    // The right key, but certified by another aggregator's authority.
    let (other_lab, private_key) = (Lab::default(), theirs.private_key.clone());
    let other = serve(&other_lab);
    let foreign =
        caller.join(Credentials { private_key, ..invited(&other_lab, &other, "b") }).unwrap();
    assert!(caller.attach(&Credentials { certificate: foreign.certificate, ..theirs }, 0).is_err());

    let mut call = caller.attach(&ours, 7).unwrap();
    status_when(&lab, "a", |it| it["logins"][0]["dropped_readings"] == 7);
    assert!(lab.run(&["status", "a"]).ok().contains("has dropped 7 readings"));
    assert!(lab.json(&["status", "b"])["hosts"][0]["read_time"].is_null());
    assert_eq!(caller.attach(&ours, 0).err(), Some(Code::AlreadyExists));

    lab.run(&["remove", "a"]).ok();
    while caller.next(&mut call).is_some() {}
    // Not even when the name is in use again.
    invited(&lab, &server, "a");
    assert_eq!(caller.attach(&ours, 0).err(), Some(Code::PermissionDenied));
}

#[test]
fn tokens_and_certificates_expire_and_a_certificate_in_use_is_renewed() {
    let (mut lab, caller) = (Lab::default(), Caller::new());
    lab.fix_address();
    let server = serve(&lab);
    let (first, unused) =
        (caller.join(invited(&lab, &server, "a")).unwrap(), invited(&lab, &server, "b"));
    drop(server);
    let mut on_day = |day: u32| {
        lab.environment = vec![
            ("LD_PRELOAD", format!("/usr/lib/{ARCH}-linux-gnu/faketime/libfaketimeMT.so.1")),
            ("FAKETIME", format!("+{day}d")),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ];
        serve(&lab)
    };

    let server = on_day(80);
    assert_eq!(caller.join(unused).err(), Some(Code::PermissionDenied));
    let second = caller.renewed(&first);
    drop(server);

    let _server = on_day(160);
    assert!(caller.attach(&first, 0).is_err());
    assert!(caller.attach(&second, 0).is_ok());
}

#[test]
fn the_real_agent_saves_its_new_certificate() {
    let (lab, host, server, _) = super::pushing(&[]);
    let saved = || host.sh(&format!("cksum <{}/credentials", super::HOME));
    let before = saved();
    drop(server);
    let _server = serve(&lab);
    eventually(saved, |now| *now != before);
    host.sh(&format!("{}/agent-push stop", super::HOME));
    status_when(&lab, "gpu1", |it| it["online"] == false);
    host.sh(&format!("{}/agent-push start", super::HOME));
    status_when(&lab, "gpu1", super::is_online);
}

#[test]
fn an_agent_of_another_version_works_or_both_sides_say_what_to_upgrade() {
    let (lab, mut caller) = (Lab::default(), Caller::new());
    let server = serve(&lab);
    let credentials = caller.join(invited(&lab, &server, "a")).unwrap();
    for (protocol, advice) in [(0, "Upgrade the agent"), (u32::MAX, "Upgrade the server")] {
        caller.version = Version { protocol, release: "7.7.7" };
        let refusal = caller.send(&credentials, []).err().unwrap();
        assert_eq!(refusal.code(), Code::FailedPrecondition);
        assert!(refusal.message().contains("7.7.7") && refusal.message().contains(advice));
        status_when(&lab, "a", |host| says(&host["error"], refusal.message()));
    }
    caller.version = Version { release: "7.7.7", ..Version::OURS };
    let _call = caller.attach(&credentials, 0).unwrap();
    status_when(&lab, "a", |host| host["online"] == true);
}
