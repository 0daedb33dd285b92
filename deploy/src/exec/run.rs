//! A command that is under way: its unread output, and what is to become of it.

use std::{collections::VecDeque, time::Duration};

use tokio::{sync::watch, time::Instant};

use super::outcome::{Ending, Output};

/// With this much unread, the command is paused. Until that takes, it is read slowly, and at
/// last given up.
const PAUSE_BYTES: usize = 8 << 20;
const BRAKE_BYTES: usize = 32 << 20;
const MAX_BYTES: usize = 256 << 20;
const BRAKE: Duration = Duration::from_millis(10);
/// How long a command has to be seen to die. After that the closing of its channel ends it.
const ENDING: Duration = Duration::from_secs(6);
/// How long the children of a command that was killed may go on writing.
const LINGER: Duration = Duration::from_millis(500);
const STILL_OPEN: &str = "\naggregator: the command has ended, but something that it started still \
    has its output open. What that prints from now on is lost, so redirect it\n";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WantedState {
    Run,
    Pause,
    End,
}

pub(super) struct RunningCommand {
    pub pid: watch::Sender<Option<u32>>,
    pub wanted: watch::Sender<WantedState>,
    backlog: VecDeque<Output>,
    backlog_bytes: usize,
    ending: Option<Ending>,
    /// The timeout or, once there is an ending, when to stop waiting for more output.
    pub deadline: Option<Instant>,
    /// The wrapper closes each stream with a sign.
    closing_signs: usize,
}

impl RunningCommand {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self {
            pid: watch::Sender::new(None),
            wanted: watch::Sender::new(WantedState::Run),
            backlog: [Output::Started].into(),
            backlog_bytes: 0,
            ending: None,
            deadline: timeout.and_then(|time| Instant::now().checked_add(time)),
            closing_signs: 0,
        }
    }

    /// When more output may be read, if not at once.
    pub fn brake(&self) -> Option<Instant> {
        (self.backlog_bytes > BRAKE_BYTES).then(|| Instant::now() + BRAKE)
    }

    pub fn has_output(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn take(&mut self, output: Output, signs: &[String]) {
        if output.size() > 0 {
            self.backlog_bytes += output.size();
            self.backlog.push_back(output);
        }
        for sign in signs {
            match sign.split_once(' ').unwrap_or((sign, "")) {
                ("pid", pid) => {
                    self.pid.send_replace(pid.parse().ok().filter(|pid| *pid > 1));
                }
                ("exit", status) => {
                    self.ending.get_or_insert(Ending::Exited(status.parse().unwrap_or(u8::MAX)));
                    self.close_one();
                }
                ("end", _) => self.close_one(),
                _ => {}
            }
        }
        if self.backlog_bytes > MAX_BYTES {
            self.ending.take_if(|ending| matches!(ending, Ending::Exited(_)));
            self.abandon("it went on writing while nobody read its output".into());
        } else if self.backlog_bytes > PAUSE_BYTES && self.ending.is_none() {
            self.change_wish(WantedState::Run, WantedState::Pause);
        }
    }

    fn close_one(&mut self) {
        self.closing_signs += 1;
        // As with `ssh`, the output of one that has exited is read to its end.
        if *self.wanted.borrow() == WantedState::End {
            let wait = if self.closing_signs < 2 { ENDING } else { LINGER };
            self.deadline = Some(Instant::now() + wait);
        }
    }

    pub fn next_output(&mut self) -> Option<Output> {
        let output = self.backlog.pop_front()?;
        self.backlog_bytes -= output.size();
        if self.backlog_bytes < PAUSE_BYTES / 2 {
            self.change_wish(WantedState::Pause, WantedState::Run);
        }
        Some(output)
    }

    pub fn end(&mut self, ending: Ending) {
        if self.ending.is_none() {
            (self.ending, self.deadline) = (Some(ending), Some(Instant::now() + ENDING));
            self.wanted.send_replace(WantedState::End);
        } else if *self.wanted.borrow() != WantedState::End {
            self.deadline = Some(Instant::now());
        }
    }

    /// Returns whether to stop reading.
    pub fn reach_deadline(&mut self) -> bool {
        match self.ending {
            None => self.end(Ending::TimedOut),
            Some(Ending::Exited(_)) => {
                self.take(Output::Stderr(STILL_OPEN.into()), &[]);
                return true;
            }
            Some(_) => return true,
        }
        false
    }

    pub fn into_ending(self) -> Ending {
        match self.ending {
            Some(Ending::TimedOut) if self.closing_signs == 0 => {
                Ending::Lost("it timed out, and the host has not confirmed killing it".into())
            }
            ending => ending.unwrap_or_else(|| Ending::Lost("the connection closed".into())),
        }
    }

    /// Leaves it to the closing of the channel to end the command.
    pub fn abandon(&mut self, why: String) {
        self.end(Ending::Lost(why));
        self.deadline = Some(Instant::now());
    }

    fn change_wish(&self, from: WantedState, to: WantedState) {
        if *self.wanted.borrow() == from {
            self.wanted.send_replace(to);
        }
    }
}

impl Output {
    fn size(&self) -> usize {
        match self {
            Self::Started => 0,
            Self::Stdout(bytes) | Self::Stderr(bytes) => bytes.len(),
        }
    }
}
