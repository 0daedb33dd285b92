//! One task for each login, which keeps its reports flowing: from the agent if it
//! can run there, and from the recipes if not.

mod agent;
mod audience;
mod following;
mod gpu_reader;
mod host_clock;
mod late;
mod limits;
mod mode;
mod pushed;
pub mod recipes;
mod requests;
mod sink;
mod slurm;
mod task;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use gpuwatch_deploy::{Pool, Remote, Target, install};
use gpuwatch_model::{Enrolment, Event, HostLogin};
use gpuwatch_proto::{CurveRules, HostSpec, LogText, Mode, ReadText, RemoveResponse};
use tokio::{
    sync::{Mutex, watch},
    task::JoinHandle,
};

use self::{
    following::FollowerCounts,
    gpu_reader::GpuReaderRole,
    requests::{Refreshes, RequestSender},
    task::Task,
};
use crate::{
    fleet::Fleet,
    names::source_of,
    push::PushServer,
    settings::{self, Settings},
};

pub use self::{
    audience::{WatcherGuard, Watchers},
    following::FollowGuard,
    requests::{Inbox, Urgency},
    sink::{SessionError, Sink, Stage},
    task::start_directive,
};

pub type Stages = watch::Receiver<Stage>;

#[derive(Clone)]
pub struct Links(Arc<Shared>);

/// What every link is given.
pub struct LinkContext {
    pub curve_rules: CurveRules,
    /// How long a host whose agent cannot run is read with recipes, before another try.
    pub agent_retry: Duration,
    /// For the hosts that name none of their own.
    pub ssh_config: Option<PathBuf>,
    pub pool: Pool,
    pub fleet: Fleet,
    /// They are a command's own, with no server.
    pub is_scratch: bool,
    pub audience: Watchers,
    pub push_server: PushServer,
}

struct Shared {
    around: LinkContext,
    /// By login.
    /// A map leaves half its room empty, so each is boxed.
    running: Mutex<BTreeMap<String, Box<Running>>>,
    /// The agent's and the recipes', for the hosts that name none of their own.
    intervals: Mutex<(Duration, Duration)>,
    following: FollowerCounts,
}

struct Running {
    spec: HostSpec,
    source: HostLogin,
    remote: Remote,
    reader_role: GpuReaderRole,
    task: JoinHandle<()>,
    requests: RequestSender,
}

impl Links {
    pub fn new(around: LinkContext, settings: &Settings) -> Self {
        let intervals = Mutex::new((settings.interval.0, settings.ssh_interval.0));
        Self(Arc::new(Shared {
            around,
            running: Mutex::default(),
            intervals,
            following: FollowerCounts::default(),
        }))
    }

    /// The links that this concerns start again, from their cursors.
    pub async fn set_intervals(&self, agent: Duration, ssh: Duration) {
        *self.0.intervals.lock().await = (agent, ssh);
        let specs = self.specs().await.into_iter().filter(|spec| spec.interval.is_none());
        self.change(specs.collect(), &[]).await;
    }

    /// Watches these logins afresh, and stops watching the `removed`.
    pub async fn change(&self, mut specs: Vec<HostSpec>, removed: &[String]) -> Vec<Stages> {
        let LinkContext { fleet, .. } = &self.0.around;
        let mut running = self.0.running.lock().await;
        let (asked_for, mut deserted) = (specs.len(), BTreeSet::new());
        for login in removed.iter().chain(specs.iter().map(|spec| &spec.name)) {
            let Some(source) = end(running.remove(login)).await else { continue };
            if !specs.iter().any(|spec| source_of(spec) == source) {
                fleet.tell(&source, Event::Removed).await;
                deserted.insert(source.host);
            }
        }
        // Those that stay on such a host start again, to take over what the other was reading.
        let staying: Vec<_> =
            running.extract_if(.., |_, it| deserted.contains(&it.source.host)).collect();
        for (_, link) in staying {
            specs.push(link.spec.clone());
            end(Some(link)).await;
        }

        let sources: Vec<HostLogin> = running
            .values()
            .map(|link| link.source.clone())
            .chain(specs.iter().map(source_of))
            .collect();
        fleet.enrol(sources).await;
        let mut stages = Vec::new();
        for spec in specs {
            let host = source_of(&spec).host;
            let fellow = running.values().find(|link| link.source.host == host);
            let (link, its_stages) =
                self.spawn(spec, fellow.map(|it| it.reader_role.clone())).await;
            running.insert(link.source.login.clone(), Box::new(link));
            stages.push(its_stages);
        }
        stages.truncate(asked_for);
        stages
    }

    /// Stops watching these logins, and closes their connections for good.
    pub async fn retire(&self, logins: &[String]) {
        let running = self.0.running.lock().await;
        let links = logins.iter().filter_map(|login| running.get(login));
        let remotes: Vec<Remote> = links.map(|link| link.remote.clone()).collect();
        drop(running);
        self.change(Vec::new(), logins).await;
        remotes.iter().for_each(Remote::retire);
    }

    /// Closes every connection, which ends the agents.
    pub async fn stop_all(&self) {
        for (_, link) in std::mem::take(&mut *self.0.running.lock().await) {
            end(Some(link)).await;
        }
        self.0.around.pool.close_all();
    }

    /// How each login is being watched.
    pub async fn specs(&self) -> Vec<HostSpec> {
        self.0.running.lock().await.values().map(|link| link.spec.clone()).collect()
    }

    /// The way to a login, watched or not, for something that a person has asked for.
    pub async fn reach(&self, spec: &HostSpec) -> Remote {
        let watched = self.0.running.lock().await.get(&spec.name).map(|link| link.spec.clone());
        self.remote(watched.as_ref().filter(|it| it.local).unwrap_or(spec)).insisting().await
    }

    /// Stops watching a login, deletes the agent's files there, and closes its connections.
    pub async fn remove(&self, spec: &HostSpec) -> anyhow::Result<RemoveResponse> {
        let (push_server, remote) = (&self.0.around.push_server, self.reach(spec).await);
        let watched = self.0.running.lock().await.get(&spec.name).map(|link| link.remote.clone());
        self.change(Vec::new(), std::slice::from_ref(&spec.name)).await;
        let clean = async {
            let is_ours = push_server.knows(&spec.name);
            anyhow::ensure!(
                is_ours || spec.push.is_none(),
                "its push agent has no certificate from this server. Go to the one that it joined"
            );
            push_server.revoke(&spec.name)?;
            // Push mode is for hosts that SSH may not reach, so that is no failure.
            if spec.joined || is_ours && push_server.dismiss(&remote, &spec.name).await.is_err() {
                return Ok(RemoveResponse { agent_is_left: true });
            }
            install::uninstall(&remote).await?;
            Ok(RemoveResponse { agent_is_left: false })
        };
        let cleaned = clean.await;
        watched.iter().chain([&remote]).for_each(Remote::retire);
        cleaned
    }

    /// A piece of a log, from the `login` that follows it. `None` if its host does not answer.
    pub async fn read_text(
        &self,
        host: &str,
        login: Option<&str>,
        request: ReadText,
        urgency: Urgency,
    ) -> Option<LogText> {
        let running = self.0.running.lock().await;
        let is_there = |link: &&Running| link.source.host == host;
        let link = match login {
            Some(login) => running.get(login).map(Box::as_ref).filter(is_there),
            None => running.values().map(Box::as_ref).find(is_there),
        };
        let outbox = link?.requests.clone();
        drop(running);
        outbox.ask(request, urgency).await
    }

    /// Has these logs, each after its host, read as they are written.
    pub fn follow(&self, logs: Vec<(String, String)>) -> FollowGuard {
        self.0.following.add(logs)
    }

    /// Has these hosts, or all, take a reading now.
    pub async fn refresh(&self, hosts: &[String]) {
        let outboxes = self.outboxes(|it| hosts.is_empty() || hosts.contains(&it.host)).await;
        join_all(outboxes.iter().map(RequestSender::refresh)).await;
    }

    async fn outboxes(&self, is_wanted: impl Fn(&HostLogin) -> bool) -> Vec<RequestSender> {
        let running = self.0.running.lock().await;
        running.values().filter(|it| is_wanted(&it.source)).map(|it| it.requests.clone()).collect()
    }

    async fn spawn(&self, spec: HostSpec, reader_role: Option<GpuReaderRole>) -> (Running, Stages) {
        let LinkContext {
            curve_rules, agent_retry, fleet, is_scratch, audience, push_server, ..
        } = &self.0.around;
        let (source, reader_role) = (source_of(&spec), reader_role.unwrap_or_default());
        let mode = match spec {
            HostSpec { push: Some(_), .. } => Mode::Push,
            HostSpec { ssh_only: true, .. } => Mode::Ssh,
            _ => Mode::Agent,
        };
        let enrolment = Enrolment { mode, labels: spec.labels.clone(), paused: spec.paused };
        fleet.tell(&source, Event::Added(enrolment)).await;

        let (stage, stages) = watch::channel(Stage::Doing("connecting".into()));
        let refreshes = Refreshes::default();
        let (requests, inbox) = requests::channel(&refreshes, self.0.following.on(&source.host));
        let own_interval = spec.interval.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let (agent_interval, ssh_interval) = *self.0.intervals.lock().await;
        let remote = self.remote(&spec);
        // A future keeps room for two copies of what is moved into it.
        let task = Box::new(Task {
            remote: remote.clone(),
            agent_interval: own_interval.unwrap_or(agent_interval),
            ssh_interval: own_interval.unwrap_or(ssh_interval),
            rules: curve_rules.clone(),
            modes: mode::ModePolicy::new(spec.ssh_only, *agent_retry),
            sink: Sink::new(source.clone(), (fleet.clone(), *is_scratch), stage, refreshes),
            inbox,
            reader_role: reader_role.clone(),
            spec: spec.clone(),
        });
        let task = match mode {
            Mode::Push => {
                push_server.thread().runtime.spawn(task.await_pushes(push_server.clone()))
            }
            _ => tokio::spawn(task.run(audience.clone())),
        };
        (Running { spec, source, remote, reader_role, task, requests }, stages)
    }

    fn remote(&self, spec: &HostSpec) -> Remote {
        let LinkContext { pool, ssh_config, .. } = &self.0.around;
        let config = spec.ssh_config.as_ref().map(PathBuf::from).or(ssh_config.clone());
        pool.remote(match spec.name.parse() {
            _ if spec.local => Target::Local,
            Ok(destination) => Target::Ssh { destination, config, login: settings::login(spec) },
            Err(_) => unreachable!("the settings and the API both check names"),
        })
    }
}

/// Waits for the task to be gone, so that it cannot report after its successor.
async fn end(link: Option<Box<Running>>) -> Option<HostLogin> {
    let Running { source, task, .. } = *link?;
    task.abort();
    let _ = task.await;
    Some(source)
}
