//! A user's own machine: their keys, SSH config, settings and state.

use std::{
    fs::{self, OpenOptions},
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Gpus, Host, Output, Running, eventually,
    host::{Network, generate_key},
    run,
    tools::AGGREGATOR,
};

/// How a test's host is to be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Agent,
    Ssh,
}

impl Mode {
    /// As `status --json` has it.
    pub fn name(self) -> &'static str {
        if self == Self::Agent { "agent" } else { "ssh" }
    }
}

pub struct Lab {
    home: TempDir,
    public_key: String,
    pub aggregator: PathBuf,
    /// More of the aggregator's environment.
    pub environment: Vec<(&'static str, String)>,
    /// Where its servers listen.
    pub listen: String,
    /// The aggregator's hard limit of open files, if not the tests' own.
    pub open_files: Option<u64>,
}

pub struct Server {
    pub process: Running,
    /// As `host:port`.
    pub address: String,
    pub token: String,
}

impl Default for Lab {
    fn default() -> Self {
        let home = tempfile::Builder::new().prefix("gpuwatch-lab-").tempdir().unwrap();
        let public_key = generate_key(&home.path().join("key"), &["-t", "ed25519", "-N", ""]);
        let lab = Self {
            home,
            public_key,
            aggregator: AGGREGATOR.clone(),
            environment: Vec::new(),
            listen: "127.0.0.1:0".into(),
            open_files: None,
        };
        fs::create_dir_all(lab.path(".config/gpuwatch")).unwrap();
        lab.append("ssh_config", "");
        lab
    }
}

impl Lab {
    pub const SETTINGS: &str = ".config/gpuwatch/config.toml";
    pub const DATABASE: &str = ".local/state/gpuwatch/gpuwatch.db";

    /// A lab with one host, "gpu1", that is not yet enrolled.
    pub fn with_host() -> (Self, Host) {
        let lab = Self::default();
        let host = lab.add_host("gpu1", Gpus::Both);
        (lab, host)
    }

    /// The same, with the host enrolled with these flags and watched by a server.
    pub fn watching(mode: Mode, flags: &[&str]) -> (Self, Host, Server) {
        let (lab, host) = Self::with_host();
        let server = lab.watch(&host, mode, flags);
        (lab, host, server)
    }

    /// Enrols the lab's only host, and serves until its logs have been read.
    #[track_caller]
    pub fn watch(&self, host: &Host, mode: Mode, flags: &[&str]) -> Server {
        let enrolled = self.enrol(host, mode, flags);
        assert_eq!(enrolled["mode"], mode.name(), "{enrolled}");
        let server = self.serve();
        self.host_when(|host| host["online"] == true && host["backfilling"] == false);
        self.host_when(|host| host["gpus_pending"] == false);
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn append(&self, file: &str, text: &str) {
        let mut file = OpenOptions::new().append(true).create(true).open(self.path(file)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }

    /// Returns the public key.
    pub fn generate_key(&self, name: &str, options: &[&str]) -> String {
        generate_key(&self.path(name), options)
    }

    /// The paths of a new key, and of its self-signed certificate for 127.0.0.1.
    pub fn loopback_certificate(&self) -> [String; 2] {
        let [key, certificate] =
            ["tls.key", "tls.pem"].map(|it| self.path(it).display().to_string());
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let mut openssl = Command::new("openssl");
        run(openssl.args(new.split(' ')).args(["-keyout", &key, "-out", &certificate])).ok();
        [key, certificate]
    }

    /// Boots a host that `ssh NAME` reaches.
    pub fn add_host(&self, name: &str, gpus: Gpus) -> Host {
        self.introduce(Host::boot(name, &self.public_key, gpus, Network::Loopback), "127.0.0.1")
    }

    /// Boots a host with a network of its own, in which it is to be given this address.
    pub fn add_distant_host(&self, name: &str, address: &str) -> Host {
        self.introduce(Host::boot(name, &self.public_key, Gpus::Both, Network::Own), address)
    }

    fn introduce(&self, host: Host, address: &str) -> Host {
        self.append("known_hosts", &format!("[{address}]:{} {}", host.port, host.public_key()));
        let options = format!("HostName {address}\nIdentityFile {}", self.path("key").display());
        self.alias(&host.name, host.port, &options);
        host
    }

    /// Adds a `Host` entry. `options` come first, so they win.
    pub fn alias(&self, name: &str, port: u16, options: &str) {
        let known_hosts = self.path("known_hosts");
        let entry = format!(
            "Host {name}\n{options}\nHostName 127.0.0.1\nPort {port}\nUser tester\n\
             UserKnownHostsFile {}\nGlobalKnownHostsFile /dev/null\n",
            known_hosts.display()
        );
        self.append("ssh_config", &entry);
    }

    /// The aggregator, with nothing of the real user's environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut aggregator = Command::new(&self.aggregator);
        if let Some(limit) = self.open_files {
            aggregator = Command::new("prlimit");
            aggregator.arg(format!("--nofile={limit}")).arg(&self.aggregator);
        }
        aggregator.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.home.path());
        aggregator
            .env("GPUWATCH_SSH_CONFIG", self.path("ssh_config"))
            .envs(self.environment.iter().cloned())
            .stdin(Stdio::null())
            .args(arguments);
        aggregator
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        run(self.command(arguments).arg("--json")).json()
    }

    #[track_caller]
    pub fn enrol(&self, host: &Host, mode: Mode, flags: &[&str]) -> Value {
        let mode = if mode == Mode::Ssh { "--ssh-only" } else { "--agent" };
        self.json(&[&["deploy-agent", &host.name, mode], flags].concat())["hosts"][0].take()
    }

    /// Gives its servers an address that stays free between one and the next, and returns its URL.
    pub fn fix_address(&mut self) -> String {
        let [a, b, c] = [(); 3].map(|()| fastrand::u8(1..255));
        self.listen = format!("127.{a}.{b}.{c}:{}", fastrand::u16(10_000..30_000));
        format!("https://{}", self.listen)
    }

    pub fn serve(&self) -> Server {
        self.serve_every("0.5s")
    }

    pub fn serve_every(&self, interval: &str) -> Server {
        self.serve_from(".local/state/gpuwatch", &["--interval", interval])
    }

    /// Servers with state directories of their own can share the settings.
    pub fn serve_from(&self, state: &str, flags: &[&str]) -> Server {
        let log =
            OpenOptions::new().append(true).create(true).open(self.path("server.log")).unwrap();
        let mut serve = self.command(&["serve", "--listen", &self.listen]);
        serve.args(flags).env("GPUWATCH_STATE_DIR", self.path(state));
        let process = Running::start(serve.stderr(log));
        let banner = process.line(|line| line.starts_with("Serving"));
        let address = banner.split("://").nth(1).unwrap().split(',').next().unwrap().into();
        let token = fs::read_to_string(self.path(state).join("token")).unwrap().trim().into();
        Server { process, address, token }
    }

    /// Waits until a crash would no longer lose the record of a log.
    #[track_caller]
    pub fn await_stored(&self, log: &str) {
        eventually(|| self.stored_text().contains(log), |is_stored| *is_stored);
    }

    /// The runs and last lines in the database, unpacked and read as text.
    pub fn stored_text(&self) -> String {
        let database = rusqlite::Connection::open(self.path(Self::DATABASE)).unwrap();
        let sql = "SELECT pending FROM recovery UNION ALL SELECT lines FROM last_lines
                   UNION ALL SELECT record FROM runs";
        let mut query = database.prepare(sql).unwrap();
        let blobs = query.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap().flatten();
        unpacked(&Vec::from_iter(blobs).concat())
    }

    /// Waits for the first host's status to be right.
    #[track_caller]
    pub fn host_when(&self, is_right: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.json(&["status"])["hosts"][0].take(), is_right)
    }

    /// Waits for the list of runs to be right.
    #[track_caller]
    pub fn runs_when(&self, is_right: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let runs =
            || serde_json::from_value::<Vec<Value>>(self.json(&["runs"])["runs"].take()).unwrap();
        eventually(runs, |runs| is_right(runs))
    }

    /// Waits for there to be just one run, and for it to be right.
    #[track_caller]
    pub fn run_when(&self, is_right: impl Fn(&Value) -> bool) -> Value {
        self.runs_when(|runs| runs.len() == 1 && is_right(&runs[0])).remove(0)
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "The server's log:\n{}",
                fs::read_to_string(self.path("server.log")).unwrap_or_default()
            );
        }
    }
}

/// The bytes as text, and then all that is compressed within them.
fn unpacked(bytes: &[u8]) -> String {
    const FRAME_START: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let frame = |rest: &[u8]| {
        let size = zstd::zstd_safe::find_frame_compressed_size(rest).ok()?;
        Some(unpacked(&zstd::decode_all(&rest[..size]).ok()?))
    };
    let starts = (0..bytes.len()).map(|at| &bytes[at..]).filter(|it| it.starts_with(&FRAME_START));
    String::from_utf8_lossy(bytes).into_owned() + &String::from_iter(starts.filter_map(frame))
}
