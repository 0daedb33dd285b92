//! Gets the exit status of each job's own process, and keeps it for whichever connection comes next.
//!
//! Before Linux 6.15 the status can be read only until the process's parent has waited for it. So
//! a thread of its own sleeps on the jobs' pidfds, and reads it the moment that one exits.

mod process;

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    thread,
    time::Duration,
};

use gpuwatch_core::process::{JobTree, death::oom_kills};
use gpuwatch_proto::{Exit, ProcessId};
use rustix::event::{PollFd, PollFlags, poll};

use self::process::Process;
use crate::{clock::steady, local::proc, waker::Waker};

const MAX_KEPT_EXITS: usize = 1024;
const OOM_PERIOD: Duration = Duration::from_secs(2);

static BELL: OnceLock<Waker> = OnceLock::new();
static STATE: Mutex<State> = Mutex::new(State {
    jobs: BTreeMap::new(),
    exits: Vec::new(),
    exit_count: 0,
    next_oom_check: Duration::ZERO,
});

struct State {
    jobs: BTreeMap<ProcessId, Watched>,
    exits: Vec<Kept>,
    exit_count: u64,
    next_oom_check: Duration,
}

struct Watched {
    /// `None` once its status is known, or if it is a shell or was gone before it could be opened.
    process: Option<Arc<Process>>,
    /// It has exited, so its pidfd would wake the thread for ever.
    has_woken: bool,
    since: Duration,
}

struct Kept {
    exit: Exit,
    /// Its place among all the exits so far, from 1.
    number: u64,
    watched_for: Duration,
}

/// The thread has its caller's priority. A low one would lose the race more often.
pub fn start() -> io::Result<()> {
    let waker = Waker::new()?;
    let waker = BELL.get_or_init(|| waker);
    thread::Builder::new().name("exits".into()).spawn(|| await_exits(waker)).map(drop)
}

/// Watches just these jobs. The status of one that is no longer among them is then known, if it ever will be.
pub fn watch(jobs: &[JobTree]) {
    let (mut state, now) = (state(), steady());
    let is_gone = |id: &ProcessId, _: &mut _| jobs.iter().all(|job| job.id != *id);
    let gone = Vec::from_iter(state.jobs.extract_if(.., is_gone));
    let new = Vec::from_iter(jobs.iter().filter(|job| !state.jobs.contains_key(&job.id)));
    let has_changed = !gone.is_empty() || !new.is_empty();
    for (_, Watched { process, since, .. }) in gone {
        state.keep(process.and_then(|process| process.exit()), since);
    }
    if !jobs.is_empty() && (has_changed || now >= state.next_oom_check) {
        let oom_kills = oom_kills(&proc::text);
        if now >= state.next_oom_check {
            state.next_oom_check = now + OOM_PERIOD;
            state.jobs.values().flat_map(|it| &it.process).for_each(|it| it.refresh(oom_kills));
        }
        for JobTree { id, command, .. } in new {
            // Only `aggregator run` makes a shell a job's own process, and its record has the status.
            let process =
                Process::open(*id, oom_kills).filter(|_| !command.is_shell()).map(Arc::new);
            state.jobs.insert(*id, Watched { process, has_woken: false, since: now });
        }
    }
    BELL.get().filter(|_| has_changed).into_iter().for_each(Waker::ring);
}

/// The exits that have come since `count`, which is brought up to date. It starts at 0.
pub fn since(count: &mut u64) -> Vec<Exit> {
    let state = state();
    let before = std::mem::replace(count, state.exit_count);
    let new = state.exits.iter().rev().take_while(|kept| kept.number > before);
    new.map(|kept| kept.exit.clone()).collect()
}

impl State {
    /// In a long outage, scripts that come and go must not push out the training's exit.
    fn keep(&mut self, exit: Option<Exit>, since: Duration) {
        let Some(exit) = exit else { return };
        if self.exits.len() == MAX_KEPT_EXITS {
            let briefest = (0..MAX_KEPT_EXITS).min_by_key(|at| self.exits[*at].watched_for);
            self.exits.remove(briefest.unwrap_or(0));
        }
        self.exit_count += 1;
        self.exits.push(Kept { exit, number: self.exit_count, watched_for: steady() - since });
    }
}

fn await_exits(waker: &Waker) {
    loop {
        let waiting = Vec::from_iter(state().jobs.iter().filter_map(|(id, watched)| {
            let process = watched.process.clone().filter(|it| it.pidfd.is_some());
            Some((*id, process.filter(|_| !watched.has_woken)?))
        }));
        let pidfds = waiting.iter().flat_map(|(_, process)| &process.pidfd);
        let mut sources = Vec::from_iter(pidfds.map(|it| PollFd::new(it, PollFlags::IN)));
        sources.push(PollFd::new(waker, PollFlags::IN));
        // An early return only costs one more turn of the loop.
        let _ = poll(&mut sources, None);
        let woken = waiting.iter().zip(&sources).filter(|(_, it)| !it.revents().is_empty());
        let exits = Vec::from_iter(woken.map(|((id, process), _)| (id, process.exit())));
        waker.silence();
        let mut state = state();
        for (id, exit) in exits {
            let Some(watched) = state.jobs.get_mut(id) else { continue };
            watched.has_woken = true;
            watched.process.take_if(|_| exit.is_some());
            let since = watched.since;
            state.keep(exit, since);
        }
    }
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
