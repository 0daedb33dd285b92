//! `[user@]host[:port]`.

use std::{fmt, net::Ipv6Addr, str::FromStr};

/// An account on a host, as a person typed it. The host may be an alias in the SSH config.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Destination {
    typed: String,
    pub(crate) user: Option<String>,
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
}

impl Destination {
    /// The part that names the machine: all but the account.
    pub fn machine(&self) -> String {
        match self.port {
            Some(port) if self.host.contains(':') => format!("[{}]:{port}", self.host),
            Some(port) => format!("{}:{port}", self.host),
            None => self.host.clone(),
        }
    }

    /// Whether it is the same account, host and port, however each was typed.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.user, &self.host, self.port) == (&other.user, &other.host, other.port)
    }

    pub fn as_str(&self) -> &str {
        &self.typed
    }
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let wrong =
            || format!("{typed:?} is not a host such as gpu1, me@gpu1:2222 or [2001:db8::1]:22");
        let bare = typed.strip_prefix("ssh://").map_or(typed, |url| url.trim_end_matches('/'));
        let (user, address) = match bare.rsplit_once('@') {
            Some((user, address)) => (Some(user), address),
            None => (None, bare),
        };
        let (host, port) = match address.strip_prefix('[').map(|rest| rest.split_once(']')) {
            // `ssh -G` puts every numeric jump host in brackets.
            Some(Some((host, ""))) if is_ipv6(host) || is_numeric(host) => (host, None),
            Some(Some((host, rest))) => (host, Some(rest.strip_prefix(':').ok_or_else(wrong)?)),
            Some(None) => return Err(wrong()),
            None if is_ipv6(address) => (address, None),
            None => address.split_once(':').map_or((address, None), |(a, b)| (a, Some(b))),
        };
        if !(is_ipv6(host) || is_word(host, "")) || user.is_some_and(|user| !is_word(user, "@#=")) {
            return Err(wrong());
        }
        let port = port.map(|port| {
            let number = port.parse().ok().filter(|number| *number > 0);
            number.ok_or_else(|| format!("the port in {typed:?} is not a number from 1 to 65535"))
        });
        let (user, port) = (user.map(Into::into), port.transpose()?);
        Ok(Self { typed: typed.into(), user, host: host.into(), port })
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.typed.fmt(to)
    }
}

/// A name can end up in a ProxyCommand, which a shell reads, and among the options of `ssh`.
fn is_word(text: &str, also: &str) -> bool {
    let is_plain = |char: char| char.is_alphanumeric() || "-_.%+/".contains(char);
    text.starts_with(|first| is_plain(first) && first != '-')
        && text.chars().all(|char| is_plain(char) || also.contains(char))
}

fn is_numeric(text: &str) -> bool {
    text.chars().all(|char| char.is_ascii_digit() || char == '.')
}

fn is_ipv6(text: &str) -> bool {
    let (address, zone) = text.split_once('%').unwrap_or((text, "none"));
    address.parse::<Ipv6Addr>().is_ok() && is_word(zone, "")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn every_form_is_taken_apart() {
        for (typed, user, host, port, machine) in [
            ("gpu1", None, "gpu1", None, "gpu1"),
            ("me@gpu1:2222", Some("me"), "gpu1", Some(2222), "gpu1:2222"),
            ("me@lab.org@gpu1", Some("me@lab.org"), "gpu1", None, "gpu1"),
            ("ssh://me@gpu1:22/", Some("me"), "gpu1", Some(22), "gpu1:22"),
            ("2001:db8::1", None, "2001:db8::1", None, "2001:db8::1"),
            ("me@[::1]", Some("me"), "::1", None, "::1"),
            ("[fe80::1%eth0]:22", None, "fe80::1%eth0", Some(22), "[fe80::1%eth0]:22"),
            ("me@[10.0.0.1]", Some("me"), "10.0.0.1", None, "10.0.0.1"),
            ("[gpu1]:2222", None, "gpu1", Some(2222), "gpu1:2222"),
        ] {
            let it: Destination = typed.parse().unwrap();
            assert_eq!((it.user.as_deref(), &*it.host, it.port), (user, host, port), "{typed}");
            assert_eq!(it.machine(), machine);
        }
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for typed in ["", "-oX", "me@-oX", "@a", "a@", "a:", "a:0", "a:65536", "a b", "[::1", "a;b"]
        {
            assert!(typed.parse::<Destination>().is_err(), "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_machine_is_itself_a_destination_and_safe_in_a_shell(typed in r"(a|1|::1|[@:\[\]%$ -]){0,7}") {
            if let Ok(destination) = typed.parse::<Destination>() {
                let machine: Destination = destination.machine().parse().unwrap();
                prop_assert_eq!((&machine.host, machine.port), (&destination.host, destination.port));
                prop_assert!(!typed.contains(['$', ' ']) && !destination.host.starts_with('-'));
            }
        }
    }
}
