//! The push agent's commands, which leave it running on this host and take it away again.

mod boot;
mod dial;
mod home;
mod process;
mod readings;
mod resident;

use std::{
    env,
    io::{self, BufRead, IsTerminal, Read},
    pin::pin,
    process::ExitCode,
};

use gpuwatch_proto::Credentials;
use gpuwatch_uplink::{JoinToken, address_of};

use self::home::Home;
use crate::{
    Outcome,
    program::{self, block_on, watch_host},
    refusal::Refusal,
    stdout::say,
};

const HELP: &str = "\
Reports this host's GPUs, load and training logs to a gpuwatch aggregator, which it dials.
It needs no root and opens no port.

Commands:
  join URL   Use the token on stdin, from `aggregator join-token`, and start.
             It replaces the agent that this account had on this host
               --at-boot      Start it at boot too, by a systemd user unit or crontab
               --keep-trying  Start a first one even if the aggregator is out of reach
               --foreground   Do not detach, for a supervisor of your own
  start      Start it again, as after a reboot. This takes --foreground too
  stop       Stop it until the next `start`
  leave      Stop it, and delete its key and files
  run        Start a job, and record how it ends: see `run --help`

Example:
  echo TOKEN | ./gpuwatch-push join https://lab:7610 --at-boot

Options: --help, --version";

/// What the GPU sources need of a login's environment.
const KEPT_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];
const TAG: &str = "--tag=";
const MAX_TOKEN_BYTES: u64 = 4096;

struct Command<'a> {
    verb: Verb<'a>,
    at_boot: bool,
    keep_trying: bool,
    foreground: bool,
    /// `deploy-agent` gives it to `join`, and `remove` to `leave`.
    tag: Option<&'a str>,
}

enum Verb<'a> {
    Join(&'a str),
    Start,
    Stop,
    Leave,
    /// What `start` runs.
    Reside,
}

pub fn main() -> ExitCode {
    program::run("gpuwatch-push", HELP, |arguments| Some(Command::parse(arguments)?.run()))
}

impl<'a> Command<'a> {
    /// A parser from a library would be a twentieth of the agent.
    fn parse(arguments: &[&'a str]) -> Option<Self> {
        let (mut flags, words): (Vec<&str>, Vec<&str>) =
            arguments.iter().partition(|argument| argument.starts_with('-'));
        let verb = match words[..] {
            ["join", url] => Verb::Join(url),
            ["start"] => Verb::Start,
            ["stop"] => Verb::Stop,
            ["leave"] => Verb::Leave,
            [process::RESIDE] => Verb::Reside,
            _ => return None,
        };
        let tag = flags.extract_if(.., |it| it.starts_with(TAG)).last();
        let mut take = |name: &str| flags.extract_if(.., |it| *it == name).count() > 0;
        let is_join = matches!(verb, Verb::Join(_));
        let command = Self {
            at_boot: is_join && take("--at-boot"),
            keep_trying: is_join && take("--keep-trying"),
            foreground: take(process::FOREGROUND),
            tag: tag.and_then(|tag| tag.strip_prefix(TAG)),
            verb,
        };
        flags.is_empty().then_some(command)
    }

    /// Returns what to tell the user.
    fn run(self) -> Outcome<String> {
        match (&self.verb, Home::find()) {
            (Verb::Join(url), home) => {
                let token = read_token()?;
                self.join(token.credentials(address_of(url)?)?, home.map_or_else(Home::create, Ok)?)
            }
            (Verb::Start, Some(home)) => self.start(&home),
            (Verb::Stop, Some(home)) => process::stop(&home).map(|()| "The agent is stopped.".into()),
            (Verb::Leave, Some(home)) => self.leave(&home),
            (Verb::Reside, Some(home)) => {
                let _running = process::claim(&home, self.foreground)?;
                watch_host(pin!(resident::run(&home)))
            }
            (Verb::Stop | Verb::Leave, None) => Ok("This account has no push agent here.".into()),
            (_, None) => Err("no agent has joined from this account and host. `aggregator join-token NAME` prints the command for that".into()),
        }
    }

    /// Until the aggregator has taken the token, an earlier agent is left as it is.
    fn join(&self, mut credentials: Credentials, home: Home) -> Outcome<String> {
        let changing = home.lock_for_change()?;
        let earlier = home.credentials().ok();
        let variable = |name| Some(format!("{name}={}", env::var(name).ok()?));
        credentials.environment = KEPT_VARIABLES.into_iter().filter_map(variable).collect();
        credentials.tag = self.tag.unwrap_or_default().into();
        // Saved first, so that a full disk is found before the token is spent.
        let may_wait =
            self.keep_trying && earlier.as_ref().is_none_or(|it| it.certificate.is_empty());
        let prepared = home.stage(&credentials).and_then(|()| {
            match block_on(pin!(dial::join(&mut credentials))) {
                Err(error) if may_wait && !error.downcast_ref().is_some_and(Refusal::is_final) => {
                    Ok(())
                }
                joined => joined,
            }
        });
        if let Err(error) = prepared {
            home.unstage(earlier.is_none());
            return Err(error);
        }
        process::stop(&home)?;
        home.commit(&credentials)?;
        if let Some(other) = earlier.filter(|it| it.aggregator_key != credentials.aggregator_key) {
            say(&format!("It replaces an agent of another aggregator, at {}.", other.address));
        }
        boot::forget(&home);
        if self.at_boot {
            say(&match boot::arrange(&home) {
                Ok(how) => format!("It will be started at boot by {how}."),
                Err(why) => format!("It will not survive a reboot: {why}."),
            });
        }
        drop(changing);
        self.start(&home)
    }

    fn start(&self, home: &Home) -> Outcome<String> {
        if process::is_running(home) {
            return Ok("The agent is already running.".into());
        }
        if self.foreground || !boot::start_unit(home) {
            process::start(home, self.foreground)?;
        }
        Ok(format!("The agent is running, and logs to {}.", home.log().display()))
    }

    fn leave(&self, home: &Home) -> Outcome<String> {
        // The agent may have been revoked, and be deleting the directory itself.
        let _changing = home
            .lock_for_change()
            .map(Some)
            .or_else(|error| Home::find().map_or(Ok(None), |_| Err(error)))?;
        if self.tag.is_some_and(|tag| home.credentials().is_ok_and(|it| it.tag != tag)) {
            return Ok("Another agent has taken its place, and is left alone.".into());
        }
        process::stop(home)?;
        boot::forget(home);
        home.delete().map(|()| "The agent is stopped, and its files are gone.".into())
    }
}

/// Not from an argument, which the host's other users could see and use first.
fn read_token() -> Outcome<JoinToken> {
    if io::stdin().is_terminal() {
        say("Paste the join token:");
    }
    let mut line = String::new();
    io::stdin().lock().take(MAX_TOKEN_BYTES).read_line(&mut line)?;
    Ok(line.parse()?)
}
