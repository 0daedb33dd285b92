//! Numbers as people print them.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::{before, skip_spaces, starts_with_digit, take_digits, take_group, take_while};

const MAX_UNIT_LETTERS: usize = 8;
const MAX_WRAPPER_BYTES: usize = 256;
const MAX_FOREIGN_BYTES: usize = 32;
const WIDE_UNITS: [char; 6] = ['%', '％', '秒', '轮', '步', '°'];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// `12`, `1,200`
    Whole,
    /// `0.5`, `1e-3`, `nan`
    Decimal,
    /// `12/100`, with the total.
    OutOf(u64),
    /// `1-100`; the value is its end.
    Range,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Number {
    pub value: f64,
    pub form: Form,
}

impl Number {
    pub fn total(self) -> Option<u64> {
        match self.form {
            Form::OutOf(total) => Some(total),
            _ => None,
        }
    }
}

/// A number and the unit that is attached to it, if any.
#[derive(Clone, Copy, Debug)]
pub struct Quantity<'a> {
    pub number: Number,
    pub unit: &'a str,
}

impl<'a> Quantity<'a> {
    /// Reads the number that `text` starts with, and gives the rest. Dates, times, versions and
    /// hashes are not numbers.
    pub fn read(text: &'a str) -> Option<(Self, &'a str)> {
        Self::read_inline(text)
    }

    /// The same, for a hot loop: the short cut is built into the caller.
    #[inline(always)]
    pub fn read_inline(text: &'a str) -> Option<(Self, &'a str)> {
        match read_short(text) {
            Some((number, rest)) => Some((Quantity { number, unit: "" }, rest)),
            None => Self::read_with(text, true),
        }
    }

    /// Where commas separate items, `1,200` is two numbers.
    pub fn read_item(text: &'a str) -> Option<(Self, &'a str)> {
        Self::read_with(text, false)
    }

    /// Reads a text that is one number and nothing else, but perhaps for a unit.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (quantity, rest) = Self::read_wrapped(text.trim())?;
        let is_unit = rest.len() <= 4 && !rest.contains(|c: char| c.is_ascii_digit());
        (is_unit || rest.trim_start().starts_with(['(', '±'])).then_some(quantity)
    }

    /// Also looks inside `tensor(…)`, `np.float32(…)` and the like.
    pub fn read_wrapped(text: &'a str) -> Option<(Self, &'a str)> {
        Self::read(text).or_else(|| Self::unwrap(text))
    }

    /// The value as a position in a loop: `1.5k` is 1500, and `5ms` is none.
    pub fn count(self) -> Option<f64> {
        let scale = match self.unit {
            "" => 1.0,
            "k" | "K" => 1e3,
            "M" => 1e6,
            _ => return None,
        };
        let count = self.number.value * scale;
        (0.0..1e18).contains(&count).then(|| if scale > 1.0 { count.round() } else { count })
    }

    fn read_with(text: &'a str, grouped: bool) -> Option<(Self, &'a str)> {
        let (sign, unsigned) = match text.as_bytes().first()? {
            b'-' => (-1.0, &text[1..]),
            b'+' => (1.0, &text[1..]),
            0x80.. => (-1.0, text.strip_prefix('−')?),
            _ => (1.0, text),
        };
        let (mut number, rest) = match unsigned.as_bytes() {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => read_finite(unsigned, grouped)?,
            [b'n' | b'N' | b'i' | b'I', ..] => read_non_finite(unsigned)?,
            _ => return None,
        };
        if !number.value.is_nan() {
            number.value *= sign;
        }
        let (unit, rest) = read_unit(rest)?;
        Some((Quantity { number, unit }, rest))
    }

    fn unwrap(text: &'a str) -> Option<(Self, &'a str)> {
        if text.starts_with("<tf.") {
            let (inner, _) = super::head(text, MAX_WRAPPER_BYTES).split_once('>')?;
            return Some((
                Self::read_item(inner.split_once("numpy=")?.1)?.0,
                &text[inner.len() + 1..],
            ));
        }
        let (callee, call) = take_while(text, |byte| byte.is_ascii_alphanumeric() || byte == b'.');
        let (inner, rest) = take_group(call, MAX_WRAPPER_BYTES)?;
        let kind = callee.trim_end_matches(|c: char| c.is_ascii_digit());
        let wraps =
            ["ensor", "rray", "float", "int", "Decimal"].iter().any(|end| kind.ends_with(end));

        let (quantity, _) = Self::read_item(inner.trim_start_matches(['[', ' ', '\'']))?;
        wraps.then_some((quantity, rest))
    }
}

/// A short cut for `12`, `0.345` and `1.5e-04` before a space. Both operands of the division are
/// exact, so the result is rounded as a full parser would round it.
#[inline(always)]
fn read_short(text: &str) -> Option<(Number, &str)> {
    const MAX_EXACT_DIGITS: usize = 15;
    const POWERS_OF_TEN: [f64; 23] = [
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
        1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
    ];
    let (whole, rest) = append_digits(0, text.as_bytes());
    let whole_digits = text.len() - rest.len();
    let (value, digits, form, rest) = match rest {
        [] | [b' ', b'a'..=b'n' | b'p'..=b'z', ..] => {
            (whole as f64, whole_digits, Form::Whole, rest)
        }
        [b'.', fraction @ ..] if fraction.first().is_some_and(u8::is_ascii_digit) => {
            let (mantissa, rest) = append_digits(whole, fraction);
            let places = fraction.len() - rest.len();
            let (shift, rest) = match rest {
                [b'e', b'-', exponent @ ..] if exponent.first().is_some_and(u8::is_ascii_digit) => {
                    let (shift, rest) = append_digits(0, exponent);
                    (exponent.len() - rest.len() <= 2).then_some((shift as usize, rest))?
                }
                _ => (0, rest),
            };
            let value = mantissa as f64 / POWERS_OF_TEN.get(places + shift)?;
            let is_alone = matches!(rest, [] | [b' ' | b',', ..]);
            is_alone.then_some((value, whole_digits + places, Form::Decimal, rest))?
        }
        _ => return None,
    };
    (1..=MAX_EXACT_DIGITS)
        .contains(&digits)
        .then(|| (Number { value, form }, &text[text.len() - rest.len()..]))
}

/// The sum wraps round if there are too many, which the caller must check.
#[inline(always)]
fn append_digits(mut sum: i64, mut bytes: &[u8]) -> (i64, &[u8]) {
    while let [digit @ b'0'..=b'9', rest @ ..] = bytes {
        (sum, bytes) = (sum.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), rest);
    }
    (sum, bytes)
}

fn read_finite(text: &str, grouped: bool) -> Option<(Number, &str)> {
    let (whole, after_whole) = read_whole(text, grouped);
    let has_groups = before(text, after_whole).bytes().any(|byte| byte == b',');
    let (number, rest) = match after_whole.as_bytes() {
        [b'.', b'0'..=b'9', ..] if has_groups => {
            let (part, length) = fast_float2::parse_partial::<f64, _>(after_whole).ok()?;
            (Number { value: whole + part, form: Form::Decimal }, &after_whole[length..])
        }
        [b'.' | b'e' | b'E', b'0'..=b'9', ..]
        | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]
        | [b'.', b']' | b')' | b',', ..]
        | [b'.', b'e', b'+' | b'-', ..] => {
            let (value, length) = fast_float2::parse_partial(text).ok()?;
            let (mantissa, rest) = text.split_at(length);
            let (value, rest) = read_foreign_exponent(mantissa, rest).unwrap_or((value, rest));
            (Number { value, form: Form::Decimal }, rest)
        }
        [b'-', b'0'..=b'9', ..] => {
            let (end, rest) = read_whole(&after_whole[1..], false);
            (Number { value: end, form: Form::Range }, rest)
        }
        _ => match read_total(after_whole, grouped) {
            Some((total, rest)) => (Number { value: whole, form: Form::OutOf(total) }, rest),
            None => (Number { value: whole, form: Form::Whole }, after_whole),
        },
    };
    match (rest.as_bytes(), number.form) {
        ([b'.' | b':', b'0'..=b'9', ..], _) => None,
        ([b'/' | b'-', b'0'..=b'9', ..], Form::OutOf(_) | Form::Range) => None,
        _ => Some((number, rest)),
    }
}

/// Fortran's `1.5D-03` and Julia's `1.5f0`. Spelling them with an `e` keeps the rounding exact.
fn read_foreign_exponent<'a>(mantissa: &str, text: &'a str) -> Option<(f64, &'a str)> {
    let exponent = text.strip_prefix(['D', 'f'])?;
    let (digits, rest) = take_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent));
    if digits.is_empty() || rest.starts_with(char::is_alphabetic) {
        return None;
    }
    let mut spelling = [0; MAX_FOREIGN_BYTES];
    let mut unused = &mut spelling[..];
    write!(unused, "{mantissa}e{}", before(exponent, rest)).ok()?;
    Some((fast_float2::parse_partial(spelling).ok()?.0, rest))
}

fn read_whole(text: &str, grouped: bool) -> (f64, &str) {
    let append = |value, digits: &str| {
        digits.bytes().fold(value, |value: f64, digit| value * 10.0 + f64::from(digit - b'0'))
    };
    let (digits, mut rest) = take_digits(text);
    let mut value = append(0.0, digits);
    while grouped
        && digits.len() <= 3
        && value > 0.0
        && let Some((group, after)) = rest.strip_prefix(',').map(take_digits)
        && group.len() == 3
    {
        (value, rest) = (append(value, group), after);
    }
    (value, rest)
}

/// The `/100`, `/  100` or ` of 100` after a whole number.
fn read_total(text: &str, grouped: bool) -> Option<(u64, &str)> {
    let text = text.strip_prefix(' ').unwrap_or(text);
    let text =
        skip_spaces(["/", "of ", "out of "].iter().find_map(|mark| text.strip_prefix(mark))?);
    let (total, rest) = read_whole(text, grouped);
    let is_decimal = rest.strip_prefix('.').is_some_and(starts_with_digit);
    (starts_with_digit(text) && !is_decimal).then_some((total as u64, rest))
}

fn read_non_finite(text: &str) -> Option<(Number, &str)> {
    let (value, rest) = [("nan", f64::NAN), ("infinity", f64::INFINITY), ("inf", f64::INFINITY)]
        .into_iter()
        .find_map(|(name, value)| {
            let (word, rest) = text.split_at_checked(name.len())?;
            word.eq_ignore_ascii_case(name).then_some((value, rest))
        })?;
    let (suffix, _) = take_while(rest, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
    matches!(suffix, "" | "s" | "ms").then_some((Number { value, form: Form::Decimal }, rest))
}

fn read_unit(text: &str) -> Option<(&str, &str)> {
    if matches!(text.as_bytes(), [] | [b' ' | b',', ..]) {
        return Some(("", text));
    }
    if let Some(rest) = text.strip_prefix(WIDE_UNITS) {
        return Some((before(text, rest), rest));
    }
    let is_letter = |byte: u8| byte.is_ascii_alphabetic();
    let (letters, mut rest) = take_while(text.strip_prefix('µ').unwrap_or(text), is_letter);
    while let Some((per, after)) = rest.strip_prefix('/').map(|per| take_while(per, is_letter))
        && !per.is_empty()
        && !after.starts_with(['=', ':', '_'])
    {
        rest = after;
    }
    match rest.as_bytes().first() {
        // The letters start the next pair, which another writer put on the same line.
        Some(b'=') => Some(("", text)),
        Some(b'0'..=b'9' | b'_') => None,
        Some(b' ') if continues_duration(letters, &rest[1..]) => None,
        _ if letters.len() > MAX_UNIT_LETTERS => None,
        _ => Some((before(text, rest), rest)),
    }
}

/// The `1m` of `1m 42s` is only part of a value.
fn continues_duration(unit: &str, text: &str) -> bool {
    let (digits, rest) = take_digits(text);
    let next_unit = take_while(rest, |byte| byte.is_ascii_alphabetic() || byte == b'/').0;
    !digits.is_empty() && matches!((unit, next_unit), ("d", "h") | ("h", "m") | ("m", "s"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn value(text: &str) -> Option<f64> {
        Quantity::read_wrapped(text).map(|(quantity, _)| quantity.number.value)
    }

    #[test]
    fn numbers_are_read_as_printed() {
        for (text, expected) in [
            ("1.5E-04 |", 1.5e-4),
            ("−0.25", -0.25),
            ("+.5", 0.5),
            ("36.38%", 36.38),
            ("460ms", 460.0),
            ("1,234,567.5 tok/s", 1_234_567.5),
            ("0.5,100", 0.5),
            ("2.49. lr", 2.49),
            ("2.5D-03", 2.5e-3),
            ("0.25f0,", 0.25),
            ("-Infinity", f64::NEG_INFINITY),
            ("tensor([0.5], device='cuda:0')", 0.5),
            ("np.float32(2.)", 2.0),
            ("<tf.Tensor: shape=(), dtype=float32, numpy=0.25>", 0.25),
        ] {
            assert_eq!(value(text), Some(expected), "{text}");
        }
        assert!(value("nanms").is_some_and(f64::is_nan));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..ProptestConfig::default() })]

        #[test]
        fn the_short_cut_reads_what_the_full_parser_does(
            text in "[0-9]{0,17}(\\.[0-9]{0,17})?(e-[0-9]{0,3})?( | x| of 5|,|,123|ms|)"
        ) {
            if let Some((number, rest)) = read_short(&text) {
                let (full, after) = Quantity::read_with(&text, true).expect("a number");
                prop_assert_eq!((number, "", rest), (full.number, full.unit, after));
            }
        }
    }

    #[test]
    fn look_alikes_are_not_numbers() {
        for text in [
            "1.2.3",
            "0:01:02",
            "2026-01-02",
            "1/2/2026",
            "0x7f",
            "3d_unet",
            "2m 5s",
            "info",
            "nano",
        ] {
            assert_eq!(value(text), None, "{text}");
        }
    }
}
