//! Progress bars: something drawn, a count beside it, and perhaps a rate and the time left.

use crate::text::{
    Form, Quantity, before, head, skip_spaces, starts_with_digit, take_digits, take_group,
    take_while,
};

const MIN_DRAWN_CHARS: usize = 5;
const MAX_DRAWING_BYTES: usize = 1024;
const MAX_POSTFIX_BYTES: usize = 8192;

#[derive(Clone, Copy, Debug, Default)]
pub struct Bar {
    pub current: u64,
    pub total: Option<u64>,
    pub per_second: Option<f64>,
    pub seconds_left: Option<f64>,
    pub counts_epochs: bool,
}

/// A line with a bar, in parts.
pub struct BarLine<'a> {
    pub description: &'a str,
    /// `None` if it counts something other than iterations, such as bytes.
    pub bar: Option<Bar>,
    pub postfix: &'a str,
    /// Other output that landed on the bar's line.
    pub interruption: &'a str,
}

impl BarLine<'_> {
    /// Whether the count has been written to its end, which something after it shows.
    pub fn is_complete(&self) -> bool {
        self.bar.is_some_and(|bar| bar.per_second.is_some()) || !self.postfix.is_empty()
    }
}

pub fn find_bar(line: &str) -> Option<BarLine<'_>> {
    // Block and box-drawing characters all start with this byte in UTF-8.
    const DRAWING_LEAD: u8 = 0xe2;
    let mut searched = 0;
    for at in memchr::memchr3_iter(b'|', b'[', DRAWING_LEAD, line.as_bytes()) {
        if at < searched {
            continue;
        }
        let (left, right) = line.split_at(at);
        let after = skip_drawing(left, right);
        if let Some(found) = after.and_then(|after| around_drawing(left, after)) {
            return Some(found);
        }
        if let Some(found) = without_drawing(left, right) {
            return Some(found);
        }
        searched = line.len() - after.unwrap_or(right).len();
    }
    None
}

fn is_block(character: char) -> bool {
    matches!(character, '▀'..='■' | '━' | '─' | '╸' | '╺')
}

fn skip_drawing<'a>(left: &str, text: &'a str) -> Option<&'a str> {
    let (inner, close) = match text.as_bytes() {
        [b'|', ..] => (&text[1..], '|'),
        [b'[', ..] => (&text[1..], ']'),
        _ => {
            let rest = text.trim_start_matches(is_block);
            return (before(text, rest).chars().count() >= MIN_DRAWN_CHARS).then_some(rest);
        }
    };
    // tqdm draws the partly filled cell as a digit when it is limited to ASCII.
    let is_tqdm = close == '|' && left.ends_with('%');
    let is_cell = |c: char| is_block(c) || "=>.#-* ".contains(c) || is_tqdm && c.is_ascii_digit();
    let window = head(inner, MAX_DRAWING_BYTES);
    let drawing = before(window, window.trim_start_matches(is_cell));
    let rest = &inner[drawing.len()..];
    match rest.strip_prefix(close) {
        Some(rest) if is_tqdm || drawing.len() >= MIN_DRAWN_CHARS => Some(rest),
        None if is_tqdm && drawing.contains(is_block) => Some(rest),
        _ => None,
    }
}

/// Looks for the count after the drawing, before it and at the line's end, then for a percentage.
fn around_drawing<'a>(left: &'a str, right: &'a str) -> Option<BarLine<'a>> {
    let (left, percent) = strip_percentage(left.trim_ascii_end());
    let right = right.trim_start_matches(|c| c == ' ' || is_block(c));
    let (percent, right) = match Quantity::read(right) {
        Some((late, rest)) if late.unit == "%" => (Some(late.number.value as u64), rest),
        _ => (percent, right),
    };
    let after = || read_count(skip_spaces(right)).map(|(bar, rest)| (left, bar, rest));
    let ahead = || {
        // Within a table, what looks like an empty bar is a blank cell.
        let (description, bar) = strip_count(left).filter(|_| !left.starts_with('|'))?;
        Some((description, Some(bar), right))
    };
    let at_end = || {
        let has_postfix = left.is_empty() && right.contains(':');
        let (postfix, bar) = strip_count(right.trim_ascii_end()).filter(|_| has_postfix)?;
        Some((left, Some(bar), postfix))
    };
    let by_percent = || {
        let bar = Bar { current: percent?, total: Some(100), ..Bar::default() };
        Some((left, Some(bar), right)).filter(|_| !left.starts_with('|'))
    };
    let (description, mut bar, rest) =
        after().or_else(ahead).or_else(at_end).or_else(by_percent)?;
    let (postfix, interruption) = read_timing(rest, bar.as_mut().unwrap_or(&mut Bar::default()));
    let description = description.trim_end_matches([' ', ':']);
    Some(BarLine { description, bar, postfix, interruption })
}

/// `120it [00:05, 24.0it/s]`, or `12/50 [00:05<00:16, 2.4it/s]`.
fn without_drawing<'a>(left: &'a str, right: &'a str) -> Option<BarLine<'a>> {
    let (_, after_elapsed) = read_clock_duration(right.strip_prefix('[')?)?;
    let left = left.strip_suffix(' ').filter(|_| after_elapsed.starts_with([',', '<']))?;
    let (description, mut bar) = strip_count(left).or_else(|| {
        let counted = left.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == ' ');
        let description = counted.trim_end_matches(|c: char| c.is_ascii_digit());
        let current = counted[description.len()..].parse().ok()?;
        Some((description, Bar { current, ..Bar::default() }))
    })?;
    let (postfix, interruption) = read_timing(right, &mut bar);
    let description = strip_percentage(description.trim_ascii_end()).0.trim_end_matches([' ', ':']);
    Some(BarLine { description, bar: Some(bar), postfix, interruption })
}

fn strip_percentage(text: &str) -> (&str, Option<u64>) {
    let Some(number) = text.strip_suffix('%') else { return (text, None) };
    let rest = number.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    (rest.trim_ascii_end(), take_digits(&number[rest.len()..]).0.parse().ok())
}

/// The count after a drawing. Its bar is `None` if the count is a size.
fn read_count(text: &str) -> Option<(Option<Bar>, &str)> {
    let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"./?".contains(&byte);
    let (count, rest) = take_while(text.trim_start_matches('('), is_part);
    let (current, total) = count.split_once('/').filter(|_| starts_with_digit(count))?;
    if !starts_with_digit(total) && total != "?" {
        return None;
    }
    let scaled = |text| Some(Quantity::parse(text)?.count()? as u64);
    let is_size = head(rest, 48).contains("B/s");
    let bar = scaled(current).filter(|_| !is_size);
    Some((bar.map(|current| Bar { current, total: scaled(total), ..Bar::default() }), rest))
}

/// The count that `text` ends with.
fn strip_count(text: &str) -> Option<(&str, Bar)> {
    let counted = text.trim_end_matches([']', ')']);
    let rest = counted.trim_end_matches(|c: char| c.is_ascii_digit() || c == '/');
    let rest = rest
        .strip_suffix(" of ")
        .map_or(rest, |rest| rest.trim_end_matches(|c: char| c.is_ascii_digit()));
    let number = Quantity::parse(&counted[rest.len()..])?.number;
    let Form::OutOf(total) = number.form else { return None };
    let bar = Bar { current: number.value as u64, total: Some(total), ..Bar::default() };
    // In `Epoch 3/10 ━━━━ 40%` the count is the epoch's, not the bar's.
    let label = rest.trim_end_matches([' ', '[', ':']);
    let is_named = ["epoch", "Epoch", "EPOCH"].iter().any(|word| label.ends_with(word));
    (!is_named).then(|| (rest.trim_end_matches(['[', '(']), bar))
}

/// Reads times and rates, and gives the postfix and whatever follows the bar.
fn read_timing<'a>(text: &'a str, bar: &mut Bar) -> (&'a str, &'a str) {
    let text = skip_spaces(text);
    let bracketed =
        take_group(text, MAX_POSTFIX_BYTES).filter(|(inner, _)| starts_with_digit(inner));
    let (mut rest, interruption) = bracketed.unwrap_or((text, ""));
    while let Some(after) = read_timing_item(rest, bar) {
        rest = after;
    }
    (rest, interruption)
}

/// Reads one duration or rate, or the `?it/s` that stands for one.
fn read_timing_item<'a>(text: &'a str, bar: &mut Bar) -> Option<&'a str> {
    let take_unit = |text| take_while(text, |byte| byte.is_ascii_alphabetic() || byte == b'/');
    let item = text.trim_start_matches([' ', ',', '•', '-', ':', ')', '[', '<']);
    let labelled = item.strip_prefix("ETA: ");
    // Of two durations, the first is the time spent.
    let is_time_left = labelled.is_some() || before(text, item).contains(['<', '•']);
    let item = labelled.unwrap_or(item);
    if let Some(unknown) = item.strip_prefix('?') {
        return Some(take_unit(unknown).1);
    }
    if let Some((seconds, rest)) = read_clock_duration(item) {
        bar.seconds_left = is_time_left.then_some(seconds);
        return Some(rest);
    }
    let (quantity, rest) = Quantity::read(item)?;
    let (unit, rest) =
        if quantity.unit.is_empty() { take_unit(skip_spaces(rest)) } else { (quantity.unit, rest) };
    match unit.split_once('/') {
        Some((above, below)) => note_rate(quantity.number.value, above, below, bar),
        None if unit == "s" => bar.seconds_left = is_time_left.then_some(quantity.number.value),
        None => return None,
    }
    Some(rest)
}

fn note_rate(value: f64, above: &str, below: &str, bar: &mut Bar) {
    let rate = match (above, below) {
        ("Kit" | "kit", "s") => value * 1e3,
        (_, "s") => value,
        ("s", _) => 1.0 / value,
        ("ms", _) => 1e3 / value,
        ("us" | "µs", _) => 1e6 / value,
        _ => return,
    };
    bar.per_second = (rate.is_finite() && rate > 0.0).then_some(rate);
    bar.counts_epochs = above == "epoch" || below == "epoch";
}

/// `01:02` or `1:02:03`, in seconds.
fn read_clock_duration(text: &str) -> Option<(f64, &str)> {
    let (duration, rest) = take_while(text, |byte| byte.is_ascii_digit() || byte == b':');
    let add =
        |seconds: f64, part: &str| Some(seconds * 60.0 + f64::from(part.parse::<u32>().ok()?));
    let seconds = duration.split(':').try_fold(0.0, add)?;
    duration.contains(':').then_some((seconds, rest))
}
