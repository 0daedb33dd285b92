//! The names that an SSH config's `Host` lines give. `ssh -G` resolves a name but lists none.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// OpenSSH's own limit.
const MAX_INCLUDE_DEPTH: usize = 16;

/// The aliases in this config, or in the user's and the system's, in order.
pub fn aliases(config: Option<&Path>) -> Vec<String> {
    let home = env::home_dir().unwrap_or_default();
    let mut collector =
        AliasCollector { base: home.join(".ssh"), home, names: Vec::new(), read: Vec::new() };
    match config {
        Some(file) => collector.read(file, 0),
        None => {
            collector.read(&collector.base.join("config"), 0);
            collector.base = "/etc/ssh".into();
            collector.read("/etc/ssh/ssh_config".as_ref(), 0);
        }
    }
    collector.names
}

struct AliasCollector {
    home: PathBuf,
    /// What a relative `Include` is relative to.
    base: PathBuf,
    names: Vec<String>,
    read: Vec<PathBuf>,
}

impl AliasCollector {
    fn read(&mut self, file: &Path, depth: usize) {
        if depth > MAX_INCLUDE_DEPTH || self.read.iter().any(|read| read == file) {
            return;
        }
        self.read.push(file.into());
        let Ok(bytes) = fs::read(file) else { return };
        for line in String::from_utf8_lossy(&bytes).lines() {
            let Some((keyword, rest)) = line.trim().split_once([' ', '\t', '=']) else { continue };
            let words = shlex::Shlex::new(rest.trim_start_matches([' ', '\t', '=']));
            match keyword.to_lowercase().as_str() {
                "host" => words.for_each(|name| self.add(name)),
                "include" => words.for_each(|pattern| self.include(&pattern, depth + 1)),
                _ => {}
            }
        }
    }

    fn add(&mut self, name: String) {
        if !name.contains(['*', '?', '!']) && !self.names.contains(&name) {
            self.names.push(name);
        }
    }

    fn include(&mut self, pattern: &str, depth: usize) {
        let (directory, pattern) =
            pattern.strip_prefix("~/").map_or((&self.base, pattern), |rest| (&self.home, rest));
        let directory = PathBuf::from(glob::Pattern::escape(&directory.to_string_lossy()));
        let files = glob::glob(&directory.join(pattern).to_string_lossy());
        files.into_iter().flatten().flatten().for_each(|file| self.read(&file, depth));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_are_found_however_they_are_written_or_included() {
        let directory = tempfile::tempdir().unwrap();
        let (config, more) = (directory.path().join("config"), directory.path().join("a b.conf"));
        let text = format!(
            "Host a b # c\r\n\thost=d\nHOST = \"e\" lab-* !f g?\nHostName h\n# Host i\nInclude \"{}/*.conf\"\nHost a k",
            directory.path().display()
        );
        fs::write(&config, text).unwrap();
        fs::write(more, format!("Host j\nInclude {}", config.display())).unwrap();
        assert_eq!(aliases(Some(&config)), ["a", "b", "d", "e", "j", "k"]);
    }
}
