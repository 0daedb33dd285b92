//! A simulated host's push agent: it joins, calls, reports, and calls again.

mod files;
mod follower;
mod sampler;

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use gpuwatch_core::packing::Packing;
use gpuwatch_proto::{CaughtUp, Credentials, Hello, Packed, Start, directive, report::Kind};
use gpuwatch_uplink::{Client, Version, tls};
use tokio::{
    net::TcpStream,
    sync::{Semaphore, mpsc, watch},
    time::{Instant, MissedTickBehavior, interval_at, sleep, timeout},
};
use tokio_stream::wrappers::ReceiverStream;

use self::{files::Files, follower::Follower, sampler::Sampler};
use crate::model::{Host, Trouble};

/// For the server to answer, or to take a report.
const PATIENCE: Duration = Duration::from_secs(60);
const REPORTS_A_BUNDLE: usize = 8;
const REDIAL_AFTER: Duration = Duration::from_millis(500);
/// How often a log that somebody is following is looked at.
const TEXT_POLL: Duration = Duration::from_millis(200);
/// More would only queue up in the server, ahead of the readings of those that have caught up.
const CATCHING_UP_AT_ONCE: usize = 3;

/// What the agents share.
pub struct Roll {
    turns: Semaphore,
    pub progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub struct Progress {
    /// How many hosts the server has had everything from.
    pub heard: usize,
    /// The latest failure of one of the others.
    pub error: Option<String>,
}

pub struct Agent {
    host: Host,
    credentials: Credentials,
    roll: Arc<Roll>,
    files: Files,
    sampler: Sampler,
    is_heard: bool,
}

struct AgentCall {
    _client: Client,
    reports: mpsc::Sender<Packed>,
    packing: Packing,
    directives: BoxStream<'static, Result<Option<directive::Kind>>>,
}

impl Default for Roll {
    fn default() -> Self {
        Self { turns: Semaphore::new(CATCHING_UP_AT_ONCE), progress: watch::Sender::default() }
    }
}

impl Agent {
    /// The host is given `past` seconds of history.
    pub fn new(host: Host, credentials: Credentials, past: f64, roll: Arc<Roll>) -> Self {
        let (files, sampler) = (Files::default(), Sampler::new(past));
        Self { host, credentials, roll, files, sampler, is_heard: false }
    }

    /// Returns only if the host is one that goes offline.
    pub async fn run(mut self) {
        while let Err(error) = self.report().await {
            if !self.is_heard {
                let error = format!("{}: {error:#}", self.host.name);
                self.roll.progress.send_if_modified(|progress| {
                    progress.error = Some(error);
                    false
                });
            }
            sleep(REDIAL_AFTER).await;
        }
    }

    async fn report(&mut self) -> Result<()> {
        let Self { host, credentials, roll, files, sampler, is_heard } = self;
        let turn = roll.turns.acquire().await?;
        let (mut call, start) = timeout(PATIENCE, AgentCall::begin(host, credentials)).await??;
        let interval = Duration::try_from_secs_f64(start.interval)?;
        let mut follower = Follower::new(host, files, start);

        // The server learns of a run that has ended only by having seen it alive.
        if !*is_heard {
            call.send(follower.look(host.eve()).await).await?;
        }
        call.send(follower.look(now()).await).await?;
        sampler.rewind(*is_heard, now());
        while let Some(late) = sampler.late(host, interval.as_secs_f64(), now()) {
            call.send([late]).await?;
        }
        call.send([sampler.live(host, 0, now()), Kind::CaughtUp(CaughtUp {})]).await?;
        drop(turn);

        // Real hosts do not read in step.
        let first = Instant::now() + interval.mul_f64(0.5 + fastrand::f64());
        let (mut ticks, mut asked) = (interval_at(first, interval), 0);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    let reading = sampler.live(host, asked, now());
                    call.send([reading].into_iter().chain(follower.look(now()).await)).await?;
                }
                () = sleep(TEXT_POLL), if follower.owes_text() => {}
                directive = call.next() => match directive? {
                    Some(directive::Kind::ReadText(request)) => follower.ask(request, now()),
                    Some(directive::Kind::ReadNow(request)) => {
                        asked = request.id;
                        ticks.reset_immediately();
                    }
                    Some(directive::Kind::Certificate(new)) => credentials.certificate = new.der,
                    // Reports are taken in order, so all that came before that reading is stored.
                    Some(directive::Kind::Received(_)) => {
                        if !std::mem::replace(is_heard, true) {
                            roll.progress.send_modify(|progress| progress.heard += 1);
                        }
                        if host.trouble == Some(Trouble::Offline) {
                            return Ok(());
                        }
                    }
                    _ => {}
                }
            }
            if follower.owes_text() {
                call.send(follower.texts(now()).await).await?;
            }
        }
    }
}

impl AgentCall {
    async fn begin(host: &Host, credentials: &mut Credentials) -> Result<(Self, Start)> {
        if credentials.certificate.is_empty() {
            dial(credentials).await?.join(credentials).await?;
        }
        let mut client = dial(credentials).await?;
        let (reports, queued) = mpsc::channel(1);
        let hello = Hello { boot_id: host.boot_id(), time: now(), ..Hello::default() };
        let mut packing = Packing::default();
        reports.send(packing.pack(vec![Kind::Hello(hello)])).await?;
        let directives = client.attach(Version::OURS, ReceiverStream::new(queued).boxed()).await?;
        let directives = directives.map_ok(|directive| directive.kind).err_into().boxed();
        let mut call = Self { _client: client, reports, packing, directives };
        match call.next().await? {
            Some(directive::Kind::Start(start)) => Ok((call, start)),
            _ => bail!("the server did not say what to watch"),
        }
    }

    async fn send(&mut self, reports: impl IntoIterator<Item = Kind>) -> Result<()> {
        let mut reports = reports.into_iter().peekable();
        while reports.peek().is_some() {
            let bundle = self.packing.pack(reports.by_ref().take(REPORTS_A_BUNDLE).collect());
            timeout(PATIENCE, self.reports.send(bundle)).await??;
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<Option<directive::Kind>> {
        self.directives.next().await.context("the server hung up")?
    }
}

async fn dial(credentials: &Credentials) -> Result<Client> {
    let tcp = TcpStream::connect(&credentials.address).await?;
    tcp.set_nodelay(true)?;
    Ok(Client::over(tls::secure(Box::new(tcp), credentials).await?).await?)
}

/// In seconds since 1970.
pub fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
