//! Trimming an agent's message changes nothing that is within the limits, and leaves nothing over them.
#![no_main]

// The aggregator is a program and no library.
#[path = "../../aggregator/server/src/link/limits/trim.rs"]
mod trim;

use gpuwatch_core::packing;

use self::trim::Trimmer;

libfuzzer_sys::fuzz_target!(|bundle: &[u8]| {
    let mut trimmer = Trimmer::default();
    let Ok(trimmed) = trimmer.trim("Bundle", bundle) else { return };
    assert_eq!(trimmer.excess.is_none(), trimmed == bundle);
    let mut again = Trimmer::default();
    assert_eq!(again.trim("Bundle", &trimmed).as_ref(), Ok(&trimmed));
    packing::reports(&trimmed);
});
