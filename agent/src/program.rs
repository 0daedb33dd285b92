//! What the two programs have in common: their manners, and their runtime.

use std::{
    env,
    io::{self, Write},
    pin::Pin,
    process::ExitCode,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{Outcome, exits, gpu, stdout::say};

/// The jobs come first.
const NICENESS: i32 = 10;
/// Enough to hold every log and every job's process at their limits. The usual 1,024 is not.
const OPEN_FILES: u64 = 2048;

/// `command` returns what to tell the user, or `None` if the arguments make no sense.
pub fn run(
    name: &'static str,
    help: &str,
    command: fn(&[&str]) -> Option<Outcome<String>>,
) -> ExitCode {
    // What follows `run` is the job's, even `--help`.
    let mut words = env::args_os().skip(1);
    if words.next().is_some_and(|word| word == "run") {
        return crate::run::main(name, words);
    }
    let arguments: Vec<String> = env::args_os().map(|it| it.to_string_lossy().into()).collect();
    let arguments: Vec<&str> = arguments.iter().skip(1).map(String::as_str).collect();
    let outcome = match arguments[..] {
        _ if arguments.contains(&"--help") || arguments.contains(&"-h") => Some(Ok(help.into())),
        ["--version"] => Some(Ok(format!("{name} {}", env!("CARGO_PKG_VERSION")))),
        _ => command(&arguments),
    };
    let (complaint, code) = match outcome {
        Some(Ok(text)) => {
            text.lines().for_each(say);
            return ExitCode::SUCCESS;
        }
        Some(Err(error)) => (format!("{name}: {error}"), 1),
        None => (help.into(), 2),
    };
    let _ = writeln!(io::stderr(), "{complaint}");
    ExitCode::from(code)
}

/// Runs the connection of an agent that is here to watch. There is nothing to say afterwards.
pub fn watch_host(work: Pin<&mut dyn Future<Output = Outcome>>) -> Outcome<String> {
    exits::start()?;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|it| it.max(OPEN_FILES).min(maximum.unwrap_or(u64::MAX)));
    // Failing at either of these is no reason to stop.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    let _ = rustix::process::nice(NICENESS);
    let ended = block_on(work);
    gpu::end_calls();
    ended.map(|()| String::new())
}

pub fn block_on(work: Pin<&mut dyn Future<Output = Outcome>>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(work);
    runtime.shutdown_background();
    ended
}
