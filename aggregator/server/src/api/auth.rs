//! Who may call, and for how long.

use std::{collections::HashMap, future::pending, ops::Deref, sync::Arc, time::Duration};

use async_stream::stream;
use futures_util::{Stream, StreamExt};
use gpuwatch_proto::Role;
use hyper::{HeaderMap, http::Extensions};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tonic::{Request, Status, service::Interceptor};

use crate::{
    access::{Caller, Sessions, Tokens},
    clock::wall,
    connections::Place,
};

/// The page sends its session in this. `Authorization` may be in use for a proxy's own login.
pub const SESSION_HEADER: &str = "gpuwatch-session";
const MAX_STREAMS_PER_USER: usize = 64;
const MAX_STREAMS: usize = 1024;
/// How soon the streams of a revoked token or session end.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub enum Authenticator {
    /// The socket's permissions have already decided.
    Owner(Caller),
    Token(Arc<Public>),
}

pub struct Public {
    pub tokens: Arc<Tokens>,
    pub sessions: Sessions,
    streams: Arc<Semaphore>,
    streams_by_user: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// A caller who has been let in.
#[derive(Clone)]
pub struct AdmittedCaller {
    caller: Caller,
    /// `None` for the owner's socket.
    proof: Option<(Arc<Public>, Credential)>,
}

/// The secret that a caller has shown.
#[derive(Clone)]
enum Credential {
    Token(Arc<str>),
    Session(Arc<str>),
}

impl Authenticator {
    pub fn by_token(tokens: Arc<Tokens>, sessions: Sessions) -> Self {
        let (streams, streams_by_user) = (Arc::new(Semaphore::new(MAX_STREAMS)), Mutex::default());
        Self::Token(Arc::new(Public { tokens, sessions, streams, streams_by_user }))
    }

    /// Judges a request. No header that a browser adds by itself, such as a cookie, is looked at.
    pub fn admit(
        &self,
        headers: &HeaderMap,
        request: &Extensions,
    ) -> Result<AdmittedCaller, &'static str> {
        let public = match self {
            Self::Owner(caller) => {
                return Ok(AdmittedCaller { caller: caller.clone(), proof: None });
            }
            Self::Token(public) => public,
        };
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let bearer = header("authorization").and_then(|header| header.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let token = bearer.map(|(_, secret)| Credential::Token(secret.trim().into()));
        let proof =
            token.or_else(|| Some(Credential::Session(header(SESSION_HEADER)?.into()))).ok_or(
                "a token is needed, as `authorization: Bearer TOKEN`. \
             `aggregator token create` makes one, on the server's machine",
            )?;
        let caller = public.holder_of(&proof)?;
        if let Some(place) = Place::of(request) {
            place.recognise(&caller.user);
        }
        Ok(AdmittedCaller { caller, proof: Some((public.clone(), proof)) })
    }
}

impl Interceptor for Authenticator {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let pass = self.admit(request.metadata().as_ref(), request.extensions());
        let pass = pass.map_err(Status::unauthenticated)?;
        request.extensions_mut().insert(pass);
        Ok(request)
    }
}

impl AdmittedCaller {
    /// Takes a request that has come through a gate apart.
    pub fn of<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (_, mut extensions, message) = request.into_parts();
        Ok((extensions.remove().ok_or(Status::unauthenticated("a token is needed"))?, message))
    }

    /// The refusal of something that only those who are `allowed` may do.
    pub fn denied(&self, what: &str, allowed: &str) -> Status {
        let (user, role) = (&self.user, self.role_name());
        Status::permission_denied(format!(
            "only {allowed} may {what}, and this is {user}'s {role} token. Ask the server's owner for another"
        ))
    }

    pub fn require_admin(&self, what: &str) -> Result<(), Status> {
        (self.role == Role::Admin).then_some(()).ok_or_else(|| self.denied(what, "an admin"))
    }

    pub fn require_member(&self, what: &str) -> Result<(), Status> {
        let is_allowed = matches!(self.role, Role::Member | Role::Admin);
        is_allowed.then_some(()).ok_or_else(|| self.denied(what, "an admin or a member"))
    }

    /// Counts a stream against the limits, and ends it with its token or session.
    pub fn escort<T: Send, S: Stream<Item = Result<T, Status>> + Send>(
        &self,
        replies: S,
    ) -> Result<impl Stream<Item = Result<T, Status>> + Send + use<T, S>, Status> {
        let places =
            self.proof.as_ref().map(|(public, _)| public.take_places(&self.user)).transpose()?;
        let mut revocation = Box::pin(revocation(self.proof.clone()));
        Ok(stream! {
            let (_places, mut replies) = (places, Box::pin(replies));
            loop {
                tokio::select! {
                    biased;
                    why = &mut revocation => {
                        yield Err(Status::unauthenticated(why));
                        break;
                    }
                    reply = replies.next() => match reply {
                        Some(reply) => yield reply,
                        None => break,
                    },
                }
            }
        })
    }
}

/// Returns once the proof no longer holds, with why.
async fn revocation(proof: Option<(Arc<Public>, Credential)>) -> &'static str {
    let Some((public, proof)) = proof else { return pending().await };
    let mut endings = public.sessions.endings();
    loop {
        if let Err(why) = public.holder_of(&proof) {
            return why;
        }
        // Commands revoke by editing a file, which only looking shows.
        let _ = timeout(RECHECK, endings.changed()).await;
    }
}

impl Deref for AdmittedCaller {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Public {
    /// The error says what to do.
    fn holder_of(&self, proof: &Credential) -> Result<Caller, &'static str> {
        match proof {
            Credential::Token(secret) => self.tokens.holder_of(secret).ok_or(
                "the token is wrong, or has been revoked. \
                 `aggregator token create` makes another, on the server's machine",
            ),
            Credential::Session(secret) => {
                let session = self.sessions.find(secret, wall());
                let holder = session.and_then(|it| self.tokens.holder_of_hash(&it.token_sha256));
                holder.ok_or("this login has ended. Log in again")
            }
        }
    }

    fn take_places(&self, user: &str) -> Result<[OwnedSemaphorePermit; 2], Status> {
        let mut by_user = self.streams_by_user.lock();
        let own = by_user
            .entry(user.into())
            .or_insert_with(|| Semaphore::new(MAX_STREAMS_PER_USER).into());
        let take = |places: &Arc<Semaphore>, whose: &str, limit| {
            places.clone().try_acquire_owned().map_err(|_| {
                Status::resource_exhausted(format!(
                    "{whose} already has {limit} streams open, which is the limit. Close one and try again"
                ))
            })
        };
        Ok([
            take(own, user, MAX_STREAMS_PER_USER)?,
            take(&self.streams, "the server", MAX_STREAMS)?,
        ])
    }
}
