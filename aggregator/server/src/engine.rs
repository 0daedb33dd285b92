//! The running parts. Links feed the model, the model feeds the store, and the API reads both.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use gpuwatch_deploy::{Pool, Prompter};
use gpuwatch_model::{
    Model, StallLimits, registry::Registry, runs::RunTable, with_storage_problems,
};
use gpuwatch_proto::{HostSpec, Summary};
use gpuwatch_store::{KnownIds, Store};
use tokio::{
    sync::{Mutex, watch},
    task::spawn_blocking,
};

use crate::{
    access::Caller,
    alerts::Alerts,
    fault_file,
    fleet::Fleet,
    last_lines,
    link::{LinkContext, Links, Watchers},
    live_settings::LiveSettings,
    metrics::Metrics,
    names::{own_name, source_of},
    prompts::PromptRouter,
    push::PushServer,
    settings::{Group, Settings, Tunables},
    sharing::Sharing,
};

#[derive(Clone)]
pub struct Engine {
    pub fleet: Fleet,
    pub store: Store,
    pub links: Links,
    pub audience: Watchers,
    pub owner: Caller,
    pub prompts: Arc<PromptRouter>,
    pub push_server: PushServer,
    pub metrics: Metrics,
    pub group: Group,
    pub live_settings: LiveSettings,
    pub alerts: Alerts,
    pub sharing: Sharing,
    pool: Pool,
    /// The group's hosts in the settings file, as it was last read.
    enrolled: Arc<Mutex<Vec<HostSpec>>>,
}

impl Engine {
    /// `ssh_config` is for the hosts that name none of their own.
    pub async fn start(
        settings: Settings,
        ssh_config: Option<PathBuf>,
        (store, known): (Store, KnownIds),
        push_server: PushServer,
        hosts: Vec<HostSpec>,
        terminal: impl Prompter + 'static,
    ) -> Self {
        let least_seconds = settings.stall_after.0.as_secs_f64();
        let (faults, changed_faults) = watch::channel(fault_file::read());
        let limits = StallLimits { least_seconds, confirms: !store.is_scratch() };
        let mut model =
            Model::new(settings.free.into(), limits, faults.borrow().clone(), !store.is_scratch());
        (model.registry, model.runs) =
            (Registry::new(known.hosts), RunTable::new(&known.runs, known.last_id));
        let fleet = Fleet::spawn(model, store.clone(), faults, push_server.thread().clone());
        if !store.is_scratch() {
            tokio::spawn(fault_file::keep(changed_faults));
        }
        let audience = Watchers::new(settings.idle_stop.0);
        let (owner, prompts) =
            (Caller::owner(&settings.user), Arc::new(PromptRouter::new(terminal)));
        let pool = Pool::new(settings.ssh.limits(), prompts.clone());
        pool.set_jump_logins(settings.jump_logins());
        let group = settings.group.clone();
        let enrolled = Arc::new(Mutex::new(group.members(settings.enrolled())));
        let tunables = Tunables::of(&settings);
        let alerts = Alerts::new(settings.alerts.clone(), store.clone());
        let sharing = Sharing::start(fleet.clone()).await;
        let around = LinkContext {
            curve_rules: settings.curve_rules().clone(),
            agent_retry: settings.agent_retry.0,
            ssh_config,
            pool: pool.clone(),
            fleet: fleet.clone(),
            is_scratch: store.is_scratch(),
            audience: audience.clone(),
            push_server: push_server.clone(),
        };
        let links = Links::new(around, &settings);
        links.change(hosts, &[]).await;
        let live_settings = LiveSettings::new(tunables, fleet.clone(), links.clone());
        let metrics = Metrics::new(fleet.clone(), store.clone());
        Self {
            fleet,
            store,
            links,
            audience,
            owner,
            prompts,
            push_server,
            metrics,
            group,
            live_settings,
            alerts,
            sharing,
            pool,
            enrolled,
        }
    }

    /// Keeps the end of each log, until the shutdown.
    pub fn keep_last_lines(&self) {
        self.fleet.spawn_beside(last_lines::keep(self.fleet.clone(), self.links.clone()));
    }

    /// Closes every link, and saves what is left.
    pub async fn stop(&self) {
        self.links.stop_all().await;
        self.fleet.flush().await;
        let store = self.store.clone();
        if let Ok(Err(error)) = spawn_blocking(move || store.close()).await {
            tracing::error!("what was held in memory is lost: {error}");
        }
    }

    pub fn with_storage_problems(&self, summary: Summary) -> Summary {
        let health = self.store.health();
        with_storage_problems(summary, health.error.as_deref(), health.warning.as_deref())
    }

    /// The names of the hosts that are watched or, with no server, would be.
    pub async fn expected_hosts(&self) -> Vec<String> {
        let specs = [self.links.specs().await, self.enrolled.lock().await.clone()].concat();
        specs.iter().map(|spec| source_of(spec).host).collect()
    }

    /// Applies what has changed among the hosts, intervals, thresholds and alerts of the settings file.
    /// A bad file changes nothing.
    pub async fn reload(&self) -> Result<()> {
        let mut enrolled = self.enrolled.lock().await;
        let settings = Settings::load()?;
        self.pool.set_jump_logins(settings.jump_logins());
        self.alerts.configure(settings.alerts.clone());
        let before = std::mem::replace(&mut *enrolled, self.group.members(settings.enrolled()));

        let gone = before.iter().filter(|spec| enrolled.iter().all(|it| it.name != spec.name));
        self.links.retire(&gone.map(|spec| spec.name.clone()).collect::<Vec<_>>()).await;
        // A command that edits the file has already told the server.
        let watched = self.links.specs().await;
        let changed = enrolled.iter().filter(|it| !before.contains(it) && !watched.contains(it));
        self.links.change(changed.cloned().collect(), &[]).await;
        self.live_settings.reload().await
    }
}

pub fn this_machine() -> HostSpec {
    HostSpec { name: own_name(), local: true, ..HostSpec::default() }
}
