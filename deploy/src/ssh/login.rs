//! Logs in with keys from files and from ssh-agent.

use std::{path::Path, sync::Arc};

use russh::{
    client::Handle,
    keys::{
        self, PrivateKey, PrivateKeyWithHashAlg, PublicKey,
        agent::{AgentIdentity, client::AgentClient},
    },
};
use tokio::net::UnixStream;

use super::{settings::Settings, trust::Trust};
use crate::ConnectError;

/// sshd's default `MaxAuthTries`. It hangs up after that many.
const MAX_KEYS: usize = 6;

struct Key {
    /// What to call it in a message.
    label: String,
    public: PublicKey,
    /// `None` if ssh-agent holds it.
    private: Option<Arc<PrivateKey>>,
}

pub(super) async fn log_in(
    handle: &mut Handle<Trust>,
    settings: &Settings,
) -> Result<(), ConnectError> {
    let mut agent = match &settings.agent_socket {
        Some(socket) => AgentClient::connect_uds(socket).await.ok(),
        None => None,
    };
    let (keys, mut problems) = choose_keys(settings, agent_keys(agent.as_mut()).await);
    let mut refused = Vec::new();
    for key in keys.into_iter().take(MAX_KEYS) {
        let hash = match key.public.algorithm().is_rsa() {
            // Left to itself, russh signs with SHA-1.
            true => handle.best_supported_rsa_hash().await?.flatten(),
            false => None,
        };
        let user = &settings.user;
        let answer = match (key.private, &mut agent) {
            (Some(private), _) => {
                let private = PrivateKeyWithHashAlg::new(private, hash);
                handle.authenticate_publickey(user, private).await.map_err(|e| e.to_string())
            }
            (None, Some(agent)) => {
                let answer = handle.authenticate_publickey_with(user, key.public, hash, agent);
                answer.await.map_err(|error| error.to_string())
            }
            (None, None) => continue,
        };
        match answer {
            Ok(answer) if answer.success() => return Ok(()),
            Ok(_) => refused.push(key.label),
            Err(error) => {
                problems.push(format!("{} could not be used ({error})", key.label));
                break;
            }
        }
    }
    if !refused.is_empty() {
        problems.insert(0, format!("the host accepts none of these keys: {}", refused.join(", ")));
    } else if problems.is_empty() {
        problems.push("there is no key to offer".into());
    }
    Err(ConnectError::LoginRefused {
        user: settings.user.clone(),
        why: problems.join("; "),
        ssh: settings.command(),
    })
}

async fn agent_keys(agent: Option<&mut AgentClient<UnixStream>>) -> Vec<Key> {
    let Some(agent) = agent else { return Vec::new() };
    let identities = agent.request_identities().await.unwrap_or_default();
    let plain_keys = identities.into_iter().filter_map(|identity| match identity {
        AgentIdentity::PublicKey { key, comment } => {
            Some(Key { label: format!("{comment:?} in ssh-agent"), public: key, private: None })
        }
        AgentIdentity::Certificate { .. } => None,
    });
    plain_keys.collect()
}

/// The configured keys, then the rest of ssh-agent's. Also says why a configured key is unusable.
fn choose_keys(settings: &Settings, mut in_agent: Vec<Key>) -> (Vec<Key>, Vec<String>) {
    let (mut chosen, mut problems) = (Vec::new(), Vec::new());
    for file in &settings.identity_files {
        let label = file.display().to_string();
        let private = keys::load_secret_key(file, None);
        let public = private.as_ref().map(|key| key.public_key().clone()).ok();
        let in_agent_too = public.or_else(|| public_half(file)).and_then(|public| {
            let at = in_agent.iter().position(|key| key.public.key_data() == public.key_data())?;
            Some(in_agent.remove(at))
        });
        match (private, in_agent_too) {
            (Ok(private), _) => {
                let public = private.public_key().clone();
                chosen.push(Key { label, public, private: Some(Arc::new(private)) });
            }
            (Err(_), Some(key)) => chosen.push(Key { label, ..key }),
            (Err(_), None) if !file.exists() => {}
            (Err(keys::Error::KeyIsEncrypted), None) => {
                problems.push(format!("{label} has a passphrase and is not in ssh-agent"));
            }
            (Err(error), None) => problems.push(format!("{label} cannot be read ({error})")),
        }
    }
    if !settings.identities_only {
        chosen.append(&mut in_agent);
    }
    (chosen, problems)
}

/// The public key of an identity file that is encrypted, or is itself a `.pub` file.
fn public_half(file: &Path) -> Option<PublicKey> {
    let embedded = || {
        let encrypted = PrivateKey::from_openssh(std::fs::read(file).ok()?).ok()?;
        Some(encrypted.public_key().clone())
    };
    embedded()
        .or_else(|| keys::load_public_key(file).ok())
        .or_else(|| keys::load_public_key(file.with_added_extension("pub")).ok())
}
