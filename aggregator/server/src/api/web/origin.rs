//! Tells the dashboard's own requests from those that another site makes a browser send.
//!
//! Every port of a host is one site, so the origin is what counts. DNS rebinding needs no check of
//! its own: only the origin that a session was stored under can read it.

use axum::http::{Method, Request};

use super::views::is_view;
use crate::api::headers::text;

pub fn is_foreign<B>(request: &Request<B>) -> bool {
    let header = |name| text(request.headers(), name);
    match (header("sec-fetch-site"), request.headers().get("origin")) {
        (Some("same-origin" | "none"), _) => false,
        // A link may lead to a view, which holds no data until it asks for some itself.
        (Some(_), _) => {
            let is_link =
                request.method() == Method::GET && header("sec-fetch-dest") == Some("document");
            !(is_link && is_view(request.uri().path()))
        }
        // Over plain HTTP beyond loopback, a browser tells only this.
        (None, Some(origin)) => {
            let theirs = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            let mut ours = ["host", "x-forwarded-host"].into_iter().filter_map(header);
            !theirs.is_some_and(|(_, theirs)| ours.any(|host| host.eq_ignore_ascii_case(theirs)))
        }
        (None, None) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_links_to_views_come_from_elsewhere() {
        const LINK: &str = "sec-fetch-site=cross-site sec-fetch-dest=document";
        for (line, headers, expected) in [
            ("POST /login", "", false),
            ("POST /login", "sec-fetch-site=same-origin origin=https://proxy", false),
            ("GET /metrics", "sec-fetch-site=none", false),
            ("POST /login", "origin=http://head:7610", false),
            ("POST /login", "origin=http://proxy x-forwarded-host=proxy", false),
            ("GET /", LINK, false),
            ("GET /runs/3fa9?x=1", LINK, false),
            ("GET /metrics", LINK, true),
            ("GET /runs/a/b", LINK, true),
            ("POST /", LINK, true),
            ("GET /", "sec-fetch-site=cross-site sec-fetch-dest=iframe", true),
            ("POST /logout", "sec-fetch-site=same-site origin=http://head:7610", true),
            ("POST /login", "origin=http://head:8888", true),
            ("POST /login", "origin=http://head", true),
            ("OPTIONS /login", "origin=null", true),
        ] {
            let (method, url) = line.split_once(' ').unwrap();
            let start = Request::builder().method(method).uri(url).header("host", "head:7610");
            let pairs = headers.split(' ').filter_map(|pair| pair.split_once('='));
            let request = pairs.fold(start, |request, (name, value)| request.header(name, value));
            assert_eq!(is_foreign(&request.body(()).unwrap()), expected, "{line} {headers}");
        }
    }
}
