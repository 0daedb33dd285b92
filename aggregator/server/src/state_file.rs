//! A small JSON file in the state directory. Unlike the database, it can be changed with a server
//! running or not, and when the database cannot be written.

use std::{
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::directories;

pub trait StateFile: Default + Serialize + DeserializeOwned {
    const FORMAT: u32;

    /// With no file, the default.
    fn read(path: &Path) -> Result<Self> {
        let read = || match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            bytes => match serde_json::from_slice(&bytes?)? {
                Versioned { format, contents } if format == Self::FORMAT => Ok(contents),
                Versioned { format, .. } => bail!("it has format {format}, from a newer gpuwatch"),
            },
        };
        read().with_context(|| {
            format!("cannot read {} (to start afresh, move it aside)", path.display())
        })
    }

    /// Nothing is written if `change` fails.
    fn edit<T>(path: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let directory = directories::create(path.parent().context("it has no directory")?.into())?;
        // Held to the end, so that two commands at once do not undo each other.
        let lock = File::open(&directory)?;
        let _ = lock.lock();
        let mut contents = Self::read(path)?;
        let outcome = change(&mut contents)?;
        let text = serde_json::to_string_pretty(&Versioned { format: Self::FORMAT, contents })?;
        directories::replace(path, text + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(outcome)
    }
}

/// A copy of a file that commands change, which is read again whenever they have.
pub struct Followed<T> {
    pub path: PathBuf,
    cached: Mutex<(Option<Stamp>, T)>,
}

/// The file is replaced at each change, so this differs whenever its contents do.
type Stamp = (u64, u64, i64, i64);

impl<T: StateFile> Followed<T> {
    pub fn new(path: PathBuf) -> Self {
        Self { path, cached: Mutex::default() }
    }

    /// A file that cannot be read counts as empty.
    pub fn look<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        let about = fs::metadata(&self.path).ok();
        let stamp = about.map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
        let mut cached = self.cached.lock();
        if cached.0 != stamp {
            let complain =
                |error: &anyhow::Error| tracing::error!("nobody in it is let in: {error:#}");
            *cached = (stamp, T::read(&self.path).inspect_err(complain).unwrap_or_default());
        }
        look(&cached.1)
    }
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    contents: T,
}
