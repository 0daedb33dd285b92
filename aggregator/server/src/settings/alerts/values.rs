//! The values in the settings of alerts. No error repeats one that may be a secret.

use std::{fmt, str::FromStr};

use gpuwatch_model::alerts::kinds;
use gpuwatch_proto::AlertKind;
use hyper::{Uri, http::uri::Authority};
use lettre::message::Mailbox;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{names::Label, settings::values::deserialize_by_parsing};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DestinationName(pub String);

/// A webhook's URL is its password.
#[derive(Clone)]
pub struct WebUrl(pub Uri);

/// One kind, or a word for several.
pub struct Kinds(pub Vec<AlertKind>);

/// `host[:port]`.
pub struct SmtpServer(pub String, pub Option<u16>);

pub struct MailAddress(pub Mailbox);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum MailTls {
    Starttls,
    Implicit,
    None,
}

/// A list, of which one item may also stand alone.
pub struct List<T>(pub Vec<T>);

impl FromStr for DestinationName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.parse().map(|Label(name)| Self(name));
        name.map_err(|_| "a destination's name is a word such as lab or on-call")
    }
}

impl fmt::Display for DestinationName {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(to)
    }
}

impl FromStr for WebUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
        let url = text.trim().parse().ok().filter(is_web);
        let url = url.ok_or("give a whole URL, which starts with https:// or http://")?;
        if url.authority().is_some_and(|it| it.as_str().contains('@')) {
            return Err(
                "the URL cannot hold a login. Set token_file, or username and password_file",
            );
        }
        Ok(Self(url))
    }
}

impl fmt::Debug for WebUrl {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("a URL")
    }
}

impl FromStr for Kinds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        kinds::named(text).map(Self)
    }
}

impl FromStr for SmtpServer {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain =
            |it: &Authority| it.port().is_some() && !text.contains('@') || it.host() == text;
        let server = text.parse().ok().filter(is_plain);
        let server = server.ok_or("give a mail server such as smtp.example.org:587")?;
        Ok(Self(server.host().trim_matches(['[', ']']).into(), server.port_u16()))
    }
}

impl FromStr for MailAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|_| {
            format!("{text:?} is not one address such as ana@example.org. Several go in a list")
        })
    }
}

deserialize_by_parsing!(DestinationName, WebUrl, SmtpServer, MailAddress);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected text in quotes, or a list of such")]
        enum Texts {
            One(String),
            Many(Vec<String>),
        }
        let texts = match Texts::deserialize(from)? {
            Texts::One(text) => vec![text],
            Texts::Many(texts) if texts.is_empty() => {
                return Err(D::Error::custom("the list is empty. Fill it in, or leave it out"));
            }
            Texts::Many(texts) => texts,
        };
        let items = texts.iter().map(|text| text.parse().map_err(D::Error::custom));
        items.collect::<Result<_, _>>().map(Self)
    }
}
