//! The server's side of mutual TLS with push agents. The other is `gpuwatch_uplink::tls`.

use std::{fs, sync::Arc};

use anyhow::{Context, Result};
use rcgen::{KeyPair, PKCS_ED25519, PublicKeyData};
use tokio_rustls::rustls::{
    RootCertStore, ServerConfig,
    crypto::ring::sign::any_eddsa_type,
    pki_types::{CertificateDer, pem::PemObject},
    server::{AlwaysResolvesServerRawPublicKeys, ParsedCertificate, WebPkiClientVerifier},
    sign::CertifiedKey,
    version::TLS13,
};

use super::{
    authority::{Authority, save},
    provider,
};
use crate::{clock::wall, state_dir::StateDir};

/// An Ed25519 public key.
pub type Key = [u8; 32];

pub struct AgentTls {
    /// What agents know this aggregator by.
    pub key: Key,
    /// It asks for a certificate from the authority, but lets in one who has none, to join.
    pub config: Arc<ServerConfig>,
    authority: Authority,
}

impl AgentTls {
    /// The keys are made at the first need.
    pub fn open(state: &StateDir) -> Result<Self> {
        let (authority, file) = (Authority::open(state, wall())?, state.push_key());
        if !file.exists() {
            save(&file, &KeyPair::generate_for(&PKCS_ED25519)?.serialize_pem())?;
        }
        let read = || anyhow::Ok(KeyPair::from_pem(&fs::read_to_string(&file)?)?);
        let own = read().with_context(|| {
            format!("cannot read {} (without it, every push agent must join again)", file.display())
        })?;
        let certified = CertifiedKey::new(
            vec![own.subject_public_key_info().into()],
            any_eddsa_type(&own.serialized_der().into())?,
        );
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(state.authority_certificate())?)?;
        let agents = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(agents.allow_unauthenticated().build()?)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(certified.into())));
        // So that each connection has its certificate checked.
        config.send_tls13_tickets = 0;
        Ok(Self { key: own.der_bytes().try_into()?, config: config.into(), authority })
    }

    pub fn certify(&self, login: &str, key: &Key) -> Result<gpuwatch_proto::Certificate> {
        let der = self.authority.certify_agent(login, &Ed25519(key), wall())?.to_vec();
        Ok(gpuwatch_proto::Certificate { der })
    }
}

/// The key in a certificate that `certify` has made.
pub fn key_in(certificate: &CertificateDer<'_>) -> Option<Key> {
    let key_info = ParsedCertificate::try_from(certificate).ok()?.subject_public_key_info();
    key_info.last_chunk().copied()
}

struct Ed25519<'a>(&'a Key);

impl PublicKeyData for Ed25519<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &PKCS_ED25519
    }
}
