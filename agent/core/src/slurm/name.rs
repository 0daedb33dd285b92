//! A Slurm job's name, which both its processes and the queue tell.

use crate::redact;

const MAX_NAME_BYTES: usize = 200;

/// A job's name, as it may be shown.
pub(crate) fn shown_name(name: &str) -> String {
    let masked = redact::text(name);
    masked[..masked.floor_char_boundary(MAX_NAME_BYTES)].into()
}
