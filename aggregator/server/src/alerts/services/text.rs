//! A message in words. They are plain text, with no control character, for each service to escape.

use gpuwatch_model::units;
use gpuwatch_model::{
    alerts::kinds::{self, Lifetime},
    phrases::quote,
};
use gpuwatch_proto::{Alert, AlertKind, AlertMessage, AlertStatus};
use hyper::Uri;
use jiff::{Timestamp, tz::TimeZone};

use crate::{settings::WebUrl, words::harmless_line};

/// Well within ntfy's 4,096 bytes, which is the least that a service takes.
const MAX_BODY_BYTES: usize = 3000;
const MAX_LINE_BYTES: usize = 600;
const MAX_TITLE_BYTES: usize = 200;

pub struct Text {
    pub title: String,
    pub lines: Vec<String>,
    /// To the dashboard. It holds no text from a host.
    pub link: Option<String>,
}

impl Text {
    pub fn of(message: &AlertMessage, server: &str, dashboard: Option<&WebUrl>) -> Self {
        let is_cleared = message.status() == AlertStatus::Cleared;
        let (title, lines) = match &message.alerts[..] {
            [] => (
                format!("A test of gpuwatch on {server}"),
                vec![format!("Alerts for {} will come here.", message.destination)],
            ),
            [alert] if is_cleared => (alert.resolution().into(), ending(alert)),
            [alert] => (alert.title.clone(), account(alert)),
            alerts if is_cleared => {
                let lines = alerts.iter().map(|alert| alert.resolution().into());
                (format!("Cleared: {}", several(alerts)), lines.collect())
            }
            alerts => (several(alerts), list(alerts)),
        };
        let link = dashboard.map(|WebUrl(root)| link(root, &message.alerts));
        Self { title: plain(&title, MAX_TITLE_BYTES), lines: fitted(&lines), link }
    }

    pub fn body(&self) -> String {
        Vec::from_iter(self.lines.iter().chain(&self.link).map(String::as_str)).join("\n")
    }
}

/// Some chat services take a bare `@all` for a mention. A word joiner, which is unseen, stops that.
pub fn without_mentions(text: &str) -> String {
    text.replace('@', "@\u{2060}")
}

/// Mail readers and ntfy decode `=?…?=` in a title, and that can hold anything.
pub fn without_encoded_words(text: &str) -> String {
    text.replace("=?", "= ?")
}

fn account(alert: &Alert) -> Vec<String> {
    let lines = [
        alert.detail.as_deref().map(capitalised),
        alert.cause.as_ref().map(|cause| format!("Cause: {}", quote(cause))),
        Some(format!("{}: {}", time_label(alert.kind()), moment(alert.start_time))),
        alert.user.as_ref().map(|user| format!("User: {user}")),
        alert.run.as_ref().map(|run| format!("More: aggregator why {run}")),
    ];
    lines.into_iter().flatten().collect()
}

fn ending(alert: &Alert) -> Vec<String> {
    let lasted = units::duration(alert.end_time() - alert.start_time);
    vec![format!("Cleared after {lasted}: {}", alert.title)]
}

/// What they all say is said once, which leaves room for more of their names.
fn list(alerts: &[Alert]) -> Vec<String> {
    let since = alerts.iter().map(|alert| alert.start_time).fold(f64::INFINITY, f64::min);
    let shared = alerts[0].detail.as_deref().filter(|it| alerts.iter().all(|a| a.detail() == *it));
    let lines =
        alerts.iter().map(|alert| match alert.detail.as_ref().filter(|_| shared.is_none()) {
            Some(detail) => format!("{}: {detail}", alert.title),
            None => alert.title.clone(),
        });
    let since = format!("Since: {}", moment(since));
    shared.map(capitalised).into_iter().chain([since]).chain(lines).collect()
}

fn several(alerts: &[Alert]) -> String {
    let what = match alerts[0].kind() {
        AlertKind::HostGone => "hosts out of contact",
        AlertKind::GpuBroken => "GPUs broken",
        AlertKind::ThermalThrottling => "GPUs slowed by heat",
        AlertKind::DiskFull => "filesystems almost full",
        AlertKind::DiskFilling => "filesystems filling up",
        AlertKind::GpuHeld => "GPUs held with no work",
        AlertKind::Xid => "Xids",
        _ => "alerts",
    };
    format!("{} {what}", alerts.len())
}

fn time_label(kind: AlertKind) -> &'static str {
    match (kind, kinds::nature(kind)) {
        (AlertKind::RunStalled, _) => "Last progress",
        (_, Lifetime::Condition) => "Since",
        _ => "Time",
    }
}

fn link(root: &Uri, alerts: &[Alert]) -> String {
    let encoded =
        |text: &String| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
    let path = match alerts {
        [Alert { run: Some(run), .. }] => format!("runs/{}", encoded(run)),
        [Alert { host: Some(host), .. }] => format!("hosts/{}", encoded(host)),
        _ => String::new(),
    };
    // Without the query, which may hold a token.
    let authority = root.authority().map_or("", |it| it.as_str());
    format!("{}://{authority}/{path}", root.scheme_str().unwrap_or_default())
}

fn moment(seconds: f64) -> String {
    let time = Timestamp::from_second(seconds as i64).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string()
}

fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(chars).collect()
}

fn fitted(lines: &[String]) -> Vec<String> {
    let mut bytes = 0;
    let fitting = lines.iter().map(|line| plain(line, MAX_LINE_BYTES)).take_while(|line| {
        bytes += line.len() + 1;
        bytes <= MAX_BODY_BYTES
    });
    let mut fitting = Vec::from_iter(fitting);
    if let more @ 1.. = lines.len() - fitting.len() {
        fitting.push(format!("… and {more} more, which aggregator alerts lists"));
    }
    fitting
}

fn plain(text: &str, max_bytes: usize) -> String {
    let mut text = harmless_line(text).replace(['\u{2028}', '\u{2029}'], " ");
    if text.len() > max_bytes {
        text.replace_range(text.floor_char_boundary(max_bytes).., "…");
    }
    text
}
