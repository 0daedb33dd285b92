//! One login's loop: run sessions on its connection, and come back after a failure.

use std::{convert::Infallible, time::Duration};

use gpuwatch_deploy::{
    Backoff, Remote, Shell, ShellError,
    install::{self, InstallError},
};
use gpuwatch_model::Session;
use gpuwatch_proto::{AskSlurm, CurveRules, HostSpec, Mode, SlurmRole, Start, Transport};
use tokio::time::sleep;

use super::{
    Inbox, SessionError, Sink, Watchers, agent,
    gpu_reader::GpuReaderRole,
    mode::{Choice, ModePolicy},
    recipes,
};
use crate::{agents::AGENTS, clock::steady};

/// Sessions that lasted this long were healthy, so the next is tried promptly.
const HEALTHY: Duration = Duration::from_secs(10);
const AGENT_RESTART_PAUSE: Duration = Duration::from_millis(250);
/// After a refusal, a try only looks at whether the credentials have changed.
const CREDENTIALS_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Task {
    pub spec: HostSpec,
    pub remote: Remote,
    pub agent_interval: Duration,
    pub ssh_interval: Duration,
    pub rules: CurveRules,
    pub modes: ModePolicy,
    pub sink: Sink,
    pub inbox: Inbox,
    pub reader_role: GpuReaderRole,
}

/// What a host's settings tell its agent, or its recipes.
pub fn start_directive(spec: &HostSpec, reads_gpus: bool) -> Start {
    let leaves_gpus = spec.paused || !reads_gpus;
    Start {
        logs: spec.logs.clone(),
        tmux: spec.tmux,
        gpu_source: if leaves_gpus { Some("none".into()) } else { spec.gpu_source.clone() },
        gpu_command: spec.gpu_command.clone(),
        path: spec.path.clone(),
        slurm: (spec.slurm() != SlurmRole::Off).then(|| AskSlurm {
            as_login: spec.slurm() == SlurmRole::Login,
            only_own_jobs: !reads_gpus,
            ..AskSlurm::default()
        }),
        ..Start::default()
    }
}

impl Task {
    pub async fn run(mut self: Box<Self>, audience: Watchers) {
        loop {
            let return_of_audience = tokio::select! {
                never = self.keep_up() => match never {},
                comes_back = audience.leaves() => comes_back,
            };
            self.sink.rest().await;
            return_of_audience.await;
        }
    }

    async fn keep_up(&mut self) -> Infallible {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(30));
        loop {
            let Err(error) = self.run_sessions().await;
            if self.sink.up_for(steady()) >= HEALTHY {
                backoff.reset();
            }
            self.sink.down(error.to_string()).await;
            let delay = match error {
                SessionError::Shell(ShellError::Connect(error)) if error.needs_a_person() => {
                    backoff.next_delay().min(CREDENTIALS_PAUSE)
                }
                _ => backoff.next_delay(),
            };
            tokio::join!(self.inbox.refuse_for(delay), self.remote.check());
        }
    }

    async fn run_sessions(&mut self) -> Result<Infallible, SessionError> {
        let (reader_role, mut reader_lock) = (self.reader_role.clone(), None);
        loop {
            let how = self.remote.connect().await.map_err(ShellError::from)?;
            self.sink.doing("starting a shell");
            let mut shell = self.remote.shell().await?;
            let boot_id = shell.run("cat /proc/sys/kernel/random/boot_id 2>/dev/null").await?;
            reader_lock = reader_lock.or_else(|| reader_role.try_lock());
            let session = Session {
                reads_gpus: reader_lock.is_some(),
                boot_id: String::from_utf8_lossy(&boot_id).trim().chars().take(64).collect(),
                transport: match how.transport {
                    Some(gpuwatch_deploy::Transport::Builtin) => Transport::Builtin,
                    Some(gpuwatch_deploy::Transport::System) => Transport::System,
                    None => Transport::Unspecified,
                },
                transport_reason: how.reason,
                ..Session::default()
            };
            tokio::select! {
                ended = self.run_session(shell, session) => ended?,
                vacant = reader_role.lock(), if reader_lock.is_none() => reader_lock = Some(vacant),
            }
        }
    }

    async fn run_session(
        &mut self,
        mut shell: Shell,
        session: Session,
    ) -> Result<(), SessionError> {
        if self.modes.choose(steady()) == Choice::Agent {
            match self.install(&mut shell).await {
                Ok(path) => return self.run_agent(shell, &path, session).await,
                Err(InstallError::Refused(why)) => self.modes.agent_refused(why, steady()),
                Err(InstallError::Shell(error)) => return Err(error.into()),
            }
        }
        if let Choice::Recipes { reason, duration } = self.modes.choose(steady()) {
            self.sink.doing("reading the host with shell recipes");
            let (reason, interval) = (Some(reason), self.ssh_interval);
            let start = self.begin(Session { mode: Mode::Ssh, reason, interval, ..session }).await;
            recipes::run(shell, start, duration, &mut self.sink, &mut self.inbox).await?;
        }
        Ok(())
    }

    async fn install(&mut self, shell: &mut Shell) -> Result<String, InstallError> {
        self.sink.doing("looking for the agent");
        let progress =
            |sent, total| self.sink.doing(&format!("uploading the agent: {}%", 100 * sent / total));
        let installed = install::install(shell, &AGENTS, progress).await?;
        self.sink.uploaded_bytes += installed.uploaded_bytes;
        self.sink.agent_path = Some(installed.lasting_path);
        Ok(installed.path)
    }

    /// Returns once the agent has ended, and fails if that was not the agent's own doing.
    async fn run_agent(
        &mut self,
        shell: Shell,
        path: &str,
        session: Session,
    ) -> Result<(), SessionError> {
        self.sink.doing("starting the agent");
        let interval = self.agent_interval;
        let start = self.begin(Session { mode: Mode::Agent, interval, ..session }).await;
        let how =
            agent::serve(shell.exec(path).await?, start, &mut self.sink, &mut self.inbox).await?;
        if !self.remote.check().await {
            return Err(SessionError::ConnectionLost);
        }
        tracing::warn!("{}: the agent ended: {how:?}", self.spec.name);
        self.modes.agent_died(&how, steady());
        sleep(AGENT_RESTART_PAUSE).await;
        Ok(())
    }

    pub async fn begin(&mut self, session: Session) -> Start {
        let (reads_gpus, interval) = (session.reads_gpus, session.interval.as_secs_f64());
        self.inbox
            .begin((!reads_gpus).then(|| (self.reader_role.subscribe(), session.boot_id.clone())));
        let (cursors, AskSlurm { delay, has_answered, .. }) =
            self.sink.begin(session, reads_gpus.then(|| self.reader_role.clone())).await;
        let start = start_directive(&self.spec, reads_gpus);
        self.sink.has_gpus =
            start_directive(&self.spec, true).gpu_source.as_deref() != Some("none");
        let slurm = start.slurm.map(|ask| AskSlurm { delay, has_answered, ..ask });
        let (rules, max_record_age) = (Some(self.rules.clone()), self.sink.max_record_age());
        Start { interval, cursors, rules, slurm, max_record_age, ..start }
    }
}
