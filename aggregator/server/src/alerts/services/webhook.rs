//! The generic webhook: the alerts themselves, as JSON, for a program to read.

use gpuwatch_proto::{Alert, AlertMessage, Word};
use serde_json::{Value, json};

use super::{text::Text, web::ReplyBody};

const VERSION: u32 = 1;

pub fn body(message: &AlertMessage, text: &Text, server: &str) -> Value {
    json!({
        "version": VERSION,
        "id": message.id,
        "status": message.status().word(),
        "kind": message.alerts.first().and_then(|alert| alert.kind().word()),
        "time": message.time,
        "server": server,
        "title": text.title,
        // Not "text", which a chat service would post without escaping.
        "body": text.lines.join("\n"),
        "link": text.link,
        "alerts": Vec::from_iter(message.alerts.iter().map(alert)),
    })
}

/// Any server may be there, and may repeat the request in any encoding, so it is never quoted.
pub fn read(_: &str) -> ReplyBody {
    ReplyBody::Nothing
}

fn alert(alert: &Alert) -> Value {
    let mut json = json!(alert);
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|name, _| !["deliveries", "silenced"].contains(&name.as_str()));
    }
    json
}
