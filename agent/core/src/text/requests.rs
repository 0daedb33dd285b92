//! Answers requests for a log's text. They are pulled one piece at a time, so a
//! slow reader holds up nobody.

use std::time::Duration;

use gpuwatch_proto::{LogText, ReadText};

use crate::machine::{Machine, Read, ReadLimit, ReadResult};

/// The longest that an answer is held back for want of new text.
pub const MAX_WAIT: Duration = Duration::from_secs(5);
pub const MAX_PIECE_BYTES: u32 = 60_000;
const MAX_WAITING: usize = 64;

#[derive(Default)]
pub struct TextRequests {
    /// Each with the time by which it must be answered.
    waiting: Vec<(ReadText, Duration)>,
}

impl TextRequests {
    pub fn push(&mut self, request: ReadText, now: Duration) {
        let may_wait = request.wait && self.waiting.len() < MAX_WAITING;
        self.waiting.push((request, if may_wait { now + MAX_WAIT } else { now }));
    }

    /// The files that somebody is waiting on.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.waiting.iter().map(|(request, _)| request.path.as_str())
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        self.waiting.iter().map(|(_, deadline)| *deadline).min()
    }

    /// What [`Self::answer`] will ask.
    pub fn reads(&self) -> Vec<Read> {
        let reads = self.waiting.iter().map(|(request, _)| Read {
            path: request.path.clone(),
            owner: request.owner,
            offset: request.offset,
            limit: ReadLimit::new(request.limit.min(MAX_PIECE_BYTES).into()),
            ..Read::default()
        });
        reads.collect()
    }

    /// Answers those that have something to read, or have waited long enough.
    pub async fn answer<M: Machine>(
        &mut self,
        machine: &mut M,
        now: Duration,
    ) -> Result<Vec<LogText>, M::Error> {
        if self.waiting.is_empty() {
            return Ok(Vec::new());
        }
        let answers = machine.read(&self.reads()).await?;
        let mut texts = Vec::new();
        for ((request, deadline), answer) in
            std::mem::take(&mut self.waiting).into_iter().zip(answers)
        {
            let mut text = LogText { id: request.id, ..LogText::default() };
            match answer {
                ReadResult::Bytes { stamp, bytes } => {
                    (text.bytes, text.inode, text.size) = (bytes, stamp.inode, stamp.size);
                }
                ReadResult::Refused(refusal) => text.error = Some(refusal.to_string()),
                ReadResult::Unchanged => text.size = request.offset,
            }
            // A log that is being rotated is missing for a moment.
            let no_news =
                text.error.is_some() || (text.bytes.is_empty() && text.size == request.offset);
            if no_news && now < deadline {
                self.waiting.push((request, deadline));
            } else {
                texts.push(text);
            }
        }
        Ok(texts)
    }
}
