//! Where a secret is kept.

use std::{env, fmt, fs, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use data_encoding::BASE64;
use hyper::header::HeaderValue;

use super::values::Variable;
use crate::directories::expand_home;

#[derive(Clone, Debug)]
pub enum Secret {
    File(PathBuf),
    Variable(String),
}

/// With a user, the secret is a password. With none, it is a bearer token.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub user: Option<String>,
    pub secret: Secret,
}

impl Credentials {
    /// The value of HTTP's header, and the forms of the secret that a receiver could repeat.
    pub fn authorization(&self, what: &str) -> Result<(HeaderValue, [String; 2])> {
        let text = self.secret.read(what)?;
        let (scheme, encoded) = match &self.user {
            Some(user) => ("Basic", BASE64.encode(format!("{user}:{text}").as_bytes())),
            None => ("Bearer", text.clone()),
        };
        let mut value = HeaderValue::try_from(format!("{scheme} {encoded}"))
            .map_err(|_| anyhow!("{} must hold {what} alone, on one line", self.secret))?;
        value.set_sensitive(true);
        Ok((value, [encoded, text]))
    }
}

impl Secret {
    /// Those that a pair of settings such as `password_file` and `password_env` name.
    pub fn among(file: &Option<PathBuf>, variable: &Option<Variable>) -> Vec<Self> {
        let variable = variable.clone().map(|name| Self::Variable(name.0));
        file.clone().map(Self::File).into_iter().chain(variable).collect()
    }

    /// It is read at each use, so that it can be rotated with no restart. `what` is for errors.
    pub fn read(&self, what: &str) -> Result<String> {
        let text = match self {
            Self::File(path) => {
                fs::read_to_string(expand_home(path)).map_err(|error| error.to_string())
            }
            Self::Variable(name) => env::var(name).map_err(|_| "it is not set".into()),
        };
        let text = text.map_err(|why| anyhow!("cannot read {what} from {self}: {why}"))?;
        let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        ensure!(!text.is_empty(), "{self} is empty. Put {what} there");
        Ok(text.into())
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(to),
            Self::Variable(name) => write!(to, "${name}"),
        }
    }
}
