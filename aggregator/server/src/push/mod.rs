//! Push agents: who may call, and the way from the server's port to each one's link.

mod calls;
mod over_ssh;
mod roster;

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use anyhow::Result;
use data_encoding::HEXLOWER;
use gpuwatch_proto::Certificate;
use gpuwatch_uplink::JoinToken;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedMutexGuard, mpsc, watch},
    task::block_in_place,
};
use tonic::Status;

use self::roster::{Roster, Unwelcome};
use crate::{
    access,
    agent_call::Call,
    clock::wall,
    directories,
    state_dir::StateDir,
    state_file::StateFile,
    tls::{AgentTls, Key},
};

const TOKEN_SECONDS: f64 = 86_400.0;

#[derive(Clone)]
pub struct Reception(Arc<Shared>);

struct Shared {
    state: StateDir,
    /// As it is on file, or why that cannot be read. While a server runs, only it writes there.
    roster: watch::Sender<Result<Roster, String>>,
    /// Held while the roster is written.
    pen: Mutex<()>,
    tls: Mutex<Option<Arc<AgentTls>>>,
    /// By login.
    doors: Mutex<HashMap<String, mpsc::Sender<Visit>>>,
    listening: Option<SocketAddr>,
}

/// An agent's call, once its certificate has been checked.
pub struct Visit {
    pub call: Call,
    pub key: Key,
    /// Its connection is closed when this is dropped.
    pub _line: OwnedMutexGuard<()>,
}

/// Where one login's visits arrive, until it is dropped.
pub struct Door {
    reception: Reception,
    login: String,
    visits: mpsc::Receiver<Visit>,
}

impl Reception {
    pub fn new(state: StateDir, listening: Option<SocketAddr>) -> Self {
        let roster = Roster::read(&state.push_agents()).map_err(|error| format!("{error:#}"));
        Self(Arc::new(Shared {
            state,
            roster: watch::Sender::new(roster),
            pen: Mutex::default(),
            tls: Mutex::default(),
            doors: Mutex::default(),
            listening,
        }))
    }

    /// `None` if this process is a command, and no server.
    pub fn listening(&self) -> Option<SocketAddr> {
        self.0.listening
    }

    /// A token for one agent to join as `login`, and when it expires.
    pub fn invite(&self, login: &str) -> Result<(JoinToken, f64)> {
        let (secret, expire_time) = (access::random_bytes()?, wall() + TOKEN_SECONDS);
        let token = JoinToken { aggregator_key: self.tls()?.key, secret };
        self.edit(|roster| {
            roster.invite(login, &secret, expire_time);
            Ok((token, expire_time))
        })
    }

    /// Whether the login may have a push agent, or a token for one.
    pub fn knows(&self, login: &str) -> bool {
        self.read(|roster| roster.knows(login)) != Ok(false)
    }

    /// Its agent's call is ended, and neither its certificate nor its token works again.
    pub fn revoke(&self, login: &str) -> Result<()> {
        if !self.knows(login) {
            return Ok(());
        }
        self.edit(|roster| {
            roster.revoke(login);
            Ok(())
        })
    }

    /// What this aggregator marks the agent that it deploys for `login` with.
    fn tag(&self, login: &str) -> Result<String> {
        Ok(format!("{}:{login}", HEXLOWER.encode(&self.tls()?.key[..8])))
    }

    /// Fails if no call can be expected.
    pub fn expect(&self, login: &str) -> Result<(), String> {
        match (self.listening(), self.read(|roster| roster.has_joined(login))?) {
            (None, _) => {
                Err("its agent reports to a server, and none is running. Start `aggregator serve`"
                    .into())
            }
            (_, false) => Err("no agent has joined for it yet".into()),
            (_, true) => Ok(()),
        }
    }

    pub fn open_door(&self, login: &str) -> Door {
        let (sender, visits) = mpsc::channel(1);
        self.0.doors.lock().insert(login.into(), sender);
        Door { reception: self.clone(), login: login.into(), visits }
    }

    pub fn certify(&self, login: &str, key: &Key) -> Result<Certificate> {
        self.tls()?.certify(login, key)
    }

    pub async fn await_revocation(&self, login: &str, key: &Key) {
        let is_out =
            |roster: &Result<Roster, _>| !roster.as_ref().is_ok_and(|it| it.lets_in(login, key));
        drop(self.0.roster.subscribe().wait_for(is_out).await);
    }

    fn join(&self, secret: &[u8], key: &Key) -> Result<Certificate, Status> {
        let refuse = |why: Unwelcome| Status::permission_denied(why.to_string());
        // First from memory, so that a stranger causes no work on the disk.
        let invited = self.read(|roster| roster.invited(secret, key, wall()));
        let login = invited.map_err(unavailable)?.map_err(refuse)?;
        let certificate = self.certify(&login, key).map_err(unavailable)?;
        let admitted = self.edit(|roster| Ok(roster.admit(secret, key, wall())));
        admitted.map_err(unavailable)?.map_err(refuse)?;
        tracing::info!("{login}: a push agent has joined");
        Ok(certificate)
    }

    /// Which login it is goes by its key alone.
    fn show_in(&self, visit: Visit) -> Result<(), Status> {
        let login = self.read(|roster| roster.login_of(&visit.key).map(String::from));
        let login = login.map_err(unavailable)?.ok_or_else(|| {
            Status::permission_denied("this agent's certificate has been revoked, so it leaves")
        })?;
        let door = self.0.doors.lock().get(&login).cloned();
        let shown = door.and_then(|door| door.try_send(visit).ok());
        shown.ok_or_else(|| Status::unavailable(format!("the server is not watching {login} now")))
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

    fn read<T>(&self, look: impl FnOnce(&Roster) -> T) -> Result<T, String> {
        self.0.roster.borrow().as_ref().map(look).map_err(Clone::clone)
    }

    fn edit<T>(&self, change: impl FnOnce(&mut Roster) -> Result<T>) -> Result<T> {
        block_in_place(|| {
            let _pen = self.0.pen.lock();
            let edit = |roster: &mut Roster| Ok((change(roster)?, roster.clone()));
            let (outcome, roster) = Roster::edit(&self.0.state.push_agents(), edit)?;
            drop(self.0.roster.send_replace(Ok(roster)));
            Ok(outcome)
        })
    }
}

impl Door {
    pub async fn next(&mut self) -> Visit {
        match self.visits.recv().await {
            Some(visit) => visit,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.reception.0.doors.lock().remove(&self.login);
    }
}

/// The cause names our files, so the caller does not get it.
fn unavailable(error: impl std::fmt::Display) -> Status {
    tracing::error!("a push agent is turned away: {error:#}");
    Status::unavailable("the server cannot check agents now. Its log says why")
}
