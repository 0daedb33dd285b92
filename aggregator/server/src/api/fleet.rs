//! `FleetService`: the public API.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use gpuwatch_core::compact::{KEPT_PER_BUCKET, MAX_POINTS};
use gpuwatch_proto::{
    CreateSilenceRequest, CreateSilenceResponse, DeleteSilenceRequest, DeleteSilenceResponse,
    EncodedGetFleetResponse, EncodedWatchFleetResponse, ExplainRunRequest, ExplainRunResponse,
    FindFreeGpusRequest, FindFreeGpusResponse, FollowLogRequest, FollowLogResponse,
    GetCallerRequest, GetCallerResponse, GetCurvesRequest, GetCurvesResponse, GetFleetRequest,
    GetFleetResponse, GetHistoryRequest, GetHistoryResponse, GetRecipesRequest, GetRecipesResponse,
    GetTuningRequest, GetTuningResponse, GetUsageRequest, GetUsageResponse, ListAlertsRequest,
    ListAlertsResponse, ListEventsRequest, ListEventsResponse, ListHoldingsRequest,
    ListHoldingsResponse, ListRunsRequest, ListRunsResponse, ListSearchesRequest,
    ListSearchesResponse, ReleaseClaimsRequest, ReleaseClaimsResponse, Role, Run,
    TestAlertsRequest, TestAlertsResponse, TestConnectionRequest, TestConnectionResponse,
    UpdateTuningRequest, UpdateTuningResponse, WatchCurvesRequest, WatchCurvesResponse,
    WatchFleetRequest, fleet_service_server::FleetService,
};
use tokio::time::timeout;
use tonic::{Request, Response, Status};

use super::{
    alerts,
    auth::AdmittedCaller,
    curves,
    detail::Detail,
    history, log_text,
    reply::{Replies, Reply},
    selection::{only, watched},
    sharing, streams, upkeep, which_run, why,
};
use crate::{
    access::Caller, clock::wall, database, engine::Engine, fleet::PATIENCE, link::WatcherGuard,
};

const MAX_COALESCE_SECONDS: f64 = 60.0;
const SHORTEST_ROUND: Duration = Duration::from_millis(50);

pub struct FleetApi(pub Engine);

#[tonic::async_trait]
impl FleetService for FleetApi {
    type WatchFleetStream = Replies<EncodedWatchFleetResponse>;
    type WatchCurvesStream = Replies<WatchCurvesResponse>;
    type FollowLogStream = Replies<FollowLogResponse>;

    async fn get_fleet(&self, request: Request<GetFleetRequest>) -> Reply<EncodedGetFleetResponse> {
        let (pass, GetFleetRequest { hosts, refresh }) = AdmittedCaller::of(request)?;
        if refresh {
            pass.require_admin("ask for a reading")?;
        }
        let (names, _presence) = self.look_at(hosts).await?;
        if refresh {
            // A host that is too slow shows the time of its last reading.
            let _ = timeout(PATIENCE, self.0.links.refresh(&names)).await;
        }
        let looking =
            self.0.fleet.ask(move |it| (it.host_notices(&names), it.summary(&names, wall())));
        let ((hosts, summary), storage_error) = (looking.await?, self.0.store.health().error);
        let detail = Detail { caller: Caller::clone(&pass), sparklines: false, brief: false };
        let hosts = Vec::from_iter(hosts.iter().map(|host| detail.encode_shared(host)));
        let summary = Some(self.0.with_storage_problems(summary));
        let rest = GetFleetResponse { hosts: Vec::new(), storage_error, summary, time: wall() };
        Ok(Response::new(EncodedGetFleetResponse::with_hosts(&hosts, rest)))
    }

    async fn watch_fleet(
        &self,
        request: Request<WatchFleetRequest>,
    ) -> Reply<Self::WatchFleetStream> {
        let (pass, WatchFleetRequest { hosts, sparklines, brief, coalesce_seconds }) =
            AdmittedCaller::of(request)?;
        if !(0.0..=MAX_COALESCE_SECONDS).contains(&coalesce_seconds) {
            let why = format!("coalesce_seconds must be from 0 to {MAX_COALESCE_SECONDS}");
            return Err(Status::invalid_argument(why));
        }
        let rounds = (coalesce_seconds > 0.0)
            .then(|| Duration::from_secs_f64(coalesce_seconds).max(SHORTEST_ROUND));
        let (names, presence) = self.look_at(hosts).await?;
        let detail = Detail { caller: Caller::clone(&pass), sparklines, brief };
        attended(streams::fleet(self.0.clone(), names, detail, rounds), &pass, presence)
    }

    async fn list_runs(&self, request: Request<ListRunsRequest>) -> Reply<ListRunsResponse> {
        let (pass, ListRunsRequest { hosts }) = AdmittedCaller::of(request)?;
        let (names, _presence) = self.look_at(hosts).await?;
        let mut runs = self.0.fleet.ask(move |state| state.runs(&names)).await?;
        runs.iter_mut().for_each(|run| pass.censor(run));
        Ok(Response::new(ListRunsResponse { runs }))
    }

    async fn get_curves(&self, request: Request<GetCurvesRequest>) -> Reply<GetCurvesResponse> {
        let (pass, GetCurvesRequest { run, names, max_points, known_counts, run_only }) =
            AdmittedCaller::of(request)?;
        let limit = point_limit(max_points)?;
        let (mut run, _presence) = self.find_run(&run).await?;
        pass.censor(&mut run);
        if run_only {
            return Ok(Response::new(GetCurvesResponse { run: Some(run), curves: Vec::new() }));
        }
        if let Some(name) =
            names.iter().find(|name| !run.latest.iter().any(|curve| curve.name == **name))
        {
            let known: Vec<&str> =
                run.latest.iter().take(20).map(|curve| curve.name.as_str()).collect();
            let hint =
                run.no_curve_reason.clone().unwrap_or(format!("it has {}", known.join(", ")));
            return Err(Status::not_found(format!("run {} has no curve {name:?}: {hint}", run.id)));
        }
        let mut seen =
            known_counts.into_iter().map(|(name, count)| (name, (None, count))).collect();
        let curves = curves::read(&self.0, &run.id, (&names, limit), &mut seen).await?;
        Ok(Response::new(GetCurvesResponse { run: Some(run), curves }))
    }

    async fn watch_curves(
        &self,
        request: Request<WatchCurvesRequest>,
    ) -> Reply<Self::WatchCurvesStream> {
        let (pass, WatchCurvesRequest { run, names, max_points }) = AdmittedCaller::of(request)?;
        let (run, presence) = self.find_run(&run).await?;
        attended(
            streams::curves(self.0.clone(), run, names, point_limit(max_points)?),
            &pass,
            presence,
        )
    }

    async fn follow_log(&self, request: Request<FollowLogRequest>) -> Reply<Self::FollowLogStream> {
        let (pass, request) = AdmittedCaller::of(request)?;
        let (run, presence) = self.find_run(&request.run).await?;
        if !pass.may_read_logs_of(run.user.as_deref()) {
            return Err(pass.denied("read this log", "an admin, or the member whose run it is,"));
        }
        attended(log_text::follow(self.0.clone(), run, request).await?, &pass, presence)
    }

    async fn explain_run(&self, request: Request<ExplainRunRequest>) -> Reply<ExplainRunResponse> {
        let (pass, ExplainRunRequest { run }) = AdmittedCaller::of(request)?;
        let (mut run, _presence) = self.find_run(&run).await?;
        let contexts = why::gather(&self.0, &run, wall()).await?;
        pass.censor(&mut run);
        let log_withheld = !pass.may_read_logs_of(run.user.as_deref());
        Ok(Response::new(gpuwatch_model::why::explain(run, &contexts, log_withheld, wall())))
    }

    async fn list_searches(
        &self,
        request: Request<ListSearchesRequest>,
    ) -> Reply<ListSearchesResponse> {
        let (pass, ListSearchesRequest { host }) = AdmittedCaller::of(request)?;
        if pass.role == Role::Viewer {
            return Err(pass.denied("see which files jobs have open", "an admin or a member"));
        }
        let (host, _presence) = self.look_at_one(host).await?;
        let offline = format!("{host} is out of contact. `aggregator status {host}` says why");
        let searches = self.0.fleet.ask(move |state| state.searches(&host)).await?;
        let mut searches = searches.ok_or(Status::unavailable(offline))?;
        searches.retain(|search| pass.may_see(search));
        Ok(Response::new(ListSearchesResponse { searches }))
    }

    async fn get_caller(&self, request: Request<GetCallerRequest>) -> Reply<GetCallerResponse> {
        let (pass, _) = AdmittedCaller::of(request)?;
        Ok(Response::new(GetCallerResponse {
            user: pass.user.clone(),
            role: pass.role.into(),
            version: env!("CARGO_PKG_VERSION").into(),
        }))
    }

    async fn get_history(&self, request: Request<GetHistoryRequest>) -> Reply<GetHistoryResponse> {
        Ok(Response::new(history::readings(&self.0, request.into_inner()).await?))
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<ListEventsResponse> {
        let ListEventsRequest { hosts, range, page_size, page } = request.into_inner();
        let listing = history::listing(&self.0, hosts, range, (page_size, page)).await?;
        Ok(Response::new(database::query(&self.0.store, move |it| it.events(&listing)).await?))
    }

    async fn list_holdings(
        &self,
        request: Request<ListHoldingsRequest>,
    ) -> Reply<ListHoldingsResponse> {
        let ListHoldingsRequest { hosts, range, page_size, page } = request.into_inner();
        let listing = history::listing(&self.0, hosts, range, (page_size, page)).await?;
        Ok(Response::new(database::query(&self.0.store, move |it| it.holdings(&listing)).await?))
    }

    async fn find_free_gpus(
        &self,
        request: Request<FindFreeGpusRequest>,
    ) -> Reply<FindFreeGpusResponse> {
        let (pass, wanted) = AdmittedCaller::of(request)?;
        let (hosts, _presence) = self.look_at(wanted.hosts.clone()).await?;
        Ok(Response::new(sharing::find(&self.0, &pass, hosts, wanted).await?))
    }

    async fn release_claims(
        &self,
        request: Request<ReleaseClaimsRequest>,
    ) -> Reply<ReleaseClaimsResponse> {
        let (pass, ReleaseClaimsRequest { claims }) = AdmittedCaller::of(request)?;
        Ok(Response::new(ReleaseClaimsResponse {
            releases: sharing::release(&self.0, &pass, claims).await?,
        }))
    }

    async fn get_usage(&self, request: Request<GetUsageRequest>) -> Reply<GetUsageResponse> {
        Ok(Response::new(history::usage(&self.0, request.into_inner()).await?))
    }

    async fn list_alerts(&self, request: Request<ListAlertsRequest>) -> Reply<ListAlertsResponse> {
        let (pass, ListAlertsRequest { active_only }) = AdmittedCaller::of(request)?;
        Ok(Response::new(alerts::list(&self.0, &pass, active_only).await?))
    }

    async fn create_silence(
        &self,
        request: Request<CreateSilenceRequest>,
    ) -> Reply<CreateSilenceResponse> {
        let (pass, request) = AdmittedCaller::of(request)?;
        pass.require_member("change silences")?;
        let run = match &request.run {
            Some(run) => Some(self.find_run(run).await?.0),
            None => None,
        };
        let silence = Some(alerts::silence(&self.0, &pass, request, run).await?);
        Ok(Response::new(CreateSilenceResponse { silence }))
    }

    async fn delete_silence(
        &self,
        request: Request<DeleteSilenceRequest>,
    ) -> Reply<DeleteSilenceResponse> {
        let (pass, DeleteSilenceRequest { id }) = AdmittedCaller::of(request)?;
        pass.require_member("change silences")?;
        let silence = Some(alerts::unsilence(&self.0, &pass, &id).await?);
        Ok(Response::new(DeleteSilenceResponse { silence }))
    }

    async fn test_alerts(&self, request: Request<TestAlertsRequest>) -> Reply<TestAlertsResponse> {
        let (pass, TestAlertsRequest { destinations }) = AdmittedCaller::of(request)?;
        pass.require_admin("send a test message")?;
        Ok(Response::new(TestAlertsResponse { tests: alerts::test(&self.0, destinations).await? }))
    }

    async fn get_recipes(&self, request: Request<GetRecipesRequest>) -> Reply<GetRecipesResponse> {
        let (pass, GetRecipesRequest { host }) = AdmittedCaller::of(request)?;
        let host = only(watched(&self.0.fleet, vec![host]).await?)?;
        Ok(Response::new(GetRecipesResponse {
            recipes: upkeep::recipes(&self.0, &host, &pass).await,
        }))
    }

    async fn test_connection(
        &self,
        request: Request<TestConnectionRequest>,
    ) -> Reply<TestConnectionResponse> {
        let (pass, TestConnectionRequest { host }) = AdmittedCaller::of(request)?;
        pass.require_admin("test a connection")?;
        let (host, _presence) = self.look_at_one(host).await?;
        let tests = upkeep::test_connection(self.0.clone(), host).await?;
        Ok(Response::new(TestConnectionResponse { tests }))
    }

    async fn get_tuning(&self, request: Request<GetTuningRequest>) -> Reply<GetTuningResponse> {
        AdmittedCaller::of(request)?.0.require_admin("see the settings")?;
        Ok(Response::new(GetTuningResponse { tuning: Some(self.0.live_settings.in_force().await) }))
    }

    async fn update_tuning(
        &self,
        request: Request<UpdateTuningRequest>,
    ) -> Reply<UpdateTuningResponse> {
        let (pass, UpdateTuningRequest { tuning }) = AdmittedCaller::of(request)?;
        pass.require_admin("change the settings")?;
        let tuning = upkeep::update_tuning(self.0.clone(), tuning.unwrap_or_default()).await?;
        Ok(Response::new(UpdateTuningResponse { tuning: Some(tuning) }))
    }
}

impl FleetApi {
    /// The hosts that these select, awake. They stay so for as long as the presence is kept.
    async fn look_at(&self, selectors: Vec<String>) -> Result<(Vec<String>, WatcherGuard), Status> {
        let Engine { fleet, audience, .. } = &self.0;
        let (names, presence) = (watched(fleet, selectors).await?, audience.join());
        if audience.can_leave() {
            fleet.wait_while(names.clone(), |host| host.idle).await?;
        }
        Ok((names, presence))
    }

    async fn look_at_one(&self, selector: String) -> Result<(String, WatcherGuard), Status> {
        let (names, presence) = self.look_at(vec![selector]).await?;
        Ok((only(names)?, presence))
    }

    async fn find_run(&self, text: &str) -> Result<(Run, WatcherGuard), Status> {
        let (_, presence) = self.look_at(Vec::new()).await?;
        Ok((which_run::find(&self.0, text).await?, presence))
    }
}

fn point_limit(max_points: u32) -> Result<usize, Status> {
    match max_points as usize {
        0 => Ok(MAX_POINTS),
        1..KEPT_PER_BUCKET => Err(Status::invalid_argument(format!(
            "max_points must be 0, or {KEPT_PER_BUCKET} or more"
        ))),
        limit => Ok(limit.min(MAX_POINTS)),
    }
}

/// A stream counts as somebody watching for as long as it is open.
fn attended<T: Send + 'static>(
    stream: impl Stream<Item = Result<T, Status>> + Send + 'static,
    pass: &AdmittedCaller,
    presence: WatcherGuard,
) -> Reply<Replies<T>> {
    Ok(Response::new(Box::pin(pass.escort(stream)?.inspect(move |_| {
        let _kept = &presence;
    }))))
}
