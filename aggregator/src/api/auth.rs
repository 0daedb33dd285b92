//! Who may call, and for how long.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use async_stream::stream;
use futures_util::{Stream, StreamExt};
use gpuwatch_proto::{Role, Word};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{MissedTickBehavior, interval},
};
use tonic::{Request, Status, service::Interceptor};

use crate::access::{Caller, Tokens};

const MAX_STREAMS_PER_USER: usize = 64;
const MAX_STREAMS: usize = 1024;
/// How soon a revoked token's streams end.
const RECHECK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub enum Gate {
    /// The socket's permissions have already decided.
    Owner(Caller),
    Token(Arc<Public>),
}

pub struct Public {
    pub tokens: Tokens,
    pub is_tls: bool,
    streams: Arc<Semaphore>,
    streams_by_user: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// A caller who has been let in.
#[derive(Clone)]
pub struct Pass {
    caller: Caller,
    /// The gate and the secret, for those who came by token.
    by_token: Option<(Arc<Public>, Arc<str>)>,
}

impl Gate {
    pub fn by_token(tokens: Tokens, is_tls: bool) -> Self {
        let streams = Arc::new(Semaphore::new(MAX_STREAMS));
        Self::Token(Arc::new(Public { tokens, is_tls, streams, streams_by_user: Mutex::default() }))
    }

    /// Judges a request by its `authorization` header.
    pub fn admit(&self, header: Option<&str>) -> Result<Pass, &'static str> {
        let public = match self {
            Self::Owner(caller) => return Ok(Pass { caller: caller.clone(), by_token: None }),
            Self::Token(public) => public,
        };
        let offered = header.and_then(|header| header.split_once(' '));
        let (_, secret) =
            offered.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(
                "a token is needed, as `authorization: Bearer TOKEN`. \
             `aggregator token create` makes one, on the server's machine",
            )?;
        let caller = public.tokens.holder_of(secret.trim()).ok_or(
            "the token is wrong, or has been revoked. \
             `aggregator token create` makes another, on the server's machine",
        )?;
        Ok(Pass { caller, by_token: Some((public.clone(), secret.trim().into())) })
    }
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let pass = self.admit(header).map_err(Status::unauthenticated)?;
        request.extensions_mut().insert(pass);
        Ok(request)
    }
}

impl Pass {
    /// Takes a request that has come through a gate apart.
    pub fn of<T>(request: Request<T>) -> Result<(Self, T), Status> {
        let (_, mut extensions, message) = request.into_parts();
        Ok((extensions.remove().ok_or(Status::unauthenticated("a token is needed"))?, message))
    }

    /// The refusal of something that only those who are `allowed` may do.
    pub fn denied(&self, what: &str, allowed: &str) -> Status {
        let Caller { user, role } = &self.caller;
        let role = role.word().unwrap_or_default();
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

    /// Counts a stream against the limits, and ends it if the token is revoked.
    pub fn escort<T: Send, S: Stream<Item = Result<T, Status>> + Send>(
        &self,
        replies: S,
    ) -> Result<impl Stream<Item = Result<T, Status>> + Send + use<T, S>, Status> {
        let by_token = self.by_token.clone();
        let places =
            by_token.as_ref().map(|(public, _)| public.take_places(&self.user)).transpose()?;
        Ok(stream! {
            let (_places, mut replies, mut checks) = (places, Box::pin(replies), interval(RECHECK));
            checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    biased;
                    _ = checks.tick(), if by_token.is_some() => {
                        if by_token.as_ref().is_some_and(|(public, secret)| public.tokens.holder_of(secret).is_none()) {
                            yield Err(Status::unauthenticated("the token has been revoked"));
                            break;
                        }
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

impl Deref for Pass {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

impl Public {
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
