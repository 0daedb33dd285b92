//! `wait_run`.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::FutureExt;
use gpuwatch_proto::ExplainRunRequest;
use rmcp::{RoleServer, model::ProgressNotificationParam, service::RequestContext};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    fetching::{promptly, snapshot_of},
    text,
    tools::WaitRun,
};
use crate::client::{LastingClient, Redial, WaitFor, curves::look_up, waiting};

const LONGEST_SECONDS: u32 = 86_400;
/// Clients that are told of progress may put off their own timeout.
const REPORT_EVERY: Duration = Duration::from_secs(5);

pub async fn wait_run(
    client: &LastingClient,
    call: WaitRun,
    context: &RequestContext<RoleServer>,
) -> Result<String> {
    let (began, seconds) = (Instant::now(), call.timeout_seconds.min(LONGEST_SECONDS));
    let limit = Duration::from_secs(seconds.into());
    let mut lease = client.fleet(WaitFor::Logs, &[]).await?;
    let run = promptly(look_up(&mut lease, &call.run.0)).await?;

    // If the server goes, the wait goes on with whatever takes its place.
    let (fleet, lease) = (lease.clone(), Arc::new(Mutex::new(lease)));
    let (client, latest) = (client.clone(), lease.clone());
    let redial: Redial = Box::new(move || {
        let (client, latest) = (client.clone(), latest.clone());
        async move {
            let mut latest = latest.lock().await;
            *latest = client.fleet(WaitFor::Logs, &[]).await?;
            Ok(latest.clone())
        }
        .boxed()
    });
    let left = limit.saturating_sub(began.elapsed());
    let waited = tokio::select! {
        waited = waiting::wait((fleet, Some(&redial)), run, Some(left), |_| {}) => waited?,
        never = report_progress(context, began, limit) => match never {},
    };

    let mut fleet = lease.lock().await;
    promptly(async {
        let snapshot = snapshot_of(&mut fleet, &waited.run).await?;
        if waited.timed_out {
            return Ok(text::still_waiting(&snapshot, &waited.run, seconds));
        }
        let explanation = fleet.explain_run(ExplainRunRequest { run: waited.run.id }).await?;
        Ok(text::why(&snapshot, explanation.get_ref(), text::Budget::DEFAULT))
    })
    .await
}

/// The seconds waited, if the client has asked for progress.
async fn report_progress(
    context: &RequestContext<RoleServer>,
    began: Instant,
    limit: Duration,
) -> Infallible {
    let Some(token) = context.meta.get_progress_token() else { return pending().await };
    loop {
        let progress = ProgressNotificationParam::new(token.clone(), began.elapsed().as_secs_f64())
            .with_total(limit.as_secs_f64())
            .with_message("Waiting for the run to end or stall");
        // If the client has gone, the call is about to be cancelled.
        let _ = context.peer.notify_progress(progress).await;
        sleep(REPORT_EVERY).await;
    }
}
