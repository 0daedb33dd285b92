//! What a browser needs: the dashboard's files, logging in, and protection from other sites.

mod files;
mod login;
mod origin;
mod views;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderName, HeaderValue, Method, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};

use self::views::VIEWS;
use super::{auth::Public, headers::text};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; \
    frame-ancestors 'none'";

/// Each is added to a reply that lacks it. There is no HSTS, which would bind every port of the host.
const HEADERS: [(&str, &str); 8] = [
    ("cache-control", "no-store"),
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With "no-referrer", the page's own forms would be sent with no origin.
    ("referrer-policy", "same-origin"),
    // Or nginx would hold a stream back.
    ("x-accel-buffering", "no"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

/// Adds the dashboard to a port's routes, and guards them all.
pub fn around(api: Router, public: Arc<Public>) -> Router {
    let views = VIEWS.iter().fold(Router::new(), |views, url| views.route(url, get(files::page)));
    let own = views
        .route("/assets/{*name}", get(files::asset))
        .route("/login", post(login::log_in))
        .route("/session", post(login::start_session))
        .route("/logout", post(login::log_out));
    api.merge(own.with_state(public.clone())).layer(middleware::from_fn_with_state(public, guard))
}

async fn guard(State(public): State<Arc<Public>>, mut request: Request, next: Next) -> Response {
    let kind = text(request.headers(), "content-type").unwrap_or_default();
    let (is_grpc, is_grpc_web) =
        (kind.starts_with("application/grpc"), kind.starts_with("application/grpc-web"));
    // HTTP/2 has the host in the URI.
    if let Some(host) = request.uri().authority().and_then(|it| it.as_str().parse().ok()) {
        request.headers_mut().insert(header::HOST, host);
    }
    let cookie_deletions = login::cookie_deletions(request.headers());
    // Whatever the path, so that a token never stays in the address bar.
    let is_link = matches!(*request.method(), Method::GET | Method::HEAD);
    let entry = is_link.then(|| login::follow_link(&public, request.uri())).flatten();
    let mut response = if let Some(redirect) = entry {
        redirect
    } else if origin::is_foreign(&request) {
        let why = "requests from other sites are refused. A proxy must pass the Host header on\n";
        (StatusCode::FORBIDDEN, why).into_response()
    } else {
        next.run(request).await
    };
    response.headers_mut().extend(cookie_deletions.into_iter().map(|it| (header::SET_COOKIE, it)));
    for (name, value) in HEADERS.into_iter().filter(|_| is_grpc_web || !is_grpc) {
        let entry = response.headers_mut().entry(HeaderName::from_static(name));
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}
