//! Starts and stops the resident agent, of which a lock allows only one.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    os::{fd::BorrowedFd, unix::process::CommandExt},
    process::{self, Command, Stdio},
    time::Duration,
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal, kill_process, setsid},
};

use super::home::{self, Home};
use crate::{Outcome, clock::wait_until, local::proc};

pub const RESIDE: &str = "reside";
pub const FOREGROUND: &str = "--foreground";
const PATIENCE: Duration = Duration::from_secs(10);

/// In the foreground it takes this process's place, and returns only if that fails.
pub fn start(home: &Home, foreground: bool) -> Outcome {
    let environment = home.credentials()?.environment;
    let mut agent = Command::new(home.program());
    agent.arg(RESIDE).current_dir("/").stdin(Stdio::null());
    agent.envs(environment.iter().filter_map(|variable| variable.split_once('=')));
    keep_descriptors_from_children();
    let started = match foreground {
        true => Err(agent.arg(FOREGROUND).exec()),
        false => agent.stdout(Stdio::null()).stderr(home::open(&home.log())?).spawn(),
    };
    let program = home.program();
    started.map_err(|error| format!("cannot run {}: {error}. Join again", program.display()))?;
    match await_running(home) {
        true => Ok(()),
        false => Err(format!("it did not start. See {}", home.log().display()).into()),
    }
}

/// Whoever started us may have left a pipe or a lock open, which the agent would hold for months.
fn keep_descriptors_from_children() {
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for number in names.filter_map(|it| it.file_name().to_str()?.parse().ok()).filter(|it| *it > 2)
    {
        #[expect(unsafe_code, reason = "there is no safe way to name an inherited descriptor")]
        // SAFETY: it has just been listed, and no other thread runs that could close it.
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        let _ = fcntl_setfd(descriptor, FdFlags::CLOEXEC);
    }
}

/// Makes this process the resident agent, for as long as the file is kept.
pub fn claim(home: &Home, foreground: bool) -> Outcome<File> {
    if !foreground {
        // Out of the login's session, whose end would hang it up.
        setsid()?;
    }
    let mut file = home::open(&home.pid_file())?;
    // A command that only looks holds the lock for a moment.
    if !wait_until(PATIENCE / 10, &|| !matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
        return Err("the agent is already running".into());
    }
    file.set_len(0)?;
    write!(file, "{}", process::id())?;
    Ok(file)
}

pub fn is_running(home: &Home) -> bool {
    let lock = File::open(home.pid_file()).map(|file| file.try_lock_shared());
    match lock {
        Ok(Err(TryLockError::WouldBlock)) => true,
        // The filesystem has no locks.
        Ok(Err(TryLockError::Error(_))) => resident(home).is_some(),
        Ok(Ok(())) | Err(_) => false,
    }
}

pub fn await_running(home: &Home) -> bool {
    wait_until(PATIENCE, &|| resident(home).is_some())
}

pub fn stop(home: &Home) -> Outcome {
    // KILL is for one that is stopped, or it would make systemd start another.
    for signal in [Signal::TERM, Signal::KILL] {
        if let Some(pid) = resident(home) {
            // It may have just ended.
            let _ = kill_process(pid, signal);
        }
        if wait_until(PATIENCE / 2, &|| !is_running(home)) {
            return Ok(());
        }
    }
    let lock = home.pid_file();
    Err(format!(
        "an agent still holds {}. If it is on another host of the same name, rename one of them",
        lock.display()
    )
    .into())
}

/// The pid on file, unless it has since gone to another program.
fn resident(home: &Home) -> Option<Pid> {
    let pid = fs::read_to_string(home.pid_file()).ok()?;
    let command = proc::text(&format!("/proc/{pid}/cmdline"));
    let is_it = command.starts_with(&format!("{}\0{RESIDE}\0", home.program().display()));
    Pid::from_raw(pid.parse().ok().filter(|pid| is_it && *pid > 0)?)
}
