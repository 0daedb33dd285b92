//! A push agent's readings from an outage or a stall. They are history, so they go to the store and not the fleet.

use std::time::Duration;

use gpuwatch_proto::{Gpu, GpuReading, GpuSample, Host, Reading, report};

use super::skew::Skew;
use crate::{
    clock::wall,
    fleet::{Fleet, by_reading},
    store::{Store, StoreError},
};

/// A reading that is older than this, and than an interval, has a newer one behind it.
const LEAST_DELAY_SECONDS: f64 = 1.5;
/// Readings that were held up come in a burst. If they keep coming, the host's clock has been set.
const LONGEST_BURST: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Late {
    pub interval: Duration,
    /// The host's GPUs are watched, so a reading without them is from while another account read them.
    pub needs_gpus: bool,
    /// How far the host's clock is ahead. Unlike with `Skew`, a fraction of a second counts, since
    /// these readings have to meet the ones that were dated on arrival.
    ahead: f64,
    burst_began: Option<Duration>,
}

impl Late {
    pub fn set_clock(&mut self, theirs: f64, ours: f64) {
        (self.ahead, self.burst_began) = (theirs - ours, None);
    }

    /// Whether a reading that was sent as new has waited in the network. If not, it sets the clock.
    pub fn was_held_up(&mut self, taken: f64, wall: f64, steady: Duration) -> bool {
        let delay = wall - (taken - self.ahead);
        let is_late = delay > LEAST_DELAY_SECONDS.max(self.interval.as_secs_f64())
            && steady < *self.burst_began.get_or_insert(steady) + LONGEST_BURST;
        if !is_late {
            self.set_clock(taken, wall);
        }
        is_late
    }

    /// A failure never costs the live view.
    pub async fn record(
        &self,
        host: &str,
        readings: Vec<Reading>,
        (fleet, store): (&Fleet, &Store),
    ) {
        let save = async {
            let name = [host.to_owned()];
            let asking = fleet.ask(move |state| (state.hosts(&name).pop(), state.thresholds()));
            let Ok((Some(live), thresholds)) = asking.await else { return Ok(()) };
            let mut hosts = self.hosts(host, readings, wall());
            for host in &mut hosts {
                host.same_as.clone_from(&live.same_as);
                host.gpus.iter_mut().for_each(|gpu| by_reading(gpu, thresholds));
            }
            store.save_late_readings(hosts).await
        };
        match save.await {
            // The store itself tells of a full disk.
            Ok(()) | Err(StoreError::NoRoom) => {}
            Err(error) => tracing::error!("{host}: readings from an outage are not saved: {error}"),
        }
    }

    /// The host as each reading shows it, by our clock and in order.
    fn hosts(&self, name: &str, mut readings: Vec<Reading>, now: f64) -> Vec<Host> {
        let has_gpus = |it: &Reading| it.gpus.iter().any(|gpus| *gpus != GpuSample::default());
        readings.retain(|reading| has_gpus(reading) || !self.needs_gpus);
        let (interval, mut last) = (self.interval.as_secs_f64(), 0.0);
        let hosts = readings.into_iter().filter_map(|reading| {
            last = Some(reading.time? - self.ahead).filter(|time| last < *time && *time <= now)?;
            let mut report = report::Kind::Reading(reading);
            Skew::default().correct(&mut report, last, Duration::ZERO);
            let report::Kind::Reading(Reading { gpus, load, disks, .. }) = report else {
                return None;
            };
            Some(Host {
                name: name.into(),
                online: true,
                read_time: Some(last),
                interval: Some(interval),
                load,
                disks: disks.unwrap_or_default().disks,
                gpus: gpus.unwrap_or_default().gpus.into_iter().map(unjudged).collect(),
                ..Host::default()
            })
        });
        hosts.collect()
    }
}

fn unjudged(reading: GpuReading) -> Gpu {
    Gpu { reading: Some(reading), ..Gpu::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_after_a_stall_is_late_and_a_clock_that_is_set_back_is_soon_followed() {
        let mut late = Late { interval: Duration::from_secs(1), ..Late::default() };
        let mut arrives = |taken, now: u32| {
            late.was_held_up(taken, f64::from(now), Duration::from_secs(now.into()))
        };
        assert_eq!(
            [1.0, 8.0, 9.0, 10.0].map(|taken| arrives(taken, 10)),
            [true, true, false, false]
        );
        let set_back = [11, 12, 13, 14, 15].map(|now| arrives(f64::from(now) - 600.0, now));
        assert_eq!(set_back, [true, true, true, false, false]);
    }

    #[test]
    fn only_readings_that_are_in_order_and_not_from_the_future_count_and_by_our_clock() {
        let mut late = Late { interval: Duration::from_secs(1), ..Late::default() };
        late.set_clock(3705.0, 105.0);
        let times = [101.25, 102.25, f64::NAN, 101.0, 999.0, 103.25];
        let readings =
            times.map(|time| Reading { time: Some(time + 3600.0), ..Reading::default() });
        let hosts = late.hosts("gpu1", readings.into(), 105.0);
        assert_eq!(Vec::from_iter(hosts.iter().map(Host::read_time)), [101.25, 102.25, 103.25]);
    }

    #[test]
    fn readings_from_while_another_account_read_the_gpus_leave_the_gap_to_that_one() {
        let reading = |time, source: Option<&str>| Reading {
            time: Some(time),
            gpus: Some(GpuSample { source: source.map(Into::into), ..GpuSample::default() }),
            ..Reading::default()
        };
        let late = Late { needs_gpus: true, ..Late::default() };
        let hosts = late.hosts("gpu1", vec![reading(1.0, None), reading(2.0, Some("nvml"))], 5.0);
        assert_eq!(Vec::from_iter(hosts.iter().map(Host::read_time)), [2.0]);
    }
}
