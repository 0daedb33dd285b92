//! Decides whether the last failure to connect still stands, or the host is to be tried again.
//! The pool remembers failures so that no caller can retry a refused login in a loop.

use std::time::{Duration, Instant};

use crate::{Backoff, ConnectError};

/// The hosts behind a jump host that is down take its word for it for this long.
const JUMP_HOST_PAUSE: Duration = Duration::from_secs(2);
/// Slow enough to stay under fail2ban's five failures in ten minutes.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(360), Duration::from_secs(1800));

/// Someone who wants a connection.
#[derive(Clone, Copy)]
pub(super) struct Requester {
    /// When they began to wait for it.
    pub since: Instant,
    /// When a person asked for it, if one did.
    pub insisted: Option<Instant>,
    pub is_passing_through: bool,
    /// A digest of all that a login depends on at our end.
    pub credentials: u64,
}

pub(super) struct LastFailure {
    failure: Option<Failure>,
    patience: Backoff,
}

struct Failure {
    error: ConnectError,
    at: Instant,
    credentials: u64,
    /// For a refusal: it may have been the host's own passing trouble.
    stands_for: Duration,
}

impl Default for LastFailure {
    fn default() -> Self {
        Self { failure: None, patience: Backoff::new(PATIENCE.0, PATIENCE.1) }
    }
}

impl LastFailure {
    pub fn standing(&self, requester: Requester, now: Instant) -> Option<ConnectError> {
        let failure = self.failure.as_ref().filter(|it| it.credentials == requester.credentials)?;
        let stands = if requester.insisted.is_some_and(|insisted| failure.at < insisted) {
            false
        } else if failure.error.needs_a_person() {
            now < failure.at + failure.stands_for
        } else {
            failure.at >= requester.since
                || requester.is_passing_through && now < failure.at + JUMP_HOST_PAUSE
        };
        stands.then(|| failure.error.clone())
    }

    pub fn record(&mut self, error: ConnectError, credentials: u64, now: Instant) {
        let stands_for =
            if error.needs_a_person() { self.patience.next_delay() } else { Duration::ZERO };
        self.failure = Some(Failure { error, at: now, credentials, stands_for });
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn refusal() -> ConnectError {
        ConnectError::LoginRefused { user: "u".into(), why: "no".into(), advice: String::new() }
    }

    fn requester(since: Instant) -> Requester {
        Requester { since, insisted: None, is_passing_through: false, credentials: 1 }
    }

    #[test]
    fn a_refusal_stands_until_the_credentials_change_or_a_person_insists() {
        let (mut last, start) = (LastFailure::default(), Instant::now());
        let later = start + Duration::from_secs(60);
        last.record(refusal(), 1, start);
        assert!(last.standing(requester(later), later).is_some());
        assert!(last.standing(Requester { credentials: 2, ..requester(later) }, later).is_none());
        assert!(
            last.standing(Requester { insisted: Some(later), ..requester(later) }, later).is_none()
        );
    }

    #[test]
    fn another_failure_is_shared_only_by_those_who_waited_for_it() {
        let (mut last, start) = (LastFailure::default(), Instant::now());
        let [failed, later] = [1, 2].map(|seconds| start + Duration::from_secs(seconds));
        last.record(ConnectError::Protocol("reset".into()), 1, failed);
        assert!(last.standing(requester(start), later).is_some());
        assert!(last.standing(requester(later), later).is_none());
        assert!(
            last.standing(Requester { is_passing_through: true, ..requester(later) }, later)
                .is_some()
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn however_often_it_is_asked_a_refusing_host_is_tried_under_five_times_in_ten_minutes(
            gaps in prop::collection::vec(0..90_u64, 0..200),
        ) {
            let (mut last, mut now, mut tries) = (LastFailure::default(), Instant::now(), Vec::new());
            for gap in gaps {
                now += Duration::from_secs(gap);
                if last.standing(requester(now), now).is_none() {
                    last.record(refusal(), 1, now);
                    tries.push(now);
                }
            }
            prop_assert!(tries.windows(5).all(|five| five[4] - five[0] > Duration::from_secs(600)));
        }
    }
}
