//! Times round trips, and tells a slow link from a slow host.

use std::{fmt, time::Instant};

use gpuwatch_deploy::{Shell, ShellError};
use serde::Serialize;

use super::fault::Fault;

pub const ROUND_TRIPS: usize = 40;
/// Starts a few programs, which an idle machine does in milliseconds.
const WORK: &str = "for _ in 1 2 3; do cat /dev/null; done";
const WORK_TRIPS: usize = 5;
/// More than a trip round the world takes.
const SLOW_LINK_MS: f64 = 500.0;
/// A lost packet costs about this much.
const STALL_MS: f64 = 1000.0;
const SLOW_HOST_MS: f64 = 500.0;

#[derive(Serialize)]
pub struct Timing {
    count: usize,
    min_ms: f64,
    median_ms: f64,
    max_ms: f64,
    /// How much longer a trip takes when the host has to start programs.
    host_work_ms: f64,
}

impl Timing {
    /// On failure, also how many had come back.
    pub async fn measure(shell: &mut Shell) -> Result<Self, (usize, ShellError)> {
        let mut times = Vec::new();
        for script in [":"; ROUND_TRIPS].into_iter().chain([WORK; WORK_TRIPS]) {
            let started = Instant::now();
            shell.run(script).await.map_err(|error| (times.len().min(ROUND_TRIPS), error))?;
            times.push(started.elapsed().as_micros() as f64 / 1000.0);
        }
        let (bare, working) = times.split_at_mut(ROUND_TRIPS);
        bare.sort_by(f64::total_cmp);
        working.sort_by(f64::total_cmp);
        Ok(Self {
            count: ROUND_TRIPS,
            min_ms: bare[0],
            median_ms: bare[ROUND_TRIPS / 2],
            max_ms: bare[ROUND_TRIPS - 1],
            host_work_ms: (working[WORK_TRIPS / 2] - bare[ROUND_TRIPS / 2]).max(0.0),
        })
    }

    pub fn trouble(&self) -> Option<(Fault, &'static str)> {
        if self.host_work_ms > SLOW_HOST_MS {
            Some((
                Fault::Host,
                "The host is slow to start programs. Check its load, swap and network mounts",
            ))
        } else if self.max_ms > self.median_ms + STALL_MS {
            Some((
                Fault::Link,
                "The link stalls, as when packets are lost. Check the Wi-Fi, VPN or proxy",
            ))
        } else if self.median_ms > SLOW_LINK_MS {
            Some((Fault::Link, "The link is slow. Run the aggregator nearer to the host"))
        } else {
            None
        }
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, min_ms, median_ms, max_ms, host_work_ms } = self;
        write!(
            to,
            "{count}, of {min_ms:.1} to {max_ms:.1} ms, median {median_ms:.1}; \
             starting programs adds {host_work_ms:.0} ms"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_link_is_told_from_a_slow_host() {
        for (median_ms, max_ms, host_work_ms, fault) in [
            (180.0, 400.0, 20.0, None),
            (700.0, 800.0, 20.0, Some(Fault::Link)),
            (20.0, 1500.0, 20.0, Some(Fault::Link)),
            (20.0, 1500.0, 900.0, Some(Fault::Host)),
        ] {
            let timing =
                Timing { count: ROUND_TRIPS, min_ms: 1.0, median_ms, max_ms, host_work_ms };
            assert_eq!(timing.trouble().map(|(fault, _)| fault), fault);
        }
    }
}
