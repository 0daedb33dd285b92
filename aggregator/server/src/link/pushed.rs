//! One push login's loop: take its agent's calls, one at a time.

use std::{convert::Infallible, time::Duration};

use gpuwatch_model::Session;
use gpuwatch_proto::{Mode, directive, report};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::Status;

use super::{
    SessionError,
    agent::{self, PATIENCE},
    task::Task,
};
use crate::{
    agent_call::DirectiveSender,
    clock::steady,
    push::{CallQueue, PushCall, PushServer},
    tls::Key,
};

/// A certificate lasts 90 days, so this leaves an agent nearly all of them to be away for.
const RENEW_EVERY: Duration = Duration::from_secs(86_400);
/// To begin a session takes the model's time, so one who calls without a pause is made to wait.
const BETWEEN_CALLS: Duration = Duration::from_millis(500);

impl Task {
    /// `idle_stop` does not apply: the agent has no way to be woken but its call.
    pub async fn await_pushes(mut self: Box<Self>, push_server: PushServer) {
        let (login, reader_role) = (self.spec.name.clone(), self.reader_role.clone());
        let (mut queue, mut reader_lock) = (push_server.open_queue(&login), None);
        self.sink.doing("waiting for the agent to call");
        let (mut absence, mut next_turn) = (push_server.expect(&login).err(), Instant::now());
        loop {
            let pushed = match absence.take() {
                None => timeout(PATIENCE, queue.next()).await.ok(),
                Some(why) => {
                    reader_lock = None;
                    self.sink.down(why).await;
                    tokio::select! {
                        pushed = queue.next() => Some(pushed),
                        () = self.inbox.refuse_for(Duration::MAX) => None,
                    }
                }
            };
            let Some(pushed) = pushed else {
                absence = Some(self.absent("it has not called"));
                continue;
            };
            reader_lock = reader_lock.or_else(|| reader_role.try_lock());
            sleep_until(next_turn).await;
            next_turn = Instant::now() + BETWEEN_CALLS;
            let key = pushed.key;
            let how = tokio::select! {
                ended = self.receive(pushed, &push_server, reader_lock.is_some()) => match ended {
                    Ok(how) => how,
                    Err(error) => {
                        absence = Some(error.to_string());
                        continue;
                    }
                },
                () = push_server.await_revocation(&login, &key) => "its certificate was replaced or revoked".into(),
                never = refuse_others(&mut queue, &login) => match never {},
                // It is hung up on, and will call again at once, to be told to read the GPUs.
                vacant = reader_role.lock(), if reader_lock.is_none() => {
                    reader_lock = Some(vacant);
                    continue;
                }
            };
            absence = Some(self.absent(&how));
        }
    }

    /// Returns how the call ended.
    async fn receive(
        &mut self,
        mut pushed: Box<PushCall>,
        push_server: &PushServer,
        reads_gpus: bool,
    ) -> Result<String, SessionError> {
        pushed.call.check_version().map_err(SessionError::Version)?;
        let Some(mut hello) = agent::hello(&mut pushed.call, &mut self.sink).await? else {
            return Ok("it called and said nothing".into());
        };
        let session = Session {
            mode: Mode::Push,
            interval: self.agent_interval,
            reads_gpus,
            boot_id: hello.boot_id.chars().take(64).collect(),
            dropped_readings: Some(hello.dropped_readings),
            ..Session::default()
        };
        // As of when the session will have begun, which can wait for the model.
        let heard = steady();
        let start = self.begin(session).await;
        hello.time += (steady() - heard).as_secs_f64();
        Box::pin(self.sink.report(report::Kind::Hello(hello))).await?;
        let renewals =
            renew(push_server, &self.spec.name, pushed.key, pushed.call.directives.clone());
        tokio::select! {
            // `Start` has to go first.
            biased;
            how = agent::converse(&mut pushed.call, start, &mut self.sink, &mut self.inbox) => how,
            never = renewals => match never {},
        }
    }

    fn absent(&self, how: &str) -> String {
        let login = &self.spec.name;
        let remedy = match self.spec.joined {
            true => "run `~/.local/state/gpuwatch-agent/*/agent-push start` there".into(),
            false => format!("`aggregator deploy-agent {login}` starts it again"),
        };
        format!(
            "its push agent is out of contact ({how}). If the host is up and can reach this server, {remedy}"
        )
    }
}

async fn renew(
    push_server: &PushServer,
    login: &str,
    key: Key,
    directives: DirectiveSender,
) -> Infallible {
    loop {
        match push_server.certify(login, &key) {
            Ok(certificate) => directives.send(directive::Kind::Certificate(certificate)),
            Err(error) => tracing::error!("{login}: its certificate is not renewed: {error:#}"),
        }
        sleep(RENEW_EVERY).await;
    }
}

/// The agent keeps trying, so one whose last connection is dead gets in once that is noticed.
async fn refuse_others(queue: &mut CallQueue, login: &str) -> Infallible {
    loop {
        let why = format!("another connection is reporting as {login}");
        queue.next().await.call.refuse(Status::already_exists(why));
    }
}
