//! Lists files under a directory. It goes breadth first and gives up early, so a
//! data set beside the logs neither hides them nor costs much.

use std::{
    collections::VecDeque,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
};

use glob::Pattern;
use gpuwatch_core::machine::{FileInfo, Listing};

use super::files::stamp;

const MAX_ENTRIES: usize = 20_000;
const MAX_ENTRIES_PER_DIRECTORY: usize = 5_000;

pub(super) fn list(listing: &Listing) -> Vec<FileInfo> {
    let Ok(root) = fs::canonicalize(&listing.root) else { return Vec::new() };
    let describe = |path: &Path, metadata: Metadata| {
        Some(FileInfo {
            path: path.to_str()?.into(),
            relative: path.strip_prefix(&root).ok()?.to_str()?.into(),
            stamp: stamp(&metadata),
            modified_nanoseconds: metadata.mtime_nsec().try_into().unwrap_or(0),
            uid: metadata.uid(),
        })
    };
    if let Some(metadata) = root.metadata().ok().filter(Metadata::is_file) {
        return describe(&root, metadata).into_iter().collect();
    }

    let names: Vec<Pattern> =
        listing.names.iter().filter_map(|name| Pattern::new(name).ok()).collect();
    let mut files = Vec::new();
    let mut budget = MAX_ENTRIES;
    let mut directories = VecDeque::from([(root.clone(), listing.depth)]);
    while let Some((directory, depth @ 1..)) = directories.pop_front() {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        for entry in entries.take(budget.min(MAX_ENTRIES_PER_DIRECTORY)) {
            budget -= 1;
            let (Ok(kind), Ok(name)) = (entry.file_type(), entry.file_name().into_string()) else {
                continue;
            };
            if kind.is_dir()
                && depth > 1
                && !name.starts_with('.')
                && !Listing::SKIPPED.contains(&&*name)
            {
                directories.push_back((entry.path(), depth - 1));
            } else if kind.is_file()
                && (listing.names.is_empty() || names.iter().any(|it| it.matches(&name)))
            {
                files.extend(
                    entry.metadata().ok().and_then(|metadata| describe(&entry.path(), metadata)),
                );
            }
        }
        if budget == 0 || files.len() >= Listing::MAX_FILES {
            break;
        }
    }
    files.truncate(Listing::MAX_FILES);
    files
}
