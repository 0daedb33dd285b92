//! How much of the logs one round trip reads. On a slow link, too much would hold up the
//! readings, and keep the shell waiting as long as a hung mount does.

use std::time::Duration;

const TRIP_BYTES: (usize, usize) = (32 << 10, 2 << 20);
const LOG_BYTES: (usize, usize) = (8 << 10, 512 << 10);
const QUICK: Duration = Duration::from_secs(1);
const SLOW: Duration = Duration::from_secs(3);

pub struct ReadBudget(usize);

impl Default for ReadBudget {
    fn default() -> Self {
        Self(128 << 10)
    }
}

impl ReadBudget {
    pub fn each(&self, logs: usize) -> usize {
        (self.0 / logs.max(1)).clamp(LOG_BYTES.0, LOG_BYTES.1)
    }

    /// Only a trip that was nearly full shows that the link can carry more.
    pub fn learn(&mut self, took: Duration, bytes: usize) {
        if took >= SLOW {
            self.0 = (self.0 / 4).max(TRIP_BYTES.0);
        } else if took < QUICK && bytes >= self.0 / 2 {
            self.0 = (self.0 * 2).min(TRIP_BYTES.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn trips_soon_suit_any_link(bytes_per_second in 12e3..1e6, logs in 1..4_usize) {
            let mut read_budget = ReadBudget::default();
            for trip in 0..20 {
                let bytes = logs * read_budget.each(logs);
                let took = bytes as f64 / bytes_per_second;
                prop_assert!(trip < 4 || (0.5..3.0).contains(&took), "{took} s");
                read_budget.learn(Duration::from_secs_f64(took), bytes);
            }
        }
    }
}
