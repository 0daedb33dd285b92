//! No known_hosts file trusts a key that it lacks, or one that it revokes.
#![no_main]

// It is private to its crate.
#[expect(dead_code)]
#[path = "../../deploy/src/ssh/known_hosts.rs"]
mod known_hosts;

use std::path::Path;

use russh::keys::{
    PublicKey,
    ssh_key::public::{Ed25519PublicKey, KeyData},
};

use self::known_hosts::{KnownKeys, Verdict};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let [listed, revoked, stranger]: [PublicKey; 3] =
        [1, 2, 0x5a].map(|fill| KeyData::Ed25519(Ed25519PublicKey([fill; 32])).into());
    let spelled = |key: &PublicKey| key.to_openssh().expect("it is a sound key");
    let text = text.replace('$', &spelled(&listed)).replace('%', &spelled(&revoked));
    let text = format!("{text}\n@revoked * {}\n{text}", spelled(&revoked));
    let known = KnownKeys::of(("[gpu1]:2222", Some("gpu1")), [(Path::new("file"), text)]);
    known.supports(&listed.algorithm());
    known.judge(&listed);
    assert!(matches!(known.judge(&revoked), Verdict::Revoked(_)));
    assert!(!matches!(known.judge(&stranger), Verdict::Trusted));
});
