//! What the wrapper is asked to do, and how it speaks for itself.

use std::{
    ffi::OsString,
    io::{self, Write},
};

/// As `env` and `timeout` exit when the fault is theirs and not the command's.
pub const OWN_FAULT: u8 = 125;

pub struct Options {
    /// What this program calls itself in messages.
    pub program: &'static str,
    pub name: Option<String>,
    pub gpus: Option<u32>,
    pub wait: bool,
    pub command: Vec<OsString>,
}

impl Options {
    pub(crate) fn say(&self, text: &str) {
        // If nobody is reading, there is nobody to tell.
        let _ = writeln!(io::stderr(), "{}: {}", self.program, text.replace(char::is_control, " "));
    }
}
