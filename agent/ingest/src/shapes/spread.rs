//! Dicts that are spread over several lines. The step may be on any of them, and only the whole
//! dict shows whether it is a configuration, so its lines are joined and read as one.

use serde::{Deserialize, Serialize};

use super::dict::starts_dict;
use crate::text::Quantity;

const MAX_JOINED_BYTES: usize = 16 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spread {
    #[serde(serialize_with = "crate::redact::serialize")]
    pub text: String,
    pub offset: u64,
    open_braces: isize,
}

impl Spread {
    /// Holds `line` if it leaves a dict open. `message` is the part after its prefix.
    pub fn begin(&mut self, line: &str, message: &str, offset: u64) -> bool {
        let is_open = match message.trim_ascii_end().as_bytes().last() {
            Some(b'{') => true,
            Some(b',') => message.find('{').is_some_and(|at| starts_dict(&message[at..])),
            _ => false,
        };
        if !is_open || line.len() > MAX_JOINED_BYTES || open_braces(message) <= 0 {
            return false;
        }
        line.clone_into(&mut self.text);
        (self.offset, self.open_braces) = (offset, open_braces(message));
        true
    }

    /// Holds `message` if it goes on with the dict. An object in a list is a record of its own.
    pub fn extend(&mut self, message: &str) -> bool {
        let message = message.trim_ascii();
        let is_item = || Quantity::parse(message.trim_end_matches([',', ']', '}'])).is_some();
        let belongs = (message.starts_with(['"', '\'', '}', '[', ']']) || is_item())
            && self.text.len() + message.len() < MAX_JOINED_BYTES;
        if belongs {
            self.text.extend([" ", message]);
            self.open_braces = self.open_braces.saturating_add(open_braces(message));
        }
        belongs
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.open_braces <= 0
    }
}

fn open_braces(text: &str) -> isize {
    text.bytes().map(|byte| isize::from(byte == b'{') - isize::from(byte == b'}')).sum()
}
