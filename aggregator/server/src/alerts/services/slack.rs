//! Slack's incoming webhooks.

use serde_json::{Value, json};

use super::{
    text::{Text, without_mentions},
    web::ReplyBody,
};

/// Mentions and links are in angle brackets, and the rest of Slack's markup is turned off.
pub fn body(text: &Text) -> Value {
    let plain = without_mentions(&format!("{}\n{}", text.title, text.body()));
    json!({
        "text": plain.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

/// An error is a word such as `channel_is_archived`.
pub fn read(body: &str) -> ReplyBody {
    let is_word = body.chars().all(|char| char.is_ascii_lowercase() || char == '_');
    if is_word && !body.is_empty() { ReplyBody::Reason(body.into()) } else { ReplyBody::Nothing }
}
