//! A host's SSH settings, as OpenSSH itself resolves them with `ssh -G`.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{process::Command, time::timeout};

use crate::{ConnectError, quote};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// `Match exec` and `CanonicalizeHostname` can make `ssh -G` slow.
const RESOLVE_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Settings {
    pub destination: String,
    pub config: Option<PathBuf>,
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub host_key_alias: Option<String>,
    pub identity_files: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent_socket: Option<PathBuf>,
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    /// `StrictHostKeyChecking` is `accept-new` or `no`. A changed key is refused even so.
    pub accept_new_keys: bool,
    pub hash_known_hosts: bool,
    pub connect_timeout: Duration,
    pub proxy: Option<Proxy>,
    /// From `SetEnv`.
    pub environment: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Proxy {
    Jump(String),
    Command(String),
}

impl Settings {
    pub async fn resolve(destination: &str, config: Option<&Path>) -> Result<Self, ConnectError> {
        let mut ssh = ssh_command(config);
        ssh.args(["-G", "-T", "--", destination]).stdin(Stdio::null()).kill_on_drop(true);
        let output = timeout(RESOLVE_DEADLINE, ssh.output())
            .await
            .map_err(|_| "`ssh -G` hangs. Check the Match lines of your SSH config".to_owned())
            .and_then(|ran| {
                ran.map_err(|error| format!("cannot run `ssh`: {error}. Install OpenSSH's client"))
            })
            .map_err(ConnectError::Settings)?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            let said = said.lines().next().unwrap_or("`ssh -G` failed").trim();
            return Err(ConnectError::Settings(format!(
                "{said}. Check the name and your SSH config"
            )));
        }
        let settings =
            Self::parse(&String::from_utf8_lossy(&output.stdout), |name| env::var(name).ok());
        Ok(Self { destination: destination.into(), config: config.map(Into::into), ..settings })
    }

    fn parse(dump: &str, variable: impl Fn(&str) -> Option<String>) -> Self {
        let all = |key: &'static str| {
            dump.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
        };
        let one = |key| all(key).next().unwrap_or_default();
        let unless_none = |key| all(key).next().filter(|value| *value != "none");
        let expand = |text: &str| {
            expand_tokens(text, |token| match token {
                'd' => variable("HOME"),
                'h' => Some(one("hostname").into()),
                'n' => Some(one("host").into()),
                'p' => Some(one("port").into()),
                'r' => Some(one("user").into()),
                'u' => variable("USER"),
                _ => None,
            })
        };
        let path = |text: &str| match text.strip_prefix("~/") {
            Some(rest) => PathBuf::from(expand(&format!("%d/{rest}"))),
            None => PathBuf::from(expand(text)),
        };
        let paths = |key| split_paths(unless_none(key).unwrap_or_default()).map(path).collect();

        let agent_socket = match one("identityagent") {
            "none" => None,
            "" | "SSH_AUTH_SOCK" => variable("SSH_AUTH_SOCK").map(PathBuf::from),
            named => match named.strip_prefix('$') {
                Some(name) => variable(name.trim_matches(['{', '}'])).map(PathBuf::from),
                None => Some(path(named)),
            },
        };
        let jump = unless_none("proxyjump").map(|hops| Proxy::Jump(hops.into()));
        let command = unless_none("proxycommand").map(|line| Proxy::Command(expand(line)));
        let seconds = one("connecttimeout").parse().ok().filter(|seconds| *seconds > 0);
        Self {
            hostname: one("hostname").into(),
            port: one("port").parse().unwrap_or(22),
            user: one("user").into(),
            host_key_alias: unless_none("hostkeyalias").map(Into::into),
            identity_files: all("identityfile").map(path).collect(),
            identities_only: one("identitiesonly") == "yes",
            agent_socket,
            user_known_hosts: paths("userknownhostsfile"),
            global_known_hosts: paths("globalknownhostsfile"),
            accept_new_keys: ["accept-new", "false", "no"].contains(&one("stricthostkeychecking")),
            hash_known_hosts: one("hashknownhosts") == "yes",
            connect_timeout: seconds.map_or(CONNECT_TIMEOUT, Duration::from_secs),
            proxy: jump.or(command),
            environment: all("setenv")
                .filter_map(|pair| pair.split_once('='))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            ..Self::default()
        }
    }

    pub fn address(&self) -> String {
        format!("{} port {}", self.hostname, self.port)
    }

    /// The name that known_hosts files the host's keys under.
    pub fn known_name(&self) -> String {
        match (&self.host_key_alias, self.port) {
            (Some(alias), _) => alias.clone(),
            (None, 22) => self.hostname.clone(),
            (None, port) => format!("[{}]:{port}", self.hostname),
        }
    }

    /// The `ssh` command that a person would type for the same host.
    pub fn command(&self) -> String {
        match &self.config {
            Some(file) => format!("ssh -F {} {}", quote(&file.to_string_lossy()), self.destination),
            None => format!("ssh {}", self.destination),
        }
    }
}

pub(super) fn ssh_command(config: Option<&Path>) -> Command {
    let mut ssh = Command::new("ssh");
    if let Some(file) = config {
        ssh.arg("-F").arg(file);
    }
    ssh
}

/// `ssh -G` joins paths with spaces and does not quote them, so only a space
/// before the start of another path divides two.
fn split_paths(list: &str) -> impl Iterator<Item = &str> {
    let mut rest = list;
    std::iter::from_fn(move || {
        let end = [" /", " ~/"].iter().filter_map(|start| rest.find(start)).min();
        let (path, after) = rest.split_at(end.unwrap_or(rest.len()));
        rest = after.trim_start();
        (!path.is_empty()).then_some(path)
    })
}

fn expand_tokens(text: &str, value: impl Fn(char) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut chars = text.chars();
    while let Some(char) = chars.next() {
        match (char == '%').then(|| chars.next()).flatten() {
            None | Some('%') => expanded.push(char),
            Some(token) => expanded += &value(token).unwrap_or_else(|| format!("%{token}")),
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn resolve(config: &str, destination: &str) -> Result<Settings, ConnectError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config).unwrap();
        Settings::resolve(destination, Some(file.path())).await
    }

    #[tokio::test]
    async fn settings_are_what_openssh_resolves() {
        let config = r#"
            Host lab
                HostName GPU1.example.org
                Port 2222
                IdentityFile /keys/%r@%h
                IdentityAgent /run/agent.sock
                UserKnownHostsFile "/my files/known" /other
                StrictHostKeyChecking accept-new
                ProxyCommand relay %h %p 100%%
                SetEnv A=b
            Match user bo
                ConnectTimeout 3
        "#;
        let settings = resolve(config, "bo@lab").await.unwrap();
        assert_eq!(settings.known_name(), "[gpu1.example.org]:2222");
        assert_eq!(settings.identity_files, [Path::new("/keys/bo@gpu1.example.org")]);
        assert_eq!(settings.agent_socket, Some("/run/agent.sock".into()));
        assert_eq!(settings.user_known_hosts, [Path::new("/my files/known"), Path::new("/other")]);
        assert!(settings.accept_new_keys);
        assert_eq!(settings.proxy, Some(Proxy::Command("relay gpu1.example.org 2222 100%".into())));
        assert_eq!(settings.environment, [("A".into(), "b".into())]);
        assert_eq!(settings.connect_timeout, Duration::from_secs(3));
    }

    #[tokio::test]
    async fn new_keys_are_not_accepted_by_default() {
        assert!(!resolve("", "lab").await.unwrap().accept_new_keys);
    }

    #[tokio::test]
    async fn a_bad_config_is_named_with_its_line() {
        let error = resolve("Host lab\n  Prot 22\n", "lab").await.unwrap_err().to_string();
        assert!(error.contains("line 2: Bad configuration option: prot"), "{error}");
    }

    #[test]
    fn a_tilde_is_the_home_directory() {
        let settings = Settings::parse("identityfile ~/.ssh/id\n", |_| Some("/home/u".into()));
        assert_eq!(settings.identity_files, [Path::new("/home/u/.ssh/id")]);
    }
}
