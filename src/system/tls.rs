//! TLS, for the server's outgoing and incoming connections.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Returns the system's certificates and those in `SSL_CERT_FILE`. By default, that variable would replace the system's
/// certificates.
pub fn trusted_certificates() -> Vec<CertificateDer<'static>> {
    let mut certificates = load_native_certs().certs;
    if openssl_probe::has_ssl_cert_env_vars() {
        let system = openssl_probe::candidate_cert_dirs().flat_map(|dir| load_certs_from_paths(None, Some(dir)).certs);
        certificates.extend(system);
    }
    // One malformed certificate in the system's store must not stop every call.
    certificates.retain(|certificate| rustls::RootCertStore::empty().add(certificate.clone()).is_ok());
    certificates
}

/// Libraries that build their own HTTP client panic without a default crypto provider.
pub fn install_default_provider() {
    // This fails only if a provider is installed already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

pub fn client_builder() -> anyhow::Result<reqwest::ClientBuilder> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(trusted_certificates());
    let tls = rustls::ClientConfig::builder_with_provider(provider());
    let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    Ok(reqwest::Client::builder().tls_backend_preconfigured(tls).connect_timeout(CONNECT_TIMEOUT))
}

pub fn server(chain: &Path, key: &Path) -> anyhow::Result<rustls::ServerConfig> {
    let chain =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect).context("cannot read --ssl-cert-file")?;
    let key = PrivateKeyDer::from_pem_file(key).context("cannot read --ssl-key-file")?;
    let tls = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    tls.with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the key in --ssl-key-file does not match the certificate in --ssl-cert-file")
}

fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
