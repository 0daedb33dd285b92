//! known_hosts files, read as OpenSSH reads them. russh's own reader ignores
//! wildcards, negation and `@revoked`.

use std::path::{Path, PathBuf};

use data_encoding::BASE64;
use ring::hmac;
use russh::keys::{Algorithm, PublicKey, parse_public_key_base64};
use wildmatch::WildMatch;

/// The keys that are on record for one host.
#[derive(Default)]
pub(super) struct KnownKeys {
    entries: Vec<Entry>,
    /// Those for the host without its port. They can vouch for a key, but not against one.
    portless: Vec<Entry>,
    /// A `@cert-authority` line covers the host.
    pub has_authority: bool,
}

pub(super) struct Entry {
    pub file: PathBuf,
    pub line: usize,
    key: PublicKey,
    revoked: bool,
}

pub(super) enum Verdict<'a> {
    Trusted,
    /// The host has no key on record.
    Unknown,
    /// The host has keys on record, and this is none of them.
    Changed(&'a Entry),
    Revoked(&'a Entry),
}

impl KnownKeys {
    /// From the text of these files. A host on another port than 22 also has a name without it.
    pub fn of<'a>(
        (name, portless_name): (&str, Option<&str>),
        files: impl IntoIterator<Item = (&'a Path, String)>,
    ) -> Self {
        let (mut known, mut portless) = (Self::default(), Self::default());
        for (file, text) in files {
            known.read(name, file, &text);
            portless_name.inspect(|name| portless.read(name, file, &text));
        }
        known.has_authority |= portless.has_authority;
        Self { portless: portless.entries, ..known }
    }

    /// The keys, and whether each is revoked.
    pub fn keys(&self) -> impl Iterator<Item = (&PublicKey, bool)> {
        self.entries.iter().chain(&self.portless).map(|entry| (&entry.key, entry.revoked))
    }

    /// Takes the entries for `host` from one file. Lines that make no sense are skipped.
    fn read(&mut self, host: &str, file: &Path, text: &str) {
        for (line, text) in (1..).zip(text.lines()) {
            let mut fields = text.split_whitespace().peekable();
            let revoked = fields.next_if_eq(&"@revoked").is_some();
            let is_authority = fields.next_if_eq(&"@cert-authority").is_some();
            let (Some(names), Some(key)) = (fields.next(), fields.nth(1)) else { continue };
            if !names.starts_with(['#', '@'])
                && names_host(names, &host.to_lowercase())
                && let Ok(key) = parse_public_key_base64(key)
            {
                self.has_authority |= is_authority;
                if !is_authority {
                    self.entries.push(Entry { file: file.into(), line, key, revoked });
                }
            }
        }
    }

    pub fn judge(&self, offered: &PublicKey) -> Verdict<'_> {
        let is_offered = |entry: &&Entry| entry.key.key_data() == offered.key_data();
        if let Some(entry) =
            self.entries.iter().chain(&self.portless).filter(|entry| entry.revoked).find(is_offered)
        {
            return Verdict::Revoked(entry);
        }
        let mut vouching = self.accepted().chain(self.fallback());
        if vouching.any(|entry| is_offered(&entry)) {
            return Verdict::Trusted;
        }
        let same_type = self.accepted().find(|entry| entry.key.algorithm() == offered.algorithm());
        same_type.or(self.accepted().next()).map_or(Verdict::Unknown, Verdict::Changed)
    }

    /// Whether a key on record can sign with `algorithm`.
    pub fn supports(&self, algorithm: &Algorithm) -> bool {
        self.accepted().chain(self.fallback()).map(|entry| entry.key.algorithm()).any(|recorded| {
            recorded == *algorithm || (recorded.is_rsa() && algorithm.clone().is_rsa())
        })
    }

    fn fallback(&self) -> impl Iterator<Item = &Entry> {
        self.portless.iter().filter(|entry| !entry.revoked && self.accepted().next().is_none())
    }

    fn accepted(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.revoked)
    }
}

/// The form of a name that `HashKnownHosts` writes.
pub(super) fn hashed_name(host: &str, salt: &[u8]) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
    let hash = hmac::sign(&key, host.as_bytes());
    format!("|1|{}|{}", BASE64.encode(salt), BASE64.encode(hash.as_ref()))
}

fn names_host(names: &str, host: &str) -> bool {
    if let Some((salt, _)) = names.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
        return BASE64.decode(salt.as_bytes()).is_ok_and(|salt| hashed_name(host, &salt) == names);
    }
    let matches = |pattern: &str| WildMatch::new(&pattern.to_lowercase()).matches(host);
    let excluded = names.split(',').filter_map(|name| name.strip_prefix('!')).any(matches);
    !excluded && names.split(',').any(matches)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

    use super::*;

    fn key(fill: u8) -> PublicKey {
        KeyData::Ed25519(Ed25519PublicKey([fill; 32])).into()
    }

    /// Judges key 1. In `text`, `KEY1` and `KEY2` stand for keys.
    fn judge(host: &str, text: &str) -> String {
        let text = text
            .replace("KEY1", &key(1).to_openssh().unwrap())
            .replace("KEY2", &key(2).to_openssh().unwrap());
        let mut known = KnownKeys::default();
        known.read(host, Path::new("file"), &text);
        match known.judge(&key(1)) {
            Verdict::Trusted => "trusted".into(),
            Verdict::Unknown => "unknown".into(),
            Verdict::Changed(entry) => format!("changed {}", entry.line),
            Verdict::Revoked(entry) => format!("revoked {}", entry.line),
        }
    }

    #[test]
    fn entries_are_matched_as_openssh_matches_them() {
        for (host, text, verdict) in [
            ("gpu1", "gpu1 KEY1", "trusted"),
            ("gpu1", "  other,GPU1\tKEY1 a comment", "trusted"),
            ("gpu1", "gpu? KEY1", "trusted"),
            ("gpu1", "gpu*,!gpu1 KEY1", "unknown"),
            ("gpu1", "gpu10 KEY1", "unknown"),
            ("gpu1", "#gpu1 KEY1\n#x,gpu1 KEY1", "unknown"),
            ("gpu1", "@cert-authority gpu1 KEY1", "unknown"),
            ("[gpu1]:2222", "gpu1 KEY2\n[gpu1]:2222 KEY1", "trusted"),
            ("gpu1", "gpu1 KEY2\ngpu1 KEY1", "trusted"),
            ("gpu1", "nonsense\ngpu1 KEY2", "changed 2"),
            ("gpu1", "gpu1 KEY1\n@revoked * KEY1", "revoked 2"),
            ("gpu1", "@revoked * KEY2", "unknown"),
        ] {
            assert_eq!(judge(host, text), verdict, "{text}");
        }
    }

    #[test]
    fn names_hashed_by_ssh_keygen_match() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("known_hosts");
        std::fs::write(&file, format!("gpu1 {}\n", key(1).to_openssh().unwrap())).unwrap();
        std::process::Command::new("ssh-keygen").arg("-Hf").arg(&file).output().unwrap();
        let hashed = std::fs::read_to_string(&file).unwrap();
        assert!(hashed.starts_with("|1|"));
        assert_eq!(judge("gpu1", &hashed), "trusted");
        assert_eq!(judge("gpu2", &hashed), "unknown");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_line_undoes_a_revocation(line in r"(gpu1|[*?!,|@# 1]|KEY[12]|\PC){0,12}") {
            let text = format!("{line}\ngpu1 KEY1\n@revoked gpu1 KEY1\n{line}");
            prop_assert!(judge("gpu1", &text).starts_with("revoked"));
        }
    }
}
