//! `ControlService`: what acts on hosts.

mod attend;
mod enrol;
mod exec;
mod invite;
mod transfer;

use std::time::Duration;

use futures_util::future::join_all;
use gpuwatch_deploy::Remote;
use gpuwatch_proto::{
    AttendRequest, AttendResponse, EnrolRequest, EnrolResponse, ExecRequest, ExecResponse,
    GetRequest, GetResponse, HostSpec, InterruptRequest, InterruptResponse, InviteRequest,
    InviteResponse, PauseRequest, PauseResponse, PutRequest, PutResponse, ReloadRequest,
    ReloadResponse, RemoveRequest, RemoveResponse, control_service_server::ControlService,
};
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use super::{
    reply::{Replies, Reply, failed},
    selection::watched,
};
use crate::{
    engine::Engine,
    link::Stage,
    names::{HostName, source_of},
    prompts::LoginHelp,
    settings::Interval,
};

const PAUSE_DEADLINE: Duration = Duration::from_secs(60);

pub struct ControlApi {
    engine: Engine,
    commands: exec::Commands,
}

impl ControlApi {
    pub fn new(engine: Engine) -> Self {
        Self { engine, commands: exec::Commands::default() }
    }

    async fn reach(&self, host: Option<HostSpec>) -> Result<Remote, Status> {
        Ok(self.engine.links.reach(&checked(host)?).await)
    }
}

#[tonic::async_trait]
impl ControlService for ControlApi {
    type EnrolStream = Replies<EnrolResponse>;
    type AttendStream = Replies<AttendResponse>;
    type ExecStream = Replies<ExecResponse>;
    type GetStream = Replies<GetResponse>;

    async fn enrol(&self, request: Request<EnrolRequest>) -> Reply<Self::EnrolStream> {
        let host = checked(request.into_inner().host)?;
        Ok(Response::new(Box::pin(enrol::enrol(self.engine.clone(), host))))
    }

    async fn invite(&self, request: Request<InviteRequest>) -> Reply<InviteResponse> {
        invite::invite(&self.engine, checked(request.into_inner().host)?).await.map(Response::new)
    }

    async fn remove(&self, request: Request<RemoveRequest>) -> Reply<RemoveResponse> {
        let (links, host) = (self.engine.links.clone(), checked(request.into_inner().host)?);
        // A task of its own, so that the connection is closed even if the client leaves.
        match tokio::spawn(async move { links.remove(&host).await }).await {
            Ok(removed) => removed.map(Response::new).map_err(failed),
            Err(error) => Err(Status::internal(error.to_string())),
        }
    }

    async fn reload(&self, _: Request<ReloadRequest>) -> Reply<ReloadResponse> {
        let reloaded = self.engine.reload().await;
        reloaded.map_err(|error| Status::failed_precondition(format!("{error:#}")))?;
        Ok(Response::new(ReloadResponse {}))
    }

    async fn pause(&self, request: Request<PauseRequest>) -> Reply<PauseResponse> {
        let Engine { links, fleet, audience, .. } = &self.engine;
        let PauseRequest { hosts, paused } = request.into_inner();
        let (names, _presence) = (watched(fleet, hosts).await?, audience.join());
        let mut specs = links.specs().await;
        specs.retain(|spec| spec.paused != paused && names.contains(&source_of(spec).host));
        specs.iter_mut().for_each(|spec| spec.paused = paused);
        let settled = links.change(specs, &[]).await.into_iter().map(async |mut stages| {
            drop(stages.wait_for(|stage| !matches!(stage, Stage::Doing(_))).await);
        });
        // If they take too long, the hosts show as connecting.
        let _ = timeout(PAUSE_DEADLINE, join_all(settled)).await;
        Ok(Response::new(PauseResponse {
            hosts: fleet.ask(move |state| state.hosts(&names)).await?,
        }))
    }

    async fn attend(
        &self,
        request: Request<Streaming<AttendRequest>>,
    ) -> Reply<Self::AttendStream> {
        let mut answers = request.into_inner();
        let AttendRequest { hosts: logins, can_answer, agent_socket, .. } =
            first(&mut answers).await?;
        let agent_socket = agent_socket.map(Into::into);
        let questions = self.engine.prompts.attend(LoginHelp { logins, can_answer, agent_socket });
        Ok(Response::new(Box::pin(attend::relay(questions, answers))))
    }

    async fn exec(&self, request: Request<Streaming<ExecRequest>>) -> Reply<Self::ExecStream> {
        let mut input = request.into_inner();
        let Some(gpuwatch_proto::exec_request::Part::Command(command)) =
            first(&mut input).await?.part
        else {
            return Err(Status::invalid_argument("the first message must be the command"));
        };
        let remote = self.reach(command.host.clone()).await?;
        Ok(Response::new(Box::pin(self.commands.run(remote, command, input)?)))
    }

    async fn interrupt(&self, request: Request<InterruptRequest>) -> Reply<InterruptResponse> {
        self.commands.interrupt(request.into_inner().id);
        Ok(Response::new(InterruptResponse {}))
    }

    async fn put(&self, request: Request<Streaming<PutRequest>>) -> Reply<PutResponse> {
        let mut data = request.into_inner();
        let Some(gpuwatch_proto::put_request::Part::File(file)) = first(&mut data).await?.part
        else {
            return Err(Status::invalid_argument("the first message must be the file"));
        };
        let remote = self.reach(file.host.clone()).await?;
        Ok(Response::new(PutResponse { receipt: Some(transfer::put(remote, file, data).await?) }))
    }

    async fn get(&self, request: Request<GetRequest>) -> Reply<Self::GetStream> {
        let GetRequest { host, path } = request.into_inner();
        Ok(Response::new(Box::pin(transfer::get(self.reach(host).await?, path))))
    }
}

async fn first<T>(stream: &mut Streaming<T>) -> Result<T, Status> {
    stream.message().await?.ok_or_else(|| Status::invalid_argument("the call has no message"))
}

fn checked(host: Option<HostSpec>) -> Result<HostSpec, Status> {
    let host = host.unwrap_or_default();
    for name in host.host.iter().chain([&host.name]) {
        name.parse::<HostName>().map_err(Status::invalid_argument)?;
    }
    if let Some(seconds) = host.interval {
        seconds.to_string().parse::<Interval>().map_err(Status::invalid_argument)?;
    }
    Ok(host)
}
