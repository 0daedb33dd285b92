//! `FleetService`: the public, read-only API.

use futures_util::stream::BoxStream;
use gpuwatch_core::compact::{KEPT_PER_BUCKET, MAX_POINTS};
use gpuwatch_proto::{
    FollowLogRequest, FollowLogResponse, GetCurvesRequest, GetCurvesResponse, GetFleetRequest,
    GetFleetResponse, ListRunsRequest, ListRunsResponse, ListSearchesRequest, ListSearchesResponse,
    Run, WatchCurvesRequest, WatchCurvesResponse, WatchFleetRequest, WatchFleetResponse,
    fleet_service_server::FleetService,
};
use tonic::{Request, Response, Status};

use super::{log_text, streams};
use crate::{clock::wall, engine::Engine, store::Seen};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub struct FleetApi(pub Engine);

#[tonic::async_trait]
impl FleetService for FleetApi {
    type WatchFleetStream = Replies<WatchFleetResponse>;
    type WatchCurvesStream = Replies<WatchCurvesResponse>;
    type FollowLogStream = Replies<FollowLogResponse>;

    async fn get_fleet(&self, request: Request<GetFleetRequest>) -> Reply<GetFleetResponse> {
        let names = self.watched(request.into_inner().hosts).await?;
        let hosts = self.0.fleet.ask(move |state| state.hosts(&names)).await?;
        Ok(Response::new(GetFleetResponse { hosts }))
    }

    async fn watch_fleet(
        &self,
        request: Request<WatchFleetRequest>,
    ) -> Reply<Self::WatchFleetStream> {
        let names = self.watched(request.into_inner().hosts).await?;
        Ok(Response::new(Box::pin(streams::fleet(self.0.fleet.clone(), names))))
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let names = self.watched(request.into_inner().hosts).await?;
        let runs = self.0.fleet.ask(move |state| state.runs(&names)).await?;
        Ok(Response::new(ListRunsResponse { runs }))
    }

    async fn get_curves(&self, request: Request<GetCurvesRequest>) -> Reply<GetCurvesResponse> {
        let GetCurvesRequest { run, names, max_points } = request.into_inner();
        let limit = match max_points as usize {
            0 => MAX_POINTS,
            1..KEPT_PER_BUCKET => {
                return Err(Status::invalid_argument(format!(
                    "max_points must be 0, or {KEPT_PER_BUCKET} or more"
                )));
            }
            limit => limit.min(MAX_POINTS),
        };
        let run = self.find_run(&run).await?;
        if let Some(name) =
            names.iter().find(|name| !run.latest.iter().any(|curve| curve.name == **name))
        {
            let known: Vec<&str> =
                run.latest.iter().take(20).map(|curve| curve.name.as_str()).collect();
            let hint =
                run.no_curve_reason.clone().unwrap_or(format!("it has {}", known.join(", ")));
            return Err(Status::not_found(format!("run {} has no curve {name:?}: {hint}", run.id)));
        }
        let (curves, _) = self.0.store.curves(&run.id, names, limit, Seen::new()).await?;
        Ok(Response::new(GetCurvesResponse { run: Some(run), curves }))
    }

    async fn watch_curves(
        &self,
        request: Request<WatchCurvesRequest>,
    ) -> Reply<Self::WatchCurvesStream> {
        let WatchCurvesRequest { run, names } = request.into_inner();
        let run = self.find_run(&run).await?;
        Ok(Response::new(Box::pin(streams::curves(self.0.clone(), run, names))))
    }

    async fn follow_log(&self, request: Request<FollowLogRequest>) -> Reply<Self::FollowLogStream> {
        let request = request.into_inner();
        let run = self.find_run(&request.run).await?;
        Ok(Response::new(Box::pin(log_text::follow(self.0.clone(), run, request).await?)))
    }

    async fn list_searches(
        &self,
        request: Request<ListSearchesRequest>,
    ) -> Reply<ListSearchesResponse> {
        let host = self.watched(vec![request.into_inner().host]).await?.concat();
        let offline = format!("{host} is out of contact. `aggregator status {host}` says why");
        let searches = self.0.fleet.ask(move |state| state.searches(&host)).await?;
        Ok(Response::new(ListSearchesResponse {
            searches: searches.ok_or(Status::unavailable(offline))?,
        }))
    }
}

impl FleetApi {
    /// Refuses a name that is not a watched host's, which is more likely a typing error than a filter.
    async fn watched(&self, names: Vec<String>) -> Result<Vec<String>, Status> {
        let checked =
            self.0.fleet.ask(|state| match names.iter().find(|name| !state.is_watched(name)) {
                Some(name) => Err(Status::not_found(format!(
                    "the server does not watch {name:?}. Add it with `aggregator deploy-agent`"
                ))),
                None => Ok(names),
            });
        checked.await?
    }

    async fn find_run(&self, prefix: &str) -> Result<Run, Status> {
        let found =
            if prefix.is_empty() { Vec::new() } else { self.0.store.find_runs(prefix).await? };
        match <[_; 1]>::try_from(found) {
            Ok([facts]) => Ok(self.0.fleet.ask(move |state| state.run(facts, wall())).await?),
            Err(found) if found.is_empty() => Err(Status::not_found(format!(
                "no run's id starts with {prefix:?}. `aggregator runs` lists them"
            ))),
            Err(found) => {
                let ids: Vec<&str> = found.iter().map(|facts| facts.run.id.as_str()).collect();
                Err(Status::invalid_argument(format!(
                    "{prefix:?} could be {}. Give more of the id",
                    ids.join(" or ")
                )))
            }
        }
    }
}
