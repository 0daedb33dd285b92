//! One logged-in connection, whatever carries it.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::{
    ConnectError, Description, Limits, ShellError,
    greeting::greet,
    local,
    pipes::Pipes,
    shell::within,
    ssh::{JumpHost, Plan, Secrets, Session},
};

/// Between logins through one jump host.
const TUNNEL_PACE: Duration = Duration::from_millis(50);
/// Under `MaxSessions 1`, a channel opened right after a close is often refused.
const REOPEN_PAUSES_MS: [u64; 4] = [5, 50, 250, 1000];

pub(crate) struct Connection {
    session: Session,
    pub description: Description,
    limits: Limits,
    /// How many shells and tunnels are using it.
    users: watch::Sender<usize>,
    has_served: AtomicBool,
    is_closed: AtomicBool,
    next_tunnel: Mutex<Instant>,
}

/// Keeps a connection from counting as idle.
pub(crate) struct Lease(Arc<Connection>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.users.send_modify(|users| *users -= 1);
    }
}

impl Connection {
    pub async fn log_in(
        plan: &Plan,
        jump: Option<Arc<Self>>,
        secrets: &mut Secrets<'_>,
    ) -> Result<(Session, Description), ConnectError> {
        let Some(jump) = jump else { return Session::open(plan, None, secrets).await };
        jump.wait_for_turn().await;
        let opened = Session::open(plan, Some(&jump), secrets).await;
        if let Err(ConnectError::TimedOut { .. }) = opened {
            // It may be the jump host's connection that has died.
            jump.check().await;
        }
        opened
    }

    pub fn new(session: Session, description: Description, limits: Limits) -> Arc<Self> {
        let (users, counts) = watch::channel(0);
        let connection = Arc::new(Self {
            session,
            description,
            limits,
            users,
            has_served: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            next_tunnel: Mutex::new(Instant::now()),
        });
        tokio::spawn(close_when_idle(Arc::downgrade(&connection), counts, limits.idle));
        connection
    }

    pub fn lease(self: &Arc<Self>) -> Lease {
        self.users.send_modify(|users| *users += 1);
        Lease(self.clone())
    }

    /// Starts `sh`, and waits until it answers.
    pub async fn start_sh(self: &Arc<Self>) -> Result<Pipes, ShellError> {
        let lease = self.lease();
        let mut started = self.try_sh().await;
        // With others on it, the refusal is likely to last, and another connection is quicker.
        let tries = if *self.users.borrow() > 1 { 2 } else { REOPEN_PAUSES_MS.len() };
        for pause in &REOPEN_PAUSES_MS[..tries] {
            if !matches!(started, Err(ShellError::SessionRefused)) {
                break;
            }
            sleep(Duration::from_millis(*pause)).await;
            started = self.try_sh().await;
        }
        let pipes = started?;
        self.has_served.store(true, Relaxed);
        Ok(pipes.holding(lease))
    }

    /// Whether it has given a shell, or is about to give someone one.
    pub fn has_served(&self) -> bool {
        self.has_served.load(Relaxed) || *self.users.borrow() > 0
    }

    /// Waits until another login may go through this host.
    async fn wait_for_turn(&self) {
        let mut next = self.next_tunnel.lock().await;
        sleep_until(*next).await;
        *next = Instant::now() + TUNNEL_PACE;
    }

    /// Whether the host still answers. If not, the connection is closed.
    pub async fn check(&self) -> bool {
        let answers = async {
            match &self.session {
                Session::Local => true,
                Session::Builtin(session) => session.answers_ping().await,
                Session::System(session) => session.answers_ping(self.limits.connect).await,
            }
        };
        if self.is_closed() || timeout(self.limits.connect, answers).await != Ok(true) {
            self.close();
        }
        !self.is_closed()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
            || match &self.session {
                Session::Local => false,
                Session::Builtin(session) => session.is_closed(),
                Session::System(session) => session.is_closed(),
            }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        match &self.session {
            Session::Local => {}
            Session::Builtin(session) => session.close(),
            Session::System(session) => session.close(),
        }
    }

    async fn try_sh(&self) -> Result<Pipes, ShellError> {
        let pipes = match &self.session {
            Session::Local => local::start_sh()?,
            Session::Builtin(session) => within(self.limits.step, session.start_sh()).await?,
            Session::System(session) => session.start_sh()?,
        };
        // Login scripts can be slow.
        greet(pipes, 2 * self.limits.step).await
    }
}

impl JumpHost for Arc<Connection> {
    fn tunnel<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> BoxFuture<'a, Result<Pipes, ConnectError>> {
        Box::pin(async move {
            let pipes = match &self.session {
                Session::Local => Err("this machine is no jump host".into()),
                Session::Builtin(session) => session.tunnel(host, port).await,
                Session::System(session) => session.tunnel(host, port),
            };
            Ok(pipes.map_err(ConnectError::Proxy)?.holding(self.lease()))
        })
    }

    fn proxy_command(&self) -> Option<String> {
        match &self.session {
            Session::System(session) => Some(session.proxy_command()),
            Session::Local | Session::Builtin(_) => None,
        }
    }

    fn keep_open(&self) -> Box<dyn Send + Sync> {
        Box::new(self.lease())
    }
}

async fn close_when_idle(
    connection: Weak<Connection>,
    mut users: watch::Receiver<usize>,
    idle: Duration,
) {
    while users.wait_for(|users| *users == 0).await.is_ok() {
        match timeout(idle, users.changed()).await {
            Ok(Ok(())) => {}
            // The connection is gone. `wait_for` would not tell, since the last count still suits it.
            Ok(Err(_)) => return,
            Err(_) => return connection.upgrade().iter().for_each(|connection| connection.close()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{runtime::Handle, task::yield_now};

    use super::*;

    #[tokio::test]
    async fn a_connection_that_is_dropped_leaves_no_task_behind() {
        let connection = Connection::new(Session::Local, Description::default(), Limits::default());
        for (connection, tasks) in [(Some(connection), 1), (None, 0)] {
            yield_now().await;
            assert_eq!(Handle::current().metrics().num_alive_tasks(), tasks);
            drop(connection);
        }
    }
}
