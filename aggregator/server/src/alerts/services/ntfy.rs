//! ntfy. A message is published as JSON, so that no text goes in a header.

use anyhow::{Context, Result};
use gpuwatch_proto::{Alert, AlertMessage, AlertStatus, Severity};
use hyper::Uri;
use serde_json::{Value, json};

use super::{
    text::{Text, without_encoded_words},
    web::ReplyBody,
};

/// People know a topic by its URL, but JSON is posted to the server's root.
pub fn take_topic(url: &mut Uri) -> Result<String> {
    let parts = url.path().trim_end_matches('/').rsplit_once('/');
    let (root, topic) =
        parts.context("the URL must end in the topic, as https://ntfy.sh/TOPIC does")?;
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let (topic, mut parts) = (topic.to_owned(), url.clone().into_parts());
    parts.path_and_query = Some(format!("{root}/{query}").parse()?);
    *url = Uri::from_parts(parts)?;
    Ok(topic)
}

/// It is plain text unless Markdown is asked for. A tag is shown as an emoji.
pub fn body(message: &AlertMessage, text: &Text, topic: &str) -> Value {
    let (priority, tag) = match (message.status(), message.alerts.first().map(Alert::severity)) {
        (AlertStatus::Cleared, _) => (2, "white_check_mark"),
        (_, Some(Severity::Fault)) => (4, "rotating_light"),
        (_, Some(Severity::Warning)) => (3, "warning"),
        _ => (3, "information_source"),
    };
    let mut body = json!({
        "topic": topic,
        "title": without_encoded_words(&text.title),
        "message": text.lines.join("\n"),
        "priority": priority,
        "tags": [tag],
    });
    if let Some(link) = &text.link {
        body["click"] = json!(link);
    }
    body
}

pub fn read(body: &str) -> ReplyBody {
    let answer: Value = serde_json::from_str(body).unwrap_or_default();
    answer["error"].as_str().map_or(ReplyBody::Nothing, |why| ReplyBody::Reason(why.into()))
}
