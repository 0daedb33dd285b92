//! The smallest parts of a line: numbers, timestamps and the meaning of names.

mod hash;
mod lexicon;
mod number;
mod scale;
mod scan;
mod timestamp;
mod vocabulary;

pub(super) use hash::Fingerprint;
pub(super) use lexicon::{Lexicon, Meaning, is_source_file};
pub(super) use number::{Form, Number, Quantity};
pub(super) use scale::Scale;
pub(super) use scan::*;
pub(super) use timestamp::{read_timestamp, unix_time};
pub(super) use vocabulary::{Grammar, Role, Split, Unit};
