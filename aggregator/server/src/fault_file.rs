//! Keeps the GPUs' uncorrected faults in the state directory, so that they outlast the server.

use std::time::Duration;

use anyhow::Result;
use gpuwatch_model::Faults;
use tokio::{sync::watch, task::block_in_place, time::sleep};

use crate::{state_dir::StateDir, state_file::StateFile};

const RETRY: Duration = Duration::from_secs(5);

impl StateFile for Faults {
    const FORMAT: u32 = 1;
}

/// A file that cannot be read stops nothing.
pub fn read() -> Faults {
    let faults = StateDir::locate().and_then(|state| Faults::read(&state.faults()));
    faults.inspect_err(|error| tracing::error!("{error:#}")).unwrap_or_default()
}

/// Saves each change, until the fleet ends.
pub async fn keep(mut faults: watch::Receiver<Faults>) {
    let mut has_failed = false;
    while faults.changed().await.is_ok() {
        let latest = faults.borrow_and_update().clone();
        let saved = block_in_place(|| edit(|saved| *saved = latest));
        if let Err(error) = &saved {
            if !has_failed {
                tracing::error!("a restart would forget the GPUs' faults: {error:#}");
            }
            sleep(RETRY).await;
            faults.mark_changed();
        }
        has_failed = saved.is_err();
    }
}

/// For a host that is paused while no server runs.
pub fn forget(host: &str) -> Result<()> {
    if read().forget(host) { edit(|saved| _ = saved.forget(host)) } else { Ok(()) }
}

fn edit(change: impl FnOnce(&mut Faults)) -> Result<()> {
    Faults::edit(&StateDir::locate()?.faults(), |saved| {
        change(saved);
        Ok(())
    })
}
