//! How long to wait before trying a host again.

use std::time::Duration;

/// Delays that double up to a cap. Each is cut by up to half at random, so that
/// hosts lost together do not all come back in the same instant.
#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
    next: Duration,
    random: fastrand::Rng,
}

impl Backoff {
    pub fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap, next: first, random: fastrand::Rng::new() }
    }

    pub fn next_delay(&mut self) -> Duration {
        let full = self.next;
        self.next = full.saturating_mul(2).min(self.cap);
        full.mul_f64(1.0 - self.random.f64() / 2.0)
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeded(seed: u64) -> Backoff {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        Backoff { random: fastrand::Rng::with_seed(seed), ..backoff }
    }

    #[test]
    fn delays_double_up_to_the_cap_and_start_over_after_a_reset() {
        for seed in 0..100 {
            let mut backoff = seeded(seed);
            for full in [1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
                assert!((full / 2.0..=full).contains(&backoff.next_delay().as_secs_f64()));
            }
            backoff.reset();
            assert!(backoff.next_delay() <= Duration::from_secs(1));
        }
    }

    #[test]
    fn hosts_do_not_retry_in_step() {
        assert_ne!(seeded(1).next_delay(), seeded(2).next_delay());
    }
}
