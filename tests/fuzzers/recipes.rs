//! Whatever a shell prints in SSH-only mode: the sections, and the files and tools' output in them.
#![no_main]

// The aggregator is a program and no library.
#[path = "../../aggregator/server/src/link/recipes/sections.rs"]
mod sections;

use std::time::Duration;

use gpuwatch_core::{
    host::{DiskWatch, LoadMeter, parse_df, parse_utc_offset},
    ingest::Clock,
    machine::{Now, Read, ReadLimit, ReadResult},
    slurm::SlurmWatch,
};
use gpuwatch_proto::AskSlurm;

use self::sections::Sections;

libfuzzer_sys::fuzz_target!(|output: &[u8]| {
    let (replies, rest) = sections::replies(output, "M");
    for reply in replies.iter().chain([&rest]).map(|bytes| Sections::split(bytes, "M")) {
        let _ = (reply.login(), reply.visibility(), reply.stats(), reply.listing(), reply.cut_at());
        let _ = (reply.identity(1), reply.open_files(1));
        if let ReadResult::Bytes { bytes, .. } =
            reply.answer(&Read { limit: ReadLimit::new(9), ..Read::default() })
        {
            assert!(bytes.len() <= 9);
        }
    }
    read_the_host(&replies, Sections::split(rest, "M"));
});

fn read_the_host(earlier: &[&[u8]], last: Sections<'_>) {
    let mut meter = LoadMeter::new(&last.text("cgroups"));
    meter.read(&Sections::split(earlier.first().unwrap_or(&&[][..]), "M").files(), 1000.0);
    let load = meter.read(&last.files(), 1001.0);
    assert!(load.cpu_percent.is_none_or(|percent| (0.0..=100.0).contains(&percent)));
    parse_utc_offset(&last.text("date"));

    let (mut disks, steady) = (DiskWatch::default(), Duration::ZERO);
    disks.set_table(&last.text("mounts"));
    for mount in disks.begin(steady) {
        disks.record(&mount, parse_df(&last.text("df")));
    }
    disks.changes(steady);

    let mut slurm = SlurmWatch::new(Some(AskSlurm::default()), 1, steady);
    slurm.begin(steady, || "#".into());
    let now = Now { steady, clock: Clock { now: 1000.0, utc_offset: 0 } };
    slurm.poll(Some(last.text("slurm").into()), now);
}
