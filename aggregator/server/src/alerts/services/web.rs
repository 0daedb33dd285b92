//! What the services that take JSON by HTTP have in common.

use std::time::Duration;

use anyhow::{Result, anyhow};
use hyper::{
    HeaderMap, Response, StatusCode, Uri,
    body::Bytes,
    header::{self, HeaderValue},
};
use serde_json::Value;

use crate::{
    clock::wall,
    http::{self, Client, DeliveryResult},
    settings::{AlertDestination, Hook, WebUrl},
    words::harmless_line,
};

/// For one delivery, by HTTP or by SMTP.
pub const DEADLINE: Duration = Duration::from_secs(20);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_QUOTED_CHARS: usize = 200;
/// A shorter part of a URL is no secret, and is found in any sentence.
const LEAST_SECRET_BYTES: usize = 4;

/// What the body of a service's answer says.
pub enum ReplyBody {
    Nothing,
    /// Words that explain a bad status.
    Reason(String),
    /// That it failed, whatever the status.
    Failure {
        why: String,
        is_passing: bool,
    },
}

pub type ReplyParser = fn(&str) -> ReplyBody;

pub struct Post {
    pub url: Uri,
    pub body: Bytes,
    client: Client,
    headers: HeaderMap,
    parser: ReplyParser,
    /// What must not be quoted, if an answer repeats it.
    secrets: Vec<String>,
}

impl Post {
    pub fn new(hook: &Hook, to: &AlertDestination, parser: ReplyParser) -> Result<Self> {
        let WebUrl(url) = match hook {
            Hook::Given(url) => url.clone(),
            Hook::Kept(secret) => {
                secret.read("the URL")?.parse().map_err(|why| anyhow!("in {secret}, {why}"))?
            }
        };
        let mut headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::USER_AGENT, HeaderValue::from_static(http::USER_AGENT)),
        ]);
        let parts = url.path_and_query().map_or("", |it| it.as_str()).split(['/', '?', '&', '=']);
        let mut secrets =
            Vec::from_iter(parts.filter(|it| it.len() >= LEAST_SECRET_BYTES).map(String::from));
        if let Some(credentials) = &to.credentials {
            let (value, forms) = credentials.authorization("the token or password")?;
            headers.insert(header::AUTHORIZATION, value);
            secrets.extend(forms);
        }
        let client = Client::new(&url, to.ca_file.as_deref())?;
        Ok(Self { url, body: Bytes::new(), client, headers, parser, secrets })
    }

    pub fn with(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self }
    }

    pub async fn send(&self) -> Result<DeliveryResult> {
        let response = self.client.post(&self.url, self.headers.clone(), self.body.clone()).await?;
        Ok(self.judge(&response, wall()))
    }

    pub fn judge(&self, response: &Response<String>, now: f64) -> DeliveryResult {
        let status = response.status();
        let is_passing = http::is_passing(status) || status == StatusCode::REQUEST_TIMEOUT;
        let (why, is_passing) = match (self.parser)(response.body()) {
            ReplyBody::Failure { why, is_passing: passes } if status.is_success() => {
                (quotable(&why, &self.secrets), passes)
            }
            ReplyBody::Failure { why, is_passing: passes } => {
                (format!("{status}: {}", quotable(&why, &self.secrets)), passes || is_passing)
            }
            _ if status.is_success() => return DeliveryResult::Taken,
            ReplyBody::Reason(why) => {
                (format!("{status}: {}", quotable(&why, &self.secrets)), is_passing)
            }
            ReplyBody::Nothing => (status.to_string(), is_passing),
        };
        if is_passing {
            let wait = http::retry_after(response.headers(), now).min(MAX_RETRY_AFTER);
            return DeliveryResult::Failed { why, wait };
        }
        DeliveryResult::Rejected(match status.as_u16() {
            300..=399 => format!("{why}. Redirects are not followed, so give the final URL"),
            401 | 403 => format!("{why}. Check the URL and the credentials"),
            404 | 405 | 410 => format!("{why}. Check the URL"),
            _ => why,
        })
    }
}

/// A server's words, fit for a log.
pub fn quotable(text: &str, secrets: &[String]) -> String {
    let text = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
    harmless_line(&String::from_iter(text.trim().chars().take(MAX_QUOTED_CHARS)))
}
