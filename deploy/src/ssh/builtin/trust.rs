//! Decides whether the server is the host that it should be.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use russh::keys::{HashAlg, PublicKey};

use crate::{
    ConnectError, quote,
    ssh::{
        Plan, Secrets,
        deadline::Deadline,
        known_hosts::{Entry, Verdict, hashed_name},
        settings::{NewKeys, Settings},
    },
};

/// Returns the key's type and fingerprint.
pub(super) async fn check(
    Plan { settings, known, .. }: &Plan,
    key: &PublicKey,
    secrets: &Secrets<'_>,
    deadline: &mut Deadline,
) -> Result<String, ConnectError> {
    let (fingerprint, ssh) = (key.fingerprint(HashAlg::Sha256).to_string(), settings.command());
    let described = format!("{} {fingerprint}", key.algorithm());
    let place = |entry: &Entry| format!("{}:{}", entry.file.display(), entry.line);
    match known.judge(key) {
        Verdict::Trusted => Ok(described),
        Verdict::Unknown => {
            let is_accepted = match settings.new_keys {
                NewKeys::Accept => true,
                NewKeys::Ask => confirm(settings, &described, secrets).await,
                NewKeys::Refuse => false,
            };
            deadline.restart();
            if !is_accepted {
                return Err(ConnectError::UnknownKey { fingerprint, ssh });
            }
            // As in `ssh`, a file that cannot be written is no reason to stop.
            Ok(match settings.user_known_hosts.first().map(|file| record(settings, key, file)) {
                Some(Err(error)) => format!("{described}, which cannot be recorded: {error}"),
                _ => described,
            })
        }
        Verdict::Changed(entry) => {
            let (file, name) = (entry.file.to_string_lossy(), settings.known_name());
            let forget = format!("ssh-keygen -f {} -R {}", quote(&file), quote(&name));
            Err(ConnectError::ChangedKey { fingerprint, recorded_at: place(entry), forget, ssh })
        }
        Verdict::Revoked(entry) => {
            Err(ConnectError::RevokedKey { fingerprint, recorded_at: place(entry) })
        }
    }
}

async fn confirm(settings: &Settings, key: &str, secrets: &Secrets<'_>) -> bool {
    let question = format!(
        "{} is not in known_hosts. Its key is\n    {key}\nTrust it from now on? (yes/no) ",
        settings.known_name()
    );
    let answer = secrets.ask(&question, false).await.unwrap_or_default();
    let is_the_fingerprint = key.split(' ').nth(1) == Some(answer.trim());
    is_the_fingerprint || ["yes", "y"].contains(&answer.trim().to_lowercase().as_str())
}

fn record(settings: &Settings, key: &PublicKey, file: &Path) -> io::Result<()> {
    let mut name = settings.known_name();
    if settings.hash_known_hosts {
        name = hashed_name(&name, &[(); 20].map(|()| fastrand::u8(..)));
    }
    if let Some(directory) = file.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    }
    let unfinished = fs::read(file).is_ok_and(|old| old.last().is_some_and(|end| *end != b'\n'));
    let key = key.to_openssh().map_err(io::Error::other)?;
    // One write, so that hosts accepted at the same moment do not mix their lines.
    let line = format!("{}{name} {key}\n", if unfinished { "\n" } else { "" });
    OpenOptions::new().create(true).append(true).open(file)?.write_all(line.as_bytes())
}
