//! Masks secrets in command lines and log text.
//!
//! [`names`] has the one rule for what a secret's name looks like, and [`values`] says what a
//! secret itself looks like. [`line`] and [`url`] find the secrets on one line, and [`masker`]
//! those that earlier lines announce. To mask a text twice is the same as to mask it once.

mod line;
mod masker;
mod names;
mod url;
mod values;

use serde::Serializer;

pub use self::masker::Masker;
use self::{names::Secrecy, values::MASK};

/// Joins a command line with spaces, and masks its secrets.
pub fn command_line(argv: &[String]) -> String {
    // Only here is it known where a value that holds spaces ends.
    let mut flag = Secrecy::None;
    let arguments = argv.iter().map(|argument| {
        let (name, value) = argument.split_once('=').unwrap_or((argument, ""));
        let is_name = name.trim_start_matches('+').bytes().all(names::is_name_byte);
        let own = if is_name { Secrecy::of(name) } else { Secrecy::None };
        let is_flag = name.starts_with('-') && name == argument;
        let before = std::mem::replace(&mut flag, if is_flag { own } else { Secrecy::None });
        if !argument.starts_with("--") && before.covers(argument) {
            MASK.into()
        } else if own.covers(value) {
            format!("{name}={MASK}")
        } else {
            argument.clone()
        }
    });
    text(&Vec::from_iter(arguments).join(" "))
}

/// Masks the secrets in any text.
pub fn text(text: &str) -> String {
    Masker::default().mask(text)
}

/// The same, in place.
pub fn in_place(text: &mut String) {
    *text = self::text(text);
}

/// For log text in a parser's state, which the server stores.
pub(crate) fn serialize<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&self::text(text))
}

/// Whether this number under this name is a secret, and so no point of a curve.
#[inline]
pub fn is_secret_number(name: &str, number: f64) -> bool {
    // `tokens` passes the first test, and to print its every value would be slow.
    names::may_be_secret(name) && {
        let secrecy = Secrecy::of(name);
        secrecy != Secrecy::None && secrecy.covers(&number.to_string())
    }
}
