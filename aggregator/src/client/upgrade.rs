//! Brings a database of an older format up to date, and shows how far that has got.

use anyhow::Result;
use gpuwatch_server::state_dir::StateDir;
use gpuwatch_store::{KnownIds, Store};

use crate::render;

/// What is saved, for a command with no server. It is the one write that such a command makes.
pub fn scratch_store(state: &StateDir) -> Result<(Store, KnownIds)> {
    let path = state.database();
    if gpuwatch_store::is_outdated(&path) {
        let _lock = state.lock()?;
        gpuwatch_store::upgrade(&path, &mut progress())?;
    }
    Store::scratch(Some(&path))
}

/// Takes the points that have been converted, and their number. It prints a line for each tenth,
/// since a server's output is often a journal.
pub fn progress() -> impl FnMut(u64, u64) {
    let mut told = 0;
    move |done, total| match (10 * done).checked_div(total) {
        None if done == 0 => render::note(
            "upgrading the database to format 2. If this is interrupted, the file stays as it was",
        ),
        Some(tenths) if tenths > told => {
            told = tenths;
            render::note(&format!("upgrading the database: {}% of {total} points", 10 * tenths));
        }
        _ => {}
    }
}
