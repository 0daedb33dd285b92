//! Runs a GPU tool. One that is told to stop is still waited for: if it is stuck
//! in the kernel, no other call may follow it there.

use std::{
    ffi::OsStr,
    io,
    os::unix::process::CommandExt,
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use gpuwatch_core::gpu::{DriverCall, GpuQuery, Output};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::local::command;

/// The process groups of the calls under way. A tool may be a script, with children of its own.
static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Leaves nothing holding a driver.
pub fn end_calls() {
    groups().iter().copied().for_each(kill);
}

pub(super) fn marked(program: impl AsRef<OsStr>, mark: &str) -> Command {
    let mut command = command::tied(program);
    command.env(GpuQuery::MARK_VARIABLE, mark);
    command
}

pub(super) fn find_and_run(argv: &[String], mark: &str) -> Output {
    let Some(program) = argv.first().and_then(|program| command::locate(program)) else {
        return Output::new("", Output::NOT_FOUND);
    };
    let mut tool = marked(program, mark);
    tool.args(&argv[1..]);
    run(tool)
}

pub(super) fn run(tool: Command) -> Output {
    try_run(tool).unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::TimedOut => Output::new("", Output::TIMED_OUT),
        io::ErrorKind::FileTooLarge => Output::too_long(),
        _ => Output::new(format!("it does not start: {error}"), -1),
    })
}

fn try_run(mut tool: Command) -> io::Result<Output> {
    let (output, input) = io::pipe()?;
    let mut child = tool.process_group(0).stdout(input.try_clone()?).stderr(input).spawn()?;
    // It holds the pipe open.
    drop(tool);
    let group = Pid::from_child(&child);
    groups().push(group);
    let bytes = command::read_to_end(output, Instant::now() + DriverCall::DEADLINE);
    if bytes.is_err() {
        kill(group);
    }
    let status = child.wait();
    groups().retain(|other| *other != group);
    Ok(Output::new(String::from_utf8_lossy(&bytes?), status?.code().unwrap_or(-1)))
}

fn groups() -> MutexGuard<'static, Vec<Pid>> {
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kill(group: Pid) {
    // It may have ended already.
    let _ = kill_process_group(group, Signal::KILL);
}
