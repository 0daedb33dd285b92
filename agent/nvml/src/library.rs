//! Notices that a package upgrade has replaced NVIDIA's library. A process that has the old one
//! goes on working, while every new job fails until the kernel's module is replaced too. Only
//! loading the new library shows that.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

const NAME: &str = "libnvidia-ml.so";

/// The file that was loaded, and the link that programs load it by, each with what it was then.
pub struct Library(Vec<(PathBuf, Option<Identity>)>);

type Identity = (u64, u64, i64);

impl Library {
    /// The one that this process has loaded.
    pub fn loaded() -> Self {
        let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let file = maps
            .lines()
            .filter(|line| line.contains(NAME))
            .find_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
        let paths =
            file.into_iter().flat_map(|file| [file.with_file_name(format!("{NAME}.1")), file]);
        Self(paths.map(|path| (path.clone(), identity(&path))).collect())
    }

    pub fn is_replaced(&self) -> bool {
        self.0.iter().any(|(path, then)| identity(path) != *then)
    }
}

fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino(), file.mtime()))
}
