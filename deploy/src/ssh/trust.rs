//! Decides whether the server is the host that it should be.

use std::{
    fs::{self, DirBuilder, OpenOptions},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use russh::{
    Preferred, client,
    keys::{HashAlg, PublicKey, PublicKeyOrCertificate},
};

use super::{
    known_hosts::{Entry, KnownKeys, Verdict, hashed_name},
    settings::Settings,
};
use crate::{ConnectError, quote};

pub(super) struct Trust {
    settings: Settings,
    known: KnownKeys,
}

impl Trust {
    pub async fn load(settings: &Settings) -> Self {
        let mut known = KnownKeys::default();
        for file in settings.user_known_hosts.iter().chain(&settings.global_known_hosts) {
            if let Ok(bytes) = tokio::fs::read(file).await {
                known.read(&settings.known_name(), file, &String::from_utf8_lossy(&bytes));
            }
        }
        Self { settings: settings.clone(), known }
    }

    /// Asks first for the key types on record, or a host with several would seem to have changed.
    pub fn preferred_algorithms(&self) -> Preferred {
        let mut preferred = Preferred::default();
        preferred.key.to_mut().sort_by_key(|algorithm| !self.known.supports(algorithm));
        preferred
    }

    fn check(&self, key: &PublicKey) -> Result<(), ConnectError> {
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        let ssh = self.settings.command();
        let place = |entry: &Entry| format!("{}:{}", entry.file.display(), entry.line);
        match self.known.judge(key) {
            Verdict::Trusted => Ok(()),
            Verdict::Unknown if self.settings.accept_new_keys => {
                let Some(file) = self.settings.user_known_hosts.first() else { return Ok(()) };
                self.record(key, file).map_err(|cause| ConnectError::RecordKey {
                    file: file.display().to_string(),
                    cause,
                    ssh,
                })
            }
            Verdict::Unknown => Err(ConnectError::UnknownKey { fingerprint, ssh }),
            Verdict::Changed(entry) => {
                let (file, name) = (entry.file.to_string_lossy(), self.settings.known_name());
                let forget = format!("ssh-keygen -f {} -R {}", quote(&file), quote(&name));
                Err(ConnectError::ChangedKey {
                    fingerprint,
                    recorded_at: place(entry),
                    forget,
                    ssh,
                })
            }
            Verdict::Revoked(entry) => {
                Err(ConnectError::RevokedKey { fingerprint, recorded_at: place(entry) })
            }
        }
    }

    fn record(&self, key: &PublicKey, file: &Path) -> io::Result<()> {
        let mut name = self.settings.known_name();
        if self.settings.hash_known_hosts {
            name = hashed_name(&name, &[(); 20].map(|()| fastrand::u8(..)));
        }
        if let Some(directory) = file.parent() {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        }
        let unfinished =
            fs::read(file).is_ok_and(|old| old.last().is_some_and(|end| *end != b'\n'));
        let key = key.to_openssh().map_err(io::Error::other)?;
        // One write, so that hosts accepted at the same moment do not mix their lines.
        let line = format!("{}{name} {key}\n", if unfinished { "\n" } else { "" });
        OpenOptions::new().create(true).append(true).open(file)?.write_all(line.as_bytes())
    }
}

impl client::Handler for Trust {
    type Error = ConnectError;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, ConnectError> {
        match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.check(key).map(|()| true),
            // We do not ask for certificates.
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}
