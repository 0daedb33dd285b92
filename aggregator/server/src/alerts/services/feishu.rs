//! The custom bots of Feishu and Lark.

use data_encoding::BASE64;
use ring::hmac;
use serde_json::{Value, json};

use super::{
    text::{Text, without_mentions},
    web::ReplyBody,
};

/// The codes for a bot's own rate limit, and for the whole API's.
const RATE_LIMITED: [i64; 2] = [11_232, 99_991_400];
const BAD_SIGNATURE: i64 = 19_021;

/// A "post", whose mentions and links are elements of their own. A "text" has them inline.
pub fn body(text: &Text, secret: Option<&str>, now: f64) -> Value {
    let lines = text.lines.iter().map(|line| json!([{ "tag": "text", "text": inert(line) }]));
    let link = text.link.iter().map(|link| json!([{ "tag": "a", "text": link, "href": link }]));
    let post = json!({ "title": inert(&text.title), "content": Vec::from_iter(lines.chain(link)) });
    let mut body = json!({ "msg_type": "post", "content": { "post": { "zh_cn": post } } });
    if let Some(secret) = secret {
        // The time and the secret are the key, and what is signed is empty.
        let time = (now as u64).to_string();
        let key =
            hmac::Key::new(hmac::HMAC_SHA256, format!("{time}\n{}", secret.trim()).as_bytes());
        body["timestamp"] = time.into();
        body["sign"] = BASE64.encode(hmac::sign(&key, b"").as_ref()).into();
    }
    body
}

/// It answers most errors with HTTP's 200.
pub fn read(body: &str) -> ReplyBody {
    let answer: Value = serde_json::from_str(body).unwrap_or_default();
    let said = answer["msg"].as_str().unwrap_or_default();
    let (why, is_passing) = match answer["code"].as_i64().or(answer["StatusCode"].as_i64()) {
        Some(0) => return ReplyBody::Nothing,
        Some(code @ BAD_SIGNATURE) => {
            (format!("code {code}: {said}. Check the secret, and this machine's clock"), false)
        }
        Some(code) => (
            format!("code {code}: {said}"),
            RATE_LIMITED.contains(&code) || said.contains("too many request"),
        ),
        None => ("the answer is not Feishu's".into(), false),
    };
    ReplyBody::Failure { why, is_passing }
}

/// Feishu has no escapes, so what could start a tag or a link is changed to look the same.
fn inert(text: &str) -> String {
    without_mentions(text).replace('<', "＜").replace('>', "＞").replace("](", "] (")
}
