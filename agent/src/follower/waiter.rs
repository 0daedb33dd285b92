//! Sleeps until a watched file is written, or another thread rings.
//!
//! Watches only make reading prompt. Where there are none to be had, or the
//! filesystem is silent, the next tick finds the same bytes.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
};

use crate::{local::mounts, waker::Waker};

pub(super) struct Waiter {
    waker: Waker,
    inotify: Option<Arc<OwnedFd>>,
    watches: BTreeMap<String, i32>,
}

impl Waiter {
    pub fn new() -> io::Result<(Self, Waker)> {
        let waker = Waker::new()?;
        let inotify =
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new);
        Ok((Self { waker: waker.clone(), inotify, watches: BTreeMap::new() }, waker))
    }

    /// Watches just these files. A watch fires once and is then set again by
    /// path, so it moves on to the new file after a rotation.
    pub fn watch<'a>(&mut self, files: impl Iterator<Item = &'a str>) {
        let Some(inotify) = &self.inotify else { return };
        let files: BTreeSet<&str> = files.collect();
        for (_, watch) in self.watches.extract_if(.., |file, _| !files.contains(file.as_str())) {
            // It may have just fired, which removes it too.
            let _ = inotify::remove_watch(inotify, watch);
        }
        // One-shot, so that a busy log does not wake the agent at every line.
        let events =
            WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MOVE_SELF | WatchFlags::ONESHOT;
        for file in files {
            let inotify = inotify.clone();
            let add = move |file: &str| inotify::add_watch(inotify, file, events);
            if !self.watches.contains_key(file)
                && let Ok(Ok(watch)) = mounts::call(file, add)
            {
                self.watches.insert(file.into(), watch);
            }
        }
    }

    /// Returns the files that were written.
    pub fn wait(&mut self, timeout: Option<Duration>) -> BTreeSet<String> {
        let sources = self.inotify.iter().map(AsFd::as_fd).chain([self.waker.as_fd()]);
        let mut sources: Vec<PollFd<'_>> =
            sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        // An early return, or a wake-up that was missed, only costs one more turn of the loop.
        let _ = poll(&mut sources, timeout.and_then(|it| it.try_into().ok()).as_ref());
        self.waker.silence();

        let mut written = BTreeSet::new();
        let Some(inotify) = &self.inotify else { return written };
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            let lost_some = event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let fired = self.watches.extract_if(.., |_, watch| lost_some || *watch == event.wd());
            written.extend(fired.map(|(file, _)| file));
        }
        written
    }
}
