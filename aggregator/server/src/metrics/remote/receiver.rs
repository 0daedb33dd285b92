//! The HTTP side of remote write: where requests go, with what credentials, and what an answer means.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use hyper::{
    HeaderMap, StatusCode, Uri,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};
use tokio::time::timeout;

use crate::{
    clock::wall,
    http::{self, Client, DeliveryResult},
    settings::{Credentials, RemoteWriteSettings},
};

const PROTOCOL_HEADERS: [(&str, &str); 4] = [
    ("content-encoding", "snappy"),
    ("content-type", "application/x-protobuf"),
    ("user-agent", http::USER_AGENT),
    ("x-prometheus-remote-write-version", "0.1.0"),
];
const MAX_QUOTED_CHARS: usize = 200;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

pub struct Receiver {
    client: Client,
    url: Uri,
    headers: HeaderMap,
    credentials: Option<Credentials>,
    timeout: Duration,
}

impl Receiver {
    pub fn new(settings: &RemoteWriteSettings) -> Result<Self> {
        let url = settings.url.clone().context(
            "[remote_write] has no url. Give one there, or with `serve --remote-write URL`",
        )?;
        let receiver = Self {
            client: Client::new(&url.0, settings.ca_file.as_deref()).context("remote write")?,
            url: url.0,
            headers: headers(settings)?,
            credentials: settings.credentials()?,
            timeout: settings.timeout.0,
        };
        receiver.credentials.as_ref().map(authorization).transpose()?;
        Ok(receiver)
    }

    pub async fn send(&self, body: Bytes) -> DeliveryResult {
        let why = match timeout(self.timeout, self.post(body)).await {
            Ok(Ok(answer)) => return answer,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {:?}", self.timeout),
        };
        DeliveryResult::failed(why)
    }

    async fn post(&self, body: Bytes) -> Result<DeliveryResult> {
        let mut headers = self.headers.clone();
        let mut secrets =
            Vec::from_iter(self.url.query().filter(|it| !it.is_empty()).map(String::from));
        if let Some((value, parts)) = self.credentials.as_ref().map(authorization).transpose()? {
            headers.insert(header::AUTHORIZATION, value);
            secrets.extend(parts);
        }
        let (head, text) = self.client.post(&self.url, headers, body).await?.into_parts();
        let mask = |text: String, secret: &String| text.replace(secret, "***");
        Ok(answer(head.status, &head.headers, &secrets.iter().fold(text, mask)))
    }
}

/// Without the query, which may hold a key.
impl fmt::Display for Receiver {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.url.to_string();
        url.split('?').next().unwrap_or_default().fmt(to)
    }
}

/// The specification's rules: retry 5xx, and of the 4xx only 429.
fn answer(status: StatusCode, headers: &HeaderMap, text: &str) -> DeliveryResult {
    let said: String = text.trim().chars().take(MAX_QUOTED_CHARS).collect();
    let said = match status.as_u16() {
        200..=299 => return DeliveryResult::Taken,
        300..=399 => "redirects are not followed. Give the final URL".into(),
        // These answers may repeat the credentials, in any encoding.
        401 | 403 => "check the credentials and headers in [remote_write]".into(),
        404 | 405 => {
            "check the URL's path, and that Prometheus has --web.enable-remote-write-receiver"
                .into()
        }
        _ => said.replace(char::is_control, " "),
    };
    let why = format!("{status}: {said}");
    if !http::is_passing(status) {
        return DeliveryResult::Rejected(why);
    }
    DeliveryResult::Failed { why, wait: http::retry_after(headers, wall()).min(MAX_RETRY_AFTER) }
}

fn headers(settings: &RemoteWriteSettings) -> Result<HeaderMap> {
    let ours = PROTOCOL_HEADERS
        .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    let mut headers = HeaderMap::from_iter(ours);
    for (name, value) in &settings.headers {
        let invalid = || format!("[remote_write] has a header, {name:?}, that HTTP cannot carry");
        let name = HeaderName::try_from(name).with_context(invalid)?;
        if name == header::AUTHORIZATION {
            bail!("[remote_write] cannot hold {name}. Use bearer_token_file or password_file");
        }
        let is_ours = headers.contains_key(&name) || name == header::CONTENT_LENGTH;
        ensure!(!is_ours, "the header {name} is already set. Take it out of [remote_write]");
        headers.insert(name, HeaderValue::try_from(value).with_context(invalid)?);
    }
    Ok(headers)
}

fn authorization(credentials: &Credentials) -> Result<(HeaderValue, [String; 2])> {
    credentials.authorization("remote write's secret")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_5xx_and_429_are_retried() {
        for code in 200..600 {
            let answer = answer(StatusCode::from_u16(code).unwrap(), &HeaderMap::new(), "");
            match code {
                ..300 => assert!(matches!(answer, DeliveryResult::Taken)),
                429 | 500.. => assert!(matches!(answer, DeliveryResult::Failed { .. }), "{code}"),
                _ => assert!(matches!(answer, DeliveryResult::Rejected(_)), "{code}"),
            }
        }
    }

    #[test]
    fn a_receiver_may_ask_for_a_pause_but_not_an_endless_one() {
        for (asked, seconds) in [("7", 7), ("99999999", 300), ("-1", 0), ("soon", 0)] {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, asked.parse().unwrap())]);
            let answer = answer(StatusCode::TOO_MANY_REQUESTS, &headers, "");
            assert!(
                matches!(answer, DeliveryResult::Failed { wait, .. } if wait.as_secs() == seconds)
            );
        }
    }
}
