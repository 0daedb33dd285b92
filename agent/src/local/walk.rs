//! Lists files under a directory. It goes breadth first and gives up early, so a
//! data set beside the logs neither hides them nor costs much.

use std::{
    collections::VecDeque,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    sync::Arc,
};

use glob::Pattern;
use gpuwatch_core::machine::{FileInfo, Listing, split_root};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use super::{files::stamp, mounts};

const MAX_ENTRIES: usize = 20_000;
const MAX_ENTRIES_PER_DIRECTORY: usize = 5_000;
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

enum Entry {
    Directory(String),
    File(String, Metadata),
    Unwanted,
}

pub(super) fn list(listing: &Listing) -> Vec<FileInfo> {
    let Some(root) = resolve(&listing.root) else { return Vec::new() };
    let describe = |path: String, metadata: Metadata| FileInfo {
        relative: path[root.len()..].trim_start_matches('/').into(),
        path,
        stamp: stamp(&metadata),
        modified_nanoseconds: metadata.mtime_nsec().try_into().unwrap_or(0),
        created: None,
        uid: metadata.uid(),
    };
    let metadata = mounts::call(&root, |root| fs::metadata(root).ok());
    if let Some(metadata) = metadata.ok().flatten().filter(Metadata::is_file) {
        let created = mounts::call(&root, created).ok().flatten();
        return vec![FileInfo { created, ..describe(root.clone(), metadata) }];
    }

    let any = ["*".into()];
    let names = if listing.names.is_empty() { &any[..] } else { &listing.names };
    let names: Arc<Vec<Pattern>> =
        Arc::new(names.iter().filter_map(|name| Pattern::new(name).ok()).collect());
    let mut files = Vec::new();
    let mut budget = MAX_ENTRIES;
    let mut directories = VecDeque::from([(root.clone(), listing.depth)]);
    while let Some((directory, depth @ 1..)) = directories.pop_front() {
        let (names, limit) = (names.clone(), budget.min(MAX_ENTRIES_PER_DIRECTORY));
        let entries = mounts::call(&directory, move |directory| entries(directory, &names, limit));
        for entry in entries.unwrap_or_default() {
            budget -= 1;
            match entry {
                Entry::Directory(path) if depth > 1 => directories.push_back((path, depth - 1)),
                Entry::File(path, metadata) => files.push(describe(path, metadata)),
                _ => {}
            }
        }
        if budget == 0 || files.len() >= Listing::MAX_FILES {
            break;
        }
    }
    files.truncate(Listing::MAX_FILES);
    files
}

/// The standard library does not ask for it on musl.
fn created(path: &str) -> Option<i64> {
    let about = statx(CWD, path, AtFlags::empty(), StatxFlags::BTIME).ok()?;
    let is_known = about.stx_mask & StatxFlags::BTIME.bits() != 0;
    Some(about.stx_btime.tv_sec).filter(|time| is_known && *time > 0)
}

/// Follows links a name at a time, since any of them may lead into a mount that hangs.
fn resolve(path: &str) -> Option<String> {
    let (root, path) = split_root(path);
    let (mut real, mut rest, mut links) = (root.to_owned(), format!("{path}/"), 0);
    while let Some((name, after)) = rest.split_once('/') {
        let mut after = after.to_owned();
        match name {
            "" | "." => {}
            ".." => real.truncate(real.rfind('/').unwrap_or(0).max(root.len())),
            _ => match mounts::call(&format!("{real}/{name}"), |it| fs::read_link(it).ok()).ok()? {
                None => real.extend(["/", name]),
                Some(_) if links == MAX_LINKS => return None,
                Some(target) => {
                    real.truncate(if target.has_root() { root.len() } else { real.len() });
                    (after, links) = (format!("{}/{after}", target.to_str()?), links + 1);
                }
            },
        }
        rest = after;
    }
    Some(if real.is_empty() { "/".into() } else { real })
}

/// A directory tells each entry's kind, so a mount point in it is not touched.
fn entries(directory: &str, names: &[Pattern], limit: usize) -> Vec<Entry> {
    let classify = |entry: fs::DirEntry| {
        let (kind, name) = (entry.file_type().ok()?, entry.file_name().into_string().ok()?);
        let path = || format!("{}/{name}", directory.trim_end_matches('/'));
        if kind.is_dir() && !name.starts_with('.') && !Listing::SKIPPED.contains(&&*name) {
            Some(Entry::Directory(path()))
        } else if kind.is_file() && names.iter().any(|it| it.matches(&name)) {
            Some(Entry::File(path(), entry.metadata().ok()?))
        } else {
            None
        }
    };
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().take(limit);
    entries.map(|entry| classify(entry).unwrap_or(Entry::Unwanted)).collect()
}
