//! The aggregator's own certificate authority. Clients trust it once, and the server's
//! certificate can then be made afresh whenever its names or dates call for that. It also
//! certifies push agents.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{directories, state_dir::StateDir};

const DAY: Duration = Duration::from_secs(86_400);
const AUTHORITY_DAYS: u32 = 20 * 365;
const CERTIFICATE_DAYS: u32 = 90;

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    /// It is made at the first need.
    pub fn open(state: &StateDir, now: f64) -> Result<Self> {
        let (key_file, certificate_file) = (state.authority_key(), state.authority_certificate());
        let is_new = !key_file.exists();
        if is_new {
            save(&key_file, &KeyPair::generate()?.serialize_pem())?;
        }
        let read = || anyhow::Ok(KeyPair::from_pem(&fs::read_to_string(&key_file)?)?);
        let key = read().with_context(|| {
            format!("cannot read {} (move it aside to get a new authority)", key_file.display())
        })?;
        let mut about =
            dated(CertificateParams::default(), "gpuwatch authority", now, AUTHORITY_DAYS);
        about.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        about.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        if is_new || !certificate_file.exists() {
            save(&certificate_file, &about.self_signed(&key)?.pem())?;
        }
        Ok(Self(Issuer::new(about, key)))
    }

    /// Its key is never stored.
    pub fn certify_server(
        &self,
        names: &[String],
        now: f64,
    ) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>)> {
        let about =
            CertificateParams::new(names).context("a name in `tls.names` is not a host name")?;
        let mut about = dated(about, "gpuwatch", now, CERTIFICATE_DAYS);
        about.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        about.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok((
            about.signed_by(&key, &self.0)?.into(),
            PrivateKeyDer::Pkcs8(key.serialize_der().into()),
        ))
    }

    /// It is good for a client only, so an agent cannot pose as the server.
    pub fn certify_agent(
        &self,
        login: &str,
        key: &impl PublicKeyData,
        now: f64,
    ) -> Result<CertificateDer<'static>> {
        let mut about = dated(CertificateParams::default(), login, now, CERTIFICATE_DAYS);
        about.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        about.use_authority_key_identifier_extension = true;
        Ok(about.signed_by(key, &self.0)?.into())
    }
}

/// It is good from two days ago, for clients whose clocks are behind.
fn dated(mut about: CertificateParams, name: &str, now: f64, days: u32) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now as u64);
    about.distinguished_name.push(DnType::CommonName, name);
    (about.not_before, about.not_after) = (now - 2 * DAY, now + days * DAY);
    about
}

pub(super) fn save(path: &Path, text: &str) -> Result<()> {
    directories::replace(path, text).with_context(|| format!("cannot write {}", path.display()))
}
