//! A host: OpenSSH's sshd on loopback, with accounts and processes of its own.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
};

use tempfile::TempDir;

use crate::{Process, Running, eventually, repository, run, tools::AGGREGATOR};

/// The environment of every login and job. Only it leads to the stand-in GPUs.
const ENVIRONMENT: [&str; 3] =
    ["PATH=/mnt/bin:/usr/bin:/bin", "LD_LIBRARY_PATH=/mnt/lib", "STAND_IN_GPUS=/mnt/gpus"];

/// What a host has of NVIDIA's software.
#[derive(Clone, Copy, PartialEq)]
pub enum Gpus {
    Both,
    OnlyNvidiaSmi,
    None,
}

#[derive(Clone, Copy)]
pub enum Account {
    /// The one that gpuwatch logs in as.
    Tester = 4001,
    Neighbour = 4002,
    /// Known to NSS, but not in /etc/passwd.
    FromLdap = 4003,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// The tests' own.
    Loopback,
    /// A namespace with no way out, until one is put there.
    Own,
}

pub struct Host {
    pub name: String,
    pub port: u16,
    /// Dropped first, which ends every process on the host.
    init: Running,
    directory: TempDir,
    /// The lines of the stand-in's state file: for the GPUs, and for their processes.
    gpus: Mutex<(String, String)>,
}

impl Host {
    pub(crate) fn boot(name: &str, authorized_keys: &str, gpus: Gpus, network: Network) -> Self {
        assert!(rustix::process::geteuid().is_root(), "a test host needs root. Use tests/run");
        let directory = tempfile::Builder::new().prefix("gpuwatch-host-").tempdir().unwrap();
        furnish(directory.path(), authorized_keys, gpus, network);
        let mut unshare = Command::new("unshare");
        unshare.args((network == Network::Own).then_some("--net"));
        unshare.args(["--mount", "--pid", "--fork", "--mount-proc", "--kill-child", "bash"]);
        let boot = unshare.arg(repository().join("tests/host/boot.sh")).arg(directory.path());
        boot.arg(repository().join("target/tools/frameworks"));
        let init = Running::start(boot.stdin(Stdio::piped()));
        init.line(|line| line == "booted");

        let mut host = Self { name: name.into(), port: 0, init, directory, gpus: Mutex::default() };
        host.set_gpus("gpu\ngpu");
        // Another test can take a free port before sshd does.
        host.port =
            eventually(|| Some(free_port()).filter(|port| host.try_sshd(*port)), Option::is_some)
                .unwrap();
        host
    }

    /// A path on the host, as seen from outside.
    pub fn path(&self, on_host: &str) -> PathBuf {
        self.directory.path().join(on_host.trim_start_matches("/mnt").trim_start_matches('/'))
    }

    /// A shell script that runs on the host as root.
    pub fn root_command(&self, script: &str) -> Command {
        let mut nsenter = self.enter();
        nsenter.args(["sh", "-ec", script]);
        nsenter
    }

    /// A bash script that runs on the host, in the account's home.
    pub fn command(&self, account: Account, script: &str) -> Command {
        let (uid, home) = ((account as u32).to_string(), format!("HOME={}", account.home()));
        let mut nsenter = self.enter();
        nsenter.args([
            "setpriv",
            "--reuid",
            &uid,
            "--regid",
            &uid,
            "--clear-groups",
            "env",
            "-i",
            &home,
        ]);
        nsenter.args(ENVIRONMENT).args(["bash", "--norc", "-ec", &format!("cd\n{script}")]);
        nsenter
    }

    #[track_caller]
    pub fn as_root(&self, script: &str) -> String {
        run(&mut self.root_command(script)).ok()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run(&mut self.command(Account::Tester, script)).ok()
    }

    /// Starts one of the tester's jobs in `~/DIRECTORY`, and returns its pid.
    pub fn start(&self, directory: &str, command: &str) -> u32 {
        self.start_as(Account::Tester, directory, command)
    }

    /// `train.py` is in the directory. A pipeline's pid is that of its first command.
    pub fn start_as(&self, account: Account, directory: &str, command: &str) -> u32 {
        let script = format!(
            "mkdir -p {directory}; cd {directory}; cp -n /mnt/train.py . || true; set -m
             exec 3>&1 >/dev/null 2>&1\n{{ {command} &\n}} 3>&-; jobs -p >&3"
        );
        run(&mut self.command(account, &script)).ok().trim().parse().unwrap()
    }

    /// Replaces the `driver` and `gpu` lines that `tests/gpu/nvml.c` describes.
    pub fn set_gpus(&self, lines: &str) {
        self.edit_gpus(|(gpus, _)| {
            *gpus = lines.lines().map(|line| format!("{}\n", line.trim())).collect()
        });
    }

    /// Makes a process hold 1,000 MiB of a GPU for as long as it lives.
    pub fn hold_gpu(&self, index: u32, pid: u32) {
        self.hold_gpu_as("process", index, pid);
    }

    /// The same, on one of the stand-in's other lists.
    pub fn hold_gpu_as(&self, list: &str, index: u32, pid: u32) {
        self.edit_gpus(|(_, processes)| *processes += &format!("{list} {index} {pid} 1000\n"));
    }

    /// Puts a new file in the place of NVIDIA's library, as a package upgrade does.
    pub fn replace_library(&self) {
        self.as_root("cd /mnt/lib; cp libnvidia-ml.so.1 new; mv new libnvidia-ml.so.1");
    }

    /// Makes everywhere that the tester can write `noexec`, or undoes that.
    pub fn forbid_exec(&self, forbid: bool) {
        let flag = if forbid { "noexec" } else { "exec" };
        self.as_root(&format!(
            "for place in /home /tmp /dev/shm; do mount -o remount,bind,{flag} $place; done"
        ));
    }

    /// The pids and programs of the agent and its helper.
    pub fn agents(&self) -> Vec<(u32, String)> {
        let processes = fs::read_dir(self.proc()).unwrap().flatten().filter_map(|entry| {
            let program = entry.path().join("exe").read_link().ok()?.to_str()?.to_owned();
            Some((entry.file_name().to_str()?.parse().ok()?, program))
        });
        processes.filter(|(_, program)| program.contains("/agent-")).collect()
    }

    /// Every process on the host, by its pid outside.
    pub fn processes(&self) -> Vec<Process> {
        let namespace = |link: String| fs::read_link(link).ok();
        let ours = namespace(format!("/proc/{}/ns/pid_for_children", self.init.pid()));
        Process::all().filter(|it| namespace(format!("/proc/{}/ns/pid", it.pid)) == ours).collect()
    }

    /// Moves a network interface to the host.
    pub fn take_interface(&self, name: &str) {
        run(Command::new("ip").args(["link", "set", name, "netns", &self.init.pid().to_string()]))
            .ok();
    }

    /// The host's /proc, as seen from outside.
    pub fn proc(&self) -> PathBuf {
        format!("/proc/{}/root/proc", self.init.pid()).into()
    }

    /// Everything in the places that the tester can write to, apart from dropbear's keys.
    pub fn files(&self) -> Vec<String> {
        self.as_root("find /home/tester /tmp /dev/shm -mindepth 1 ! -path '*/.ssh*' | sort")
            .lines()
            .map(Into::into)
            .collect()
    }

    /// Puts dropbear in sshd's place, with the same port and keys and no SFTP. A login then has
    /// BusyBox for its shell and its tools, and besides those only the stand-in GPUs.
    pub fn switch_to_dropbear(&self) {
        self.stop_sshd();
        self.as_root(include_str!("../host/dropbear.sh"));
        self.set_login_shell("/mnt/box/login-shell");
        self.start_sshd();
    }

    /// Gives logins Android's shell, tools and lack of the usual places.
    pub fn become_android(&self) {
        self.as_root(include_str!("../host/android.sh"));
        self.set_login_shell("/system/bin/sh");
        let environment = ENVIRONMENT.join(" ").replace("/usr/bin:/bin", "/system/bin");
        self.configure_sshd(&format!("ChrootDirectory /mnt/android\nSetEnv {environment}"));
    }

    /// Starts a Slurm whose one node is this host or, with another `node`, seems to be elsewhere.
    pub fn start_slurm(&self, node: Option<&str>) {
        let (node, ports) =
            (node.unwrap_or("$(uname -n | cut -d. -f1)"), [free_port(), free_port()]);
        let variables = format!("NODE={node} CONTROLLER_PORT={} NODE_PORT={}", ports[0], ports[1]);
        self.as_root(&format!("{variables}\n{}", include_str!("../host/slurm.sh")));
        eventually(|| self.as_root("sinfo -ho %T"), |state| state == "idle\n");
    }

    /// Keeps later logins from asking a pidfd for an exit status, as a kernel before 6.15 does.
    pub fn age_kernel(&self) {
        run(Command::new("cp").arg(concat!(env!("OUT_DIR"), "/old-kernel")).arg(self.path("bin")))
            .ok();
        self.set_login_shell("/mnt/bin/old-kernel");
    }

    pub fn set_login_shell(&self, shell: &str) {
        // In place, since the file is mounted over /etc/passwd.
        self.as_root(&format!(
            r#"accounts=$(sed '/^tester:/s|[^:]*$|{shell}|' /mnt/passwd); echo "$accounts" >/mnt/passwd"#
        ));
    }

    /// Restarts sshd with these lines ahead of its config, where they win.
    pub fn configure_sshd(&self, lines: &str) {
        let config = fs::read_to_string(self.path("sshd_config")).unwrap();
        fs::write(self.path("sshd_config"), format!("{lines}\n{config}")).unwrap();
        self.stop_sshd();
        self.start_sshd();
    }

    /// Stops the SSH server and cuts its connections. Jobs go on.
    pub fn stop_sshd(&self) {
        self.as_root("pkill -KILL '^(sshd|dropbear)'");
    }

    pub fn start_sshd(&self) {
        eventually(|| self.try_sshd(self.port), |started| *started);
    }

    pub fn public_key(&self) -> String {
        fs::read_to_string(self.path("host_key.pub")).unwrap()
    }

    fn try_sshd(&self, port: u16) -> bool {
        let server = if self.path("dropbear_key").exists() {
            format!(
                "env -i {} /usr/sbin/dropbear -FEew -r /mnt/dropbear_key -P /run/sshd.pid \
                 -p 127.0.0.1:{port} 2>>/mnt/sshd.log",
                ENVIRONMENT.join(" ")
            )
        } else {
            format!("/usr/sbin/sshd -D -f /mnt/sshd_config -p {port} -E /mnt/sshd.log 2>&1")
        };
        // Either writes its pid file once it is listening.
        let script = format!(
            "rm -f /run/sshd.pid; >/dev/null {server} &
             until [ -s /run/sshd.pid ]; do kill -0 $!; sleep 0.01; done"
        );
        run(&mut self.root_command(&script)).code == Some(0)
    }

    fn enter(&self) -> Command {
        let namespaces = format!("/proc/{}/ns", self.init.pid());
        let mut nsenter = Command::new("nsenter");
        nsenter.args([
            format!("--mount={namespaces}/mnt"),
            format!("--net={namespaces}/net"),
            format!("--pid={namespaces}/pid_for_children"),
        ]);
        nsenter.stdin(Stdio::null());
        nsenter
    }

    fn edit_gpus(&self, edit: impl FnOnce(&mut (String, String))) {
        let mut state = self.gpus.lock().unwrap();
        edit(&mut state);
        fs::write(self.path("gpus.new"), format!("{}{}", state.0, state.1)).unwrap();
        fs::rename(self.path("gpus.new"), self.path("gpus")).unwrap();
        for (index, line) in state.0.lines().filter(|line| line.starts_with("gpu")).enumerate() {
            let minor = line.split(' ').find_map(|word| word.strip_prefix("minor=")?.parse().ok());
            let directory = self.path(&format!("driver/nvidia/gpus/0000:{:02x}:00.0", 16 + index));
            let information = format!("Device Minor: \t {}\n", minor.unwrap_or(index));
            fs::create_dir_all(&directory).unwrap();
            fs::write(directory.join("new"), information).unwrap();
            fs::rename(directory.join("new"), directory.join("information")).unwrap();
        }
    }

    /// Puts the aggregator on the host's PATH, for tests of watching "this machine".
    pub fn install_aggregator(&self) {
        let there = self.path("bin/aggregator");
        fs::hard_link(&*AGGREGATOR, &there)
            .or_else(|_| fs::copy(&*AGGREGATOR, &there).map(drop))
            .unwrap();
    }
}

impl Account {
    fn home(self) -> &'static str {
        match self {
            Self::Tester => "/home/tester",
            Self::Neighbour => "/home/neighbour",
            Self::FromLdap => "/home/from-ldap",
        }
    }
}

/// Fills the directory that the host sees as /mnt.
fn furnish(directory: &Path, authorized_keys: &str, gpus: Gpus, network: Network) {
    fs::set_permissions(directory, fs::Permissions::from_mode(0o755)).unwrap();
    for (place, file, wanted) in [
        ("bin", "nvidia-smi", gpus != Gpus::None),
        ("lib", "libnvidia-ml.so.1", gpus == Gpus::Both),
    ] {
        fs::create_dir(directory.join(place)).unwrap();
        if wanted {
            // By another process: a file that this one had open for writing could be "busy" to exec.
            run(Command::new("cp")
                .arg(Path::new(env!("OUT_DIR")).join(file))
                .arg(directory.join(place)))
            .ok();
        }
    }
    for job in [
        "train.py",
        "scenario.py",
        "logger.py",
        "steady.py",
        "frameworks.py",
        "wide.py",
        "witness.py",
    ] {
        fs::copy(repository().join("tests/jobs").join(job), directory.join(job)).unwrap();
    }
    fs::write(directory.join("authorized_keys"), authorized_keys).unwrap();
    generate_key(&directory.join("host_key"), &["-t", "ed25519", "-N", ""]);
    let address = if network == Network::Own { "0.0.0.0" } else { "127.0.0.1" };
    let config = format!(
        "ListenAddress {address}\nHostKey /mnt/host_key\nAuthorizedKeysFile /mnt/authorized_keys\n\
         StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
         PermitRootLogin no\nPidFile /run/sshd.pid\nSetEnv {}\n",
        ENVIRONMENT.join(" ")
    );
    fs::write(directory.join("sshd_config"), config).unwrap();
}

/// Returns the public key.
pub(crate) fn generate_key(path: &Path, options: &[&str]) -> String {
    run(Command::new("ssh-keygen").args(["-q", "-C", "test"]).args(options).arg("-f").arg(path))
        .ok();
    fs::read_to_string(path.with_added_extension("pub")).unwrap()
}

pub(crate) fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
