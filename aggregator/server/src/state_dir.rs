//! The state directory: the server's lock, tokens, keys, socket and database.

use std::{
    fs::{self, File, OpenOptions, Permissions, TryLockError},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{OpenOptionsExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tokio::net::{UnixListener, UnixStream};

use crate::{
    access::{self, TokenFile},
    directories,
};

const SOCKET: &str = "socket";
/// What a socket address holds on every system that we run on.
const MAX_SOCKET_PATH_BYTES: usize = 100;

#[derive(Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub fn locate() -> Result<Self> {
        directories::state().map(Self)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("gpuwatch.db")
    }

    pub fn token_file(&self) -> PathBuf {
        self.0.join("token")
    }

    pub fn tokens(&self) -> TokenFile {
        TokenFile(self.0.join("tokens.json"))
    }

    pub fn claims(&self) -> PathBuf {
        self.0.join("claims.json")
    }

    pub fn faults(&self) -> PathBuf {
        self.0.join("faults.json")
    }

    pub fn sessions(&self) -> PathBuf {
        self.0.join("sessions.json")
    }

    pub fn silences(&self) -> PathBuf {
        self.0.join("silences.json")
    }

    pub fn authority_certificate(&self) -> PathBuf {
        self.0.join("ca.pem")
    }

    pub fn authority_key(&self) -> PathBuf {
        self.0.join("ca.key")
    }

    /// Where `join-token` puts the agents for people to copy.
    pub fn agents(&self) -> PathBuf {
        self.0.join("agents")
    }

    pub fn push_key(&self) -> PathBuf {
        self.0.join("push.key")
    }

    pub fn push_agents(&self) -> PathBuf {
        self.0.join("push-agents.json")
    }

    /// Creates the directory, and makes this process its one server until the file is dropped.
    pub fn lock(&self) -> Result<File> {
        directories::create(self.0.clone())?;
        let path = self.0.join("lock");
        let file = create_private(&path)?;
        match file.try_lock() {
            Ok(()) => Ok(file),
            Err(TryLockError::WouldBlock) => bail!(
                "another `aggregator serve` is using {}. Stop it, or set GPUWATCH_STATE_DIR to another directory",
                self.0.display()
            ),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| {
                format!("cannot lock {}. Set GPUWATCH_STATE_DIR to a local disk", path.display())
            }),
        }
    }

    /// The admin token, which is made at the first start.
    pub fn token(&self) -> Result<String> {
        let path = self.token_file();
        let mut file = create_private(&path)?;
        let saved =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if !saved.trim().is_empty() {
            return Ok(saved.trim().into());
        }
        let token = access::new_secret()?;
        writeln!(file, "{token}").with_context(|| format!("cannot write {}", path.display()))?;
        Ok(token)
    }

    /// Only for the holder of the lock: it replaces the socket of a server that was killed.
    pub fn listen(&self) -> Result<UnixListener> {
        self.remove_socket();
        let listen = || {
            let (path, _directory) = self.socket_address()?;
            let listener = UnixListener::bind(&path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o600)).map(|()| listener)
        };
        listen().with_context(|| format!("cannot make a socket in {}", self.0.display()))
    }

    pub async fn connect(&self) -> io::Result<UnixStream> {
        let (path, _directory) = self.socket_address()?;
        UnixStream::connect(path).await
    }

    pub fn remove_socket(&self) {
        // Usually there is none.
        let _ = fs::remove_file(self.0.join(SOCKET));
    }

    /// A directory too deep for a socket address is reached through a descriptor, which must stay open.
    fn socket_address(&self) -> io::Result<(PathBuf, Option<File>)> {
        let path = self.0.join(SOCKET);
        if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
            return Ok((path, None));
        }
        let directory = File::open(&self.0)?;
        Ok((format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd()).into(), Some(directory)))
    }
}

/// Opens a file for appending. If it has to be made, only its owner can read it.
pub fn create_private(path: &Path) -> Result<File> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}
