//! A host's own load, from the text of files in /proc.

mod allowance;
mod container;
mod cost;
mod disks;
mod interfaces;
mod load;
mod mounts;

pub use allowance::Allowance;
pub use container::OWN_CGROUPS;
pub use cost::CostMeter;
pub use disks::{DiskWatch, Usage, parse_df};
pub use load::{Boot, LoadMeter, PRIMING, TICKS_PER_SECOND};
pub use mounts::{MOUNT_PATIENCE, MOUNTS, MountCalls};
pub(crate) use mounts::{Mount, is_within, unescape};

/// Gives a file's text, or nothing if it cannot be read.
pub type Files<'a> = &'a dyn Fn(&str) -> String;

/// Reads what `date +%z` prints, as seconds east of UTC.
pub fn parse_utc_offset(text: &str) -> Option<i32> {
    let offset = i32::from(text.trim().parse::<i16>().ok()?);
    Some(offset / 100 * 3600 + offset % 100 * 60)
}

/// The number after `name`, on the first line that starts with it.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
