//! Push agents: who may call, and the way from the server's port to each one's link.

mod agents;
mod calls;
mod over_ssh;

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use data_encoding::HEXLOWER;
use gpuwatch_proto::Certificate;
use gpuwatch_uplink::JoinToken;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedMutexGuard, mpsc, watch},
    task::block_in_place,
};
use tonic::Status;

use self::agents::{JoinError, PushAgents};
use crate::{
    access,
    agent_call::AgentCall,
    clock::wall,
    directories,
    fleet::FleetThread,
    state_dir::StateDir,
    state_file::StateFile,
    tls::{AgentTls, Key},
};

const TOKEN_SECONDS: f64 = 86_400.0;

#[derive(Clone)]
pub struct PushServer(Arc<Shared>);

struct Shared {
    state: StateDir,
    /// The file's content, or why it cannot be read. While a server runs, only it writes there.
    agents: watch::Sender<Result<PushAgents, String>>,
    /// Held while the agents' file is written.
    writing: Mutex<()>,
    tls: Mutex<Option<Arc<AgentTls>>>,
    /// By login.
    queues: Mutex<HashMap<String, mpsc::Sender<Box<PushCall>>>>,
    listening: Option<SocketAddr>,
    thread: FleetThread,
}

/// An agent's call, once its certificate has been checked.
pub struct PushCall {
    pub call: AgentCall,
    pub key: Key,
    /// Its connection is closed when this is dropped.
    pub _connection: OwnedMutexGuard<()>,
}

/// Receives the calls of one login's agent, until it is dropped.
pub struct CallQueue {
    push_server: PushServer,
    login: String,
    /// A channel makes room for 32 at once, so each is boxed.
    calls: mpsc::Receiver<Box<PushCall>>,
}

impl PushServer {
    pub fn for_server(state: StateDir, address: SocketAddr) -> Result<Self> {
        let thread = FleetThread::start().context("cannot start the thread that reads agents")?;
        Ok(Self::new(state, Some(address), thread))
    }

    /// For a command with no server, which no agent can call.
    pub fn for_command(state: StateDir) -> Self {
        Self::new(state, None, FleetThread::current())
    }

    fn new(state: StateDir, listening: Option<SocketAddr>, thread: FleetThread) -> Self {
        let agents = PushAgents::read(&state.push_agents()).map_err(|error| format!("{error:#}"));
        Self(Arc::new(Shared {
            state,
            agents: watch::Sender::new(agents),
            writing: Mutex::default(),
            tls: Mutex::default(),
            queues: Mutex::default(),
            listening,
            thread,
        }))
    }

    /// `None` if this process is a command, and no server.
    pub fn listening(&self) -> Option<SocketAddr> {
        self.0.listening
    }

    /// Where its agents are read.
    pub fn thread(&self) -> &FleetThread {
        &self.0.thread
    }

    /// A token for one agent to join as `login`, and when it expires.
    pub fn invite(&self, login: &str) -> Result<(JoinToken, f64)> {
        let (secret, expire_time) = (access::random_bytes()?, wall() + TOKEN_SECONDS);
        let token = JoinToken { aggregator_key: self.tls()?.key, secret };
        self.edit(|agents| {
            agents.invite(login, &secret, expire_time);
            Ok((token, expire_time))
        })
    }

    /// Whether the login may have a push agent, or a token for one.
    pub fn knows(&self, login: &str) -> bool {
        self.read(|agents| agents.knows(login)) != Ok(false)
    }

    /// Its agent's call is ended, and neither its certificate nor its token works again.
    pub fn revoke(&self, login: &str) -> Result<()> {
        if !self.knows(login) {
            return Ok(());
        }
        self.edit(|agents| {
            agents.revoke(login);
            Ok(())
        })
    }

    /// What this aggregator marks the agent that it deploys for `login` with.
    fn tag(&self, login: &str) -> Result<String> {
        Ok(format!("{}:{login}", HEXLOWER.encode(&self.tls()?.key[..8])))
    }

    /// Fails if no call can be expected.
    pub fn expect(&self, login: &str) -> Result<(), String> {
        match (self.listening(), self.read(|agents| agents.has_joined(login))?) {
            (None, _) => {
                Err("its agent reports to a server, and none is running. Start `aggregator serve`"
                    .into())
            }
            (_, false) => Err("no agent has joined for it yet".into()),
            (_, true) => Ok(()),
        }
    }

    pub fn open_queue(&self, login: &str) -> CallQueue {
        let (sender, calls) = mpsc::channel(1);
        self.0.queues.lock().insert(login.into(), sender);
        CallQueue { push_server: self.clone(), login: login.into(), calls }
    }

    pub fn certify(&self, login: &str, key: &Key) -> Result<Certificate> {
        self.tls()?.certify(login, key)
    }

    pub async fn await_revocation(&self, login: &str, key: &Key) {
        let is_out = |agents: &Result<PushAgents, _>| {
            !agents.as_ref().is_ok_and(|it| it.accepts(login, key))
        };
        drop(self.0.agents.subscribe().wait_for(is_out).await);
    }

    fn join(&self, secret: &[u8], key: &Key) -> Result<Certificate, Status> {
        let refuse = |why: JoinError| Status::permission_denied(why.to_string());
        // First from memory, so that a stranger causes no work on the disk.
        let invited = self.read(|agents| agents.invited(secret, key, wall()));
        let login = invited.map_err(unavailable)?.map_err(refuse)?;
        let certificate = self.certify(&login, key).map_err(unavailable)?;
        let admitted = self.edit(|agents| Ok(agents.admit(secret, key, wall())));
        admitted.map_err(unavailable)?.map_err(refuse)?;
        tracing::info!("{login}: a push agent has joined");
        Ok(certificate)
    }

    /// Passes a call to its login's queue. The key alone decides which login that is.
    fn route(&self, pushed: PushCall) -> Result<(), Status> {
        let login = self.read(|agents| agents.login_of(&pushed.key).map(String::from));
        let login = login.map_err(unavailable)?.ok_or_else(|| {
            Status::permission_denied("this agent's certificate has been revoked, so it leaves")
        })?;
        let queue = self.0.queues.lock().get(&login).cloned();
        let queued = queue.and_then(|queue| queue.try_send(Box::new(pushed)).ok());
        queued.ok_or_else(|| Status::unavailable(format!("the server is not watching {login} now")))
    }

    fn tls(&self) -> Result<Arc<AgentTls>> {
        match &mut *self.0.tls.lock() {
            Some(tls) => Ok(tls.clone()),
            none => {
                directories::create(self.0.state.path().into())?;
                Ok(none.insert(AgentTls::open(&self.0.state)?.into()).clone())
            }
        }
    }

    fn read<T>(&self, look: impl FnOnce(&PushAgents) -> T) -> Result<T, String> {
        self.0.agents.borrow().as_ref().map(look).map_err(Clone::clone)
    }

    fn edit<T>(&self, change: impl FnOnce(&mut PushAgents) -> Result<T>) -> Result<T> {
        block_in_place(|| {
            let _writing = self.0.writing.lock();
            let edit = |agents: &mut PushAgents| Ok((change(agents)?, agents.clone()));
            let (outcome, agents) = PushAgents::edit(&self.0.state.push_agents(), edit)?;
            // Every connected link listens for its revocation, so a mere join must not wake them all.
            self.0.agents.send_if_modified(|last| {
                let has_revoked = !last.as_ref().is_ok_and(|last| agents.accepts_all_of(last));
                *last = Ok(agents);
                has_revoked
            });
            Ok(outcome)
        })
    }
}

impl CallQueue {
    pub async fn next(&mut self) -> Box<PushCall> {
        match self.calls.recv().await {
            Some(pushed) => pushed,
            None => std::future::pending().await,
        }
    }
}

impl Drop for CallQueue {
    fn drop(&mut self) {
        self.push_server.0.queues.lock().remove(&self.login);
    }
}

/// The cause names our files, so the caller does not get it.
fn unavailable(error: impl std::fmt::Display) -> Status {
    tracing::error!("a push agent is turned away: {error:#}");
    Status::unavailable("the server cannot check agents now. Its log says why")
}
