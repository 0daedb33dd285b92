//! The bytes just before a cursor, by which its file is known again.

use std::hash::Hasher;

use fnv::FnvHasher;
use gpuwatch_proto::Cursor;

/// How many of the bytes before a cursor identify its file.
pub const ANCHOR_BYTES: u64 = 256;

/// Whether `bytes`, which start at `offset`, hold the cursor's anchor where it belongs.
pub fn has_anchor(cursor: &Cursor, offset: u64, bytes: &[u8]) -> bool {
    let anchor = || {
        let start = cursor.anchor_end.saturating_sub(ANCHOR_BYTES).checked_sub(offset)?;
        bytes.get(usize::try_from(start).ok()?..usize::try_from(cursor.anchor_end - offset).ok()?)
    };
    cursor.anchor_end == 0 || anchor().is_some_and(|anchor| hash(anchor) == cursor.anchor_hash)
}

/// Stored in cursors, so it must never change.
pub(super) fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}
