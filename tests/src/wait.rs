//! Waiting on conditions.

use std::{
    fmt::Debug,
    thread,
    time::{Duration, Instant},
};

/// Long enough for a loaded machine. It only bounds how long a failure takes.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Looks until what it sees is right, and returns that.
#[track_caller]
pub fn eventually<T: Debug>(look: impl FnMut() -> T, is_right: impl Fn(&T) -> bool) -> T {
    within(PATIENCE, look, is_right)
}

/// The same, where the time is itself a promise.
#[track_caller]
pub fn within<T: Debug>(
    limit: Duration,
    mut look: impl FnMut() -> T,
    is_right: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + limit;
    loop {
        let seen = look();
        if is_right(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "still not right after {limit:?}: {seen:?}");
        thread::sleep(Duration::from_millis(100));
    }
}
