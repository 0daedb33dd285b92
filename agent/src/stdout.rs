//! What the programs tell their user.

use std::io::{self, Write};

/// If nobody is reading, there is nobody to tell.
pub fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}
