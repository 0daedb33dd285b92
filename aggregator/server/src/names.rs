//! What hosts and their logins are called, and the ways of naming many at once.

use std::{fmt, str::FromStr};

use gpuwatch_deploy::Destination;
use gpuwatch_model::HostLogin;
use gpuwatch_proto::HostSpec;
use wildmatch::WildMatch;

const MAX_NAMES: usize = 10_000;

/// `[user@]host[:port]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostName(pub Destination);

/// The name of a group of hosts.
#[derive(Clone, Debug)]
pub struct Label(pub String);

pub fn source_of(spec: &HostSpec) -> HostLogin {
    let machine = || spec.name.parse::<Destination>().map(|login| login.machine());
    let host = spec.host.clone().or_else(|| machine().ok()).unwrap_or(spec.name.clone());
    HostLogin { host, login: spec.name.clone() }
}

/// One argument that names hosts, with its ranges written out.
#[derive(Clone, Debug)]
pub struct Selector {
    typed: String,
    pub terms: Vec<Term>,
}

#[derive(Clone, Debug)]
pub enum Term {
    Name(HostName),
    /// With `*` or `?`.
    Pattern(String),
    Label(String),
}

impl Term {
    pub fn selects(&self, source: &HostLogin, labels: &[String]) -> bool {
        let mut names = [&source.host, &source.login].into_iter();
        match self {
            Self::Name(name) => names.any(|it| it == name.0.as_str()),
            Self::Pattern(pattern) => names.any(|it| WildMatch::new(pattern).matches(it)),
            Self::Label(label) => labels.contains(label),
        }
    }

    /// The aliases of an SSH config that a pattern matches, with the pattern's account.
    pub fn among_aliases(&self, aliases: &[String]) -> Vec<HostName> {
        let Self::Pattern(pattern) = self else { return Vec::new() };
        let (account, pattern) = pattern.split_at(pattern.rfind('@').map_or(0, |at| at + 1));
        let matching = aliases.iter().filter(|alias| WildMatch::new(pattern).matches(alias));
        matching.filter_map(|alias| format!("{account}{alias}").parse().ok()).collect()
    }
}

impl FromStr for HostName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self)
    }
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_allowed = |char: char| char.is_alphanumeric() || "-_.".contains(char);
        let name = text.strip_prefix('@').unwrap_or(text);
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(format!("{text:?} is not a label such as a100 or room-2"));
        }
        Ok(Self(name.into()))
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(to)
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let term = |text: String| match text.strip_prefix('@') {
            Some(label) => label.parse().map(|Label(label)| Term::Label(label)),
            None if text.contains(['*', '?']) => Ok(Term::Pattern(text)),
            None => text.parse().map(Term::Name),
        };
        let terms = expand(typed)?.into_iter().map(term).collect::<Result<_, _>>()?;
        Ok(Self { typed: typed.into(), terms })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.typed.fmt(to)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(to),
            Self::Pattern(pattern) => pattern.fmt(to),
            Self::Label(label) => write!(to, "@{label}"),
        }
    }
}

/// Writes out ranges such as `[01-04,7]`. Brackets around anything else are an address's.
fn expand(typed: &str) -> Result<Vec<String>, String> {
    let (mut names, mut rest) = (vec![String::new()], typed);
    while let Some((before, (inside, after))) =
        rest.split_once('[').and_then(|(before, rest)| Some((before, rest.split_once(']')?)))
    {
        let is_range = inside.chars().all(|char| char.is_ascii_digit() || ",-".contains(char));
        let choices = if is_range { numbers(inside) } else { Some(vec![format!("[{inside}]")]) };
        let choices = choices.filter(|it| it.len() * names.len() <= MAX_NAMES).ok_or_else(|| {
            format!("{typed:?} is not a rising range such as gpu[01-16,20], of at most {MAX_NAMES} hosts")
        })?;
        let join = |name: &String| {
            choices.iter().map(|it| format!("{name}{before}{it}")).collect::<Vec<_>>()
        };
        (names, rest) = (names.iter().flat_map(join).collect(), after);
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

fn numbers(ranges: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, from, to) =
            (first.len(), first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
        if to.checked_sub(from)? as usize + numbers.len() >= MAX_NAMES {
            return None;
        }
        numbers.extend((from..=to).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// What this machine calls itself.
pub fn own_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn terms(typed: &str) -> Result<String, String> {
        let terms: Vec<String> =
            typed.parse::<Selector>()?.terms.iter().map(Term::to_string).collect();
        Ok(terms.join(" "))
    }

    #[test]
    fn ranges_are_written_out_and_addresses_are_not() {
        for (typed, names) in [
            ("gpu[08-10]", "gpu08 gpu09 gpu10"),
            ("me@gpu[9-10,3].lab:22", "me@gpu9.lab:22 me@gpu10.lab:22 me@gpu3.lab:22"),
            ("r[1-2]n[1,5]", "r1n1 r1n5 r2n1 r2n5"),
            ("10.0.0.[1-2]", "10.0.0.1 10.0.0.2"),
            ("[::1]:220[1-2]", "[::1]:2201 [::1]:2202"),
            ("lab[1-2]-*", "lab1-* lab2-*"),
        ] {
            assert_eq!(terms(typed).as_deref(), Ok(names));
        }
        for typed in
            ["gpu[2-1]", "gpu[]", "gpu[1-]", "gpu[0-99999]", "a[0-999]b[0-999]", "gpu[a-c]"]
        {
            assert!(terms(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn accounts_on_one_machine_share_its_name() {
        for (name, host, expected) in
            [("ana@gpu1", None, "gpu1"), ("bo@[::1]:22", None, "[::1]:22"), ("a", Some("b"), "b")]
        {
            let spec =
                HostSpec { name: name.into(), host: host.map(Into::into), ..HostSpec::default() };
            assert_eq!(source_of(&spec).host, expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_term_that_is_written_out_stands_for_itself(typed in r"(a|1|09|[\[\],*@:-]){0,9}") {
            for term in typed.parse::<Selector>().iter().flat_map(|selector| &selector.terms) {
                if !matches!(term, Term::Pattern(_)) {
                    prop_assert_eq!(terms(&term.to_string()), Ok(term.to_string()));
                }
            }
        }
    }
}
