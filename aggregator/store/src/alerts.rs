//! Alerts, and the messages about them that are still to be sent.

use std::collections::BTreeMap;

use gpuwatch_model::masking;
use gpuwatch_proto::{Alert, AlertMessage};
use prost::Message;
use rusqlite::{Connection, Result};

use crate::db::sql::{Sql, message};

/// What the store holds.
#[derive(Clone, Default)]
pub struct SavedAlerts {
    pub alerts: Vec<Alert>,
    pub messages: BTreeMap<i64, AlertMessage>,
    /// The hosts that have ever answered.
    pub reached: Vec<String>,
}

/// What is to be saved, in one transaction. `None` deletes.
#[derive(Default)]
pub struct UnsavedAlerts {
    pub alerts: Vec<(String, Option<Alert>)>,
    pub messages: Vec<(i64, Option<AlertMessage>)>,
}

pub fn write(db: &Connection, UnsavedAlerts { alerts, messages }: &UnsavedAlerts) -> Result<()> {
    for (id, alert) in alerts {
        match alert.as_ref().map(Message::encode_to_vec) {
            Some(alert) => db.run("INSERT OR REPLACE INTO alerts VALUES (?, ?)", (id, alert))?,
            None => db.run("DELETE FROM alerts WHERE id = ?", [id])?,
        };
    }
    for (number, queued) in messages {
        match queued.as_ref().map(Message::encode_to_vec) {
            Some(queued) => {
                db.run("INSERT OR REPLACE INTO outbox VALUES (?, ?)", (number, queued))?
            }
            None => db.run("DELETE FROM outbox WHERE number = ?", [number])?,
        };
    }
    Ok(())
}

pub fn read(db: &Connection) -> Result<SavedAlerts> {
    let alerts = db.all("SELECT alert FROM alerts", [], |row| message(row, 0))?;
    let messages = db.all("SELECT number, message FROM outbox", [], |row| {
        Ok((row.get(0)?, message(row, 1)?.unwrap_or_default()))
    })?;
    let mut saved = SavedAlerts {
        alerts: alerts.into_iter().flatten().collect(),
        messages: messages.into_iter().collect(),
        reached: db.all("SELECT name FROM hosts WHERE online NOTNULL", [], |row| row.get(0))?,
    };
    let queued = saved.messages.values_mut().flat_map(|message| &mut message.alerts);
    saved.alerts.iter_mut().chain(queued).for_each(masking::alert);
    Ok(saved)
}
