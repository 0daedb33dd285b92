//! `ControlService`: enrolling and removing hosts.

use async_stream::try_stream;
use futures_util::stream::BoxStream;
use gpuwatch_proto::{
    EnrolRequest, EnrolResponse, Enrolled, HostSpec, RemoveRequest, RemoveResponse,
    control_service_server::ControlService, enrol_response,
};
use tokio::sync::watch;
use tonic::{Request, Response, Status};

use crate::{
    engine::Engine,
    link::{Links, Stage},
    settings::{HostName, Interval},
};

pub struct ControlApi(pub Engine);

#[tonic::async_trait]
impl ControlService for ControlApi {
    type EnrolStream = BoxStream<'static, Result<EnrolResponse, Status>>;

    async fn enrol(
        &self,
        request: Request<EnrolRequest>,
    ) -> Result<Response<Self::EnrolStream>, Status> {
        let host = checked(request.into_inner().host)?;
        let (engine, name) = (self.0.clone(), host.name.clone());
        let (mut stages, before) = engine.links.start(host).await;
        // A task of its own, so that it runs even if the client leaves.
        let undoing = tokio::spawn(undo_if_failed(
            engine.links.clone(),
            name.clone(),
            stages.clone(),
            before,
        ));

        let replies = try_stream! {
            let reply = |stage| EnrolResponse { stage: Some(stage) };
            loop {
                let stage = stages.borrow_and_update().clone();
                match stage {
                    Stage::Doing(what) => yield reply(enrol_response::Stage::Doing(what)),
                    Stage::Up { uploaded_bytes } => {
                        let host = engine.fleet.ask(|state| state.hosts(&[name]).pop()).await?;
                        let enrolled = Enrolled { host, uploaded_bytes: uploaded_bytes as u64 };
                        yield reply(enrol_response::Stage::Enrolled(enrolled));
                        return;
                    }
                    Stage::Down(error) => {
                        let _ = undoing.await;
                        Err(Status::unavailable(error))?;
                        return;
                    }
                }
                stages.changed().await.map_err(|_| Status::aborted("another command has enrolled or removed it meanwhile"))?;
            }
        };
        Ok(Response::new(Box::pin(replies)))
    }

    async fn remove(
        &self,
        request: Request<RemoveRequest>,
    ) -> Result<Response<RemoveResponse>, Status> {
        let host = checked(request.into_inner().host)?;
        self.0.links.stop(&host.name).await;
        self.0
            .links
            .clean_up(&host)
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(Response::new(RemoveResponse {}))
    }
}

fn checked(host: Option<HostSpec>) -> Result<HostSpec, Status> {
    let host = host.unwrap_or_default();
    host.name.parse::<HostName>().map_err(Status::invalid_argument)?;
    if let Some(seconds) = host.interval {
        seconds.to_string().parse::<Interval>().map_err(Status::invalid_argument)?;
    }
    Ok(host)
}

async fn undo_if_failed(
    links: Links,
    name: String,
    mut stages: watch::Receiver<Stage>,
    before: Option<HostSpec>,
) {
    let outcome =
        stages.wait_for(|stage| !matches!(stage, Stage::Doing(_))).await.map(|stage| stage.clone());
    match (outcome, before) {
        (Ok(Stage::Down(_)), Some(before)) => drop(links.start(before).await),
        (Ok(Stage::Down(_)), None) => links.stop(&name).await,
        _ => {}
    }
}
