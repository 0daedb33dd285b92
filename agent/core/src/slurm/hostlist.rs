//! Slurm's way of naming many nodes, or many GPUs, at once.

use std::ops::RangeInclusive;

/// Whether a list such as `a1,gpu[01-04,7]` has a name.
pub fn lists(hostlist: &str, name: &str) -> bool {
    items(hostlist).any(|pattern| matches(pattern, name))
}

/// The first name in such a list.
pub fn first_of(hostlist: &str) -> String {
    let mut pieces = items(hostlist).next().unwrap_or_default().split(['[', ']']);
    let mut name = String::new();
    while let Some(text) = pieces.next() {
        name += text;
        name.extend(pieces.next().and_then(|ranges| ranges.split([',', '-']).next()));
    }
    name
}

/// What is between the commas that are in no brackets.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    list.split(move |char| {
        depth += i32::from("[(".contains(char)) - i32::from("])".contains(char));
        char == ',' && depth == 0
    })
}

/// From `0-3` or `7`.
pub(super) fn range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?)
}

fn matches(mut pattern: &str, mut name: &str) -> bool {
    while let Some((before, rest)) = pattern.split_once('[') {
        let (Some((ranges, after)), Some(rest)) = (rest.split_once(']'), name.strip_prefix(before))
        else {
            return false;
        };
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let has_it = |text: &str| {
            let width = text.find('-').unwrap_or(text.len());
            let is_spelt_so =
                digits.len() == width || digits.len() > width && !digits.starts_with('0');
            is_spelt_so
                && range(text).zip(digits.parse().ok()).is_some_and(|(all, it)| all.contains(&it))
        };
        if !ranges.split(',').any(has_it) {
            return false;
        }
        (pattern, name) = (after, rest);
    }
    pattern == name
}
