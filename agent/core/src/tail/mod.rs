//! Follows one log through growth, rotation and restarts, with no point lost or repeated.
//!
//! A file is still the same file if it has the same bytes just before the
//! position that it was read to. Inodes only help to find one that has moved.
//!
//! A job owns the bytes that were written while it lived, so a file is cut into
//! segments where its writers change.

mod anchor;
mod backlog;
mod batch;
mod moves;
mod padding;
mod pane;
mod pauses;
mod pending;
mod read;
mod replay;
mod rotation;
mod segments;
mod state;
mod summary;
mod writer;

pub(crate) use self::rotation::is_rotation;
pub use self::{
    anchor::{ANCHOR_BYTES, has_anchor},
    backlog::estimated_times,
    pane::{PANE_PREFIX, Pane},
    state::{MAX_BACKFILL_BYTES, Tail},
    summary::summarize,
    writer::{Holder, Writer},
};
