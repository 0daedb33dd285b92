//! `aggregator exec`.

mod input;
mod output;

use std::{io::ErrorKind, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use clap::Args;
use futures_util::future::join_all;
use gpuwatch_deploy::{marker, quote};
use gpuwatch_proto::{Command, InterruptRequest, exec_response::Part};
use gpuwatch_server::{
    names::Selector,
    settings::{Settings, Timeout},
};
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use self::{
    input::InputFeed,
    output::{HostOutput, Style},
};
use super::common::INTERRUPTED;
use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite, describe},
    render,
    signals::interruption,
};

/// What a shell reports for a command that a closed pipe cut short.
const CLOSED_PIPE: u8 = 141;
/// Longer than the server waits for a command to die.
const KILL_DEADLINE: Duration = Duration::from_secs(8);

/// Run a command on hosts
///
/// Its stdin, stdout, stderr and exit code pass through, on the running server's connection if
/// there is one. It is never run twice. With several hosts, each line starts with its host's name,
/// and the exit code is the highest.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator exec gpu1 -- nvidia-smi
  aggregator exec 'lab-*' -- 'df -h /scratch | tail -1'
  tar c data | aggregator exec gpu1 --timeout none -- tar x")]
pub struct Exec {
    /// Any that `ssh` reaches, or a pattern, range or @label
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<Selector>,
    /// Kill it after this long, or `none` [default: 60s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Timeout>,
    /// Collect each host's output and exit code, and print them as JSON
    #[arg(long)]
    json: bool,
    /// One argument is a line for `sh`. Several are a program and its arguments, as they stand
    #[arg(value_name = "CMD", required = true, last = true)]
    command: Vec<String>,
}

impl Exec {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let hosts = HostResolver::new(&settings, &reach).to_use(&self.hosts)?;
        let client = Client::connect(reach, Prerequisite::Control(&hosts)).await?;
        let command = Command {
            line: match &self.command[..] {
                [line] => line.clone(),
                words => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
            },
            timeout: self.timeout.unwrap_or(settings.ssh.exec_timeout).0.map(|it| it.as_secs_f64()),
            id: marker(),
            host: None,
        };
        let style = match (self.json, hosts.len()) {
            (true, _) => Style::Collected,
            (_, 1) => Style::Plain,
            _ => Style::Labelled,
        };

        let pipe_closed = Notify::new();
        let runs = hosts.iter().zip(input::share(hosts.len())).map(async |(host, feed)| {
            let mut host_output = HostOutput::new(&host.name, style);
            let command = Command { host: Some(host.clone()), ..command.clone() };
            let outcome = run_one(&client, command, feed, &mut host_output, &pipe_closed).await;
            (host_output, outcome.map_err(|error| describe(&error)))
        });
        let interrupted = interruption()?;
        let mut stopped_with = None;
        let stop = async {
            stopped_with = Some(tokio::select! {
                () = interrupted => INTERRUPTED,
                () = pipe_closed.notified() => CLOSED_PIPE,
            });
            let _ = client.control().interrupt(InterruptRequest { id: command.id.clone() }).await;
            sleep(KILL_DEADLINE).await;
        };
        let outcomes = tokio::select! {
            outcomes = join_all(runs) => outcomes,
            () = stop => Vec::new(),
        };

        let (mut highest, mut reports) = (0, Vec::new());
        for (host_output, outcome) in outcomes {
            match &outcome {
                _ if stopped_with.is_some() => {}
                Err(error) => render::complain(&format!("{}: {error}", host_output.name)),
                Ok(code @ 1..) if style == Style::Labelled => {
                    render::complain(&format!(
                        "{}: the command exited with {code}",
                        host_output.name
                    ));
                }
                Ok(_) => {}
            }
            highest = highest.max(*outcome.as_ref().unwrap_or(&1));
            reports.push(host_output.report(outcome));
        }
        if self.json {
            render::print_json(&json!({ "hosts": reports }))?;
        }
        Ok(stopped_with.unwrap_or(highest).into())
    }
}

/// Returns the command's exit code.
async fn run_one(
    client: &Client,
    command: Command,
    feed: InputFeed,
    host_output: &mut HostOutput,
    pipe_closed: &Notify,
) -> Result<u8> {
    let (requests, mut logging_in) = feed.after(command);
    let mut replies = client.control().exec(requests).await?.into_inner();
    loop {
        let reply = replies.message().await;
        let written = match reply.as_ref().map(|reply| reply.as_ref()?.part.as_ref()) {
            Ok(Some(Part::Started(_))) => {
                logging_in.take();
                Ok(())
            }
            Ok(Some(Part::Stdout(bytes))) => host_output.stdout.write(bytes).await,
            Ok(Some(Part::Stderr(bytes))) => host_output.stderr.write(bytes).await,
            _ => host_output.finish().await,
        };
        match written {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => pipe_closed.notify_one(),
            written => written.context("cannot write the command's output")?,
        }
        match reply?.context("the server stopped before the command did")?.part {
            Some(Part::ExitCode(code)) => return Ok(u8::try_from(code).unwrap_or(u8::MAX)),
            _ => continue,
        }
    }
}
