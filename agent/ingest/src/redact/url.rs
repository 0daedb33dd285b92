//! The secrets that only a URL's own form shows.

use std::ops::Range;

use super::values::{self, is_among};

/// In a query, these hold a secret whatever their values look like.
const QUERY_NAMES: &str = "key sig signature x-amz-signature x-goog-signature";

/// `url` is what follows `://`, up to the first space or quote. The ranges are within it.
pub(super) fn secrets(url: &str) -> impl Iterator<Item = Range<usize>> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let mut at = address.len() + 1;
    let parameters = query.split('&').filter_map(move |parameter| {
        let end = at + parameter.len();
        at = end + 1;
        let (_, value) = parameter.split_once('=').filter(|it| is_among(QUERY_NAMES, it.0))?;
        (!value.is_empty()).then(|| end - value.len()..end)
    });
    login(url).into_iter().chain(webhook(address)).chain(parameters)
}

/// The password of `user:password@host`, or a token that stands in the user's place.
fn login(url: &str) -> Option<Range<usize>> {
    let authority = url.split('/').next()?;
    let Some((login, _)) = authority.rsplit_once('@') else {
        // A password may hold slashes, as AWS's keys do. A port is no password.
        let (user, rest) = authority.split_once(':').filter(|_| !authority.starts_with('['))?;
        let is_port = !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit());
        return url.find('@').filter(|_| !is_port).map(|end| user.len() + 1..end);
    };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let start = if user.len() >= 16 && values::is_random(user) { 0 } else { user.len() + 1 };
    (start == 0 || !password.is_empty()).then_some(start..login.len())
}

/// Whoever has a webhook's address may post to it, so its last part is a password.
fn webhook(address: &str) -> Option<Range<usize>> {
    if let Some(rest) = address.strip_prefix("api.telegram.org/bot") {
        let start = address.len() - rest.len();
        return Some(start..start + rest.find('/').unwrap_or(rest.len()));
    }
    let (place, last) = address.trim_end_matches('/').rsplit_once('/')?;
    let is_secret = ["hooks.slack.com/", "discord.com/api/webhooks/"]
        .iter()
        .any(|start| place.starts_with(start))
        || place == "ntfy.sh"
        || place.contains("hook") && values::is_random(last);
    is_secret.then(|| place.len() + 1..place.len() + 1 + last.len())
}
