//! The settings file.

mod alerts;
mod edit;
mod file;
mod group;
mod remote_write;
mod retention;
mod secret;
mod ssh;
mod tuning;
mod values;

use std::{
    collections::{BTreeMap, HashMap},
    env,
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use gpuwatch_core::ingest::Rules;
use gpuwatch_deploy::{Destination, Login};
use gpuwatch_proto::{CurveRules, HostSpec};
use serde::Deserialize;

pub use self::{
    alerts::{AlertDestination, AlertSettings, Hook, Mail, MailTls, Service, WebUrl},
    edit::{remove_host, save_hosts, save_tuning},
    group::Group,
    remote_write::RemoteWriteSettings,
    retention::Retention,
    secret::{Credentials, Secret},
    ssh::login,
    tuning::Tunables,
    values::{
        Address, ByteSize, Delay, GpuSource, Interval, LogPath, PushUrl, SlurmRoleName, Span,
        Timeout, TransportName, Variable,
    },
};
use self::{
    ssh::{JumpHost, Ssh},
    values::Percent,
};
use crate::{
    directories,
    names::{HostName, Label},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub interval: Interval,
    pub ssh_interval: Interval,
    pub agent_retry: Delay,
    pub idle_stop: Timeout,
    pub stall_after: Delay,
    pub listen: Address,
    /// The owner's account on the hosts.
    pub user: String,
    pub tls: Tls,
    pub ssh: Ssh,
    pub free: Thresholds,
    pub history: Retention,
    pub remote_write: Option<RemoteWriteSettings>,
    pub alerts: AlertSettings,
    /// From `serve --label`. It cannot be in a file that several aggregators share.
    #[serde(skip)]
    pub group: Group,
    curves: Curves,
    hosts: BTreeMap<HostName, Host>,
    jump_hosts: BTreeMap<HostName, JumpHost>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Further names for the generated certificate.
    pub names: Vec<String>,
}

/// A GPU is free when both of its figures are under these.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub utilization_percent: Percent,
    pub memory_percent: Percent,
    /// One that is occupied is held once it has done no work for this long.
    pub held_after: Delay,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "CurveLists")]
struct Curves(CurveRules);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CurveLists {
    patterns: Vec<String>,
    include: Vec<String>,
    exclude: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Host {
    logs: Vec<LogPath>,
    ssh_only: bool,
    ssh_config: Option<String>,
    interval: Option<Interval>,
    tmux: bool,
    local: bool,
    gpu_source: Option<GpuSource>,
    gpu_command: Option<String>,
    path: Vec<String>,
    host: Option<HostName>,
    labels: Vec<Label>,
    transport: TransportName,
    password_command: Option<String>,
    password_env: Option<Variable>,
    paused: bool,
    push: Option<PushUrl>,
    at_boot: bool,
    joined: bool,
    slurm: SlurmRoleName,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            interval: Interval(Duration::from_secs(1)),
            ssh_interval: Interval(Duration::from_secs(3)),
            agent_retry: Delay(Duration::from_secs(600)),
            listen: Address(SocketAddr::from(([127, 0, 0, 1], 7610))),
            idle_stop: Timeout(None),
            stall_after: Delay(Duration::from_secs(300)),
            user: env::var("USER").or_else(|_| env::var("LOGNAME")).unwrap_or("admin".into()),
            tls: Tls::default(),
            ssh: Ssh::default(),
            free: Thresholds::default(),
            history: Retention::default(),
            remote_write: None,
            alerts: AlertSettings::default(),
            group: Group::default(),
            curves: Curves::default(),
            hosts: BTreeMap::new(),
            jump_hosts: BTreeMap::new(),
        }
    }
}

impl From<Thresholds> for gpuwatch_model::Thresholds {
    fn from(Thresholds { utilization_percent, memory_percent, held_after }: Thresholds) -> Self {
        let (utilization_percent, memory_percent) = (utilization_percent.0, memory_percent.0);
        let free = gpuwatch_core::gpu::free::Thresholds { utilization_percent, memory_percent };
        Self { free, held_after_seconds: held_after.0.as_secs_f64() }
    }
}

impl Default for Thresholds {
    fn default() -> Self {
        let free = gpuwatch_core::gpu::free::Thresholds::default();
        Self {
            utilization_percent: Percent(free.utilization_percent),
            memory_percent: Percent(free.memory_percent),
            held_after: Delay(Duration::from_secs(600)),
        }
    }
}

impl TryFrom<CurveLists> for Curves {
    type Error = String;

    fn try_from(CurveLists { patterns, include, exclude }: CurveLists) -> Result<Self, String> {
        Rules::new(&patterns, &include, &exclude).map_err(|error| error.to_string())?;
        Ok(Self(CurveRules { patterns, include, exclude }))
    }
}

impl Settings {
    pub fn path() -> Result<PathBuf> {
        Ok(directories::config()?.join("config.toml"))
    }

    /// With no file, the defaults.
    pub fn load() -> Result<Self> {
        let path = Self::path()?;
        file::parse(&file::read(&path)?, &path)
    }

    pub fn curve_rules(&self) -> &CurveRules {
        &self.curves.0
    }

    pub fn enrolled(&self) -> impl Iterator<Item = HostSpec> {
        self.hosts.keys().map(|name| self.host(name))
    }

    pub fn is_enrolled(&self, name: &str) -> bool {
        self.hosts.keys().any(|enrolled| enrolled.0.as_str() == name)
    }

    /// How to log in to jump hosts. One that is also watched has that table's way.
    pub fn jump_logins(&self) -> HashMap<Destination, Login> {
        let watched = self.hosts.keys().map(|name| (name.0.clone(), login(&self.host(name))));
        let others = self.jump_hosts.iter().map(|(name, host)| (name.0.clone(), host.login()));
        watched.chain(others).collect()
    }

    /// A host that is not enrolled has the defaults.
    pub fn host(&self, name: &HostName) -> HostSpec {
        let host = self.hosts.get(name).cloned().unwrap_or_default();
        // A pause is of the machine, whichever account is read.
        let machine = |name: &HostName, host: &Host| {
            host.host.as_ref().map_or(name.0.machine(), HostName::to_string)
        };
        let mut paused = self.hosts.iter().filter(|(_, other)| other.paused);
        let is_paused = paused.any(|(other, its)| machine(other, its) == machine(name, &host));
        HostSpec {
            name: name.to_string(),
            ssh_config: host.ssh_config,
            ssh_only: host.ssh_only,
            logs: host.logs.into_iter().map(|log| log.0).collect(),
            interval: host.interval.map(|interval| interval.0.as_secs_f64()),
            tmux: host.tmux,
            local: host.local,
            gpu_source: host.gpu_source.map(|source| source.0),
            gpu_command: host.gpu_command,
            path: host.path,
            host: host.host.map(|name| name.to_string()),
            labels: host.labels.into_iter().map(|label| label.0).collect(),
            transport: host.transport.0.into(),
            password_command: host.password_command,
            password_env: host.password_env.map(|name| name.0),
            paused: is_paused,
            push: host.push.map(|url| url.0),
            at_boot: host.at_boot,
            joined: host.joined,
            slurm: host.slurm.0.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        file::parse(text, std::path::Path::new("config.toml")).map_err(|error| error.to_string())
    }

    #[test]
    fn an_interval_can_be_typed_in_many_ways() {
        for typed in [r#""5s""#, r#""5 s""#, r#""5""#, "5", "5.0", r#""5000ms""#, r#""5 seconds""#]
        {
            let settings = parse(&format!("interval = {typed}\r\n")).unwrap();
            assert_eq!(settings.interval.0, Duration::from_secs(5), "{typed}");
        }
        assert_eq!(parse("interval = '0.5s'").unwrap().interval.0, Duration::from_millis(500));
        assert_eq!(parse("interval = '5 min'").unwrap().interval.0, Duration::from_secs(300));
    }

    #[test]
    fn a_size_needs_its_unit() {
        for (typed, bytes) in
            [("40G", 40e9), ("40 gb", 40e9), ("1.5GiB", 1.5 * 1024_f64.powi(3)), ("500M", 5e8)]
        {
            assert_eq!(typed.parse(), Ok(ByteSize(bytes as u64)));
        }
        assert!(["40", "-1G", "G", "40X", "1,5G"].iter().all(|it| it.parse::<ByteSize>().is_err()));
    }

    #[test]
    fn a_password_in_the_file_is_refused_and_not_repeated() {
        for line in ["password = 'hunter 2'", "password_env = 'hunter 2'"] {
            let error = parse(&format!("[hosts.a]\n{line}")).unwrap_err();
            assert!(error.contains("password_env") && !error.contains("hunter"), "{error}");
        }
    }

    #[test]
    fn no_secret_of_remote_writes_is_repeated() {
        for (line, advice) in [
            ("bearer_token = 'hunter 2'", "bearer_token_file"),
            ("bearer_token_env = 'hunter 2'", "environment variable"),
            ("url = 'https://me:hunter2@mimir/api/v1/push'", "password_file"),
            ("headers = { Authorization = hunter2 }", "Fix this: headers"),
        ] {
            let error = parse(&format!("[remote_write]\n{line}")).unwrap_err();
            assert!(error.contains(advice) && !error.contains("hunter"), "{error}");
        }
    }

    #[test]
    fn a_bad_setting_is_named_with_its_line() {
        for (text, expected) in [
            (
                "# c\nintervall = 1",
                "line 2: unknown setting `intervall`, expected one of `interval`",
            ),
            ("interval = '0.4s'", "line 1: the interval must be from 0.5s to 5m"),
            ("interval = '6m'", "line 1: the interval must be from 0.5s to 5m"),
            ("interval = -1", r#"line 1: "-1" is not a duration"#),
            ("interval = 1,5", "line 1: "),
            (
                "interval =\u{a0}'5s'",
                "line 1: missing opening quote, expected `'`. Fix this: interval =<no-break space>",
            ),
            ("[history]\nevents = 90", r#"line 2: "90" is ambiguous"#),
            ("[history]\nhourly = '6m'", r#"line 2: "6m" is ambiguous"#),
            ("[history]\nhourly = '1y 6m'", r#"line 2: "1y 6m" is ambiguous"#),
            ("[free]\nmemory_percent = 101", "line 2: a percentage must be from 0 to 100"),
            ("[hosts.a]\nssh_only = 'yes'", "line 2: invalid type"),
            ("[hosts.a]\nlogs = ['[']", "line 2: "),
            ("[hosts.'-oX']", "line 1: "),
            ("[hosts.a]\ntransport = 'ssh'", r#"line 2: "ssh" is not one of auto"#),
            ("[hosts.a]\nslurm = 'head'", r#"line 2: "head" is not one of auto"#),
            ("[free]\nheld_after = 0", "line 2: the delay must be from 1s"),
            ("[hosts.a]\npush = 'ftp://lab'", "line 2: give the URL"),
            ("[ssh]\nretries = 1.5", "line 2: the retries must be"),
            ("listen = 'nowhere'", r#"line 1: "nowhere" is not an address"#),
            ("[history]\nruns = '1h'", "line 2: runs are listed for a day"),
            ("[history]\nhourly = 'long'", r#"line 2: "long" is not a duration"#),
            ("[remote_write]\nurl = 'victoria:8428'", "line 2: give a URL"),
            ("[remote_write]\nqueue_megabytes = 0", "line 2: the queue must be"),
            ("[remote_write.labels]\n__name__ = 'a'", r#"line 2: "__name__" is not a label"#),
            ("[curves]\npatterns = ['(']", "line 1: "),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.starts_with(&format!("config.toml, {expected}")), "{error}");
            assert_eq!(error.lines().count(), 1, "{error}");
        }
    }
}
