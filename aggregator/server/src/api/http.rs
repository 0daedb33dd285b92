//! What is served as plain HTTP, on the same port as gRPC.

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use tonic::{Code, Status};

use super::{auth::Authenticator, scrape::Scrapes};
use crate::{engine::Engine, metrics::Naming};

/// A gRPC status, told to a client that speaks only HTTP.
struct HttpError(Status);

pub fn routes(engine: Engine, gate: Authenticator) -> Router {
    let page = |names| {
        get(move |State(scrapes): State<Scrapes>, headers: HeaderMap| async move {
            scrapes.answer(names, headers).await.map_err(HttpError)
        })
    };
    let guarded = Router::new()
        .route("/metrics", page(Naming::Gpuwatch))
        .route("/metrics/dcgm", page(Naming::Dcgm))
        .route_layer(middleware::from_fn_with_state(gate, guard))
        .with_state(Scrapes::new(engine.clone()));
    guarded.route("/healthz", get(health)).fallback(no_such_path).with_state(engine)
}

/// Any role will do, so what lies behind this must hold no log text and no command lines.
async fn guard(
    State(gate): State<Authenticator>,
    request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    gate.admit(request.headers(), request.extensions()).map_err(Status::unauthenticated)?;
    Ok(next.run(request).await)
}

/// It tells a stranger nothing, and wakes no host.
async fn health(State(engine): State<Engine>) -> Result<&'static str, HttpError> {
    Ok(engine.fleet.ask(|_| "ok\n").await?)
}

async fn no_such_path(headers: HeaderMap) -> Response {
    let kind = headers.get(header::CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        return Status::unimplemented("").into_http::<Body>();
    }
    HttpError(Status::not_found(
        "there is no such page. Try /, /metrics, /metrics/dcgm or /healthz",
    ))
    .into_response()
}

impl<E: Into<Status>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let code = match self.0.code() {
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let challenge =
            (code == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (code, challenge, format!("{}\n", self.0.message())).into_response()
    }
}
