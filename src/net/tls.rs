//! TLS 1.2 and 1.3, for listeners and for sinks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;

use super::keystore::Store;
use crate::flow::Keys;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerTls {
    /// Turns [TLS](network.md#tls) on: the certificate chain and its key, as PEM or in a JKS or PKCS#12 store.
    cert_file: Option<PathBuf>,
    /// The key, if it is not in `cert_file`.
    key_file: Option<PathBuf>,
    /// Admits only clients with a certificate from one of these authorities.
    client_ca_file: Option<PathBuf>,
    /// The password of a JKS or PKCS#12 store.
    store_password: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ClientTls {
    /// The authorities to trust in place of the system's, or the server's own certificate: PEM, JKS or PKCS#12.
    ca_file: Option<PathBuf>,
    /// `full` checks the server's certificate and its name, `certificate` leaves out the name, and `none` trusts anyone.
    verify: Verify,
    /// A certificate chain and its key, for a server that asks for one.
    cert_file: Option<PathBuf>,
    /// The key, if it is not in `cert_file`.
    key_file: Option<PathBuf>,
    /// The password of a JKS or PKCS#12 store.
    store_password: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Verify {
    #[default]
    Full,
    Certificate,
    None,
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as Flume does")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn certificates(path: &Path, store: Store) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    ensure!(!store.certificates.is_empty(), "{} holds no certificate", path.display());
    Ok(store.certificates)
}

fn identity(
    cert_file: &Path,
    key_file: Option<&Path>,
    password: Option<&str>,
) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let mut store = Store::read(cert_file, password)?;
    let key = match key_file {
        Some(path) => Store::read(path, password)?.key,
        None => store.key.take(),
    };
    let path = key_file.unwrap_or(cert_file).display();
    let key =
        key.with_context(|| format!("{path} holds no private key that can be read; see key_file and store_password"));
    Ok((certificates(cert_file, store)?, key?))
}

fn roots(certificates: &[CertificateDer<'static>]) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    Arc::new(roots)
}

/// A key that would leave the connection unprotected, though its writer thinks otherwise, is an error.
fn refuse_without(keys: &mut impl Keys, dependents: &[&str], needed: &str) {
    for key in dependents {
        if keys.has(key) {
            keys.error(key, format_args!("{key} needs {needed}"));
        }
    }
}

impl ServerTls {
    pub fn read(keys: &mut impl Keys) -> Option<Self> {
        let tls: Self = keys.read()?;
        if tls.cert_file.is_none() {
            refuse_without(keys, &["key_file", "client_ca_file", "store_password"], "cert_file, which turns TLS on");
        }
        Some(tls)
    }

    pub fn acceptor(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        let (Some(cert_file), password) = (&self.cert_file, self.store_password.as_deref()) else { return Ok(None) };
        let (chain, key) = identity(cert_file, self.key_file.as_deref(), password)?;
        let clients = match &self.client_ca_file {
            Some(path) => {
                let roots = roots(&certificates(path, Store::read(path, password)?)?);
                WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let config = builder.with_client_cert_verifier(clients).with_single_cert(chain, key);
        let mut config =
            config.with_context(|| format!("cannot use the certificate and key of {}", cert_file.display()))?;
        // A client that only writes would leave tickets unread, and its close would then reset the connection.
        config.send_tls13_tickets = 0;
        Ok(Some(Arc::new(config).into()))
    }
}

impl ClientTls {
    /// `switch` says what turns TLS on, and is `None` if it is on.
    pub fn read(keys: &mut impl Keys, switch: Option<&str>) -> Option<Self> {
        let tls: Self = keys.read()?;
        if let Some(switch) = switch {
            refuse_without(keys, &["ca_file", "cert_file", "key_file", "store_password"], switch);
            if keys.has("verify") {
                keys.warn("verify", format_args!("verify has no effect without {switch}"));
            }
            return Some(Self { verify: Verify::None, ..Self::default() });
        }
        if tls.cert_file.is_none() {
            refuse_without(keys, &["key_file"], "cert_file");
        }
        Some(tls)
    }

    pub fn config(&self) -> anyhow::Result<ClientConfig> {
        let password = self.store_password.as_deref();
        let mut trust = Trust { known: Vec::new(), chains: None, verify: self.verify, provider: provider() };
        match &self.ca_file {
            _ if self.verify == Verify::None => {}
            Some(path) => {
                trust.known = certificates(path, Store::read(path, password)?)?;
                trust.chains =
                    Some(WebPkiServerVerifier::builder_with_provider(roots(&trust.known), provider()).build()?);
            }
            None => trust.chains = Some(Arc::new(rustls_platform_verifier::Verifier::new(provider())?)),
        }
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
        let Some(cert_file) = &self.cert_file else { return Ok(builder.with_no_client_auth()) };
        let (chain, key) = identity(cert_file, self.key_file.as_deref(), password)?;
        Ok(builder.with_client_auth_cert(chain, key)?)
    }
}

#[derive(Debug)]
struct Trust {
    /// A server that shows one of these very certificates needs no chain and no name, as `keytool` gives it neither.
    known: Vec<CertificateDer<'static>>,
    /// `None` trusts anyone.
    chains: Option<Arc<dyn ServerCertVerifier>>,
    verify: Verify,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_known = self.known.iter().any(|known| known[..] == shown[..]);
        let Some(chains) = self.chains.as_ref().filter(|_| !is_known) else {
            return Ok(ServerCertVerified::assertion());
        };
        match chains.verify_server_cert(shown, intermediates, name, ocsp, now) {
            // The name is checked last.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.verify == Verify::Certificate => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, shown, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, shown, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
