//! The shared logic, apart from the ingest, on a host that exists only in memory.

#![allow(clippy::unwrap_used, reason = "in a test, to panic is to report")]

mod compact;
mod cost;
mod fake;
mod gpu;
mod groups;
mod host;
mod jobs;
mod lab;
mod owners;
mod records;
mod segments;
mod slurm;
mod tail;
mod text;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}
