//! Reads the records of the jobs that `aggregator run` has started.
//!
//! A record is found by its job's environment, or in the account's directory of records. It gives
//! a live job its name and its log, and later its exit status. A job that came and went unseen is
//! listed as if it were alive until its log has been read, and so becomes a run like any other.

mod record;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use gpuwatch_proto::{Cursor, Exit, ProcessId};

pub use self::record::{LOG_ENDING, RECORD_ENDING, Record, directory, is_own_log, log_path};
use crate::{
    machine::{Forecast, Listing, Login, Machine, Now, Read, ReadLimit, ReadResult, file_name},
    process::{Command, JobTree, Users},
};

const LISTING_PERIOD: Duration = Duration::from_secs(5);
/// A job can be seen a moment before its record is written. In a container it may never be.
const MAX_TRIES: u8 = 5;
/// So that they leave room for the live jobs in a host's list.
const MAX_REPLAYS: usize = 64;

pub(crate) struct Records {
    login: Login,
    max_age: f64,
    /// By the file's name, since links may give one file several paths.
    entries: BTreeMap<String, Entry>,
    next_listing: Duration,
    users: Users,
}

struct Entry {
    path: String,
    state: State,
    /// Its job has been reported as alive, by this connection or an earlier one.
    was_reported: bool,
}

enum State {
    Unread {
        tries: u8,
    },
    /// `is_tracked`: the tracker has its job, so nothing need be asked about it.
    Live {
        record: Record,
        is_tracked: bool,
    },
    /// Its job ended unseen, and its log is being read.
    Replay(Record),
    Done,
}

impl Records {
    /// `cursors` tell which jobs earlier connections have reported, and which they saw to the end.
    pub fn new(login: Login, max_age: Option<f64>, cursors: &[Cursor]) -> Self {
        let entries = cursors.iter().filter(|it| it.writer.is_some()).filter_map(|cursor| {
            let path = record::record_path(&cursor.path)?;
            let state = if cursor.open { State::Unread { tries: 0 } } else { State::Done };
            Some((file_name(&path).into(), Entry { path, state, was_reported: true }))
        });
        Self {
            login,
            max_age: max_age.unwrap_or(f64::INFINITY),
            entries: entries.collect(),
            next_listing: Duration::ZERO,
            users: Users::default(),
        }
    }

    pub fn add_forecast(&self, forecast: &mut Forecast, now: Duration) {
        forecast.listings.extend(self.listing(now));
        forecast.stats.extend(self.untracked_pids());
    }

    /// Completes `jobs`, and adds those that only a record shows. Returns the new exits.
    pub async fn update<M: Machine>(
        &mut self,
        machine: &mut M,
        jobs: &mut Vec<JobTree>,
        now: Now,
    ) -> Result<Vec<Exit>, M::Error> {
        self.find(machine, jobs, now).await?;
        let replays = self.entries.values().filter(|it| matches!(it.state, State::Replay(_)));
        let room = MAX_REPLAYS.saturating_sub(replays.count());
        self.read(machine, room, |state| matches!(state, State::Unread { .. })).await?;
        self.attach(jobs);

        // Processes before records: a wrapper that is seen to be gone has written all that it will.
        let pids = Vec::from_iter(self.untracked_pids());
        let stats = if pids.is_empty() { Vec::new() } else { machine.stats(&pids).await? };
        let boot_id = self.login.boot_id.clone();
        let is_alive = |record: &Record, id: ProcessId| {
            record.boot_id == boot_id && stats.iter().any(|stat| stat.id == id)
        };
        let awaits_exit = |state: &State| state.untracked().is_some_and(|it| !is_alive(it, it.job));
        self.read(machine, usize::MAX, awaits_exit).await?;

        let mut exits = Vec::new();
        for Entry { state, was_reported, .. } in self.entries.values_mut() {
            let State::Live { record, is_tracked } = state else { continue };
            let may_go_on = is_alive(record, record.job) || is_alive(record, record.wrapper);
            if *is_tracked || record.exit.is_none() && may_go_on {
                *was_reported = true;
                continue;
            }
            let boot_id =
                (*was_reported && record.boot_id != boot_id).then(|| record.boot_id.clone());
            let job = Some(record.job);
            exits.extend(record.exit.clone().map(|exit| Exit { job, boot_id, ..exit }));
            *state = if *was_reported { State::Done } else { State::Replay(record.clone()) };
        }
        self.add_untracked(machine, jobs, now.steady).await?;
        Ok(exits)
    }

    /// Says that a log has been read to its end. Returns its job, if that was listed only for this.
    pub fn end_replay(&mut self, log: &str) -> Option<ProcessId> {
        let entry = self.entries.get_mut(file_name(&record::record_path(log)?))?;
        let State::Replay(Record { job, .. }) = entry.state else { return None };
        entry.state = State::Done;
        Some(job)
    }

    /// Whether jobs of the past have yet to be reported.
    pub fn is_backfilling(&self) -> bool {
        let is_due = |it: &Entry| matches!(it.state, State::Unread { tries: 0 } | State::Replay(_));
        self.entries.values().any(is_due)
    }

    fn listing(&self, now: Duration) -> Option<Listing> {
        (now >= self.next_listing && self.login.home.starts_with('/')).then(|| Listing {
            root: directory(&self.login.home, &self.login.host_name),
            depth: 1,
            names: vec![format!("*{RECORD_ENDING}")],
        })
    }

    fn untracked_pids(&self) -> impl Iterator<Item = u32> {
        let records = self.entries.values().filter_map(|entry| entry.state.untracked());
        records.flat_map(|record| [record.job.pid, record.wrapper.pid])
    }

    async fn find<M: Machine>(
        &mut self,
        machine: &mut M,
        jobs: &[JobTree],
        now: Now,
    ) -> Result<(), M::Error> {
        let own_jobs = jobs.iter().filter(|job| job.uid == self.login.uid);
        let mut paths = Vec::from_iter(own_jobs.filter_map(|job| job.record_path.clone()));
        if let Some(listing) = self.listing(now.steady) {
            self.next_listing = now.steady + LISTING_PERIOD;
            let files = machine.list(&[listing]).await?.concat();
            // A listing that is empty may have failed, and then forgetting would repeat every job.
            if !files.is_empty() {
                let is_there = |name: &str| {
                    files.iter().map(|it| &it.path).chain(&paths).any(|it| file_name(it) == name)
                };
                self.entries.retain(|name, it| !matches!(it.state, State::Done) || is_there(name));
            }
            let recent = files
                .into_iter()
                .filter(|it| now.clock.now - it.stamp.modified as f64 <= self.max_age);
            paths.extend(recent.map(|file| file.path));
        }
        for path in paths {
            let state = State::Unread { tries: 0 };
            self.entries.entry(file_name(&path).into()).or_insert(Entry {
                path,
                state,
                was_reported: false,
            });
        }
        Ok(())
    }

    /// Reads up to `limit` of the records that are `wanted`, the newest first.
    async fn read<M: Machine>(
        &mut self,
        machine: &mut M,
        limit: usize,
        wanted: impl Fn(&State) -> bool,
    ) -> Result<(), M::Error> {
        let entries = self.entries.values_mut().rev().filter(|it| wanted(&it.state)).take(limit);
        let entries = Vec::from_iter(entries);
        if entries.is_empty() {
            return Ok(());
        }
        let reads = Vec::from_iter(entries.iter().map(|entry| Read {
            path: entry.path.clone(),
            owner: Some(self.login.uid),
            limit: ReadLimit::new(record::MAX_BYTES),
            ..Read::default()
        }));
        for (entry, answer) in entries.into_iter().zip(machine.read(&reads).await?) {
            let read = match answer {
                ReadResult::Bytes { bytes, .. } => Record::parse(&String::from_utf8_lossy(&bytes)),
                _ => None,
            };
            match (&mut entry.state, read) {
                (State::Live { record, .. }, Some(read)) => record.exit = read.exit,
                (state, Some(record)) => *state = State::Live { record, is_tracked: false },
                (State::Unread { tries }, None) if *tries < MAX_TRIES => *tries += 1,
                (state @ State::Unread { .. }, None) => *state = State::Done,
                (_, None) => {}
            }
        }
        Ok(())
    }

    fn attach(&mut self, jobs: &mut [JobTree]) {
        for (name, Entry { path, state, .. }) in &mut self.entries {
            let State::Live { record, is_tracked } = state else { continue };
            // In a container the job has another pid than the host gives it, but the same start.
            let job = jobs.iter_mut().find(|job| {
                job.record_path.as_deref().map(file_name) == Some(name)
                    && job.id.start_ticks == record.job.start_ticks
            });
            *is_tracked = job.is_some();
            if let Some(job) = job {
                record.job = job.id;
                describe(job, record, path);
            }
        }
    }

    async fn add_untracked<M: Machine>(
        &mut self,
        machine: &mut M,
        jobs: &mut Vec<JobTree>,
        now: Duration,
    ) -> Result<(), M::Error> {
        let uid = self.login.uid;
        let mut added = Vec::new();
        for Entry { path, state, .. } in self.entries.values() {
            let (State::Live { record, is_tracked: false } | State::Replay(record)) = state else {
                continue;
            };
            let is_alive = matches!(state, State::Live { .. });
            let mut job = JobTree {
                id: record.job,
                uid,
                command: Arc::new(Command::of_masked(record.command.clone())),
                start_time: Some(record.start_time),
                members: Vec::from_iter(is_alive.then_some(record.job.pid)),
                ..JobTree::default()
            };
            describe(&mut job, record, path);
            job.claimed_gpus.retain(|_| is_alive);
            added.push(job);
        }
        self.users.learn(machine, added.iter().map(|job| job.uid), now).await?;
        jobs.retain(|job| added.iter().all(|other| other.id != job.id));
        jobs.extend(added.into_iter().map(|job| JobTree { user: self.users.name(uid), ..job }));
        Ok(())
    }
}

impl State {
    /// A record with no exit status, whose processes only asking can show to be alive.
    fn untracked(&self) -> Option<&Record> {
        match self {
            State::Live { record, is_tracked: false } if record.exit.is_none() => Some(record),
            _ => None,
        }
    }
}

fn describe(job: &mut JobTree, record: &Record, path: &str) {
    if job.gpus.is_empty() {
        job.gpus.clone_from(&record.gpus);
    }
    job.name.clone_from(&record.name);
    job.claimed_gpus.clone_from(&record.gpus);
    job.copies.clone_from(&record.copies);
    job.own_log = Some(log_path(path));
}
