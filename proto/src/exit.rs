//! Exit statuses, and the names of signals.

use crate::{Exit, Outcome, ProcessId, Run};

/// Linux's signals from 1, as x86-64 and ARM number them.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
    STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// Such as "SIGKILL" for 9, or "SIG40" for a signal that has no name.
pub fn signal_name(number: u32) -> String {
    let name = (1..).zip(SIGNALS.split(' ')).find(|(its, _)| *its == number);
    name.map_or_else(|| format!("SIG{number}"), |(_, name)| format!("SIG{name}"))
}

impl Exit {
    /// `status` is as `waitpid` gives it.
    pub fn from_wait_status(job: ProcessId, status: u32, time: f64) -> Self {
        let signal = Some(status & 0x7f).filter(|signal| *signal != 0);
        let code = signal.is_none().then_some(status >> 8 & 0xff);
        Self { job: Some(job), code, signal, time: Some(time), ..Self::default() }
    }
}

impl Outcome {
    /// Whether it is an error that a program prints, and may then die of.
    pub fn is_printed_error(self) -> bool {
        matches!(self, Outcome::Traceback | Outcome::Oom | Outcome::Nccl)
    }

    /// Whether it names a trouble, and one that the exit status does not already name.
    pub fn is_more_than_a_status(self) -> bool {
        use Outcome::*;
        !matches!(self, Unspecified | Ok | ExitCode | Crash | Killed)
    }
}

impl Run {
    /// Such as "exit code 7" or "SIGKILL".
    pub fn exit_status(&self) -> Option<String> {
        self.signal.clone().or_else(|| Some(format!("exit code {}", self.exit_code?)))
    }

    /// Whether its log shows a loop that has steps left.
    pub fn is_short_of_its_end(&self) -> bool {
        self.progress.as_ref().is_some_and(|it| !it.complete && it.total.is_some())
    }

    /// The signal that ended it, also where a shell or a launcher passed that on as 128 and its number.
    pub fn fatal_signal(&self) -> Option<String> {
        let relayed = self.exit_code.and_then(|code| code.checked_sub(128));
        self.signal.clone().or(relayed.filter(|it| (1..32).contains(it)).map(signal_name))
    }
}
