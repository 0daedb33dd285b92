//! Questions that a login has for a person.

use std::{path::PathBuf, pin::Pin};

#[derive(Clone)]
pub struct Question {
    /// The destination that is being reached. The question may be from a jump host on the way.
    pub host: String,
    /// Part of it can come from the host.
    pub text: String,
    /// What is typed must not be shown.
    pub is_secret: bool,
    /// An environment variable that may hold the answer.
    pub variable: Option<String>,
}

/// `None` if nobody answers.
pub type PendingAnswer<'a> = Pin<Box<dyn Future<Output = Option<String>> + Send + 'a>>;

/// Whoever can be asked.
pub trait Prompter: Send + Sync {
    /// Whether anyone would hear a question about this destination.
    fn attends(&self, host: &str) -> bool;

    fn ask(&self, question: Question) -> PendingAnswer<'_>;

    /// Whether a question is waiting somewhere that a caller cannot see.
    fn is_asking_elsewhere(&self) -> bool;

    /// An ssh-agent to use for this destination in place of this process's own.
    fn agent_socket(&self, host: &str) -> Option<PathBuf>;
}
