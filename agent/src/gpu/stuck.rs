//! Finds the calls that an earlier connection left stuck in a driver.

use std::{thread, time::Duration};

use gpuwatch_core::gpu::Output;

use super::sysfs::expand;
use crate::local::proc;

const PAUSE: Duration = Duration::from_secs(1);

/// Returns once there is none with this mark.
pub(super) fn outlast(mark: &str) -> Output {
    while proc::pids().iter().any(|pid| is_stuck(&format!("/proc/{pid}"), mark)) {
        thread::sleep(PAUSE);
    }
    Output::default()
}

/// A program has the mark in its environment, and an agent's thread as its name.
fn is_stuck(process: &str, mark: &str) -> bool {
    let stat = proc::text(&format!("{process}/stat"));
    // With a stuck thread, the rest of a process that was killed is a zombie.
    if !stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['D', 'Z'])) {
        return false;
    }
    let mut files = expand(&format!("{process}/task/*/comm"));
    files.append(&mut expand(&format!("{process}/task/*/environ")));
    files.iter().any(|file| proc::text(file).contains(mark))
}
