//! Posting to other people's servers, for remote write and for alerts.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use http_body_util::{BodyExt, Limited};
use hyper::{HeaderMap, Response, StatusCode, Uri, body::Bytes, header};
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::redirect::Policy;
use tokio_rustls::rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{directories::expand_home, tls};

pub const USER_AGENT: &str = concat!("gpuwatch/", env!("CARGO_PKG_VERSION"));
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// It goes through the proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` call for. It follows no
/// redirect, which could lead a secret elsewhere.
pub struct Client(reqwest::Client);

/// What has become of something that was sent.
#[derive(Debug, PartialEq)]
pub enum DeliveryResult {
    Taken,
    /// It must be sent again, after no less than `wait`.
    Failed {
        why: String,
        wait: Duration,
    },
    /// It must not be sent again.
    Rejected(String),
}

impl Client {
    /// For URLs with the scheme of this one.
    pub fn new(url: &Uri, ca_file: Option<&Path>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match url.scheme_str() {
            Some("https") => authorities(ca_file)?,
            // Only a proxy could need them.
            _ => authorities(ca_file).unwrap_or_default(),
        });
        let tls = ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let builder = reqwest::Client::builder().tls_backend_preconfigured(tls);
        Ok(Self(builder.redirect(Policy::none()).build()?))
    }

    /// No error repeats the URL.
    pub async fn post(
        &self,
        url: &Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<String>> {
        let response = self.0.post(url.to_string()).headers(headers).body(body).send().await;
        let cause = |error: reqwest::Error| {
            anyhow!("{}", anyhow::Error::new(error.without_url()).root_cause())
        };
        let (head, body) = Response::from(response.map_err(cause)?).into_parts();
        // The status decides. Reading the rest frees the connection for the next request.
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        Ok(Response::from_parts(head, String::from_utf8_lossy(&body).into_owned()))
    }
}

impl DeliveryResult {
    pub fn failed(why: String) -> Self {
        Self::Failed { why, wait: Duration::ZERO }
    }

    /// Whether the log has nothing to add. What follows the status differs with every request.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Taken, Self::Taken) => true,
            (Self::Failed { why: a, .. }, Self::Failed { why: b, .. })
            | (Self::Rejected(a), Self::Rejected(b)) => a.split(':').next() == b.split(':').next(),
            _ => false,
        }
    }
}

/// Whether the same request may do better later.
pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

/// The pause that an answer asks for, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap, now: f64) -> Duration {
    let asked = headers.get(header::RETRY_AFTER).and_then(|value| {
        let text = value.to_str().ok()?;
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let date = DateTimeParser::new().parse_timestamp(text).ok()?;
            Duration::try_from_secs_f64(date.as_second() as f64 - now).ok()
        })
    });
    asked.unwrap_or_default()
}

/// The authorities of that file, or else the system's.
pub fn authorities(ca_file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    let mut certificates: Vec<CertificateDer<'_>> = match ca_file {
        Some(path) => CertificateDer::pem_file_iter(expand_home(path))
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read the ca_file, {}", path.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    certificates.retain(|it| RootCertStore::empty().add(it.clone()).is_ok());
    ensure!(
        !certificates.is_empty(),
        "there is no certificate authority to trust. Set ca_file to a PEM file with the receiver's"
    );
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_as_a_date() {
        for (asked, seconds) in [
            ("7", 7),
            ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
            ("Thu, 01 Jan 1970 00:01:00 GMT", 0),
            ("-1", 0),
            ("soon", 0),
        ] {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, asked.parse().unwrap())]);
            assert_eq!(retry_after(&headers, 100.0).as_secs(), seconds, "{asked}");
        }
    }
}
