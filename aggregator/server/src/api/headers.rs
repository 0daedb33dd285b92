//! Reads the headers of plain HTTP requests.

use axum::http::HeaderMap;

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn accepts_gzip(request: &HeaderMap) -> bool {
    let accepted = text(request, "accept-encoding");
    accepted.is_some_and(|codings| codings.split(',').any(|coding| coding.trim() == "gzip"))
}
