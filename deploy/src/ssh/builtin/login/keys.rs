//! Logging in with a key.

use std::sync::Arc;

use russh::{
    client::AuthResult,
    keys::{
        self, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey,
        agent::{AgentIdentity, client::AgentClient},
    },
};

use super::{AuthOutcome, LoginAttempt, is_accepted};
use crate::{
    ConnectError,
    ssh::identities::{Key, KeySource},
};

impl LoginAttempt<'_, '_> {
    pub(super) async fn try_next_key(&mut self) -> AuthOutcome {
        while let Some(key) = self.keys.next() {
            let answer = match (&key.source, &key.public) {
                (KeySource::File(private), _) => Some(self.sign_with((**private).clone()).await?),
                (KeySource::Locked(text), _) => self.try_locked_key(key, text).await?,
                (KeySource::Agent, Some(public)) => self.try_agent_key(key, public).await?,
                (KeySource::Agent, None) => None,
            };
            match &answer {
                Some(answer) if is_accepted(answer) => self.accepted.push(key.label.clone()),
                Some(_) => self.refused_keys.push(&key.label),
                None => continue,
            }
            return Ok(answer);
        }
        Ok(None)
    }

    async fn try_locked_key(&mut self, key: &Key, text: &str) -> AuthOutcome {
        // Nobody should be asked to unlock a key that the host would not take.
        if let Some(public) = &key.public {
            let (hash, user) = (self.hash_for(public).await?, &self.plan.settings.user);
            let offer = async {
                self.handle
                    .authenticate_publickey_with(user, public.clone(), hash, &mut KeyProbe)
                    .await
            };
            if let Ok(refusal) = self.deadline.bound(offer).await? {
                return Ok(Some(refusal));
            }
        }
        let (prompt, mut wrong) = (format!("Passphrase for {}: ", key.label), Vec::new());
        while let Some(passphrase) = self.secrets.passphrase(&prompt, &wrong).await {
            wrong.push(passphrase.clone());
            let text = text.to_owned();
            // It is slow by design.
            let unlock = move || keys::decode_secret_key(&text, Some(&passphrase));
            if let Ok(Ok(private)) = tokio::task::spawn_blocking(unlock).await {
                self.deadline.restart();
                return self.sign_with(private).await.map(Some);
            }
        }
        self.deadline.restart();
        self.problems.push(match wrong.len() {
            0 => format!("{} has a passphrase and is not in ssh-agent", key.label),
            _ => format!("the passphrase does not unlock {}", key.label),
        });
        Ok(None)
    }

    async fn try_agent_key(&mut self, key: &Key, public: &PublicKey) -> AuthOutcome {
        let (hash, settings) = (self.hash_for(public).await?, &self.plan.settings);
        let Some(socket) = &settings.agent_socket else { return Ok(None) };
        // An agent may want a touch or a click.
        self.deadline.allow_for_a_person();
        let offer = async {
            let mut agent = AgentClient::connect_uds(socket).await?;
            self.handle
                .authenticate_publickey_with(&settings.user, public.clone(), hash, &mut agent)
                .await
        };
        let answer = self.deadline.bound(offer).await?;
        let unusable =
            |error| self.problems.push(format!("{} cannot be used ({error})", key.label));
        Ok(answer.map_err(unusable).ok())
    }

    async fn sign_with(&mut self, private: PrivateKey) -> Result<AuthResult, ConnectError> {
        let hash = self.hash_for(private.public_key()).await?;
        let key = PrivateKeyWithHashAlg::new(Arc::new(private), hash);
        let user = &self.plan.settings.user;
        Ok(self.deadline.bound(self.handle.authenticate_publickey(user, key)).await??)
    }

    /// Left to itself, russh signs with SHA-1.
    async fn hash_for(&self, key: &PublicKey) -> Result<Option<HashAlg>, ConnectError> {
        if !key.algorithm().is_rsa() {
            return Ok(None);
        }
        Ok(self.deadline.bound(self.handle.best_supported_rsa_hash()).await??.flatten())
    }
}

/// Declines to sign, which it is asked to only if the host would take the key.
struct KeyProbe;

impl russh::Signer for KeyProbe {
    type Error = russh::AgentAuthError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        _: Option<HashAlg>,
        _: Vec<u8>,
    ) -> Result<Vec<u8>, Self::Error> {
        Err(keys::Error::KeyIsEncrypted.into())
    }
}
