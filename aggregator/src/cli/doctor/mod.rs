//! `aggregator doctor`.

mod fault;
mod report;
mod timing;

use std::{process::ExitCode, time::Instant};

use anyhow::Result;
use clap::Args;
use gpuwatch_deploy::{
    ConnectError, Remote, Shell, ShellError, Step, Transport,
    install::{self, InstallError},
};
use gpuwatch_proto::{GpuState, Host, HostSpec, Mode, Search};
use gpuwatch_server::{
    agents::AGENTS,
    engine::Engine,
    link::{recipes, start_directive},
    names::{Selector, source_of},
    push::PushServer,
    settings::Settings,
    state_dir::StateDir,
};
use gpuwatch_store::Store;

use self::{
    fault::Fault,
    report::{Check, Report},
    timing::{ROUND_TRIPS, Timing},
};
use super::common::exit_code;
use crate::{
    client::{ConnectOptions, HostResolver},
    render,
    terminal::Terminal,
};

/// Find out why a host does not work, or is slow
///
/// It makes a connection of its own, checks each step from the name to the logs, and says whether
/// the link or the host is at fault. It exits with 1 if a step fails.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator doctor gpu1
  aggregator doctor gpu1 --show-recipes | less")]
pub struct Doctor {
    /// Any that `ssh` reaches
    host: Selector,
    /// Only print the shell commands that SSH-only mode runs on this host
    #[arg(long, conflicts_with = "json")]
    show_recipes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let mut settings = Settings::load()?;
        let spec = HostResolver::new(&settings, &reach).one_to_use(&self.host)?;
        if self.show_recipes {
            render::print(&recipes::show(&start_directive(&spec, true)))?;
            return Ok(ExitCode::SUCCESS);
        }
        settings.idle_stop.0 = None;
        let (store, push_server) =
            (Store::scratch(None)?, PushServer::for_command(StateDir::locate()?));
        let engine =
            Engine::start(settings, reach.ssh_config, store, push_server, Vec::new(), Terminal)
                .await;
        let mut report = Report::new(&spec.name, !self.json);
        let remote = engine.links.reach(&spec).await;
        if let Some(mut shell) = check_login(&remote, &mut report).await
            && check_shell(&remote, &mut shell, &spec, &mut report).await
        {
            drop(shell);
            check_readings(&engine, spec, &mut report).await;
        }
        engine.links.stop_all().await;
        let is_well = report.conclude();
        if self.json {
            render::print_json(&report)?;
        }
        Ok(exit_code(is_well))
    }
}

async fn check_login(remote: &Remote, report: &mut Report) -> Option<Shell> {
    let started = Instant::now();
    let how = match remote.connect().await {
        Ok(how) => how,
        Err(error) => return report_refusal(&error, report),
    };
    let by = match (how.transport, how.reason) {
        (Some(Transport::System), Some(reason)) => format!("by running `ssh`, since {reason}"),
        (Some(_), _) => "by the built-in client".into(),
        (None, _) => "with no SSH".into(),
    };
    let by_ssh = || if how.transport.is_some() { "left to `ssh`" } else { "not needed" }.into();
    report.pass(Check::Name, if how.transport.is_some() { &how.address } else { "this machine" });
    report.pass(Check::Connection, &format!("{} ms, {by}", started.elapsed().as_millis()));
    report.pass(Check::HostKey, &how.host_key.unwrap_or_else(by_ssh));
    report.pass(Check::Login, &how.method.unwrap_or_else(by_ssh));

    let started = Instant::now();
    let shell =
        remote.shell().await.inspect_err(|error| blame(Check::Shell, error, report)).ok()?;
    match started.elapsed().as_millis() {
        time @ ..3000 => report.pass(Check::Shell, &format!("`sh` answered in {time} ms")),
        time => report.warn(
            Check::Shell,
            Fault::Host,
            &format!("`sh` took {time} ms to answer. Make the login scripts return early when they are not interactive"),
        ),
    }
    Some(shell)
}

fn report_refusal(error: &ConnectError, report: &mut Report) -> Option<Shell> {
    for (step, check, fault, passed) in [
        (Step::Name, Check::Name, Fault::Settings, "it is known"),
        (Step::Connection, Check::Connection, Fault::Link, "an SSH server answers"),
        (Step::HostKey, Check::HostKey, Fault::Settings, "it is trusted"),
        (Step::Login, Check::Login, Fault::Settings, ""),
    ] {
        if step < error.step() {
            report.pass(check, passed);
        } else if step == error.step() {
            let fault = match error {
                // The link carried the host's answer.
                ConnectError::Unreachable { cause, .. } if cause.contains("refused") => Fault::Host,
                ConnectError::ChangedKey { .. } | ConnectError::RevokedKey { .. } => Fault::Host,
                ConnectError::Protocol(_) | ConnectError::Hung { .. } => Fault::Host,
                _ => fault,
            };
            report.fail(check, fault, &error.to_string());
        }
    }
    None
}

/// Returns whether the shell lasted.
async fn check_shell(
    remote: &Remote,
    shell: &mut Shell,
    spec: &HostSpec,
    report: &mut Report,
) -> bool {
    let timing = match Timing::measure(shell).await {
        Ok(timing) => timing,
        Err((done, error)) => {
            let problem = format!("only {done} of {ROUND_TRIPS} came back: {error}");
            let fault = if remote.check().await { Fault::Host } else { Fault::Link };
            report.fail(Check::RoundTrips, fault, &problem);
            return false;
        }
    };
    match timing.trouble() {
        Some((fault, advice)) => {
            report.warn(Check::RoundTrips, fault, &format!("{timing}. {advice}"))
        }
        None => report.pass(Check::RoundTrips, &timing.to_string()),
    }
    report.round_trips = Some(timing);

    if spec.ssh_only {
        report.skip(Check::ExecPermission, "ssh_only is set, so nothing is written to the host");
        return true;
    }
    match install::install(shell, &AGENTS, |_, _| {}).await {
        Ok(agent) => report.pass(Check::ExecPermission, &format!("{} runs", agent.path)),
        Err(InstallError::Refused(why)) => report.warn(
            Check::ExecPermission,
            Fault::Host,
            &format!("{why}. SSH-only mode is used instead, and needs nothing from you"),
        ),
        Err(InstallError::Shell(error)) => {
            blame(Check::ExecPermission, &error, report);
            return false;
        }
    }
    true
}

async fn check_readings(engine: &Engine, spec: HostSpec, report: &mut Report) {
    let name = source_of(&spec).host;
    // A push agent reports only to the server, so an attached one stands in for it.
    engine.links.change(vec![HostSpec { push: None, ..spec }], &[]).await;
    let is_busy = |host: &Host| crate::client::is_connecting(host) || host.backfilling;
    let hosts = engine.fleet.wait_while(vec![name.clone()], is_busy).await;
    let host = hosts.ok().and_then(|mut hosts| hosts.pop()).unwrap_or_default();
    match host.mode() {
        _ if !host.online => return report.fail(Check::Agent, Fault::Host, host.error()),
        Mode::Ssh => report.skip(Check::Agent, &format!("SSH-only mode: {}", host.mode_reason())),
        _ => report.pass(Check::Agent, "it sends readings"),
    }
    check_gpus(&host, report);
    let searches = engine.fleet.ask(move |state| state.searches(&name)).await;
    check_logs(&searches.ok().flatten().unwrap_or_default(), report);
}

fn check_gpus(host: &Host, report: &mut Report) {
    let broken = host.gpus.iter().filter(|gpu| gpu.state() == GpuState::Broken);
    let fault = broken.filter_map(|gpu| gpu.reading.as_ref()?.fault.as_ref()).next();
    let mut found = format!("{} by {}", count(host.gpus.len(), "GPU"), host.gpu_source());
    found.extend(host.gpu_source_reason.iter().map(|reason| format!(" ({reason})")));
    match (&host.error, fault) {
        _ if host.paused => report.skip(Check::GpuSource, host.error()),
        (Some(error), _) => report.fail(Check::GpuSource, Fault::Host, error),
        (_, Some(fault)) => {
            let problem =
                format!("{found}, and one is broken: {fault}. Tell the host's administrator");
            report.fail(Check::GpuSource, Fault::Host, &problem);
        }
        _ if host.gpus.is_empty() => report.skip(Check::GpuSource, "no GPU is read"),
        _ => report.pass(Check::GpuSource, &found),
    }
}

fn check_logs(searches: &[Search], report: &mut Report) {
    let candidates = searches.iter().flat_map(|search| &search.candidates);
    let followed = candidates.filter(|candidate| candidate.rejection.is_none()).count();
    let jobs =
        searches.iter().filter(|search| search.pid.or(search.slurm_job_id).is_some()).count();
    let found = format!("{} followed, for {}", count(followed, "log"), count(jobs, "job"));
    match searches
        .iter()
        .find_map(|search| Some((&search.subject, search.no_curve_reason.as_ref()?)))
    {
        _ if searches.is_empty() => {
            report.skip(Check::LogAccess, "no job is running, so there is no log to try")
        }
        Some((subject, why)) => {
            report.remark(Check::LogAccess, &format!("{found}. `{subject}` has no curve: {why}"))
        }
        None => report.pass(Check::LogAccess, &found),
    }
}

fn blame(check: Check, error: &ShellError, report: &mut Report) {
    let is_lost = matches!(error, ShellError::Connect(_) | ShellError::Closed(_));
    report.fail(check, if is_lost { Fault::Link } else { Fault::Host }, &error.to_string());
}

fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
