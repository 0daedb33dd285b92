//! Which key reports for which login, and the join tokens that are still unused.
//!
//! A certificate counts only while its key is listed here. Taking the key out revokes it,
//! which is enough because no other server checks these certificates.

use std::collections::BTreeMap;

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

use crate::{access::hash, state_file::StateFile};

/// Both by login.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct PushAgents {
    /// Ed25519, in hex.
    keys: BTreeMap<String, String>,
    invitations: BTreeMap<String, Invitation>,
}

#[derive(Clone, Deserialize, Serialize)]
struct Invitation {
    sha256: String,
    expire_time: f64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum JoinError {
    #[error(
        "the join token has been used, replaced or revoked, or has expired. `aggregator join-token` makes another"
    )]
    Token,
    #[error("that key belongs to another host")]
    Key,
}

impl StateFile for PushAgents {
    const FORMAT: u32 = 1;
}

impl PushAgents {
    /// It replaces the login's unused token. Its present agent goes on until this one is used.
    pub fn invite(&mut self, login: &str, secret: &[u8], expire_time: f64) {
        self.invitations.insert(login.into(), Invitation { sha256: hash(secret), expire_time });
    }

    /// The login that `key` may join as.
    pub fn invited(&self, secret: &[u8], key: &[u8], now: f64) -> Result<String, JoinError> {
        let sha256 = hash(secret);
        let mut open = self.invitations.iter().filter(|(_, it)| now < it.expire_time);
        let (login, _) = open.find(|(_, it)| it.sha256 == sha256).ok_or(JoinError::Token)?;
        match self.login_of(key) {
            Some(_) => Err(JoinError::Key),
            None => Ok(login.clone()),
        }
    }

    /// Spends the token, and revokes the login's earlier key.
    pub fn admit(&mut self, secret: &[u8], key: &[u8], now: f64) -> Result<String, JoinError> {
        let login = self.invited(secret, key, now)?;
        self.invitations.remove(&login);
        self.keys.insert(login.clone(), HEXLOWER.encode(key));
        Ok(login)
    }

    pub fn withdraw(&mut self, login: &str) {
        self.invitations.remove(login);
    }

    pub fn revoke(&mut self, login: &str) {
        self.withdraw(login);
        self.keys.remove(login);
    }

    pub fn login_of(&self, key: &[u8]) -> Option<&str> {
        let key = HEXLOWER.encode(key);
        self.keys.iter().find(|(_, it)| **it == key).map(|(login, _)| login.as_str())
    }

    pub fn accepts(&self, login: &str, key: &[u8]) -> bool {
        self.keys.get(login) == Some(&HEXLOWER.encode(key))
    }

    pub fn accepts_all_of(&self, earlier: &Self) -> bool {
        earlier.keys.iter().all(|(login, key)| self.keys.get(login) == Some(key))
    }

    pub fn has_joined(&self, login: &str) -> bool {
        self.keys.contains_key(login)
    }

    pub fn knows(&self, login: &str) -> bool {
        self.has_joined(login) || self.invitations.contains_key(login)
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, fs};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    /// Every later version must go on reading this.
    const FORMAT_1: &str = r#"{"format": 1, "keys": {"gpu1": "0102"}, "invitations": {"box": {
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad", "expire_time": 10.5}}}"#;

    #[test]
    fn format_1_opens_and_its_token_works_once_in_time_and_for_a_key_of_its_own() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, FORMAT_1).unwrap();
        let mut agents = PushAgents::read(file.path()).unwrap();
        assert_eq!(agents.login_of(&[1, 2]), Some("gpu1"));
        assert_eq!(agents.admit(b"abc", &[3], 11.0), Err(JoinError::Token));
        assert_eq!(agents.admit(b"abd", &[3], 10.0), Err(JoinError::Token));
        assert_eq!(agents.admit(b"abc", &[1, 2], 10.0), Err(JoinError::Key));
        assert_eq!(agents.admit(b"abc", &[3], 10.0).as_deref(), Ok("box"));
        assert_eq!(agents.admit(b"abc", &[4], 10.0), Err(JoinError::Token));
    }

    #[test]
    fn a_join_keeps_the_earlier_keys_and_a_replacement_or_a_revocation_does_not() {
        let joined = |agents: &PushAgents, login, key| {
            let mut agents = agents.clone();
            agents.invite(login, b"abc", 1.0);
            agents.admit(b"abc", &[key], 0.0).unwrap();
            agents
        };
        let before = joined(&PushAgents::default(), "gpu1", 1);
        let mut revoked = before.clone();
        revoked.revoke("gpu1");
        let after = [joined(&before, "gpu2", 2), joined(&before, "gpu1", 2), revoked];
        assert_eq!(after.map(|it| it.accepts_all_of(&before)), [true, false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_key_speaks_only_for_the_login_that_its_token_named(
            steps in prop::collection::vec((0..3, "[abc]", 0..40_u8, 0..4_u8), 0..40),
        ) {
            let (mut agents, mut invited, mut spent) = (PushAgents::default(), Vec::new(), HashSet::new());
            for (step, login, token, key) in steps {
                let token = token % (invited.len() as u8 + 1);
                match step {
                    0 => {
                        agents.invite(&login, &[invited.len() as u8], 1.0);
                        invited.push(login);
                    }
                    1 => if let Ok(admitted) = agents.admit(&[token], &[key], 0.0) {
                        prop_assert!(spent.insert(token));
                        prop_assert_eq!(&admitted, &invited[usize::from(token)]);
                        prop_assert_eq!(agents.login_of(&[key]), Some(admitted.as_str()));
                    },
                    _ => {
                        agents.revoke(&login);
                        prop_assert!(!agents.knows(&login) && !agents.accepts(&login, &[key]));
                    }
                }
                prop_assert_eq!(HashSet::<_>::from_iter(agents.keys.values()).len(), agents.keys.len());
            }
        }
    }
}
