//! Logs a browser in and out, with no cookie: browsers send those to every port of a host.
//!
//! A token in a link or a form is answered with a redirect to the same view, with a ticket in the
//! URL's fragment. The page trades that for a session, which it keeps in its own origin's storage.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, HeaderValue, StatusCode, Uri, header},
    response::{IntoResponse, Redirect, Response},
};
use form_urlencoded::{Serializer, parse};
use gpuwatch_proto::fleet_service_server::SERVICE_NAME;
use tokio::{task::block_in_place, time::timeout};

use super::views::is_view;
use crate::{
    access::hash,
    api::{
        auth::{Public, SESSION_HEADER},
        headers::text,
    },
    clock::{steady, wall},
};

/// Long enough to load the page over a slow link.
const TICKET_LIFE: Duration = Duration::from_secs(120);
const MAX_FORM_BYTES: usize = 4096;
const FORM_PATIENCE: Duration = Duration::from_secs(10);

/// The answer to a link that holds a token. One that names no view leads to the first.
pub fn follow_link(gate: &Public, url: &Uri) -> Option<Response> {
    let token = field(url.query()?.as_bytes(), "token")?;
    Some(enter(
        gate,
        &token,
        &Some(url.clone()).filter(|it| is_view(it.path())).unwrap_or_default(),
    ))
}

pub async fn log_in(State(gate): State<Arc<Public>>, request: HeaderMap, form: Body) -> Response {
    enter(&gate, &read_field(form, "token").await, &view_of_form(&request))
}

/// Trades a ticket for a session. The browser's present one is kept if it is of the same token,
/// and otherwise ends.
pub async fn start_session(
    State(gate): State<Arc<Public>>,
    request: HeaderMap,
    form: Body,
) -> Result<String, (StatusCode, &'static str)> {
    let token = gate.sessions.redeem(&read_field(form, "ticket").await, steady());
    let token = token.ok_or((StatusCode::UNAUTHORIZED, "the ticket is used or too old\n"))?;
    let present = text(&request, SESSION_HEADER).unwrap_or_default();
    if gate.sessions.find(present, wall()).is_some_and(|session| session.token_sha256 == token) {
        return Ok(present.into());
    }
    block_in_place(|| {
        gate.sessions.end(present, wall());
        gate.sessions.start(token, wall())
    })
    .map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "the system has no random numbers\n"))
}

pub async fn log_out(State(gate): State<Arc<Public>>, request: HeaderMap) -> Redirect {
    let session = text(&request, SESSION_HEADER).unwrap_or_default();
    block_in_place(|| gate.sessions.end(session, wall()));
    Redirect::to("/")
}

/// `Set-Cookie` values that delete the cookies in which version 0.1 left a token.
pub fn cookie_deletions(request: &HeaderMap) -> Vec<HeaderValue> {
    let lines = request.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let cookies = lines.flat_map(|line| line.split(';')).filter_map(|it| it.trim().split_once('='));
    let ours = cookies.filter(|(name, _)| name.split('-').next() == Some("gpuwatch"));
    ours.filter_map(|(name, _)| format!("{name}=; Path=/{SERVICE_NAME}; Max-Age=0").parse().ok())
        .collect()
}

/// `offered` is a token, or the ticket that `serve` has printed.
fn enter(gate: &Public, offered: &str, view: &Uri) -> Response {
    let offered = offered.trim();
    let token = gate.sessions.redeem(offered, steady()).unwrap_or_else(|| hash(offered));
    let is_good = gate.tokens.holder_of_hash(&token).is_some();
    let ticket = is_good.then(|| gate.sessions.issue_ticket(token, steady() + TICKET_LIFE).ok());
    let fragment = ticket.flatten().map(|ticket| format!("#ticket={ticket}"));
    let onward = after_login(view, fragment.is_some()) + &fragment.unwrap_or_default();
    Redirect::to(&onward).into_response()
}

async fn read_field(form: Body, name: &str) -> String {
    let form = timeout(FORM_PATIENCE, to_bytes(form, MAX_FORM_BYTES)).await;
    form.ok().and_then(|form| field(&form.ok()?, name)).unwrap_or_default()
}

fn field(form: &[u8], name: &str) -> Option<String> {
    parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// So that someone who was sent a link to a run gets there.
fn view_of_form(request: &HeaderMap) -> Uri {
    let referrer = text(request, "referer").and_then(|url| url.parse::<Uri>().ok());
    referrer.filter(|url| is_view(url.path())).unwrap_or_default()
}

fn after_login(url: &Uri, has_worked: bool) -> String {
    let pairs = parse(url.query().unwrap_or_default().as_bytes());
    let query = Serializer::new(String::new())
        .extend_pairs(pairs.filter(|(key, _)| key != "token" && key != "login"))
        .extend_pairs((!has_worked).then_some(("login", "failed")))
        .finish();
    format!("{}{}{query}", url.path(), if query.is_empty() { "" } else { "?" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_login_leads_to_the_same_view_and_never_to_another_site() {
        for (referrer, has_worked, expected) in [
            ("http://head/runs?id=a&token=x&id=b&token=y", true, "/runs?id=a&id=b"),
            ("http://head/hosts/gpu1?login=failed", true, "/hosts/gpu1"),
            ("http://head/status?login=failed", false, "/status?login=failed"),
            ("http://head//elsewhere.example/", true, "/"),
            ("http://head/\\elsewhere.example", true, "/"),
            ("", false, "/?login=failed"),
        ] {
            let view = view_of_form(&headers(&[("referer", referrer)]));
            assert_eq!(after_login(&view, has_worked), expected);
        }
    }
}
