//! The tokens that `aggregator token` makes. Only their hashes are kept.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use data_encoding::HEXLOWER;
use gpuwatch_proto::Role;
use ring::{
    digest::{SHA256, digest},
    rand::{SecureRandom, SystemRandom},
};
use serde::{Deserialize, Serialize};

use super::Caller;
use crate::state_file::{Followed, StateFile};

const ID_CHARS: usize = 8;

#[derive(Clone, Deserialize, Serialize)]
pub struct Token {
    pub user: String,
    /// As `Role` is spelt in JSON. One that is newer than this build gives no access.
    pub role: String,
    pub create_time: f64,
    sha256: String,
}

#[derive(Default, Deserialize, Serialize)]
struct Contents {
    tokens: Vec<Token>,
}

impl StateFile for Contents {
    const FORMAT: u32 = 1;
}

pub struct TokenFile(pub PathBuf);

/// Every token that a server takes. It follows the file.
pub struct Tokens {
    /// The hash of the owner's own token, and who that is.
    owner: (String, Caller),
    file: Followed<Contents>,
}

pub fn new_secret() -> Result<String> {
    Ok(HEXLOWER.encode(&random_bytes()?))
}

pub fn random_bytes() -> Result<[u8; 32]> {
    let mut secret = [0; 32];
    SystemRandom::new()
        .fill(&mut secret)
        .map_err(|_| anyhow!("the system has no random numbers"))?;
    Ok(secret)
}

/// A secret is random and long, so a fast hash with no salt is enough.
pub fn hash(secret: impl AsRef<[u8]>) -> String {
    HEXLOWER.encode(digest(&SHA256, secret.as_ref()).as_ref())
}

/// What people call a token or a session by.
pub(super) fn id_of(sha256: &str) -> &str {
    sha256.get(..ID_CHARS).unwrap_or(sha256)
}

impl Token {
    pub fn new(secret: &str, user: String, role: String, now: f64) -> Self {
        Self { user, role, create_time: now, sha256: hash(secret) }
    }

    pub fn id(&self) -> &str {
        id_of(&self.sha256)
    }

    fn caller(&self) -> Option<Caller> {
        let role = Role::from_str_name(&format!("ROLE_{}", self.role.to_uppercase()))?;
        Some(Caller { user: self.user.clone(), role })
    }
}

impl TokenFile {
    pub fn read(&self) -> Result<Vec<Token>> {
        Ok(Contents::read(&self.0)?.tokens)
    }

    /// Nothing is written if `change` fails.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Vec<Token>) -> Result<T>) -> Result<T> {
        Contents::edit(&self.0, |contents| change(&mut contents.tokens))
    }
}

impl Tokens {
    /// Fails if the file cannot be read.
    pub fn load(file: TokenFile, owner_secret: &str, owner: Caller) -> Result<Self> {
        file.read()?;
        Ok(Self { owner: (hash(owner_secret), owner), file: Followed::new(file.0) })
    }

    /// Only hashes are compared, so the time that this takes tells nothing of a secret.
    pub fn holder_of(&self, secret: &str) -> Option<Caller> {
        self.holder_of_hash(&hash(secret))
    }

    /// The users besides the owner who have a token.
    pub fn colleagues(&self) -> Vec<String> {
        let mut users =
            self.file.look(|it| Vec::from_iter(it.tokens.iter().map(|it| it.user.clone())));
        users.retain(|user| *user != self.owner.1.user);
        users
    }

    pub fn holder_of_hash(&self, sha256: &str) -> Option<Caller> {
        if sha256 == self.owner.0 {
            return Some(self.owner.1.clone());
        }
        self.file.look(|file| file.tokens.iter().find(|token| token.sha256 == sha256)?.caller())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Every later version must go on reading this.
    const FORMAT_1: &str = r#"{"format": 1, "tokens": [{"user": "ana", "role": "member", "create_time": 1.5,
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}]}"#;

    #[test]
    fn format_1_opens_and_a_file_that_cannot_be_trusted_lets_in_only_the_owner() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("tokens.json");
        fs::write(&path, FORMAT_1).unwrap();
        let tokens = Tokens::load(TokenFile(path.clone()), "own", Caller::owner("me")).unwrap();
        assert_eq!(
            tokens.holder_of("abc"),
            Some(Caller { user: "ana".into(), role: Role::Member })
        );

        for spoilt in [
            &FORMAT_1[..50],
            &FORMAT_1.replace(": 1,", ": 22,"),
            &FORMAT_1.replace("member", "king"),
        ] {
            fs::write(&path, spoilt).unwrap();
            assert_eq!(
                (tokens.holder_of("abc"), tokens.holder_of("own")),
                (None, Some(Caller::owner("me")))
            );
        }
        fs::write(&path, "{").unwrap();
        assert!(TokenFile(path.clone()).edit(|_| Ok(())).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"{");
    }
}
