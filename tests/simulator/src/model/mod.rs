//! The hosts, as pure functions of a seed and the time, which is in seconds since 1970.

mod dice;
mod hardware;
mod job;
mod layout;
mod reading;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;

use self::{
    dice::Dice,
    hardware::{H100, Hardware},
    job::JUST_NOW,
    layout::{Layout, SHOWCASE, Work},
};
pub use self::{job::Job, layout::Trouble};

/// The seconds between a job's reports. Most of a large fleet is slow, so that it is cheap to run.
const LIVELY_PACE: f64 = 3.0;
const SLOW_PACE: f64 = 45.0;

#[derive(Debug, PartialEq)]
pub struct Host {
    pub name: String,
    pub hardware: &'static Hardware,
    pub trouble: Option<Trouble>,
    /// When the simulation began.
    origin: f64,
    dice: Dice,
    /// Each is the first of a series.
    jobs: Vec<Job>,
}

/// Hosts of every kind, a few of them in trouble.
pub fn fleet(hosts: usize, seed: u64, origin: f64) -> Vec<Host> {
    let host = |index: usize| {
        let dice = Dice(seed).of(index);
        let Layout { hardware, jobs, trouble } = Layout::new(index, hosts, dice);
        let pace = if index < SHOWCASE.len() { LIVELY_PACE } else { SLOW_PACE };
        let jobs = jobs.into_iter().enumerate().map(|(place, job)| {
            Job::under_way(job, trouble.filter(|_| place == 0), (origin, pace), dice.of(place))
        });
        Host { name: name(index), hardware, trouble, origin, dice, jobs: jobs.collect() }
    };
    (0..hosts).map(host).collect()
}

/// Hosts of 8 GPUs, each with two jobs that have just begun and log three values a second.
pub fn busy_fleet(hosts: usize, seed: u64, origin: f64) -> Vec<Host> {
    let host = |index: usize| {
        let dice = Dice(seed).of(index);
        let job = |gpus: Range<u32>| Job {
            start: origin - JUST_NOW,
            ..Job::under_way((Work::Vision, gpus.clone()), None, (origin, 1.0), dice.of(gpus))
        };
        let jobs = vec![job(0..4), job(4..8)];
        Host { name: name(index), hardware: &H100, trouble: None, origin, dice, jobs }
    };
    (0..hosts).map(host).collect()
}

fn name(index: usize) -> String {
    format!("simulated-{:03}", index + 1)
}

impl Host {
    pub fn boot_id(&self) -> String {
        self.dice.of("boot").uuid()
    }

    pub fn live_jobs(&self, time: f64) -> Vec<Job> {
        self.jobs.iter().map(|job| job.latest(time)).filter(|job| job.is_alive(time)).collect()
    }

    /// A moment shortly before the simulation began, when the jobs that have just ended were alive.
    pub fn eve(&self) -> f64 {
        self.origin - 2.0 * JUST_NOW
    }
}
