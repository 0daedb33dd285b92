//! Passes on to the job each signal that only the wrapper was sent, and no other.
//!
//! Ctrl-C, `kill %1` and a scheduler signal the whole process group, so the job has had those
//! already. To many trainers a second one means "stop without saving". The kernel does not say how
//! a signal was addressed, so a `cat` that blocks them all sits in the group: what is pending on
//! it was sent to the group.

use std::{
    io,
    os::unix::net::UnixStream,
    process::{Child, Command, ExitCode, Stdio},
    thread,
    time::Duration,
};

use nix::sys::signal::{self as nix_signal, SaFlags, SigAction, SigHandler, SigSet, SigmaskHow};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{
        Pid, Resource, Rlimit, Signal, getpgid, getpgrp, kill_current_process_group, kill_process,
        setrlimit,
    },
};
use signal_hook::{
    iterator::{backend::SignalDelivery, exfiltrator::SignalOnly},
    low_level::raise,
};

use crate::host::read_text;

const ENDING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
const STOPPING: [Signal; 3] = [Signal::TSTP, Signal::TTIN, Signal::TTOU];
const OTHERS: [Signal; 8] = [
    Signal::CONT,
    Signal::WINCH,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::ABORT,
    Signal::XCPU,
    Signal::URG,
];
/// A scheduler signals a job's processes one after another.
const SENDING_TIME: Duration = Duration::from_millis(10);

pub struct Signals {
    delivery: SignalDelivery<UnixStream, SignalOnly>,
    sentinel: Option<Child>,
    /// The last that asked for a stop, unless a SIGCONT has followed it.
    stop: Option<Signal>,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        let delivery =
            SignalDelivery::with_pipe(reader, writer, SignalOnly, [Signal::CHILD.as_raw()])?;
        Ok(Self { delivery, sentinel: start_sentinel(), stop: None })
    }

    /// Not before the job has started, or it would not inherit what `nohup` has had ignored.
    pub fn start_relaying(&mut self) {
        // SIGXFSZ is caught only so that a limit on the log's size cannot end the wrapper.
        for signal in [&ENDING[..], &STOPPING, &OTHERS, &[Signal::XFSZ]].concat() {
            // Without its handler, a signal ends the wrapper, which the job outlives.
            let _ = self.delivery.handle().add_signal(signal.as_raw());
        }
    }

    /// Returns whether a signal came in time.
    pub fn wait(&self, limit: Duration) -> bool {
        let mut sources = [PollFd::new(self.delivery.get_read(), PollFlags::IN)];
        poll(&mut sources, limit.try_into().ok().as_ref()) != Ok(0)
    }

    /// `has_new_size`: the job's own terminal has just been resized, later than the job was told.
    pub fn relay(&mut self, job: Pid, has_new_size: bool) {
        let mut signals = self.take();
        signals.retain(|signal| ![Signal::CHILD, Signal::XFSZ].contains(signal));
        if !signals.is_empty() {
            let sent_to_group = self.replace_sentinel();
            let had_already = if getpgid(Some(job)) == Ok(getpgrp()) { sent_to_group } else { 0 };
            for signal in signals {
                self.stop.take_if(|_| signal == Signal::CONT);
                self.stop = STOPPING.contains(&signal).then_some(signal).or(self.stop);
                if had_already >> (signal.as_raw() - 1) & 1 == 0 {
                    // It may have just exited.
                    let _ = kill_process(job, signal);
                }
            }
        }
        if has_new_size {
            let _ = kill_current_process_group(Signal::WINCH);
        }
    }

    pub fn is_told_to_stop(&self) -> bool {
        self.stop.is_some()
    }

    /// Returns when the wrapper is continued.
    pub fn stop(&mut self) {
        self.stop.take().into_iter().for_each(|signal| act_by_default(signal.as_raw()));
    }

    /// For when the job is gone, and there is nobody to pass a signal on to.
    pub fn is_told_to_end(&mut self) -> bool {
        self.take().iter().any(|signal| ENDING.contains(signal))
    }

    fn take(&mut self) -> Vec<Signal> {
        self.delivery.pending().filter_map(Signal::from_named_raw).collect()
    }

    /// Returns the old one's pending signals, a bit each. The new one starts with none.
    fn replace_sentinel(&mut self) -> u64 {
        let Some(mut old) = std::mem::replace(&mut self.sentinel, start_sentinel()) else {
            return 0;
        };
        thread::sleep(SENDING_TIME);
        let status = read_text(&format!("/proc/{}/status", old.id()));
        // This closes its stdin, at which it ends.
        drop(old.stdin.take());
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"));
        pending.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
    }
}

fn start_sentinel() -> Option<Child> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok()?;
    let mut cat = Command::new("cat");
    let sentinel = cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    before.thread_set_mask().ok().and(sentinel.ok())
}

/// For a thread that writes to the terminal, which must be able to from the background too.
pub fn block_all() {
    // If this fails, the thread only takes its share of the signals.
    let _ = SigSet::all().thread_block();
}

/// Ends the wrapper as a signal ended the job, or else gives the code that a shell would.
pub fn die_of(signal: u32) -> ExitCode {
    // The wrapper's core dump would overwrite the job's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    act_by_default(signal.cast_signed());
    ExitCode::from(128 | signal as u8)
}

#[expect(unsafe_code, reason = "there is no safe way to set a signal's action")]
fn act_by_default(number: i32) {
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    let signal = nix_signal::Signal::try_from(number).ok();
    // SAFETY: the default action runs no code, and the one that is put back was already in place.
    let set = |action: &SigAction| unsafe { nix_signal::sigaction(signal?, action) }.ok();
    let before = set(&default);
    let _ = raise(number);
    before.and_then(|before| set(&before));
}
