//! The way to one login: its open connections, and making another when they will not do.

use std::{
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    connection::Connection,
    failure::{LastFailure, Requester},
    registry::PoolState,
    slot::Slot,
};
use crate::{
    Backoff, ConnectError, Description, Limits, Login, Shell, ShellError, Transport,
    pipes::Pipes,
    ssh::{self, Plan, Route, Secrets, Session},
};

/// For hosts that allow few sessions on each.
const MAX_CONNECTIONS: usize = 16;
const MAX_JUMPS: usize = 8;
const QUESTION_PATIENCE: Duration = Duration::from_secs(3);

/// An account on a host. It connects when it has to.
#[derive(Clone)]
pub struct Remote {
    pool: Arc<PoolState>,
    slot: Arc<Slot>,
    login: Login,
    insisted: Option<Instant>,
}

/// Where a jump host is being passed through to.
#[derive(Clone, Default)]
struct JumpTarget {
    destination: Option<Arc<Slot>>,
    jumps: usize,
    /// Only a connection that `ssh` carries can be lent to another `ssh`.
    is_by_system: bool,
}

type Connected = Result<Arc<Connection>, ConnectError>;

impl Remote {
    pub(super) fn new(pool: Arc<PoolState>, slot: Arc<Slot>, login: Login) -> Self {
        Self { pool, slot, login, insisted: None }
    }

    /// For what a person has just asked for. Credentials that were refused before are tried again,
    /// and a connection is not used if the SSH config has since pointed its name elsewhere.
    pub async fn insisting(self) -> Self {
        if let Some(route) = self.slot.route.as_ref().filter(|_| self.slot.is_connected())
            && let Some(place) = ssh::place(route).await
        {
            // Each closes when those who are using it have finished.
            self.slot.connections.lock().retain(|it| it.description.place == place);
        }
        Self { insisted: Some(Instant::now()), ..self }
    }

    pub fn limits(&self) -> Limits {
        self.pool.limits
    }

    /// Logs in, unless a connection is open, and says how that was done.
    pub async fn connect(&self) -> Result<Description, ConnectError> {
        Ok(self.connection(&[], JumpTarget::default()).await?.description.clone())
    }

    pub async fn shell(&self) -> Result<Shell, ShellError> {
        Ok(Shell::new(self.start_sh().await?, self.limits().step))
    }

    /// Whether the host still answers on every connection. This tells a dead program from a dead
    /// link. Those that are dead are closed.
    pub async fn check(&self) -> bool {
        let connections = self.slot.connections.lock().clone();
        let mut is_alive = !connections.is_empty();
        for connection in connections {
            is_alive &= connection.check().await;
        }
        is_alive
    }

    /// Closes its connections. Neither it nor its clones will make another.
    pub fn retire(&self) {
        self.slot.retire();
    }

    /// Like `start_sh`, but tries again after a failure that may pass.
    pub(crate) async fn start_sh_patiently(&self) -> Result<Pipes, ShellError> {
        self.retry(|| self.start_sh(), ShellError::may_pass).await
    }

    /// Makes up to `retries` more attempts, while each fails in a way that `may_pass`.
    pub(crate) async fn retry<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        attempt: impl Fn() -> F,
        may_pass: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
        for _ in 0..self.limits().retries {
            match attempt().await {
                Err(error) if may_pass(&error) => {}
                done => return done,
            }
            tokio::time::sleep(backoff.next_delay()).await;
        }
        attempt().await
    }

    async fn start_sh(&self) -> Result<Pipes, ShellError> {
        let mut refusing = Vec::new();
        let (mut is_second_try, mut has_ended_once) = (false, false);
        while refusing.len() < MAX_CONNECTIONS {
            let connection = self.connection(&refusing, JumpTarget::default()).await?;
            match connection.start_sh().await {
                Ok(pipes) => return Ok(pipes),
                // If it refuses even its first session, so would another.
                Err(ShellError::SessionRefused) if connection.has_served() => {
                    refusing.push(connection);
                }
                // Some versions of dropbear close a new session if an earlier one ends just then.
                Err(ShellError::EndedAtOnce) if connection.has_served() && !has_ended_once => {
                    has_ended_once = true;
                }
                Err(error) if connection.check().await => return Err(error),
                Err(_) if is_second_try => return Err(ShellError::Closed(None)),
                Err(_) => is_second_try = true,
            }
        }
        Err(ShellError::SessionRefused)
    }

    /// An open connection that is none of `except`, or else a new one.
    fn connection<'a>(
        &'a self,
        except: &'a [Arc<Connection>],
        onward: JumpTarget,
    ) -> Pin<Box<dyn Future<Output = Connected> + Send + 'a>> {
        Box::pin(async move {
            if let Some(open) = self.open(except, &onward)? {
                return Ok(open);
            }
            let Some(route) = &self.slot.route else {
                return self.keep(Session::Local, Description::default());
            };
            match self.log_in(route, except, &onward).await {
                Err(ConnectError::NeedsSystemSsh(why)) if self.login.transport.is_none() => {
                    *self.slot.needs_system.lock() = Some(why);
                    self.log_in(route, except, &onward).await
                }
                connected => connected,
            }
        })
    }

    async fn log_in(
        &self,
        route: &Route,
        except: &[Arc<Connection>],
        onward: &JumpTarget,
    ) -> Connected {
        let (since, shared, login) = (Instant::now(), &*self.pool, &self.login);
        let needs_system = self.slot.needs_system.lock().clone();
        let needs_system = needs_system
            .or(onward.is_by_system.then(|| "`ssh` is run for a host behind it".into()));
        let destination = onward.destination.as_ref().unwrap_or(&self.slot);
        let name = destination.route.as_ref().unwrap_or(route).destination.to_string();
        let agent = shared.prompter.agent_socket(&name);
        let plan = Plan::make(route, login, needs_system, agent.as_deref(), shared.limits).await?;
        // Before the lock is taken, so that jump hosts that name each other cannot deadlock.
        let jump = self.reach_jump_host(&plan, destination, onward.jumps).await?;
        let _jump_in_use = jump.as_ref().map(Connection::lease);

        let (last_failure, passwords) = &mut *tokio::select! {
            turn = self.slot.handshake.lock() => turn,
            () = self.unseen_question() => return Err(ConnectError::AwaitingAnswer),
        };
        if let Some(open) = self.open(except, onward)? {
            return Ok(open);
        }
        let mut secrets = Secrets::gather(
            (login, name),
            (!plan.is_batch()).then_some(&*shared.prompter),
            (passwords, &shared.passphrases),
        )
        .await;
        let requester = Requester {
            since,
            insisted: self.insisted,
            is_passing_through: onward.jumps > 0,
            credentials: plan.credentials(login, &secrets),
        };
        if let Some(error) = last_failure.standing(requester, Instant::now()) {
            return Err(error);
        }
        if let Some(insisted) = self.insisted {
            secrets.forgive_before(insisted);
        }
        match Connection::log_in(&plan, jump, &mut secrets).await {
            Ok((session, description)) => {
                *last_failure = LastFailure::default();
                self.keep(session, description)
            }
            Err(error) => {
                last_failure.record(error.clone(), requester.credentials, Instant::now());
                Err(error)
            }
        }
    }

    /// Ends once a person seems to be waiting on a question that they cannot see.
    async fn unseen_question(&self) {
        loop {
            tokio::time::sleep(QUESTION_PATIENCE).await;
            if self.insisted.is_some() && self.pool.prompter.is_asking_elsewhere() {
                return;
            }
        }
    }

    async fn reach_jump_host(
        &self,
        plan: &Plan,
        destination: &Arc<Slot>,
        jumps: usize,
    ) -> Result<Option<Arc<Connection>>, ConnectError> {
        let Some(route) = plan.jump_host()? else { return Ok(None) };
        if jumps == MAX_JUMPS {
            return Err(ConnectError::Settings("ProxyJump goes round in a loop".into()));
        }
        let name = route.destination.to_string();
        let login = self.pool.jump_login(&route.destination);
        let jump = Self { slot: self.pool.slot(Some(route)), login, ..self.clone() };
        destination.remember_jump_host(&jump.slot);
        let onward = JumpTarget {
            destination: Some(destination.clone()),
            jumps: jumps + 1,
            is_by_system: plan.transport() == Transport::System,
        };
        match jump.connection(&[], onward).await {
            Ok(connection) => Ok(Some(connection)),
            Err(error @ (ConnectError::Jump { .. } | ConnectError::Settings(_))) => Err(error),
            Err(cause) => Err(ConnectError::Jump { name, cause: Box::new(cause) }),
        }
    }

    fn open(
        &self,
        except: &[Arc<Connection>],
        onward: &JumpTarget,
    ) -> Result<Option<Arc<Connection>>, ConnectError> {
        let for_onward = onward.is_by_system.then_some(Transport::System);
        self.slot.open(except, self.login.transport.or(for_onward))
    }

    fn keep(&self, session: Session, description: Description) -> Connected {
        let connection = Connection::new(session, description, self.limits());
        self.slot.connections.lock().push(connection.clone());
        if self.slot.is_retired() {
            self.slot.close();
            return Err(ConnectError::Removed);
        }
        Ok(connection)
    }
}
