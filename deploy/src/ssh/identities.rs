//! The keys that a login can offer, from files and from ssh-agent.

use std::{
    fs,
    hash::{Hash, Hasher},
    path::{Path, PathBuf},
    time::Duration,
};

use russh::keys::{
    self, PrivateKey, PublicKey,
    agent::{AgentIdentity, client::AgentClient},
};
use tokio::time::timeout;

use super::settings::Settings;

/// A forwarded agent whose other end is gone never answers.
const AGENT_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Default, Hash)]
pub(super) struct Identities {
    /// In the order of `ssh`, since a host hears only so many: ssh-agent's, with the configured
    /// ones first, and then the other files.
    pub keys: Vec<Key>,
    /// Why a key that is configured cannot be offered.
    pub problems: Vec<String>,
    /// Why one of them takes `ssh` itself.
    pub only_for_ssh: Option<String>,
    /// Only so that renewing one counts as a change.
    certificates: Vec<String>,
}

pub(super) struct Key {
    /// What to call it in a message.
    pub label: String,
    /// An old format hides even this behind the passphrase.
    pub public: Option<PublicKey>,
    pub source: KeySource,
    is_in_agent: bool,
}

pub(super) enum KeySource {
    File(Box<PrivateKey>),
    /// The text of a file that needs a passphrase.
    Locked(String),
    Agent,
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let locked = if let KeySource::Locked(text) = &self.source { Some(text) } else { None };
        (&self.label, self.public.as_ref().map(PublicKey::key_data), locked).hash(hasher);
    }
}

impl Identities {
    pub async fn load(settings: &Settings) -> Self {
        let mut found = Self::default();
        let mut in_agent = Vec::new();
        for identity in agent_identities(settings.agent_socket.as_deref()).await {
            match identity {
                AgentIdentity::PublicKey { key, comment } => {
                    let label = format!("{comment:?} in ssh-agent");
                    in_agent.push(Key {
                        label,
                        public: Some(key),
                        source: KeySource::Agent,
                        is_in_agent: true,
                    });
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    found.add_certificate("ssh-agent", certificate.to_openssh().ok());
                }
            }
        }
        let beside_keys = settings.identity_files.iter().map(|key| certificate_of(key));
        for file in settings.certificate_files.iter().cloned().chain(beside_keys) {
            found.add_certificate(&file.to_string_lossy(), fs::read_to_string(&file).ok());
        }
        for file in settings.identity_files.iter().filter(|file| file.exists()) {
            found.add_file(file, &mut in_agent);
        }
        if !settings.identities_only {
            found.keys.append(&mut in_agent);
        }
        found.keys.sort_by_key(|key| !key.is_in_agent);
        let is_hardware = |key: &&Key| {
            key.public.as_ref().is_some_and(|key| key.algorithm().as_str().starts_with("sk-"))
        };
        if let Some(key) = found.keys.iter().find(is_hardware) {
            found.only_for_ssh = Some(format!("{} is a hardware key", key.label));
        }
        found
    }

    fn add_certificate(&mut self, place: &str, text: Option<String>) {
        if let Some(text) = text {
            self.certificates.push(text);
            self.only_for_ssh.get_or_insert(format!("there is a certificate in {place}"));
        }
    }

    fn add_file(&mut self, file: &Path, in_agent: &mut Vec<Key>) {
        let label = file.display().to_string();
        let text = match fs::read_to_string(file) {
            Ok(text) => text,
            Err(error) => return self.problems.push(format!("{label} cannot be read ({error})")),
        };
        let private = keys::decode_secret_key(&text, None);
        let public = (private.as_ref().ok().map(|key| key.public_key().clone()))
            .or_else(|| Some(PrivateKey::from_openssh(&text).ok()?.public_key().clone()))
            .or_else(|| keys::load_public_key(file).ok())
            .or_else(|| keys::load_public_key(file.with_added_extension("pub")).ok());
        let is_same = |key: &Key| {
            key.public.as_ref().map(PublicKey::key_data) == public.as_ref().map(PublicKey::key_data)
        };
        let is_in_agent = in_agent.extract_if(.., |key| is_same(key)).count() > 0;
        let source = match private {
            Ok(private) => KeySource::File(Box::new(private)),
            Err(_) if is_in_agent => KeySource::Agent,
            Err(keys::Error::KeyIsEncrypted) => KeySource::Locked(text),
            Err(_) if text.contains("ENCRYPTED") => KeySource::Locked(text),
            Err(error) => {
                if text.contains("PRIVATE KEY") {
                    self.only_for_ssh.get_or_insert(format!("only it can read {label}"));
                }
                return self.problems.push(format!("{label} cannot be read ({error})"));
            }
        };
        self.keys.push(Key { label, public, source, is_in_agent });
    }
}

fn certificate_of(key: &Path) -> PathBuf {
    let mut name = key.as_os_str().to_owned();
    name.push("-cert.pub");
    name.into()
}

async fn agent_identities(socket: Option<&Path>) -> Vec<AgentIdentity> {
    let ask =
        async { AgentClient::connect_uds(socket?).await.ok()?.request_identities().await.ok() };
    timeout(AGENT_DEADLINE, ask).await.ok().flatten().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use russh::keys::ssh_key::{
        private::{KeypairData, SkEd25519},
        public::{self, Ed25519PublicKey},
    };

    use super::*;
    use crate::ssh::Route;

    #[tokio::test]
    async fn a_hardware_key_takes_ssh_itself() {
        let directory = tempfile::tempdir().unwrap();
        let (key, config) = (directory.path().join("key"), directory.path().join("config"));
        let public = public::SkEd25519::new(Ed25519PublicKey([7; 32]), "ssh:");
        let handle = KeypairData::SkEd25519(SkEd25519::new(public, 1, [9; 16]).unwrap());
        let text = PrivateKey::new(handle, "").unwrap().to_openssh(Default::default()).unwrap();
        fs::write(&key, text.as_bytes()).unwrap();
        fs::write(&config, format!("IdentityAgent none\nIdentityFile {}", key.display())).unwrap();

        let route =
            Route { destination: "lab".parse().unwrap(), config: Some(config), jumps: None };
        let identities = Identities::load(&Settings::resolve(&route, None).await.unwrap()).await;
        assert_eq!(identities.only_for_ssh, Some(format!("{} is a hardware key", key.display())));
    }
}
