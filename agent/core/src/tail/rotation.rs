//! Finds a rotated log among its siblings, and the files that came after it.

use std::cmp::Reverse;

use glob::Pattern;
use gpuwatch_proto::Cursor;

use super::{ANCHOR_BYTES, has_anchor};
use crate::machine::{Answer, FileInfo, Listing, Machine, Read, file_name, parent};

const MAX_TRIES: usize = 8;
const COMPRESSED: [&str; 5] = [".bz2", ".gz", ".xz", ".zip", ".zst"];

/// The file that the cursor was reading, under another name, or a copy of it.
pub(super) async fn find_moved<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
) -> Result<Option<FileInfo>, M::Error> {
    let Some(inode) = cursor.inode else { return Ok(None) };
    let reading = cursor.rotated_path.as_ref().unwrap_or(&cursor.path);
    let mut files = siblings(machine, cursor, Vec::new()).await?;
    files.retain(|file| {
        let (renamed, related) = (file.stamp.inode == inode, is_rotation(&cursor.path, &file.path));
        let plausible = match cursor.anchor_end {
            // With no bytes to compare, both signs are needed: inodes are reused.
            0 => renamed && related,
            _ => renamed || (related && file.stamp.modified >= cursor.modified),
        };
        plausible && file.path != *reading && file.stamp.size >= cursor.anchor_end
    });
    files.sort_by(|a, b| (a.stamp.inode != inode, age(a)).cmp(&(b.stamp.inode != inode, age(b))));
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
    let anchor =
        Read { owner: cursor.owner, offset, limit: ANCHOR_BYTES as usize, ..Read::default() };
    let reads: Vec<Read> =
        files.iter().map(|it| Read { path: it.path.clone(), ..anchor.clone() }).collect();
    let answers = machine.read(&reads).await?;
    Ok(files.into_iter().zip(answers).find_map(|(file, answer)| match answer {
        Answer::Bytes { bytes, .. } if has_anchor(cursor, offset, &bytes) => Some(file),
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
    let moved_name = Pattern::escape(file_name(cursor.rotated_path.as_deref().unwrap_or_default()));
    let files = siblings(machine, cursor, vec![parts_glob(cursor), moved_name]).await?;
    let is_current = |file: &FileInfo| Some(file.stamp.inode) == cursor.inode;
    let current = files.iter().find(|file| is_current(file));
    let has_left_directory =
        cursor.rotated_path.as_ref().is_some_and(|moved| parent(moved) != parent(&cursor.path));
    if current.map_or(!has_left_directory, |current| current.stamp.size > cursor.anchor_end) {
        return Ok(None);
    }
    let is_later = |file: &&FileInfo| current.is_some_and(|current| age(file) > age(current));
    let later = files.iter().filter(|file| is_part(cursor, file)).filter(is_later);
    let live = files.iter().find(|file| {
        file.path == cursor.path && !is_current(file) && (even_if_empty || file.stamp.size > 0)
    });
    Ok(later.min_by_key(|file| age(file)).or(live).cloned())
}

/// The oldest part of the log that has been written since `time`.
pub(super) async fn oldest_since<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
    time: f64,
) -> Result<Option<FileInfo>, M::Error> {
    let files = siblings(machine, cursor, vec![parts_glob(cursor)]).await?;
    let parts =
        files.iter().filter(|file| is_part(cursor, file) && file.stamp.modified >= time as i64);
    Ok(parts.min_by_key(|file| age(file)).cloned())
}

fn is_part(cursor: &Cursor, file: &FileInfo) -> bool {
    is_rotation(&cursor.path, &file.path) && file.stamp.size > 0
}

/// Matches the log's own name, and any that rotation gives its parts.
fn parts_glob(cursor: &Cursor) -> String {
    let name = file_name(&cursor.path);
    format!("{}*", Pattern::escape(name.rsplit_once('.').map_or(name, |(stem, _)| stem)))
}

async fn siblings<M: Machine>(
    machine: &mut M,
    cursor: &Cursor,
    names: Vec<String>,
) -> Result<Vec<FileInfo>, M::Error> {
    let listing = Listing { root: parent(&cursor.path).into(), depth: 1, names };
    let mut files = machine.list(&[listing]).await?.pop().unwrap_or_default();
    files.retain(|file| cursor.owner.is_none_or(|owner| owner == file.uid));
    Ok(files)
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
