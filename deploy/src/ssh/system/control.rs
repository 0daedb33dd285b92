//! What every `ssh` that uses a control socket is given, and whether the user has one open.

use std::{path::Path, process::Stdio, time::Duration};

use tokio::time::timeout;

use crate::ssh::settings::Settings;

const CHECK_DEADLINE: Duration = Duration::from_secs(5);
/// What an SSH config may add to a login, and a monitor has no use for.
pub const BARE: [&str; 7] = [
    "-Tax",
    "-oClearAllForwardings=yes",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oRequestTTY=no",
    "-oLogLevel=INFO",
    "-oVisualHostKey=no",
];

pub(in crate::ssh) async fn has_open_master(settings: &Settings) -> bool {
    let Some(socket) = settings.control_path.as_ref().filter(|socket| socket.exists()) else {
        return false;
    };
    let mut ssh = settings.route.ssh(&["-S", &escaped(socket), "-O", "check"]);
    ssh.stdin(Stdio::null()).kill_on_drop(true);
    matches!(timeout(CHECK_DEADLINE, ssh.output()).await, Ok(Ok(output)) if output.status.success())
}

/// `ssh` expands `%` in the path of a control socket.
pub fn escaped(socket: &Path) -> String {
    socket.to_string_lossy().replace('%', "%%")
}
