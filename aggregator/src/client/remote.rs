//! Reaches a server over TCP.

use std::{env, fs, net::IpAddr, path::Path};

use anyhow::{Context, Result, anyhow};
use gpuwatch_server::state_dir::StateDir;
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Endpoint, Uri},
};

/// `authority` is a file of certificates to trust instead of the system's.
pub fn endpoint(typed: &str, authority: Option<&Path>) -> Result<Endpoint> {
    let uri =
        url(typed).with_context(|| format!("{typed:?} is not a URL such as https://host:7610"))?;
    let endpoint = Endpoint::from(uri.clone());
    if uri.scheme_str() == Some("http") {
        return Ok(endpoint);
    }
    let tls = ClientTlsConfig::new().domain_name(host(&uri));
    let tls = match authority {
        Some(file) => {
            let pem = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            tls.ca_certificate(Certificate::from_pem(pem))
        }
        None => {
            // The server may be this user's own.
            let own =
                StateDir::locate().ok().and_then(|it| fs::read(it.authority_certificate()).ok());
            tls.with_native_roots().ca_certificates(own.map(Certificate::from_pem))
        }
    };
    endpoint
        .tls_config(tls)
        .context("no certificate to trust can be read. Give the server's with --ca")
}

pub fn bearer() -> Result<AsciiMetadataValue> {
    let token = env::var("GPUWATCH_TOKEN").ok().filter(|token| !token.trim().is_empty());
    token.and_then(|token| format!("Bearer {}", token.trim()).parse().ok()).context(
        "--server needs a token. Set GPUWATCH_TOKEN to one from `aggregator token create`, \
         which the server's owner runs",
    )
}

/// Says what to do about a failure to connect, or to get a first answer.
pub fn explain(uri: &Uri, error: &anyhow::Error) -> anyhow::Error {
    let (cause, is_tls) = (error.root_cause().to_string(), uri.scheme_str() == Some("https"));
    let advice = if cause.contains("not valid for name") {
        "Use one of those names, or add yours to `names` under [tls] in the server's settings"
    } else if cause.contains("certificate") {
        "Give the file `ca.pem` from the server's state directory with --ca or GPUWATCH_CA"
    } else if cause.contains("refused") || cause.contains("lookup") || cause.contains("deadline") {
        "Check that `aggregator serve` is listening there"
    } else if is_tls {
        "If the server uses no TLS, write http://"
    } else {
        "If the server uses TLS, write https://"
    };
    anyhow!("cannot reach {}: {cause}. {advice}", uri.to_string().trim_end_matches('/'))
}

/// With no scheme, it is TLS unless the host is this machine.
fn url(typed: &str) -> Option<Uri> {
    if typed.contains("://") {
        let is_web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        return typed.parse().ok().filter(is_web);
    }
    let plain = url(&format!("http://{typed}"))?;
    let is_here = host(&plain) == "localhost"
        || host(&plain).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    if is_here { Some(plain) } else { url(&format!("https://{typed}")) }
}

fn host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_leaves_this_machine_unencrypted_only_if_the_url_says_so() {
        for (typed, expected) in [
            ("localhost:1", Some("http://localhost:1/")),
            ("[::1]:1", Some("http://[::1]:1/")),
            ("lab:1", Some("https://lab:1/")),
            ("http://lab:1", Some("http://lab:1/")),
            ("ftp://lab:1", None),
        ] {
            assert_eq!(url(typed).map(|uri| uri.to_string()).as_deref(), expected);
        }
    }
}
