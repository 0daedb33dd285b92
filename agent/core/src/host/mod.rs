//! A host's own load, from the text of files in /proc.

mod disks;
mod load;

pub use disks::{DiskWatch, MOUNTS, Usage, parse_df};
pub use load::{Boot, LOAD_FILES, LoadFiles, LoadMeter, PRIMING};

/// Reads what `date +%z` prints, as seconds east of UTC.
pub fn parse_utc_offset(text: &str) -> Option<i32> {
    let offset = i32::from(text.trim().parse::<i16>().ok()?);
    Some(offset / 100 * 3600 + offset % 100 * 60)
}
