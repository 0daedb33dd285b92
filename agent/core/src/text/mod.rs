//! A log's text, for people to read.

mod lines;
mod requests;

pub use lines::WholeLines;
pub use requests::{MAX_PIECE_BYTES, MAX_WAIT, TextRequests};
