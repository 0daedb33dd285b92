//! A simulated fleet that feeds a real aggregator, by the protocol of push agents.
//!
//! The [`model`] says what each host is doing at any time, its [`agent`] reports that, and
//! [`server`] keeps the aggregator, which cannot tell them from real ones.

mod agent;
mod ending;
mod model;
mod server;

use std::{
    convert::Infallible,
    env,
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::{Parser, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::time::{sleep, timeout};

use self::{
    agent::{Agent, Roll},
    server::Aggregator,
};

/// For the next host to have reported.
const PATIENCE: Duration = Duration::from_secs(120);
/// Long enough for a dashboard to show that the server has gone.
const RESTART_AFTER: Duration = Duration::from_secs(2);

/// Try gpuwatch with no GPUs: start a real server, and feed it simulated hosts
///
/// The server has temporary settings and state, which are deleted at the end. If it is stopped, it
/// is started again. In a fleet of 8 hosts or more, a few things are amiss.
#[derive(Parser)]
#[command(
    name = "simulate",
    bin_name = "tests/simulate",
    after_help = "\
Examples:
  tests/simulate                          8 hosts. Open the link that it prints
  tests/simulate --hosts 1                One host, where all is well
  tests/simulate --hosts 200 --listen 127.0.0.1:7610
  GPUWATCH_AGGREGATOR=target/release/aggregator tests/simulate --json"
)]
struct Options {
    /// How many hosts, up to 9999
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..=9999))]
    hosts: u16,
    /// The benchmark's load: every host has 8 GPUs, and two jobs that log three values a second
    #[arg(long)]
    busy: bool,
    /// Print one line of JSON when every host has reported. If stdin is a pipe, end when it does
    #[arg(long)]
    json: bool,
    /// Where to serve. Port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// The same seed gives the same hosts and jobs
    #[arg(long, value_name = "S", default_value_t = 1)]
    seed: u64,
}

#[tokio::main(flavor = "local")]
async fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()).await else { return ExitCode::SUCCESS };
    if error.downcast_ref().is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    note(&format!("error: {error:#}"));
    ExitCode::FAILURE
}

async fn run(options: &Options) -> Result<()> {
    let ending = ending::ending(options.json)?;
    // Each host is a socket. If there are too few even so, a host that fails to call says that.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let program = match env::var_os("GPUWATCH_AGGREGATOR").filter(|it| !it.is_empty()) {
        Some(named) => PathBuf::from(named),
        None => env::current_exe()?.with_file_name("aggregator"),
    };
    let mut aggregator = Aggregator::new(&program)?;
    let outcome = tokio::select! {
        // Ctrl-C reaches the aggregator too, and that is no failure.
        biased;
        () = ending => Ok(()),
        Err(error) = simulate(options, &mut aggregator) => Err(error),
    };
    outcome.and(aggregator.remove().await)
}

async fn simulate(options: &Options, aggregator: &mut Aggregator) -> Result<Infallible> {
    let count = usize::from(options.hosts);
    let bar = ProgressBar::new(count as u64).with_style(ProgressStyle::with_template(
        "Starting simulated hosts {wide_bar} {pos}/{len}",
    )?);
    bar.tick();
    let fleet = if options.busy { model::busy_fleet } else { model::fleet };
    let hosts = fleet(count, options.seed, agent::now());
    let tokens = aggregator.enrol(&hosts).await?;
    let (url, pid) = aggregator.serve(&options.listen.to_string()).await?;
    let address = url.rsplit('/').next().unwrap_or_default();

    let roll = Arc::new(Roll::default());
    let past = past_seconds(count);
    for host in hosts {
        let token = tokens.get(&host.name).context("`join-token` left a host out")?;
        tokio::task::spawn_local(
            Agent::new(host, token.credentials(address.into())?, past, roll.clone()).run(),
        );
    }
    tokio::select! {
        heard = await_reports(&roll, count, &bar) => heard?,
        how = aggregator.ended() => bail!("the server ended as the hosts were starting ({})", how?),
    }
    bar.finish_and_clear();
    writeln!(io::stdout(), "{}", announcement(options, aggregator, (&url, pid))?)?;

    loop {
        let how = aggregator.ended().await?;
        sleep(RESTART_AFTER).await;
        note(&format!("The server ended ({how}), so it is being started again"));
        aggregator.serve(address).await?;
    }
}

/// How much history each host gets, which is much of what starting costs.
fn past_seconds(hosts: usize) -> f64 {
    match hosts {
        ..=8 => 1800.0,
        9..=64 => 120.0,
        65..=999 => 20.0,
        _ => 5.0,
    }
}

async fn await_reports(roll: &Roll, count: usize, bar: &ProgressBar) -> Result<()> {
    let mut progress = roll.progress.subscribe();
    while progress.borrow().heard < count {
        if timeout(PATIENCE, progress.changed()).await.is_err() {
            let why = progress.borrow().error.clone();
            bail!(
                "not every host has reported: {}",
                why.as_deref().unwrap_or("the server is silent")
            );
        }
        bar.set_position(progress.borrow().heard as u64);
    }
    Ok(())
}

fn announcement(
    options: &Options,
    aggregator: &Aggregator,
    (url, pid): (&str, u32),
) -> Result<String> {
    let (token, state_dir, config_home) =
        (aggregator.token()?, aggregator.state_dir(), aggregator.config_home());
    let link = format!("{url}/?token={token}");
    if options.json {
        let (state_dir, config_home) = (state_dir.to_string_lossy(), config_home.to_string_lossy());
        let line = json!({
            "url": url, "link": link, "token": token,
            "state_dir": state_dir, "config_home": config_home, "server_pid": pid,
        });
        return Ok(line.to_string());
    }
    let (state_dir, program) = (quoted(&state_dir), quoted(&aggregator.program));
    Ok(format!(
        "Dashboard: {link}\n\n\
         In another terminal:\n    \
             export GPUWATCH_STATE_DIR={state_dir}\n    \
             {program} top    # or status, runs, curves RUN, logs RUN\n\n\
         Every host and job there is simulated. Ctrl-C ends it, and deletes its state."
    ))
}

fn quoted(path: &Path) -> String {
    gpuwatch_deploy::quote(&path.to_string_lossy())
}

fn note(text: &str) {
    // Nobody may be reading.
    let _ = writeln!(io::stderr(), "{text}");
}
