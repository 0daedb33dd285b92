//! The dashboard's files, which the build script has gzipped into this program.

use std::io::Read;

use axum::{
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use flate2::read::GzDecoder;

use crate::api::headers::accepts_gzip;

static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/web.rs"));

const NO_BUNDLE: &str = "\
This aggregator was built without its dashboard, which needs npm, with Node.js 20 or newer.
Install those and build it again, or name a ready-made bundle in GPUWATCH_WEB_DIR.
Meanwhile, `aggregator top` shows the same in a terminal.
";

pub async fn page(request: HeaderMap) -> Response {
    file("/index.html", "no-cache", &request)
        .unwrap_or_else(|| (StatusCode::NOT_IMPLEMENTED, NO_BUNDLE).into_response())
}

/// Its name holds a hash of its contents.
pub async fn asset(url: Uri, request: HeaderMap) -> Response {
    file(url.path(), "public, max-age=31536000, immutable", &request).unwrap_or_else(|| {
        (StatusCode::NOT_FOUND, "there is no such file. Load the page again\n").into_response()
    })
}

fn file(path: &str, caching: &'static str, request: &HeaderMap) -> Option<Response> {
    let (_, packed) = *FILES.iter().find(|(name, _)| *name == path)?;
    let headers = [
        (header::CONTENT_TYPE, content_type(path)),
        (header::CACHE_CONTROL, caching),
        (header::VARY, "accept-encoding"),
    ];
    if accepts_gzip(request) {
        return Some((headers, [(header::CONTENT_ENCODING, "gzip")], packed).into_response());
    }
    let mut plain = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut plain).ok()?;
    Some((headers, plain).into_response())
}

fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("json" | "map") => "application/json",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "application/octet-stream",
    }
}
