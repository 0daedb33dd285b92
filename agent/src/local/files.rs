//! Reads logs. A local one is held open, so that its last lines can still be read once it is deleted.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Read as _, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
};

use gpuwatch_core::machine::{Following, Read, ReadResult, Refusal, Stamp};
use rustix::fs::{Mode, OFlags};

use super::mounts;

#[derive(Default)]
pub struct HeldLogs(HashMap<String, File>);

impl HeldLogs {
    pub fn read(&mut self, read: &Read) -> ReadResult {
        if !mounts::is_remote(&read.path) {
            return self.try_read(read).unwrap_or_else(ReadResult::Refused);
        }
        // Never held: even closing it can hang, and every child that is started would have to.
        // Opening afresh also makes NFS ask the server for the size.
        let asked = read.clone();
        let once = move |path: &str| open(path).and_then(|(file, it)| answer(&file, &it, &asked));
        mounts::call(&read.path, once).flatten().unwrap_or_else(ReadResult::Refused)
    }

    /// Lets go of the files that are no longer followed.
    pub fn retain(&mut self, is_followed: impl Fn(&str) -> bool) {
        self.0.retain(|path, _| is_followed(path));
    }

    fn try_read(&mut self, read: &Read) -> Result<ReadResult, Refusal> {
        let held = read.following.and_then(|following| self.held(&read.path, following));
        if let Some((file, metadata)) = &held {
            if read.following.is_some_and(|following| metadata.len() > following.position) {
                return answer(file, metadata, read);
            }
            // A deleted file that no job is writing would only waste its space.
            if metadata.nlink() == 0 && read.owner.is_none() {
                self.0.remove(&read.path);
            }
        }
        let (file, metadata) = open(&read.path)?;
        let answer = answer(&file, &metadata, read)?;
        if read.following.is_none_or(|following| following.inode == metadata.ino()) {
            self.0.insert(read.path.clone(), file);
        }
        Ok(answer)
    }

    fn held(&self, path: &str, following: Following) -> Option<(&File, Metadata)> {
        let file = self.0.get(path)?;
        file.metadata()
            .ok()
            .filter(|it| it.ino() == following.inode)
            .map(|metadata| (file, metadata))
    }
}

pub(super) fn stamp(metadata: &Metadata) -> Stamp {
    Stamp { inode: metadata.ino(), size: metadata.len(), modified: metadata.mtime() }
}

fn open(path: &str) -> Result<(File, Metadata), Refusal> {
    // Merely opening a device or a FIFO has effects.
    if !fs::metadata(path).map_err(refusal)?.is_file() {
        return Err(Refusal::NotRegular);
    }
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOCTTY | OFlags::NONBLOCK;
    let file =
        File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(|e| refusal(e.into()))?);
    let metadata = file.metadata().map_err(refusal)?;
    Ok((file, metadata))
}

fn answer(mut file: &File, metadata: &Metadata, read: &Read) -> Result<ReadResult, Refusal> {
    if !metadata.is_file() {
        return Err(Refusal::NotRegular);
    }
    if read.owner.is_some_and(|owner| owner != metadata.uid()) {
        return Err(Refusal::WrongOwner);
    }
    let stamp = stamp(metadata);
    if read.unless == Some(stamp) {
        return Ok(ReadResult::Unchanged);
    }
    let wanted = read.length(stamp.size);
    let mut bytes = Vec::with_capacity(wanted);
    file.seek(SeekFrom::Start(read.offset)).map_err(refusal)?;
    file.take(wanted as u64).read_to_end(&mut bytes).map_err(refusal)?;
    Ok(ReadResult::Bytes { stamp, bytes })
}

fn refusal(error: io::Error) -> Refusal {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Refusal::Missing,
        ErrorKind::PermissionDenied => Refusal::Denied,
        _ => Refusal::Failed(error.to_string()),
    }
}
