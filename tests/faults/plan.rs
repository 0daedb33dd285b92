//! Which fault strikes where, when and for how long. It follows from the seed alone.

use std::{collections::HashMap, time::Duration};

use fastrand::Rng;

use crate::{fault::Fault, fleet::STATIONS};

const MEAN_GAP_SECONDS: f64 = 0.6;
const USUAL_SECONDS: f64 = 4.0;
/// Longer than any timeout of the aggregator's or the agent's.
const LONG_SECONDS: f64 = 50.0;
const LONG_ONE_IN: usize = 12;
/// A soak with fewer faults than this has no long ones, so that it is quick.
const LEAST_FAULTS_FOR_LONG: usize = 100;

#[derive(Debug)]
pub enum Moment {
    /// `strength` is from 0 to 1.
    Begins {
        fault: Fault,
        station: usize,
        strength: f64,
    },
    Ends {
        fault: Fault,
        station: usize,
    },
    /// One job finishes and another starts.
    JobsChange {
        station: usize,
    },
}

/// Every kind of fault is dealt once before any is dealt again.
pub struct Deck {
    rng: Rng,
    cards: Vec<Fault>,
    has_long_faults: bool,
}

impl Deck {
    pub fn new(rng: Rng, faults: usize) -> Self {
        Self { rng, cards: Vec::new(), has_long_faults: faults >= LEAST_FAULTS_FOR_LONG }
    }

    /// One storm, in order of time. Faults overlap, but none with its like in the same place.
    pub fn deal(&mut self, count: usize, spares_aggregator: bool) -> Vec<(Duration, Moment)> {
        let (mut plan, mut ends, mut now) = (Vec::new(), HashMap::new(), 0.0);
        while plan.len() < 2 * count {
            let fault = self.draw();
            now += 2.0 * MEAN_GAP_SECONDS * self.rng.f64();
            let is_free = |at: &usize| ends.get(&(fault, *at)).is_none_or(|end| *end < now);
            let places = (0..STATIONS.len()).filter(|at| fault.can_strike(*at)).filter(is_free);
            let station = self.rng.choice(Vec::from_iter(places));
            let is_spared = spares_aggregator && fault == Fault::AggregatorKilled;
            let Some(station) = station.filter(|_| !is_spared) else { continue };
            let is_early = plan.len() < count;
            let is_long = self.has_long_faults && is_early && self.rng.usize(..LONG_ONE_IN) == 0;
            let end = now + if is_long { LONG_SECONDS } else { USUAL_SECONDS * self.rng.f64() };
            ends.insert((fault, station), end);
            plan.push((now, Moment::Begins { fault, station, strength: self.rng.f64() }));
            plan.push((end, Moment::Ends { fault, station }));
        }
        for station in 0..STATIONS.len() {
            plan.push((now * self.rng.f64(), Moment::JobsChange { station }));
        }
        plan.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        plan.into_iter().map(|(time, moment)| (Duration::from_secs_f64(time), moment)).collect()
    }

    fn draw(&mut self) -> Fault {
        if self.cards.is_empty() {
            self.cards = Fault::ALL.into();
            self.rng.shuffle(&mut self.cards);
        }
        self.cards.pop().unwrap()
    }
}
