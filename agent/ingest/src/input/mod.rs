//! From bytes in any chunks and encoding to lines of plain text.

mod clean;
mod lines;

pub use clean::without_terminal_codes;
pub(super) use clean::{BinaryGauge, clean};
pub(super) use lines::{Framing, KEPT_BUFFER_BYTES, Lines};
