//! Starts watching a login, and goes back to how things were if that fails.

use async_stream::try_stream;
use futures_util::Stream;
use gpuwatch_model::HostLogin;
use gpuwatch_proto::{EnrolResponse, Enrolled, HostSpec, enrol_response};
use tokio::sync::oneshot;
use tonic::Status;

use crate::{
    api::reply::failed,
    engine::Engine,
    link::{Links, Stage, Stages},
    names::source_of,
};

pub fn enrol(engine: Engine, spec: HostSpec) -> impl Stream<Item = Result<EnrolResponse, Status>> {
    let reply = |stage| EnrolResponse { stage: Some(stage) };
    try_stream! {
        let _presence = engine.audience.join();
        yield reply(enrol_response::Stage::Doing("connecting".into()));
        let remote = engine.links.reach(&spec).await;
        remote.check().await;
        remote.connect().await.map_err(|error| Status::unavailable(error.to_string()))?;

        let HostLogin { host, login } = source_of(&spec);
        let watched = engine.links.specs().await;
        let is_ours = engine.group.takes(&spec) || watched.iter().any(|it| source_of(it).host == host);
        let mut enrolled = Enrolled::default();
        if spec.push.is_some() {
            if !is_ours {
                check_group(&engine, &spec)?;
            }
            yield reply(enrol_response::Stage::Doing("starting a push agent".into()));
            enrolled = engine.push_server.deploy(&remote, &spec).await.map_err(failed)?;
        }
        // With no server, nothing can hear that agent yet.
        let is_unheard = spec.push.is_some() && engine.push_server.listening().is_none();
        let (has_push, had_push) = (spec.push.is_some(), engine.push_server.knows(&login));
        let unwatch = (!is_ours).then(|| watch_briefly(engine.links.clone(), login.clone()));
        let before = watched.into_iter().find(|it| it.name == login);
        let mut stages = engine.links.change(vec![spec], &[]).await.remove(0);
        if is_unheard {
            enrolled.host = engine.fleet.wait_while(vec![host], |host| host.connecting).await?.pop();
            yield reply(enrol_response::Stage::Enrolled(enrolled));
            return;
        }
        // A task of its own, so that it runs even if the client leaves.
        let undoing = tokio::spawn(undo_if_failed(engine.clone(), login.clone(), stages.clone(), before));
        loop {
            let stage = stages.borrow_and_update().clone();
            match stage {
                Stage::Doing(what) => yield reply(enrol_response::Stage::Doing(what)),
                Stage::Up { uploaded_bytes, agent_path } => {
                    let hosts = engine.fleet.wait_while(vec![host], |host| host.connecting || host.gpus_pending).await?;
                    let mut host = hosts.into_iter().next();
                    if let Some((unwatch, host)) = unwatch.zip(host.as_mut()) {
                        unwatch.await;
                        host.warnings.push(format!(
                            "this server takes only {}, so it does not watch {}. An aggregator that takes one of its labels will. --label adds one",
                            engine.group, host.name
                        ));
                    }
                    if had_push && !has_push {
                        engine.push_server.revoke(&login).map_err(failed)?;
                        // If this fails, the agent leaves when it next calls.
                        let _ = engine.push_server.dismiss(&remote, &login).await;
                    }
                    enrolled.host = host;
                    enrolled.agent_path = enrolled.agent_path.or(agent_path);
                    enrolled.uploaded_bytes += uploaded_bytes as u64;
                    yield reply(enrol_response::Stage::Enrolled(enrolled));
                    return;
                }
                Stage::Down(error) => {
                    let _ = undoing.await;
                    Err(Status::unavailable(error))?;
                    return;
                }
            }
            let replaced = |_| Status::aborted("another command has enrolled or removed it meanwhile");
            stages.changed().await.map_err(replaced)?;
        }
    }
}

/// A host outside the server's group is watched only until this is awaited, or dropped.
fn watch_briefly(links: Links, login: String) -> impl Future<Output = ()> {
    let (lasts, is_over) = oneshot::channel::<()>();
    let leaving = tokio::spawn(async move {
        let _ = is_over.await;
        links.retire(&[login]).await;
    });
    async move {
        drop(lasts);
        let _ = leaving.await;
    }
}

async fn undo_if_failed(
    engine: Engine,
    login: String,
    mut stages: Stages,
    before: Option<HostSpec>,
) {
    let outcome =
        stages.wait_for(|stage| !matches!(stage, Stage::Doing(_))).await.map(|stage| stage.clone());
    let Ok(Stage::Down(_)) = outcome else { return };
    if before.as_ref().is_none_or(|before| before.push.is_none()) {
        // If this fails, an agent that was started is still turned away.
        let _ = engine.push_server.revoke(&login);
    }
    let removed = Vec::from_iter(before.is_none().then_some(login));
    engine.links.change(Vec::from_iter(before), &removed).await;
}

/// A push agent can report only to the server that has certified it.
pub fn check_group(engine: &Engine, spec: &HostSpec) -> Result<(), Status> {
    engine.group.takes(spec).then_some(()).ok_or_else(|| {
        Status::failed_precondition(format!(
            "this server takes only {}. Add one of those with --label, or run this beside the server that is to watch it",
            engine.group
        ))
    })
}
