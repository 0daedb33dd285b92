//! What comes back from a command: its output, and how it ended.

pub enum Output {
    /// It comes once, when the login is over.
    Started,
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// With this status: 128 and the signal's number, if one killed it.
    Exited(u8),
    TimedOut,
    Interrupted,
    /// It was sent, but how it went is not known.
    Lost(String),
}
