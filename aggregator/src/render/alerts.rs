//! Alerts, silences, and tests of destinations.

use std::collections::BTreeMap;

use console::Style;
use gpuwatch_model::units;
use gpuwatch_model::{alerts::kinds, phrases::quote};
use gpuwatch_proto::{
    Alert, AlertStatus, Delivery, DeliveryState, DestinationTest, ListAlertsResponse, Severity,
    Silence, Word,
};
use gpuwatch_server::words::harmless_line;

use super::table::{Cell, Table};

/// Of those that are over.
const LISTED: usize = 20;

pub fn listing(
    ListAlertsResponse { alerts, silences: all, time, .. }: &ListAlertsResponse,
) -> String {
    let active = alerts.iter().filter(|alert| alert.end_time.is_none()).count();
    let (shown, older) = alerts.split_at(alerts.len().min(active + LISTED));
    let mut table = Table::new(&["STATE", ">AGE", "KIND", "RUN", "ALERT", "MESSAGES"]);
    for alert in shown {
        table.push([
            state(alert),
            Some(units::duration(time - alert.start_time)).into(),
            alert.kind().word().into(),
            alert.run.as_ref().into(),
            alert.title.as_str().into(),
            messages(alert).into(),
        ]);
    }
    // Under each active alert's row, what there is to add.
    let table = table.render();
    let notes = [String::new()].into_iter().chain(shown.iter().map(notes));
    let table = table.lines().zip(notes).map(|(row, notes)| format!("{row}\n{notes}")).collect();
    let parts = [
        if active == 0 { "No alert is active.\n".into() } else { String::new() },
        table,
        if older.is_empty() {
            String::new()
        } else {
            format!("--json has {} more.\n", older.len())
        },
        errors(alerts),
        silences(all, *time),
    ];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

pub fn silences(silences: &[Silence], now: f64) -> String {
    let mut table = Table::new(&["SILENCE", ">LEFT", "BY", "COVERS", "COMMENT"]);
    for silence in silences {
        table.push([
            silence.id.as_str().into(),
            Some(units::duration(silence.end_time - now)).into(),
            silence.creator.as_str().into(),
            covered(silence).as_str().into(),
            silence.comment.as_ref().into(),
        ]);
    }
    table.render()
}

pub fn tests(tests: &[DestinationTest]) -> String {
    let mut table = Table::new(&["DESTINATION", "TYPE", ">TIME", "RESULT"]);
    for test in tests {
        table.push([
            test.destination.as_str().into(),
            test.service.as_str().into(),
            Some(format!("{:.1}s", test.seconds)).into(),
            match &test.error {
                Some(why) => Cell::styled(&format!("failed: {why}"), &Style::new().red()),
                None => Cell::styled("sent", &Style::new().green()),
            },
        ]);
    }
    table.render()
}

fn state(alert: &Alert) -> Cell {
    match (alert.end_time, &alert.resolution, alert.severity()) {
        (None, _, Severity::Fault) => Cell::styled("active", &Style::new().red()),
        (None, ..) => Cell::styled("active", &Style::new().yellow()),
        (Some(_), Some(_), _) => "cleared".into(),
        (Some(_), None, _) => "past".into(),
    }
}

fn notes(alert: &Alert) -> String {
    let notes = alert.detail.clone().into_iter().chain(alert.cause.as_deref().map(quote));
    notes
        .filter(|_| alert.end_time.is_none())
        .map(|note| format!("  {}\n", harmless_line(&note)))
        .collect()
}

/// How the latest message to each destination has fared.
fn messages(alert: &Alert) -> Option<String> {
    let latest = BTreeMap::from_iter(alert.deliveries.iter().map(|it| (&it.destination, it)));
    let fates = latest.into_iter().map(|(name, delivery)| {
        let what = if delivery.status() == AlertStatus::Cleared { "its end " } else { "" };
        format!("{name}: {what}{}", delivery.state().word().unwrap_or_default())
    });
    fates.chain(alert.silenced.then(|| "silenced".into())).reduce(|a, b| format!("{a}, {b}"))
}

/// Of each destination whose latest attempt failed, why.
fn errors(alerts: &[Alert]) -> String {
    let mut tried = Vec::from_iter(alerts.iter().flat_map(|alert| &alert.deliveries));
    tried.retain(|it| it.attempts > 0 || it.state() == DeliveryState::Dropped);
    tried.sort_by(|a, b| a.time.total_cmp(&b.time));
    let latest: BTreeMap<&String, &Delivery> =
        tried.iter().map(|it| (&it.destination, *it)).collect();
    let errors = latest.into_iter().filter_map(|(name, it)| Some((name, it.error.as_ref()?)));
    errors
        .map(|(name, why)| {
            harmless_line(&format!("The last message to {name} failed: {why}")) + "\n"
        })
        .collect()
}

fn covered(silence: &Silence) -> String {
    let mut filter = silence.filter.clone().unwrap_or_default();
    if filter.kinds.len() == kinds::ALL.len() {
        filter.kinds.clear();
    }
    let lists = [
        ("run", Vec::from_iter(silence.run.clone())),
        ("host", filter.hosts),
        ("label", filter.labels),
        ("user", filter.users),
        ("kind", filter.kinds),
    ];
    let given = lists.iter().filter(|(_, values)| !values.is_empty());
    let parts = given.map(|(name, values)| format!("{name} {}", values.join(" or ")));
    parts.reduce(|a, b| format!("{a}, {b}")).unwrap_or("every alert".into())
}
