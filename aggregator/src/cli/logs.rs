//! `aggregator logs`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::FollowLogRequest;
use serde_json::json;

use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render::{self, LogCleaner},
};

/// How much of the log `--follow` starts with.
const RECENT_BYTES: u64 = 16 << 10;

/// Print a run's log, with secrets masked and control codes made harmless
///
/// If the log is gone or its host is out of contact, this prints the last lines that were saved.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator logs 3fa9 | grep -i warning
  aggregator logs gpu1:0 -f")]
pub struct Logs {
    /// The start of the run's id, its name, or HOST:GPU, as `aggregator runs` shows them
    run: String,
    /// Print the last lines, then new ones until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Which of the run's logs, from 0, as `runs --json` lists them
    #[arg(long, value_name = "N", default_value_t = 0)]
    index: u32,
    /// Print one JSON object for each piece of text, control codes included
    #[arg(long)]
    json: bool,
}

impl Logs {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach, Prerequisite::Run(&self.run)).await?;
        client.reached_all().await?;
        let request = FollowLogRequest {
            run: self.run,
            log: self.index,
            last_bytes: self.follow.then_some(RECENT_BYTES),
            stop_at_end: !self.follow,
            ..FollowLogRequest::default()
        };
        let mut pieces = client.fleet().follow_log(request).await?.into_inner();
        let mut cleaner = LogCleaner::default();
        while let Some(piece) = pieces.message().await? {
            if let Some(why) = &piece.saved_because {
                render::note(why);
            }
            if self.json {
                let saved_because = piece.saved_because;
                render::print_json(&json!({ "text": piece.text, "saved_because": saved_because }))?;
            } else {
                render::print(&cleaner.clean(&piece.text))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
