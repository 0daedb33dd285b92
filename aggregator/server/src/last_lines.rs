//! Fetches the end of each log that has grown, for when the log can no longer be read.
//! It uses the request that `logs` does, so the agent needs no code for this.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use gpuwatch_core::{
    tail::{PANE_PREFIX, has_anchor},
    text::WholeLines,
};
use gpuwatch_model::runs::StaleLines;
use gpuwatch_proto::{LogText, ReadText};
use tokio::{task::JoinSet, time::sleep, try_join};

use crate::{
    clock::wall,
    fleet::Fleet,
    link::{Links, Urgency},
};

const KEPT_BYTES: u64 = 16 << 10;
/// The same while a job is writing the log, when they are fetched again and again.
const LIVE_KEPT_BYTES: u64 = 4 << 10;
/// Enough to show a file's encoding.
const HEAD_BYTES: u64 = 2;
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// The host did not answer, so it is worth asking again.
struct NoAnswer;

/// A host is asked for a few logs at a time, and for more only once it has answered.
pub async fn keep(fleet: Fleet, links: Links) {
    let (mut fetches, mut busy_hosts) = (JoinSet::new(), HashMap::new());
    loop {
        sleep(LOOK_EVERY).await;
        while let Some(done) = fetches.try_join_next_with_id() {
            busy_hosts.remove(&done.map_or_else(|error| error.id(), |(id, _)| id));
        }
        let busy = HashSet::<String>::from_iter(busy_hosts.values().cloned());
        let Ok(due) = fleet.change(move |model| model.take_stale_lines(&busy, wall())).await else {
            return;
        };
        for stale in due {
            let (fleet, links, host) = (fleet.clone(), links.clone(), stale.host.clone());
            let fetch = fetches.spawn(async move {
                let text = fetch(&links, &stale).await.ok()?;
                fleet
                    .change(move |model| model.runs.save_last_lines(&stale, text, wall()))
                    .await
                    .ok()
            });
            busy_hosts.insert(fetch.id(), host);
        }
    }
}

/// The lines that end at the cursor, masked. `None` if the file no longer holds them.
async fn fetch(links: &Links, stale: &StaleLines) -> Result<Option<String>, NoAnswer> {
    let cursor = &stale.cursor;
    if cursor.path.starts_with(PANE_PREFIX) || cursor.anchor_end <= stale.start {
        return Ok(None);
    }
    let is_finished = !cursor.open && cursor.writer.is_some();
    let urgency = if is_finished { Urgency::Now } else { Urgency::WithNextPoll };
    let read = async |offset: u64, limit: u64| {
        let path = cursor.rotated_path.clone().unwrap_or_else(|| cursor.path.clone());
        let request = ReadText {
            path,
            owner: cursor.owner,
            offset,
            limit: limit as u32,
            ..ReadText::default()
        };
        let text = links.read_text(&stale.host, stale.login.as_deref(), request, urgency).await;
        let LogText { mut bytes, .. } = text.ok_or(NoAnswer)?;
        bytes.truncate(limit as usize);
        Ok(bytes)
    };
    let start = cursor
        .anchor_end
        .saturating_sub(if cursor.open { LIVE_KEPT_BYTES } else { KEPT_BYTES })
        .max(stale.start);
    // Finding the first whole line takes one character more, of a width that only the head shows.
    let offset = start.saturating_sub(2 * HEAD_BYTES);
    let (head, bytes) = try_join!(read(0, HEAD_BYTES), read(offset, cursor.anchor_end - offset))?;
    if !has_anchor(cursor, offset, &bytes) {
        return Ok(None);
    }
    let mut lines = WholeLines::new(&head, start);
    let mut text = lines.push(&bytes[(lines.offset() - offset) as usize..]);
    // Half a secret may not look like one, so a line that is still being written is left out.
    if is_finished {
        text += &lines.restart();
    }
    Ok(Some(text).filter(|text| !text.is_empty()))
}
