//! `aggregator wait`.

use std::{io::ErrorKind, process::ExitCode};

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::RunState;
use gpuwatch_server::settings::Timeout;

use crate::{
    client::{
        Client, ConnectOptions, Prerequisite,
        curves::look_up,
        waiting::{self, Waited},
    },
    render, why,
};

/// Block until a run ends or stalls, and say how by the exit code
///
/// It goes on waiting while the run's host, or the server, is out of reach.
#[derive(Args)]
#[command(after_help = "\
Exit codes:
  0 finished    1 error, or timed out    2 wrong usage    3 failed    4 stalled
  5 cancelled, killed, or gone with no sign either way

Examples:
  aggregator wait 3fa9 && python evaluate.py
  aggregator wait gpu1:0 --timeout 8h || aggregator why gpu1:0")]
pub struct Wait {
    /// The run's id or the start of it, its name, or HOST:GPU
    run: String,
    /// Give up after this long, such as 90s or 8h [default: none]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Timeout>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Wait {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach.clone(), Prerequisite::Run(&self.run)).await?;
        client.reached_all().await?;
        let (redial, limit) = (client.redial(reach), self.timeout.and_then(|it| it.0));
        let run = look_up(&mut client.fleet(), &self.run).await?;
        let waited =
            waiting::wait((client.fleet(), redial.as_ref()), run, limit, render::note).await?;
        let printed = match self.json {
            true => render::print_json(&waited),
            false => render::print(&(why::one_line(&waited.run) + "\n")),
        };
        if waited.timed_out {
            render::complain("timed out. The run has neither ended nor stalled");
        }
        // A closed pipe must not turn a failed run into success.
        match printed {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(exit_code(&waited).into()),
        }
    }
}

fn exit_code(waited: &Waited) -> u8 {
    match waited.run.state() {
        RunState::Finished => 0,
        RunState::Failed => 3,
        RunState::Stalled => 4,
        RunState::Ended => 5,
        RunState::Running | RunState::Unknown | RunState::Unspecified => 1,
    }
}
