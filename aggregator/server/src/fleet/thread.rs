//! The thread that reads push agents and runs the model. In a large fleet it pauses between rounds
//! of work, since to wake for each report and pass it between cores costs half as much again.

use std::{
    io,
    sync::mpsc::{self, SyncSender},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

/// A connected push agent has three tasks.
const PAUSE_A_TASK: Duration = Duration::from_micros(10);
/// A shorter pause would gather too few reports to be worth it.
const MIN_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone)]
pub struct FleetThread {
    pub runtime: Handle,
    /// Ends the present pause, or else the next.
    interruptions: SyncSender<()>,
}

impl FleetThread {
    /// The thread lasts as long as the process does.
    pub fn start() -> io::Result<Self> {
        let (interruptions, interrupted) = mpsc::sync_channel(1);
        let interrupted = Mutex::new(interrupted);
        // Unlike a current-thread runtime, this kind allows `block_in_place`.
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("fleet")
            .enable_all()
            .on_thread_park(move || {
                if let Some(pause) = pause(Handle::current().metrics().num_alive_tasks()) {
                    let _ = interrupted.lock().recv_timeout(pause);
                }
            })
            .build()?;
        Ok(Self { runtime: Box::leak(Box::new(runtime)).handle().clone(), interruptions })
    }

    /// For a command with no server, which has no push agents: its own threads, which never pause.
    pub fn current() -> Self {
        Self { runtime: Handle::current(), interruptions: mpsc::sync_channel(1).0 }
    }

    /// Has the thread take up its work now, since someone waits for an answer.
    pub fn hurry(&self) {
        let _ = self.interruptions.try_send(());
    }
}

fn pause(tasks: usize) -> Option<Duration> {
    let pause = PAUSE_A_TASK.saturating_mul(tasks.try_into().unwrap_or(u32::MAX));
    (pause >= MIN_PAUSE).then_some(pause.min(MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_large_fleet_waits_and_never_for_long() {
        let millis = |agents: usize| pause(3 * agents).map(|it| it.as_millis());
        assert_eq!([0, 30, 100, 5000].map(millis), [None, None, Some(3), Some(25)]);
    }
}
