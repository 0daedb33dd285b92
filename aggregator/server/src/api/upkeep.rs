//! The calls that show how a host is watched, test that, and tune it.

use gpuwatch_model::HostLogin;
use gpuwatch_proto::{ConnectionTest, HostSpec, Recipes, Role, Tuning};
use tokio::time::timeout;
use tonic::Status;

use crate::{
    access::Caller,
    clock::steady,
    engine::Engine,
    fleet::PATIENCE,
    link::{recipes, start_directive},
    live_settings::TuningError,
    names::source_of,
};

pub async fn recipes(engine: &Engine, host: &str, caller: &Caller) -> Vec<Recipes> {
    let with_ssh = logins(engine, host).await.into_iter().filter(|spec| !spec.joined);
    let shown = with_ssh.map(|spec| {
        let whole = start_directive(&spec, true);
        let mut start = whole.clone();
        if caller.role != Role::Admin {
            (start.logs, start.path, start.gpu_command) = Default::default();
        }
        Recipes { login: spec.name, script: recipes::show(&start), censored: start != whole }
    });
    shown.collect()
}

pub async fn test_connection(engine: Engine, host: String) -> Result<Vec<ConnectionTest>, Status> {
    to_the_end(async move {
        let specs = logins(&engine, &host).await;
        futures_util::future::join_all(specs.into_iter().map(|spec| test(&engine, spec))).await
    })
    .await
}

pub async fn update_tuning(engine: Engine, change: Tuning) -> Result<Tuning, Status> {
    to_the_end(async move { engine.live_settings.update(change).await }).await?.map_err(|error| {
        match error {
            TuningError::OutOfRange(why) => Status::invalid_argument(why),
            TuningError::NotSaved(why) => {
                Status::failed_precondition(format!("nothing has changed: {why:#}"))
            }
        }
    })
}

/// A client that hangs up must not leave links half restarted.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Status> {
    tokio::spawn(work).await.map_err(|error| Status::internal(error.to_string()))
}

async fn logins(engine: &Engine, host: &str) -> Vec<HostSpec> {
    engine.links.specs().await.into_iter().filter(|spec| source_of(spec).host == host).collect()
}

async fn test(engine: &Engine, spec: HostSpec) -> ConnectionTest {
    // A push agent cannot be called, and SSH would say nothing of its connection.
    let must_dial = spec.push.is_none() && trouble(engine, &spec).await.is_some();
    let began = steady();
    let attempt = async {
        if !must_dial {
            engine.links.refresh(&[source_of(&spec).host]).await;
            return trouble(engine, &spec).await;
        }
        let remote = engine.links.reach(&spec).await;
        let answer = async { remote.shell().await?.run(":").await }.await;
        answer.err().map(|error| error.to_string())
    };
    let error = timeout(PATIENCE, attempt).await.unwrap_or_else(|_| {
        let (seconds, name) = (PATIENCE.as_secs(), &spec.name);
        Some(format!("no answer in {seconds} s. `aggregator doctor {name}` looks for the cause"))
    });
    let (login, seconds) = (spec.name.clone(), (steady() - began).as_secs_f64());
    // Its link may be sitting out a long pause, unless it has been removed or changed meanwhile.
    if error.is_none() && must_dial && engine.links.specs().await.contains(&spec) {
        engine.links.change(vec![spec], &[]).await;
    }
    ConnectionTest { login, error, seconds }
}

/// Why a login is offline, if it is.
async fn trouble(engine: &Engine, spec: &HostSpec) -> Option<String> {
    let HostLogin { host, login } = source_of(spec);
    let hosts = engine.fleet.ask(|state| state.hosts(&[host])).await.unwrap_or_default();
    let found = hosts.into_iter().flat_map(|host| host.logins).find(|it| it.name == login);
    found.map_or(Some("it is no longer watched".into()), |login| login.error)
}
