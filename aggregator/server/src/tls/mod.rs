//! TLS for the server's port, with the user's certificate or a generated one.

mod agents;
mod authority;

use std::{fs, net::IpAddr, path::PathBuf, sync::Arc, time::SystemTime};

use anyhow::{Context, Result, anyhow};
use tokio_rustls::rustls::{
    ServerConfig, crypto,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

pub use self::agents::{AgentTls, Key, key_in};
use self::authority::Authority;
use crate::{clock::wall, state_dir::StateDir};

const SECONDS_A_DAY: f64 = 86_400.0;

/// Where the server's certificate comes from.
pub enum Identity {
    Files { certificate: PathBuf, key: PathBuf },
    Generated { authority: Box<Authority>, names: Vec<String> },
}

/// It changes when the certificate is to be loaded again: when the files do, or else daily.
#[derive(PartialEq)]
enum CertificateVersion {
    Written([Option<SystemTime>; 2]),
    Day(u64),
}

pub struct Tls {
    identity: Identity,
    edition: CertificateVersion,
    config: Arc<ServerConfig>,
}

impl Identity {
    /// For every name and address by which this machine knows itself, and for `more`.
    pub fn generated(state: &StateDir, listening: IpAddr, more: &[String]) -> Result<Self> {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
        let addresses = interfaces.iter().map(if_addrs::Interface::ip).chain([listening]);
        let addresses = addresses.filter(|it| !it.is_unspecified()).map(|it| it.to_string());
        let names = ["localhost".into(), machine].into_iter().filter(|name| name.is_ascii());
        let mut names: Vec<String> = names.chain(addresses).chain(more.iter().cloned()).collect();
        names.sort();
        names.dedup();
        Ok(Self::Generated { authority: Box::new(Authority::open(state, wall())?), names })
    }

    fn edition(&self) -> CertificateVersion {
        match self {
            Self::Files { certificate, key } => CertificateVersion::Written(
                [certificate, key].map(|file| fs::metadata(file).ok()?.modified().ok()),
            ),
            Self::Generated { .. } => CertificateVersion::Day((wall() / SECONDS_A_DAY) as u64),
        }
    }

    fn load(&self) -> Result<Arc<ServerConfig>> {
        let (chain, key) = match self {
            Self::Files { certificate, key } => {
                let cannot = |what, file: &PathBuf| {
                    format!("cannot read a PEM {what} from {}", file.display())
                };
                let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
                let chain: Vec<_> = chain.with_context(|| cannot("certificate", certificate))?;
                anyhow::ensure!(!chain.is_empty(), cannot("certificate", certificate));
                (
                    chain,
                    PrivateKeyDer::from_pem_file(key)
                        .with_context(|| cannot("private key", key))?,
                )
            }
            Self::Generated { authority, names } => {
                let (certificate, key) = authority.certify_server(names, wall())?;
                (vec![certificate], key)
            }
        };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(|error| {
                anyhow!("the TLS key does not go with the certificate ({error}). Check both files")
            })?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config.into())
    }
}

impl Tls {
    pub fn new(identity: Identity) -> Result<Self> {
        Ok(Self { edition: identity.edition(), config: identity.load()?, identity })
    }

    /// With the certificate as it is now.
    pub fn current(&mut self) -> Arc<ServerConfig> {
        let edition = self.identity.edition();
        if edition != self.edition {
            match self.identity.load() {
                Ok(config) => self.config = config,
                Err(error) => tracing::error!("the last certificate stays in use: {error:#}"),
            }
            self.edition = edition;
        }
        self.config.clone()
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is the one that russh links"
)]
pub fn provider() -> Arc<crypto::CryptoProvider> {
    crypto::ring::default_provider().into()
}
