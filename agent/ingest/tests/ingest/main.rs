//! The log ingest, through its public interface.

#![allow(clippy::unwrap_used, reason = "in a test, to panic is to report")]

mod bad_input;
mod breaks;
mod cases;
mod chores;
mod endings;
mod events;
mod live;
mod progress;
mod properties;
mod redact;
mod rules;
mod support;
mod wide;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(cases) }
}
