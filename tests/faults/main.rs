//! The soak: storms of faults on a small fleet, each followed by a calm in which all must mend.

mod cable;
mod checks;
mod fault;
mod fleet;
mod gauges;
mod plan;

use std::{
    collections::BTreeMap,
    thread,
    time::{Duration, Instant},
};

use clap::Parser;
use fastrand::Rng;

use crate::{
    fault::Fault,
    fleet::{Fleet, STATIONS},
    gauges::Gauges,
    plan::{Deck, Moment},
};

const FAULTS_A_STORM: usize = 100;
/// One to kill the aggregator in, and two to see whether it grows.
const LEAST_STORMS: usize = 3;

/// Injects faults into real hosts in all three modes, and fails unless every curve equals its log,
/// no healthy run is called failed, no process is orphaned and nothing grows
#[derive(Parser)]
#[command(
    name = "tests/soak",
    after_help = "Examples:\n  tests/soak\n  tests/soak --faults 45 --seed 7"
)]
struct Options {
    /// At least this many. One that finds nothing to hit does not count
    #[arg(long, default_value_t = 500)]
    faults: usize,
    /// The same seed gives the same faults at the same times
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print each fault as it begins and ends
    #[arg(long)]
    verbose: bool,
}

fn main() {
    let Options { faults, seed, verbose } = Options::parse();
    let storms = faults.div_ceil(FAULTS_A_STORM).max(LEAST_STORMS);
    let (mut fleet, mut deck) = (Fleet::start(), Deck::new(Rng::with_seed(seed), faults));
    let (mut landed, mut gauges) = (BTreeMap::<Fault, usize>::new(), Vec::new());
    for storm in 1.. {
        // Only a process that has lived through many faults can show a leak.
        let spares_aggregator = storm > storms * 2 / 5;
        let plan = deck.deal(faults.div_ceil(storms), spares_aggregator);
        for fault in weather(&mut fleet, plan, verbose) {
            *landed.entry(fault).or_default() += 1;
        }
        let (count, calm_began) = (landed.values().sum::<usize>(), Instant::now());
        checks::await_mending(&mut fleet);
        println!("After {count} faults, all had mended in {} s", calm_began.elapsed().as_secs());
        if !spares_aggregator {
            gauges.clear();
        }
        // First, as fetching every point takes memory by the curves' length, which is kept for a while.
        gauges.push(Gauges::read(&fleet, count));
        checks::assert_truthful(&fleet);
        if count >= faults && storm >= storms {
            break;
        }
        assert!(storm < 2 * storms, "too few faults have found anything to hit");
    }
    println!("\nFaults, with seed {seed}");
    landed.iter().for_each(|(fault, count)| println!("{count:5}  {fault:?}"));
    let missed = Vec::from_iter(Fault::ALL.iter().filter(|it| !landed.contains_key(it)));
    assert!(faults < FAULTS_A_STORM || missed.is_empty(), "these never hit anything: {missed:?}");
    gauges::assert_flat(&gauges);
    let (runs, points) = checks::wind_up(fleet);
    println!("\nAll {points} points of {runs} runs on {} hosts equal their logs.", STATIONS.len());
}

/// Returns the faults that found something to hit.
fn weather(fleet: &mut Fleet, plan: Vec<(Duration, Moment)>, verbose: bool) -> Vec<Fault> {
    let (start, mut landed) = (Instant::now(), Vec::new());
    let mut remedies = BTreeMap::new();
    for (time, moment) in plan {
        thread::sleep(time.saturating_sub(start.elapsed()));
        if verbose {
            eprintln!("{} {moment:?}", fleet::time_of_day());
        }
        match moment {
            Moment::Begins { fault, station, strength } => {
                if let Some(remedy) = fault.inject(fleet, station, strength) {
                    remedies.insert((fault, station), remedy);
                    landed.push(fault);
                }
            }
            Moment::Ends { fault, station } => {
                remedies.remove(&(fault, station)).into_iter().for_each(|remedy| remedy(fleet));
            }
            Moment::JobsChange { station } => fleet.stations[station].change_jobs(),
        }
    }
    landed
}
