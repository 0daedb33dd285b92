//! Waits for a new `sh` to answer, and skips whatever the login scripts print.

use std::time::Duration;

use tokio::{io::AsyncWriteExt, time::timeout};

use crate::{
    ShellError,
    marked::Marked,
    marker,
    pipes::{Pipes, Stderr},
    shell::within,
};

/// A login script may have sent stderr elsewhere, and then its marker never comes.
const STDERR_DEADLINE: Duration = Duration::from_secs(1);
/// What `ssh` says when the server refuses a channel on a shared connection.
const REFUSED: &str = "Session open refused by peer";
/// What RunPod's proxy says to a login without a terminal.
const NO_TERMINAL: &str = "doesn't support PTY";

pub(crate) async fn greet(pipes: Pipes, deadline: Duration) -> Result<Pipes, ShellError> {
    let Pipes { mut stdin, stdout, stderr } = pipes;
    let (mut stdout, mut stderr) = (Marked::new(stdout), Marked::new(stderr));
    let (on_stdout, on_stderr) = (marker(), marker());
    let mut stderr_is_clear = false;
    let answer = within(deadline, async {
        let step = format!("{{ echo {on_stderr} >&2; echo {on_stdout}; }}\n");
        // If this fails, the output says why.
        let _ = stdin.write_all(step.as_bytes()).await;
        tokio::select! {
            answer = stdout.read_until(&on_stdout) => answer,
            chatter = stderr.read_until(&on_stderr) => {
                stderr_is_clear = chatter.is_ok();
                stdout.read_until(&on_stdout).await
            }
        }
    });
    match answer.await {
        Ok(_) => {
            if !stderr_is_clear {
                let _ = timeout(STDERR_DEADLINE, stderr.read_until(&on_stderr)).await;
            }
            Ok(Pipes { stdin, stdout: stdout.into_rest(), stderr: stderr.into_rest() })
        }
        Err(ShellError::Closed(_)) => {
            let _ = timeout(STDERR_DEADLINE, stderr.read_until(&marker())).await;
            if stderr.holds(REFUSED) {
                return Err(ShellError::SessionRefused);
            }
            if stdout.holds(NO_TERMINAL) || stderr.holds(NO_TERMINAL) {
                return Err(ShellError::NeedsTerminal);
            }
            let printed = Stderr::drain(stdout.into_rest()).last_words().await;
            let said = printed.or(Stderr::drain(stderr.into_rest()).last_words().await);
            Err(said.map_or(ShellError::EndedAtOnce, ShellError::Start))
        }
        Err(error) => Err(error),
    }
}
