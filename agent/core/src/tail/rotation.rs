//! Finds a rotated log among its siblings, and the files that came after it.

use std::cmp::Reverse;

use glob::Pattern;
use gpuwatch_proto::Cursor;

use super::anchor::{ANCHOR_BYTES, has_anchor};
use crate::{
    machine::{FileInfo, Listing, Machine, Read, ReadLimit, ReadResult, file_name, parent},
    sort,
};

const MAX_TRIES: usize = 8;
const COMPRESSED: [&str; 5] = [".bz2", ".gz", ".xz", ".zip", ".zst"];

/// The file that the cursor was reading, under another name, or a copy of it.
pub(super) async fn find_moved<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
) -> Result<Option<FileInfo>, M::Error> {
    let Some(inode) = cursor.inode else { return Ok(None) };
    let reading = cursor.rotated_path.as_ref().unwrap_or(&cursor.path);
    let mut files = owned(machine, cursor, siblings(cursor, Vec::new())).await?;
    files.retain(|file| {
        let (renamed, related) = (file.stamp.inode == inode, is_rotation(&cursor.path, &file.path));
        let plausible = match cursor.anchor_end {
            // With no bytes to compare, both signs are needed: inodes are reused.
            0 => renamed && related,
            _ => renamed || (related && file.stamp.modified >= cursor.modified),
        };
        plausible && file.path != *reading && file.stamp.size >= cursor.anchor_end
    });
    sort::by(&mut files, |a, b| {
        (a.stamp.inode != inode, age(a)).cmp(&(b.stamp.inode != inode, age(b)))
    });
    files.truncate(MAX_TRIES);
    first_with_anchor(machine, cursor, files).await
}

/// The first of these files that has the bytes which the cursor last read.
pub(super) async fn first_with_anchor<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
    files: Vec<FileInfo>,
) -> Result<Option<FileInfo>, M::Error> {
    if files.is_empty() {
        return Ok(None);
    }
    let offset = cursor.anchor_end.saturating_sub(ANCHOR_BYTES);
    let limit = ReadLimit::new(ANCHOR_BYTES);
    let anchor = Read { owner: cursor.owner, offset, limit, ..Read::default() };
    let reads: Vec<Read> =
        files.iter().map(|it| Read { path: it.path.clone(), ..anchor.clone() }).collect();
    let answers = machine.read(&reads).await?;
    Ok(files.into_iter().zip(answers).find_map(|(file, answer)| match answer {
        ReadResult::Bytes { bytes, .. } if has_anchor(cursor, offset, &bytes) => Some(file),
        _ => None,
    }))
}

/// The file to read after the rotated one that the cursor has come to the end of. While
/// the log's own path is empty, the writer may not have moved on, unless it is a new one.
pub(super) async fn successor<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
    even_if_empty: bool,
) -> Result<Option<FileInfo>, M::Error> {
    let files = owned(machine, cursor, parts(cursor)).await?;
    let is_current = |file: &FileInfo| Some(file.stamp.inode) == cursor.inode;
    let current = files.iter().find(|file| is_current(file));
    let has_left_directory =
        cursor.rotated_path.as_ref().is_some_and(|moved| parent(moved) != parent(&cursor.path));
    let known_size = cursor.padded_size.unwrap_or(cursor.anchor_end);
    if current.map_or(!has_left_directory, |current| current.stamp.size > known_size) {
        return Ok(None);
    }
    let is_later = |file: &&FileInfo| current.is_some_and(|current| age(file) > age(current));
    let later = files.iter().filter(|file| is_part(cursor, file)).filter(is_later);
    let live = files.iter().find(|file| {
        file.path == cursor.path && !is_current(file) && (even_if_empty || file.stamp.size > 0)
    });
    Ok(later.min_by_key(|file| age(file)).or(live).cloned())
}

/// Of the files that [`parts`] found, the oldest part that has been written since `time`.
pub(super) fn oldest_since(cursor: &Cursor, files: Vec<FileInfo>, time: f64) -> Option<FileInfo> {
    let is_recent_part = |file: &FileInfo| {
        is_owned(cursor, file) && is_part(cursor, file) && file.stamp.modified >= time as i64
    };
    files.into_iter().filter(is_recent_part).min_by(|a, b| age(a).cmp(&age(b)))
}

fn is_part(cursor: &Cursor, file: &FileInfo) -> bool {
    is_rotation(&cursor.path, &file.path) && file.stamp.size > 0
}

/// Finds the log, its parts as rotation names them, and the file that is being read.
pub(super) fn parts(cursor: &Cursor) -> Listing {
    let name = file_name(&cursor.path);
    let stem = Pattern::escape(name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    let moved = cursor.rotated_path.iter().map(|moved| Pattern::escape(file_name(moved)));
    siblings(cursor, [stem + "*"].into_iter().chain(moved).collect())
}

fn siblings(cursor: &Cursor, names: Vec<String>) -> Listing {
    Listing { root: parent(&cursor.path).into(), depth: 1, names }
}

async fn owned<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
    listing: Listing,
) -> Result<Vec<FileInfo>, M::Error> {
    let mut files = machine.list(&[listing]).await?.pop().unwrap_or_default();
    files.retain(|file| is_owned(cursor, file));
    Ok(files)
}

fn is_owned(cursor: &Cursor, file: &FileInfo) -> bool {
    cursor.owner.is_none_or(|owner| owner == file.uid)
}

/// Whether `other` is named as rotation names the old parts of `log`: `a.log.1`,
/// `a.log-20260101`, `a.log.old` or `a.2026-01-01.log`.
pub(crate) fn is_rotation(log: &str, other: &str) -> bool {
    let is_counter = |text: &str| {
        text.starts_with(|char: char| char.is_ascii_digit())
            && text.chars().all(|char| char.is_ascii_digit() || "-_.:T".contains(char))
    };
    let suffixed = other.strip_prefix(log).and_then(|rest| rest.strip_prefix(['.', '-']));
    let infixed = log.rsplit_once('.').and_then(|(stem, extension)| {
        other.strip_prefix(stem)?.strip_prefix('.')?.strip_suffix(extension)
    });
    let named = suffixed.is_some_and(|it| is_counter(it) || ["old", "bak"].contains(&it))
        || infixed.is_some_and(is_counter);
    named && !COMPRESSED.iter().any(|suffix| other.ends_with(suffix))
}

/// Orders rotated files, oldest first. If their times are equal, `.2` is older than `.1`.
fn age(file: &FileInfo) -> (i64, u32, Reverse<Option<u16>>, &str) {
    let mut endings = file_name(&file.path).rsplit('.').take(2);
    (
        file.stamp.modified,
        file.modified_nanoseconds,
        Reverse(endings.find_map(|it| it.parse().ok())),
        &file.path,
    )
}
