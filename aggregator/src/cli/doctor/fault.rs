//! Whose fault a finding is.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The SSH config, known_hosts or credentials on this machine.
    Settings,
    Link,
    Host,
}
