//! Answers the questions of `ssh`. It runs this very program as its `SSH_ASKPASS`, which passes
//! each question back over a private socket. So no secret is in an argument or a file.

use std::{
    env,
    future::pending,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::process::parent_id,
    path::Path,
    process::ExitCode,
    thread,
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    process::Command,
    time::timeout,
};

use crate::ssh::{Secrets, plan::Credential, secrets::wants_password};

const SOCKET_VARIABLE: &str = "GPUWATCH_ASKPASS";
/// Every answer ends with a newline, so none is this.
const DECLINED: &[u8] = b"-";
const POLL: Duration = Duration::from_millis(50);
const ENDING_POLLS: usize = 200;
const MAX_QUESTION_BYTES: u64 = 16 << 10;
const QUESTION_DEADLINE: Duration = Duration::from_secs(5);

/// Call it first in `main`. If `ssh` has started this process, it does the whole of its work.
pub fn serve_as_askpass() -> Option<ExitCode> {
    let socket = env::var_os(SOCKET_VARIABLE)?;
    let ssh = parent_id();
    let relay = || {
        let kind = env::var("SSH_ASKPASS_PROMPT").unwrap_or_default();
        let question = env::args_os().nth(1).unwrap_or_default();
        let mut stream = std::os::unix::net::UnixStream::connect(socket)?;
        write!(stream, "{kind}\n{}", question.to_string_lossy())?;
        stream.shutdown(Shutdown::Write)?;
        let mut reply = Vec::new();
        stream.read_to_end(&mut reply).map(|_| reply)
    };
    match relay().unwrap_or_default().as_slice() {
        DECLINED => {}
        // The login is being given up. Were we to end first, `ssh` would send an empty password.
        [] => {
            (0..ENDING_POLLS).take_while(|_| parent_id() == ssh).for_each(|_| thread::sleep(POLL))
        }
        answer => {
            return Some(
                io::stdout().write_all(answer).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
            );
        }
    }
    Some(ExitCode::FAILURE)
}

pub(super) struct Askpass {
    listener: UnixListener,
    /// The password that the host has yet to rule on.
    password: Option<String>,
    has_code: bool,
    /// The last prompt for a passphrase, and what it has been given. `ssh` asks again if wrong.
    passphrases: (String, Vec<String>),
}

impl Askpass {
    pub fn listen(directory: &Path, ssh: &mut Command) -> io::Result<Self> {
        let socket = directory.join("askpass");
        // After an upgrade, the new file is where ours was.
        let program = env::current_exe()?.to_string_lossy().replace(" (deleted)", "");
        ssh.env("SSH_ASKPASS", program).env("SSH_ASKPASS_REQUIRE", "force");
        ssh.env(SOCKET_VARIABLE, &socket);
        let listener = UnixListener::bind(socket)?;
        Ok(Self { listener, password: None, has_code: false, passphrases: Default::default() })
    }

    pub async fn next(&self) -> UnixStream {
        match self.listener.accept().await {
            Ok((asker, _)) => asker,
            Err(_) => pending().await,
        }
    }

    /// Fails if the login cannot go on.
    pub async fn answer(
        &mut self,
        mut asker: UnixStream,
        secrets: &mut Secrets<'_>,
    ) -> Result<(), (String, Credential)> {
        let mut request = String::new();
        let mut bounded = (&mut asker).take(MAX_QUESTION_BYTES);
        let _ = timeout(QUESTION_DEADLINE, bounded.read_to_string(&mut request)).await;
        let (kind, text) = request.split_once('\n').unwrap_or_default();
        let answer = if kind == "none" {
            // Only a notice, such as to touch a hardware key.
            None
        } else if kind == "confirm" || text.contains("(yes/no") || text.contains("'yes'") {
            secrets.ask(text, false).await
        } else if text.starts_with("Enter passphrase") {
            self.passphrase(text, secrets).await
        } else if wants_password(text) && !text.starts_with("Enter PIN") {
            self.settle(secrets, false);
            self.password = secrets.password(text).await;
            Some(
                self.password
                    .clone()
                    .ok_or_else(|| (secrets.why_no_password(), Credential::Password))?,
            )
        } else {
            self.has_code = true;
            let unanswered = format!("nobody answered {:?}", text.trim());
            Some(secrets.ask(text, true).await.ok_or((unanswered, Credential::Person))?)
        };
        let reply = answer.map_or(DECLINED.into(), |answer| (answer + "\n").into_bytes());
        // If `ssh` has given up meanwhile, it says why.
        let _ = asker.write_all(&reply).await;
        Ok(())
    }

    /// Records the host's ruling on the last password.
    pub fn settle(&mut self, secrets: &mut Secrets<'_>, is_accepted: bool) {
        let has_code = std::mem::take(&mut self.has_code);
        match self.password.take() {
            Some(password) if is_accepted => secrets.accepted(password),
            Some(password) if !has_code => secrets.refused(password),
            _ => {}
        }
    }

    async fn passphrase(&mut self, prompt: &str, secrets: &mut Secrets<'_>) -> Option<String> {
        if self.passphrases.0 != prompt {
            self.passphrases = (prompt.into(), Vec::new());
        }
        let passphrase = secrets.passphrase(prompt, &self.passphrases.1).await?;
        self.passphrases.1.push(passphrase.clone());
        Some(passphrase)
    }
}
