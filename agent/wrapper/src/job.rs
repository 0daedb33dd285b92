//! Starts the job, stays with it, and ends as it did.

use std::{
    ffi::OsString,
    io::{self, ErrorKind},
    os::fd::OwnedFd,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use gpuwatch_core::{
    process::Environment,
    process::death::{OomWatch, oom_kills},
};
use gpuwatch_proto::{Exit, ProcessId};
use rustix::{
    io::Errno,
    process::{Pid, WaitOptions, wait},
};

use crate::{
    Options,
    gpus::Claim,
    host::{identify, now, read_text},
    journal::Journal,
    options::OWN_FAULT,
    output::{Relays, Streams},
    shell::ShellWatch,
    signals::{self, Signals},
};

const OOM_PERIOD: Duration = Duration::from_secs(2);
/// Long enough for the last output of a job that has stopped to be passed on.
const SETTLING: Duration = Duration::from_millis(20);
/// As a shell exits for a command that it cannot run, and for one that it cannot find.
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn run(options: &Options, claim: Claim) -> ExitCode {
    let recording = Journal::create(options, &claim.offer)
        .and_then(|journal| Ok((Streams::open(journal.log_path(), &claim.sockets)?, journal)));
    let complain =
        |error: &io::Error| options.say(&format!("the job is run, but not recorded: {error}"));
    let (streams, journal) = recording.inspect_err(complain).ok().unzip();
    let (streams, job_ends) = streams.unzip();

    let mut variables = claim.offer.variables.clone();
    variables.push(("PYTHONUNBUFFERED".into(), "1".into()));
    variables
        .extend(journal.iter().map(|it| (Environment::RECORD.into(), it.record_path().into())));
    let mut signals = match Signals::new() {
        Ok(signals) => signals,
        Err(error) => {
            options.say(&format!("cannot start the job: {error}"));
            return ExitCode::from(OWN_FAULT);
        }
    };
    let pid = match spawn(&options.command, &variables, job_ends) {
        Ok(pid) => pid,
        Err(error) => {
            let program =
                options.command.first().map(|it| it.to_string_lossy()).unwrap_or_default();
            options.say(&format!("cannot run {program}: {error}"));
            streams.into_iter().for_each(Streams::close);
            journal.into_iter().for_each(Journal::discard);
            return ExitCode::from(if error.kind() == ErrorKind::NotFound {
                NOT_FOUND
            } else {
                NOT_RUNNABLE
            });
        }
    };
    signals.start_relaying();

    let job = identify(pid);
    let recorder = journal.map(|journal| journal.start(job));
    let relays = streams.zip(recorder.as_ref()).map(|(streams, it)| streams.relay(it.log()));
    let exit = await_exit(job, &mut signals, relays.as_ref());
    drop(claim);
    let passed_on = relays.map_or(Ok(()), |it| it.finish(&mut || signals.is_told_to_end()));
    if let Some(Err(error)) = recorder.map(|recorder| recorder.finish(&exit)) {
        options.say(&format!("the job's log or record is not whole: {error}"));
    }
    if let Err(error) = passed_on {
        options.say(&format!("some of the job's output could not be written: {error}"));
        // The job would have had this error itself, so what follows it must not go ahead.
        if exit.code == Some(0) {
            return ExitCode::from(OWN_FAULT);
        }
    }
    exit.signal.map_or(ExitCode::from(exit.code() as u8), signals::die_of)
}

/// `ends` are the job's stdout and stderr, unless it is to have ours. Returns its pid.
fn spawn(
    argv: &[OsString],
    variables: &[(String, String)],
    ends: Option<[OwnedFd; 2]>,
) -> io::Result<u32> {
    let start = |argv: &[OsString]| {
        let (program, arguments) = argv.split_first().ok_or(ErrorKind::NotFound)?;
        let mut command = Command::new(program);
        command.args(arguments).envs(variables.iter().map(|(name, value)| (name, value)));
        if let Some([stdout, stderr]) = &ends {
            command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        }
        Ok(command.spawn()?.id())
    };
    start(argv).or_else(|error: io::Error| match Errno::from_io_error(&error) {
        // A shell runs a script that has no `#!` line.
        Some(Errno::NOEXEC) => {
            start(&[&["sh", "-c", r#"exec "$0" "$@""#].map(Into::into), argv].concat())
        }
        _ => Err(error),
    })
}

fn await_exit(job: ProcessId, signals: &mut Signals, relays: Option<&Relays>) -> Exit {
    let mut shell = ShellWatch::new(job.pid);
    let mut oom = OomWatch::new(job.pid, oom_kills(&read_text), &read_text);
    let (pid, mut is_stopped) = (Pid::from_raw(job.pid.cast_signed()), false);
    let mut last_refresh = Instant::now();
    loop {
        let next_look = shell.look().unwrap_or(OOM_PERIOD).min(OOM_PERIOD);
        let changes = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
        // Other children are waited for too: whatever read the GPUs has left some.
        while let Ok(Some((child, status))) = wait(changes) {
            match Some(child) == pid {
                true if status.exited() || status.signaled() => {
                    let exit = Exit::from_wait_status(job, status.as_raw().cast_unsigned(), now());
                    return Exit {
                        oom_kill: exit.code != Some(0) && oom.has_risen(&read_text),
                        of_shell: shell.was_mostly_one(),
                        ..exit
                    };
                }
                true => is_stopped = status.stopped(),
                false => {}
            }
        }
        // The shell sees only this process, so it must stop when the job has.
        let should_stop = is_stopped && signals.is_told_to_stop();
        if signals.wait(if should_stop { SETTLING } else { next_look }) {
            let has_new_size = relays.is_some_and(Relays::resize);
            pid.into_iter().for_each(|pid| signals.relay(pid, has_new_size));
        } else if should_stop {
            signals.stop();
        } else if last_refresh.elapsed() >= OOM_PERIOD {
            // Any more often, and a kill would be forgotten before the job has died of it.
            last_refresh = Instant::now();
            oom.refresh(oom_kills(&read_text), &read_text);
        }
    }
}
