//! A push agent's readings from an outage or a stall, as history takes them.

use gpuwatch_proto::{Gpu, GpuReading, GpuSample, Host, Reading, report};

use super::host_clock::ClockEstimate;

/// The host as each reading shows it, by our clock and in order. If its GPUs are watched, it
/// `needs_gpus`: a reading without them is from while another account read them.
pub(super) fn hosts(
    name: &str,
    mut readings: Vec<Reading>,
    clock: &ClockEstimate,
    needs_gpus: bool,
    now: f64,
) -> Vec<Host> {
    let has_gpus = |it: &Reading| it.gpus.iter().any(|gpus| *gpus != GpuSample::default());
    readings.retain(|reading| has_gpus(reading) || !needs_gpus);
    let mut last = 0.0;
    let hosts = readings.into_iter().filter_map(|reading| {
        last = Some(clock.our_time(reading.time?)).filter(|time| last < *time && *time <= now)?;
        let mut report = report::Kind::Reading(reading);
        clock.correct(&mut report);
        let report::Kind::Reading(Reading { gpus, load, disks, .. }) = report else { return None };
        Some(Host {
            name: name.into(),
            online: true,
            read_time: Some(last),
            interval: Some(clock.interval.as_secs_f64()),
            load,
            disks: disks.unwrap_or_default().disks,
            gpus: gpus.unwrap_or_default().gpus.into_iter().map(unjudged).collect(),
            ..Host::default()
        })
    });
    hosts.collect()
}

fn unjudged(reading: GpuReading) -> Gpu {
    Gpu { reading: Some(reading), ..Gpu::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_readings_that_are_in_order_and_not_from_the_future_count_and_by_our_clock() {
        let mut clock = ClockEstimate::default();
        clock.set(3705.0, 105.0, Default::default());
        let times = [101.25, 102.25, f64::NAN, 101.0, 999.0, 103.25];
        let readings =
            times.map(|time| Reading { time: Some(time + 3600.0), ..Reading::default() });
        let hosts = hosts("gpu1", readings.into(), &clock, false, 105.0);
        assert_eq!(Vec::from_iter(hosts.iter().map(Host::read_time)), [101.25, 102.25, 103.25]);
    }

    #[test]
    fn readings_from_while_another_account_read_the_gpus_leave_the_gap_to_that_one() {
        let reading = |time, source: Option<&str>| Reading {
            time: Some(time),
            gpus: Some(GpuSample { source: source.map(Into::into), ..GpuSample::default() }),
            ..Reading::default()
        };
        let hosts = hosts(
            "gpu1",
            vec![reading(1.0, None), reading(2.0, Some("nvml"))],
            &ClockEstimate::default(),
            true,
            5.0,
        );
        assert_eq!(Vec::from_iter(hosts.iter().map(Host::read_time)), [2.0]);
    }
}
