//! Fetches what each tool's answer is made from.

use anyhow::{Context, Result, anyhow, bail};
use futures_util::TryStreamExt;
use gpuwatch_proto::{
    ExplainRunRequest, FindFreeGpusRequest, FollowLogRequest, GetCallerRequest, GetFleetRequest,
    GetFleetResponse, WatchFleetRequest, watch_fleet_response::Change,
};
use gpuwatch_server::names::Selector;
use rmcp::{RoleServer, service::RequestContext};

use super::{
    fetching::{promptly, snapshot_of},
    text::{self, HostSnapshot, LogTail, RunFilter},
    tools::{FindFreeGpus, ListRuns, RemoteGpu, RunCurves, TailLog, ToolCall, WhyRun},
    waiting::wait_run,
};
use crate::client::{
    LastingClient, WaitFor,
    curves::{fetch, look_up},
};

const TAIL_BYTES: u64 = 128 << 10;
const SEARCHED_BYTES: u64 = 1 << 20;

pub async fn answer(
    client: &LastingClient,
    call: ToolCall,
    context: &RequestContext<RoleServer>,
) -> Result<String> {
    match call {
        ToolCall::RemoteGpu(call) => promptly(remote_gpu(client, call)).await,
        ToolCall::FindFreeGpus(call) => promptly(find_free_gpus(client, call)).await,
        ToolCall::ListRuns(call) => promptly(list_runs(client, call)).await,
        ToolCall::RunCurves(call) => promptly(run_curves(client, call)).await,
        ToolCall::WhyRun(call) => promptly(why_run(client, call)).await,
        ToolCall::TailLog(call) => promptly(tail_log(client, call)).await,
        ToolCall::WaitRun(call) => wait_run(client, call, context).await,
    }
}

async fn remote_gpu(client: &LastingClient, call: RemoteGpu) -> Result<String> {
    let (selectors, hosts) = selected(&call.host)?;
    let mut fleet = client.fleet(WaitFor::Readings, &selectors).await?;
    let GetFleetResponse { hosts, summary, time, .. } =
        fleet.get_fleet(GetFleetRequest { hosts, refresh: false }).await?.into_inner();
    let snapshot = HostSnapshot { hosts, now: time };
    Ok(text::gpus(&snapshot, &summary.unwrap_or_default(), call.max_tokens.budget()))
}

async fn find_free_gpus(client: &LastingClient, call: FindFreeGpus) -> Result<String> {
    let (selectors, hosts) = selected(&call.host)?;
    let mut fleet = client.fleet(WaitFor::Readings, &selectors).await?;
    let wanted = FindFreeGpusRequest {
        hosts: hosts.clone(),
        count: call.count,
        memory_bytes: (call.memory_gb * 1e9) as u64,
        model: call.model,
        idle_seconds: call.idle_seconds.into(),
        ..FindFreeGpusRequest::default()
    };
    let found = fleet.find_free_gpus(wanted.clone()).await?.into_inner();
    let seen = fleet.get_fleet(GetFleetRequest { hosts, refresh: false }).await?.into_inner();
    Ok(text::free(&HostSnapshot { hosts: seen.hosts, now: seen.time }, &wanted, &found))
}

async fn list_runs(client: &LastingClient, call: ListRuns) -> Result<String> {
    let (selectors, hosts) = selected(&call.host)?;
    let mut fleet = client.fleet(WaitFor::Logs, &selectors).await?;
    let me = fleet.get_caller(GetCallerRequest {}).await?.into_inner().user;
    // A snapshot has the hosts and the runs as of one moment.
    let request = WatchFleetRequest { hosts, brief: true, ..WatchFleetRequest::default() };
    let first = fleet.watch_fleet(request).await?.into_inner().message().await?.unwrap_or_default();
    let Some(Change::Snapshot(all)) = first.change else {
        bail!("the server sent no snapshot. It may be shutting down");
    };
    let user = Some(call.user).filter(|user| !user.is_empty());
    let filter = RunFilter { user, state: call.state.wanted(), me };
    let snapshot = HostSnapshot { hosts: all.hosts, now: first.time };
    Ok(text::runs(&snapshot, &all.runs, &filter, call.max_tokens.budget()))
}

async fn run_curves(client: &LastingClient, call: RunCurves) -> Result<String> {
    let mut fleet = client.fleet(WaitFor::Logs, &[]).await?;
    let (run, budget) = (look_up(&mut fleet, &call.run.0).await?, call.max_tokens.budget());
    let names = text::choose_curves(&run, &call.names, budget);
    // Every stored point, since thinning favours the extremes and would bend the trend.
    let curves: Vec<_> = fetch(fleet.clone(), &run, names, 0).try_collect().await?;
    Ok(text::curves(&snapshot_of(&mut fleet, &run).await?, &run, &curves, budget))
}

async fn why_run(client: &LastingClient, call: WhyRun) -> Result<String> {
    let mut fleet = client.fleet(WaitFor::Logs, &[]).await?;
    let explanation = fleet.explain_run(ExplainRunRequest { run: call.run.0 }).await?.into_inner();
    let run = explanation.run.as_ref().context("the server sent no run")?;
    Ok(text::why(&snapshot_of(&mut fleet, run).await?, &explanation, call.max_tokens.budget()))
}

async fn tail_log(client: &LastingClient, call: TailLog) -> Result<String> {
    let mut fleet = client.fleet(WaitFor::Logs, &[]).await?;
    let run = look_up(&mut fleet, &call.run.0).await?;
    let request = FollowLogRequest {
        run: run.id.clone(),
        log: call.log,
        last_bytes: Some(if call.contains.is_empty() { TAIL_BYTES } else { SEARCHED_BYTES }),
        stop_at_end: true,
        ..FollowLogRequest::default()
    };
    let (log, lines, containing) = (call.log, call.lines as usize, call.contains);
    let mut tail = LogTail { log, lines, containing, ..LogTail::default() };
    let mut pieces = fleet.follow_log(request).await?.into_inner();
    while let Some(piece) = pieces.message().await? {
        tail.is_partial |= tail.text.is_empty() && piece.offset != Some(0);
        tail.saved_because = piece.saved_because;
        tail.text += &piece.text;
    }
    Ok(text::log(&snapshot_of(&mut fleet, &run).await?, &run, &tail, call.max_tokens.budget()))
}

/// A `host` argument, parsed and as the API takes it.
fn selected(host: &str) -> Result<(Vec<Selector>, Vec<String>)> {
    let names = Vec::from_iter(host.split_whitespace().map(String::from));
    let selectors = names.iter().map(|name| name.parse().map_err(|why: String| anyhow!(why)));
    Ok((selectors.collect::<Result<_>>()?, names))
}
