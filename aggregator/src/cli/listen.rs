//! The server's port, and whether it speaks TLS.

use std::{io::ErrorKind, net::SocketAddr, path::PathBuf};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use gpuwatch_server::{
    directories,
    settings::{Address, Settings},
    state_dir::StateDir,
    tls::{Identity, Tls},
};
use tokio::net::TcpListener;

#[derive(Args)]
pub struct Listen {
    /// Where to serve. Beyond loopback it uses TLS [default: 127.0.0.1:7610]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Address>,
    /// Use TLS on loopback too. With no certificate of yours, one is generated
    #[arg(long)]
    tls: bool,
    /// Your certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Use no TLS on any address, so that tokens and logs cross the network unencrypted
    #[arg(long, conflicts_with_all = ["tls", "tls_cert"])]
    plain_text: bool,
}

pub struct Port {
    pub listener: TcpListener,
    pub address: SocketAddr,
    pub tls: Option<Tls>,
    /// What clients have to be given, if the certificate is a generated one.
    pub authority: Option<PathBuf>,
}

impl Listen {
    pub async fn open(self, settings: &Settings, state: &StateDir) -> Result<Port> {
        let listener = bind(self.listen.unwrap_or(settings.listen).0).await?;
        let (address, saved) = (listener.local_addr()?, settings.tls.clone());
        let wants_tls = self.tls || !address.ip().to_canonical().is_loopback();
        let file = |flag: Option<PathBuf>, saved: Option<PathBuf>| {
            flag.or(saved.as_deref().map(directories::expand_home))
        };
        let files = (file(self.tls_cert, saved.certificate), file(self.tls_key, saved.key));
        let identity = match files {
            _ if self.plain_text => None,
            (Some(certificate), Some(key)) => Some(Identity::Files { certificate, key }),
            (None, None) if wants_tls => {
                Some(Identity::generated(state, address.ip(), &saved.names)?)
            }
            (None, None) => None,
            _ => bail!("[tls] in the settings has only one of `certificate` and `key`. Give both"),
        };
        let is_generated = matches!(identity, Some(Identity::Generated { .. }));
        let authority = is_generated.then(|| state.authority_certificate());
        Ok(Port { listener, address, tls: identity.map(Tls::new).transpose()?, authority })
    }
}

impl Port {
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!(
            "cannot listen on {address}: the port is already in use. Stop what is using it, or choose another with --listen"
        ),
        _ => anyhow!("cannot listen on {address}: {error}. Choose another address with --listen"),
    })
}
