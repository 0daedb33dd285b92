//! Any log gives the same points whether it is read at once, or in pieces with a restart after each.
#![no_main]

use std::sync::Arc;

use gpuwatch_core::{
    ingest::{Clock, Ingest, Point},
    redact,
};

const CLOCK: Clock = Clock { now: 1.8e9, utc_offset: 3600 };

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    assert_eq!(read(log, &[]), read(log, &[log.len() / 3, log.len() / 2]));
    redact::text(&String::from_utf8_lossy(log));
});

/// The points and the summary, as text so that NaN equals NaN.
fn read(log: &[u8], stops: &[usize]) -> Vec<String> {
    let (mut ingest, mut offset, mut found) = (Ingest::new(Arc::default()), 0, Vec::new());
    let mut note = |point: Point<'_>| found.push(format!("{point:?}"));
    for &stop in stops {
        ingest.feed(&log[offset..stop], CLOCK, &mut note);
        ingest.summary();
        let checkpoint = ingest.checkpoint();
        ingest = Ingest::resume(Arc::default(), &checkpoint).expect("its own state is sound");
        offset = checkpoint.offset as usize;
    }
    ingest.feed(&log[offset..], CLOCK, &mut note);
    ingest.finish(CLOCK, &mut note);
    found.push(format!("{:?}", ingest.summary()));
    found
}
