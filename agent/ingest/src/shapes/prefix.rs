//! What loggers and launchers put before a message: times, levels, ranks and source locations.

use super::Record;
use crate::Clock;
use crate::text::{
    Grammar, Quantity, Role, head, is_source_file, read_timestamp, starts_with_digit, take_digits,
    take_group, take_key, take_while, unix_time,
};

const MAX_PIECES: usize = 12;
const MAX_TAG_BYTES: usize = 96;
/// How many words, such as a host and a logger's name, may stand between a time and its level.
const MAX_WORDS_BEFORE_LEVEL: usize = 3;
const RANK_WORDS: [&str; 6] = ["rank", "default", "gpu", "worker", "process", "proc"];

/// Notes what the prefix of `line` says, and gives the message after it.
pub fn read_prefix<'a>(line: &'a str, clock: Clock, record: &mut Record) -> &'a str {
    let mut prefix = Prefix { clock, record, has_level: false };
    let mut message = line;
    for _ in 0..MAX_PIECES {
        let Some(rest) = prefix.read_piece(message.trim_ascii_start()) else { break };
        message = skip_separator(rest);
    }
    record.hints.is_indented = message.starts_with("  ") || message.starts_with('\t');
    message
}

struct Prefix<'r> {
    clock: Clock,
    record: &'r mut Record,
    has_level: bool,
}

impl Prefix<'_> {
    fn read_piece<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        match text.as_bytes().first()? {
            b'[' | b'(' => self.read_tag(text),
            b'<' => text.strip_prefix("<stdout>").or_else(|| text.strip_prefix("<stderr>")),
            b'0'..=b'9' => self
                .read_time(text)
                .or_else(|| self.read_leading_step(text))
                .or_else(|| self.read_index(text)),
            b'a'..=b'z' if take_key(text).1.starts_with('=') => None,
            _ => self
                .read_level(text)
                .or_else(|| self.read_location(text))
                .or_else(|| self.read_glog(text))
                .or_else(|| self.read_time(text))
                .or_else(|| self.skip_to_level(text))
                .or_else(|| self.read_logger(text)),
        }
    }

    fn read_time<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        if self.record.time.is_some() {
            return None;
        }
        let (time, rest) = read_timestamp(text, self.clock).or_else(|| {
            let (quantity, rest) = Quantity::read_item(text)?;
            Some((unix_time(quantity.number.value)?, rest))
        })?;
        self.record.time = Some(time);
        Some(rest)
    }

    /// The `40` of `40 | loss 0.3` or `40 [D loss: 0.3]`.
    fn read_leading_step<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (digits, rest) = take_digits(text);
        let field = rest.strip_prefix(" | ").or_else(|| rest.strip_prefix(" ["))?;
        let (name, value) =
            take_while(field, |byte| byte.is_ascii_alphabetic() || b" _".contains(&byte));
        if !is_decimal(value.trim_start_matches([' ', ':', '=']))
            || !self.record.lexicon.meaning(name).role.is_result()
        {
            return None;
        }
        (self.record.index, self.record.hints.has_firm_index) = (Some(digits.parse().ok()?), true);
        Some(rest)
    }

    /// `12:`, or the `12` of `12 train 0.3`.
    fn read_index<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (digits, rest) = take_digits(text);
        let rest = match rest.strip_prefix(':') {
            Some(rest) => Some(rest).filter(|rest| rest.starts_with([' ', '\t']))?,
            None => {
                let (word, value) = take_while(rest.strip_prefix(' ')?, is_identifier);
                let meaning = self.record.lexicon.meaning(word);
                let is_name = meaning.role.is_result() || meaning.grammar == Grammar::Split;
                Some(rest)
                    .filter(|_| is_name && is_decimal(value.trim_start_matches([' ', ':', '='])))?
            }
        };
        self.note_index(digits, rest)
    }

    fn note_index<'a>(&mut self, digits: &str, rest: &'a str) -> Option<&'a str> {
        let index = digits.parse().ok()?;
        // A padded number is a process id, unless a tab makes it a booster's round.
        let is_padded = digits.len() > 1 && digits.starts_with('0') && !rest.starts_with('\t');
        self.record.index = Some(index).filter(|_| !is_padded);
        self.record.hints.has_firm_index = rest.starts_with('\t');
        Some(rest)
    }

    /// `I0301 13:00:00.123456 4711 solver.cpp:228]`
    fn read_glog<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let stamp =
            text.strip_prefix(['I', 'W', 'E', 'F']).filter(|rest| starts_with_digit(rest))?;
        let rest = self.read_time(stamp)?;
        Some(head(rest, MAX_TAG_BYTES).find(']').map_or(rest, |end| &rest[end + 1..]))
    }

    fn read_level<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (word, rest) = take_while(text, |byte| byte.is_ascii_uppercase());
        let is_level =
            word.len() > 3 && self.record.lexicon.meaning(word).grammar == Grammar::Level;
        if !is_level || rest.starts_with(['_', '=']) {
            return None;
        }
        self.has_level = true;
        // Python's default format is `LEVEL:logger:message`.
        let logger = rest.strip_prefix(':').map(|rest| take_while(rest, is_identifier));
        match logger {
            Some((name, after)) if after.starts_with(':') && !self.is_content(name) => Some(after),
            _ => Some(rest),
        }
    }

    fn skip_to_level<'a>(&mut self, mut text: &'a str) -> Option<&'a str> {
        if self.has_level || self.record.time.is_none() {
            return None;
        }
        for _ in 0..MAX_WORDS_BEFORE_LEVEL {
            let (word, rest) = take_while(text, is_identifier);
            let rest = rest.strip_prefix(':').map_or(rest, |line| take_digits(line).1);
            text = rest.trim_start_matches([' ', '\t', '-', '|']);
            if word.is_empty() || rest.starts_with('=') {
                return None;
            }
            if let Some(rest) = self.read_level(text) {
                return Some(rest);
            }
        }
        None
    }

    /// The `app.trainer` of `INFO - app.trainer - message`.
    fn read_logger<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (name, rest) = take_while(text, is_identifier);
        let is_module = name.contains('.') || name.starts_with("__");
        (self.has_level && is_module && rest.starts_with(" - ")).then_some(rest)
    }

    /// `train.py:12` anywhere, and `module:function:12` or `trainer:12` after a level.
    fn read_location<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (place, rest) = take_while(text, |byte| is_identifier(byte) || b"/:<>".contains(&byte));
        let (source, line) = place.trim_end_matches(':').rsplit_once(':')?;
        let is_line = !line.is_empty() && take_digits(line).1.is_empty();
        let is_location =
            is_line && (is_source_file(source) || self.has_level && !self.is_content(source));
        is_location.then_some(rest)
    }

    /// Anything in brackets that holds neither a counter nor a metric.
    fn read_tag<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (tag, rest) = take_group(text, MAX_TAG_BYTES)?;
        let tag = tag.trim_ascii();
        if self.read_time(tag).or_else(|| self.read_glog(tag)).is_some() {
            // A number that is attached to the time is a process id.
            let after_id =
                rest.strip_prefix('[').and_then(|id| take_digits(id).1.strip_prefix("] "));
            return Some(after_id.unwrap_or(rest));
        }
        if rest.starts_with("<std") {
            self.record.rank = tag.rsplit(',').next()?.parse().ok();
            return Some(rest);
        }
        if starts_with_digit(tag) {
            return if rest.starts_with('[') { None } else { self.note_index(tag, rest) };
        }
        let is_plain = tag.is_ascii() && !tag.contains(['{', '>']);
        (is_plain && self.read_tag_words(tag)).then_some(rest)
    }

    /// Notes the rank, level, time and split in a tag. Gives up at a counter or a metric.
    fn read_tag_words(&mut self, tag: &str) -> bool {
        let mut split = None;
        let mut words = tag;
        while !words.is_empty() {
            let (word, after) =
                take_while(words, |byte| byte.is_ascii_alphabetic() || byte == b'_');
            let value = after.trim_start_matches([' ', ':', '=', '-', '#']);
            let meaning = self.record.lexicon.meaning(word);
            let is_split = meaning.grammar == Grammar::Split;
            if starts_with_digit(value) {
                let is_pair = is_decimal(value) && after.starts_with(['=', ':']);
                let is_count = is_split
                    && take_while(value, |byte| b"0123456789, ".contains(&byte)).1.starts_with('/');
                if RANK_WORDS.iter().any(|rank| word.eq_ignore_ascii_case(rank)) {
                    self.record.rank = take_digits(value).0.parse().ok();
                } else if is_pair || is_count || self.is_content(word) {
                    return false;
                } else {
                    self.read_time(value);
                }
            }
            self.has_level |= meaning.grammar == Grammar::Level;
            // The `test` of `[test.py:12]` or `[app.test]` names code, not data.
            if is_split && !after.starts_with(':') && !tag.contains('.') {
                split = meaning.split;
            }
            words = after.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
        }
        self.record.marker = split.or(self.record.marker);
        true
    }

    fn is_content(&mut self, name: &str) -> bool {
        let role = self.record.lexicon.meaning(name).role;
        role.is_familiar() || matches!(role, Role::Counter(_) | Role::Tally(_) | Role::Time)
    }
}

fn is_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-')
}

fn is_decimal(text: &str) -> bool {
    take_digits(text).1.strip_prefix('.').is_some_and(starts_with_digit)
}

/// Skips the `: `, ` - ` or ` | ` after a piece, but leaves the message's own indentation.
fn skip_separator(text: &str) -> &str {
    let (marks, rest) = take_while(text.trim_ascii_start(), |byte| {
        matches!(byte, b':' | b'-' | b'|' | b'>' | b',')
    });
    let is_sign = marks.ends_with('-') && starts_with_digit(rest);
    let rest = if marks.is_empty() || marks.len() > 2 || is_sign { text } else { rest };
    rest.strip_prefix(' ').unwrap_or(rest)
}
