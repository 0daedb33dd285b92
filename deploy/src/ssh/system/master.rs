//! The `ssh` process that logs in and holds the connection.

use std::{fs::Permissions, io, os::unix::fs::PermissionsExt, path::PathBuf, time::Duration};

use tempfile::TempDir;
use tokio::{process::Command, time::sleep};

use super::{
    askpass::Askpass,
    control::{BARE, escaped},
};
use crate::{
    ConnectError, local,
    pipes::{Pipes, Reader, Stderr, Writer},
    ssh::{
        JumpHost, Plan, Secrets, builtin::KEEPALIVES_MISSED, plan::Credential, settings::NewKeys,
    },
};

/// `ssh -N` ignores its stdin. This ends it when that closes, even if we are killed outright.
const TETHER: &str = r#"exec 3<&0; { read -r _; kill $$; rm -rf "$0"; } <&3 >/dev/null 2>&1 &
exec ssh "$@" </dev/null 3<&-"#;
const SOCKET: &str = "master";
/// `ssh` makes its socket once it has logged in, and says nothing.
const POLL: Duration = Duration::from_millis(10);
const MAX_KEPT_LINES: usize = 32;

pub(super) struct Master {
    directory: TempDir,
    _pipes: (Writer, Reader),
    _jump: Option<Box<dyn Send + Sync>>,
}

enum Event {
    LoggedIn,
    Said(Option<String>),
    Asked(tokio::net::UnixStream),
}

impl Master {
    pub async fn log_in(
        plan: &Plan,
        jump: Option<&dyn JumpHost>,
        secrets: &mut Secrets<'_>,
    ) -> Result<Self, ConnectError> {
        let (master, mut stderr, mut askpass) = Self::start(plan, jump)
            .map_err(|error| ConnectError::Settings(format!("cannot start `ssh`: {error}")))?;
        let (mut deadline, mut said) = (plan.deadline(), Vec::new());
        loop {
            let event = async {
                tokio::select! {
                    () = master.socket_appears() => Event::LoggedIn,
                    line = stderr.line() => Event::Said(line),
                    asker = askpass.next() => Event::Asked(asker),
                }
            };
            match deadline.bound(event).await? {
                Event::LoggedIn => {
                    askpass.settle(secrets, true);
                    return Ok(master);
                }
                Event::Said(Some(line)) => {
                    said.truncate(MAX_KEPT_LINES - 1);
                    said.push(line);
                }
                Event::Said(None) => {
                    let error = explain(plan, &said, secrets);
                    if matches!(error, ConnectError::LoginRefused { .. }) {
                        askpass.settle(secrets, false);
                        return Err(explain(plan, &said, secrets));
                    }
                    return Err(error);
                }
                Event::Asked(asker) => {
                    askpass
                        .answer(asker, secrets)
                        .await
                        .map_err(|(why, wanted)| plan.refusal(why, wanted))?;
                    deadline.allow_for_a_person();
                }
            }
        }
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.path().join(SOCKET)
    }

    fn start(plan: &Plan, jump: Option<&dyn JumpHost>) -> io::Result<(Self, Stderr, Askpass)> {
        let Plan { settings, limits, .. } = plan;
        // The path of a socket must be short, and TMPDIR need not be.
        let mut builder = tempfile::Builder::new();
        builder.prefix("gpuwatch-ssh-").permissions(Permissions::from_mode(0o700));
        let directory = builder.tempdir_in("/tmp").or_else(|_| builder.tempdir())?;

        let whole_seconds = |time: Duration| time.as_secs_f64().ceil();
        let mut options = vec![
            format!("-MNS{}", escaped(&directory.path().join(SOCKET))),
            "-oControlPersist=no".into(),
            format!("-oServerAliveInterval={}", whole_seconds(limits.keepalive)),
            format!("-oServerAliveCountMax={KEEPALIVES_MISSED}"),
        ];
        if settings.new_keys == NewKeys::Accept {
            // Under `no`, `ssh` would let a changed key through.
            options.push("-oStrictHostKeyChecking=accept-new".into());
        }
        match jump.and_then(|jump| jump.proxy_command()) {
            Some(shared) => options.push(format!("-oProxyCommand={shared}")),
            None => options.extend(settings.route.jump_options().into_iter().map(String::from)),
        }
        let options: Vec<&str> = BARE.into_iter().chain(options.iter().map(|it| &**it)).collect();

        let mut sh = Command::new("sh");
        sh.args(["-c", TETHER]).arg(directory.path()).args(settings.route.arguments(&options));
        sh.envs(settings.agent_socket.iter().map(|socket| ("SSH_AUTH_SOCK", socket)));
        let askpass = Askpass::listen(directory.path(), &mut sh)?;
        let Pipes { stdin, stdout, stderr } = local::spawn(sh.process_group(0))?;
        let master =
            Self { directory, _pipes: (stdin, stdout), _jump: jump.map(JumpHost::keep_open) };
        Ok((master, Stderr::drain(stderr), askpass))
    }

    async fn socket_appears(&self) {
        while !self.socket().exists() {
            sleep(POLL).await;
        }
    }
}

/// Turns what `ssh` said before it gave up into an error of the right kind.
fn explain(plan: &Plan, said: &[String], secrets: &Secrets<'_>) -> ConnectError {
    let find = |part: &str| said.iter().find(|line| line.contains(part));
    let untrusted =
        |why: &str| ConnectError::Untrusted { why: why.into(), ssh: plan.settings.command() };
    let settings = &plan.settings;
    if find("REVOKED").or(find("revoked")).is_some() {
        untrusted("it is revoked")
    } else if find("IDENTIFICATION HAS CHANGED").is_some() {
        untrusted("it has changed, so someone may be intercepting the connection")
    } else if find("Host key verification failed").is_some() {
        untrusted("it is not in known_hosts")
    } else if let Some(line) = find("Permission denied (").or(find("authentication failures")) {
        match line.contains("password") || line.contains("keyboard-interactive") {
            true => plan.refusal(secrets.why_no_password(), Credential::Password),
            false => {
                plan.refusal(format!("`ssh` says: {}", line.trim_end_matches('.')), Credential::Key)
            }
        }
    } else if find("Could not resolve hostname").is_some() {
        ConnectError::UnknownHost { hostname: settings.hostname.clone() }
    } else if let Some((_, cause)) = find("connect to host").and_then(|it| it.rsplit_once(": ")) {
        ConnectError::Unreachable { address: settings.address(), cause: cause.into() }
    } else {
        let own_words = said.iter().rfind(|line| !line.starts_with("exit status"));
        ConnectError::Protocol(own_words.cloned().unwrap_or("`ssh` ended without a word".into()))
    }
}
