//! NULs in a log. Some writers fill a file with them and then write over them, so NULs at the
//! file's end are padding, and reading waits there. NULs with text after them are a hole, such as
//! rotation by copying leaves, and reading goes through them.

use super::state::Tail;
use crate::{
    ingest::Encoding,
    machine::{Machine, Read, ReadLimit, ReadResult},
};

/// Even in UTF-16, text does not end in this many NULs.
const LAST_BYTES: u64 = 2;

impl Tail {
    /// Cuts off the NULs that `bytes`, which start at `offset`, end in, unless they are a hole.
    pub(super) fn without_last_nuls<'a>(&self, offset: u64, bytes: &'a [u8]) -> &'a [u8] {
        if offset.saturating_add(bytes.len() as u64) < self.text_end {
            return bytes;
        }
        let unit = match offset {
            0 => Encoding::of(bytes).unit_bytes(),
            _ => self.ingest.unit_bytes(),
        };
        let text = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        let end = offset.saturating_add(text as u64).max(self.position);
        // Half of a UTF-16 code unit may be a NUL.
        let end = end.checked_next_multiple_of(unit as u64).unwrap_or(end);
        &bytes[..(end - offset).min(bytes.len() as u64) as usize]
    }

    /// Whether the file, which has this size, ends in NULs. If it cannot be told, it counts as so.
    pub(super) async fn is_padded<M: Machine>(
        &mut self,
        machine: &mut M,
        size: u64,
    ) -> Result<bool, M::Error> {
        if self.cursor.padded_size == Some(size) {
            return Ok(true);
        }
        let (offset, limit) = (size.saturating_sub(LAST_BYTES), ReadLimit::new(LAST_BYTES));
        let read = Read { offset, limit, unless: None, ..self.request(0) };
        if let Some(ReadResult::Bytes { bytes, .. }) = machine.read(&[read]).await?.pop()
            && bytes.iter().any(|byte| *byte != 0)
        {
            self.text_end = size;
            self.set_padded_size(None);
        }
        Ok(self.text_end < size)
    }

    pub(super) fn set_padded_size(&mut self, size: Option<u64>) {
        self.pending.changed |= std::mem::replace(&mut self.cursor.padded_size, size) != size;
    }
}
