//! The settings of remote write. Secrets are never among them, only where to find one.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Result, bail};
use hyper::Uri;
use serde::Deserialize;

use super::{Credentials, Delay, Interval, Secret, Variable};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RemoteWriteSettings {
    pub url: Option<WriteUrl>,
    pub interval: Interval,
    pub timeout: Delay,
    pub queue_megabytes: Megabytes,
    pub dcgm: bool,
    pub labels: BTreeMap<LabelName, String>,
    pub headers: BTreeMap<String, String>,
    pub ca_file: Option<PathBuf>,
    bearer_token_file: Option<PathBuf>,
    bearer_token_env: Option<Variable>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    password_env: Option<Variable>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct WriteUrl(pub Uri);

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct LabelName(pub String);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub struct Megabytes(usize);

impl Default for RemoteWriteSettings {
    fn default() -> Self {
        Self {
            url: None,
            interval: Interval(Duration::from_secs(15)),
            timeout: Delay(Duration::from_secs(30)),
            queue_megabytes: Megabytes(64),
            dcgm: false,
            labels: BTreeMap::new(),
            headers: BTreeMap::new(),
            ca_file: None,
            bearer_token_file: None,
            bearer_token_env: None,
            username: None,
            password_file: None,
            password_env: None,
        }
    }
}

impl RemoteWriteSettings {
    pub fn credentials(&self) -> Result<Option<Credentials>> {
        let mut tokens = Secret::among(&self.bearer_token_file, &self.bearer_token_env);
        let mut passwords = Secret::among(&self.password_file, &self.password_env);
        let secret = match (tokens.len(), &self.username, passwords.len()) {
            (0 | 1, None, 0) => tokens.pop(),
            (0, Some(_), 1) => passwords.pop(),
            _ => bail!(
                "[remote_write] takes one of bearer_token_file and bearer_token_env, or else username with one of password_file and password_env"
            ),
        };
        Ok(secret.map(|secret| Credentials { user: self.username.clone(), secret }))
    }
}

impl FromStr for WriteUrl {
    type Err = &'static str;

    /// The text may hold a secret, so no error repeats it.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = text.parse().ok().filter(is_web);
        let url = url.ok_or("give a URL such as http://victoria:8428/api/v1/write")?;
        if url.authority().is_some_and(|it| it.as_str().contains('@')) {
            return Err(
                "the URL cannot hold a login. Set username and password_file in [remote_write]",
            );
        }
        Ok(Self(url))
    }
}

impl TryFrom<String> for WriteUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl TryFrom<String> for LabelName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_valid = text.starts_with(|char: char| char.is_ascii_alphabetic())
            && text.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
        if !is_valid {
            return Err(format!("{text:?} is not a label's name such as site or data_centre"));
        }
        Ok(Self(text))
    }
}

impl Megabytes {
    pub fn bytes(self) -> usize {
        self.0 * 1_000_000
    }
}

impl TryFrom<i64> for Megabytes {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        let size = usize::try_from(number).ok().filter(|size| (1..=4000).contains(size));
        size.map(Self).ok_or("the queue must be from 1 to 4000 megabytes")
    }
}
