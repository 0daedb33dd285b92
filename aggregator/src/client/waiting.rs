//! Waits for a run to end or stall, through outages of its host and of the server.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use gpuwatch_proto::{Run, RunState, WatchFleetRequest, watch_fleet_response::Change};
use serde::Serialize;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::{FleetClient, Redial, curves::look_up, describe};

const REDIAL_EVERY: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Waited {
    /// As it was last seen.
    #[serde(flatten)]
    pub run: Run,
    pub timed_out: bool,
}

/// With `redial`, a server that has gone is waited for.
/// `tell` gets a sentence whenever there is a new reason why the wait may be long.
pub async fn wait(
    (fleet, redial): (FleetClient, Option<&Redial>),
    run: Run,
    limit: Option<Duration>,
    tell: impl FnMut(&str),
) -> Result<Waited> {
    let mut waiter = Waiter { run, fleet, tell, told: None };
    let timed_out = match limit {
        Some(limit) => timeout(limit, waiter.persist(redial)).await.ok().transpose()?.is_none(),
        None => waiter.persist(redial).await.map(|()| false)?,
    };
    Ok(Waited { run: waiter.run, timed_out })
}

struct Waiter<Tell> {
    fleet: FleetClient,
    run: Run,
    tell: Tell,
    told: Option<&'static str>,
}

impl<Tell: FnMut(&str)> Waiter<Tell> {
    async fn persist(&mut self, redial: Option<&Redial>) -> Result<()> {
        while !is_over(&self.run) {
            let Err(mut error) = self.follow().await else { continue };
            self.fleet = loop {
                let Some(redial) = redial.filter(|_| !is_final(&error)) else {
                    bail!("cannot wait for {}: {}", self.run.id, describe(&error));
                };
                self.say(Some("The server is out of reach. Still waiting."));
                sleep(REDIAL_EVERY).await;
                match redial().await {
                    Ok(fleet) => break fleet,
                    Err(next) => error = next,
                }
            };
        }
        Ok(())
    }

    /// Until the run is over, or is no longer where it was.
    async fn follow(&mut self) -> Result<()> {
        let host = self.run.host.clone();
        let request = WatchFleetRequest { hosts: vec![host.clone()], ..Default::default() };
        let mut changes = self.fleet.watch_fleet(request).await?.into_inner();
        while !is_over(&self.run) && self.run.host == host {
            let reply = changes.message().await?.ok_or(anyhow!("the server has stopped"))?;
            self.run = match reply.change {
                Some(Change::Run(run)) if run.id == self.run.id => run,
                Some(Change::Snapshot(_)) => look_up(&mut self.fleet, &self.run.id).await?,
                // It may have become part of another run, which its id then leads to.
                Some(Change::RunRemoved(id)) if id == self.run.id => {
                    look_up(&mut self.fleet, &self.run.id).await?
                }
                Some(Change::HostRemoved(_)) => break,
                _ => continue,
            };
            self.say(obstacle(&self.run));
        }
        Ok(())
    }

    fn say(&mut self, news: Option<&'static str>) {
        if let Some(news) = news.filter(|_| news != self.told) {
            (self.tell)(news);
        }
        self.told = news;
    }
}

fn is_over(run: &Run) -> bool {
    use RunState::*;
    matches!(run.state(), Finished | Failed | Ended | Stalled)
}

fn obstacle(run: &Run) -> Option<&'static str> {
    match (run.has_job(), run.state()) {
        (false, _) => Some("No process is known for this log, so its end cannot be seen."),
        (_, RunState::Unknown) if run.from_slurm || run.end_time.is_some() => {
            Some("Slurm has yet to say. Still waiting.")
        }
        (_, RunState::Unknown) => Some("Its host is out of contact. Still waiting."),
        _ => None,
    }
}

/// Whether the server has refused, so that asking again is of no use.
fn is_final(error: &anyhow::Error) -> bool {
    use Code::*;
    error.downcast_ref::<Status>().is_some_and(|status| {
        matches!(status.code(), Unauthenticated | PermissionDenied | NotFound | InvalidArgument)
    })
}
