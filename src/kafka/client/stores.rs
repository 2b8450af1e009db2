//! Java's trust stores and key stores, as the PEM that librdkafka takes.

use anyhow::{Context as _, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rdkafka::ClientConfig;
use rustls::pki_types::PrivateKeyDer;

use crate::net::Store;

/// Reads the stores that `config` names, and puts their content in place of their properties.
pub fn inline(config: &mut ClientConfig) -> anyhow::Result<()> {
    if let Some(store) = take(config, "truststore")? {
        ensure!(!store.certificates.is_empty(), "ssl.truststore.location has no certificate");
        config.set("ssl.ca.pem", certificates(&store));
    }
    if let Some(store) = take(config, "keystore")? {
        let key = store.key.as_ref().context("ssl.keystore.location has no key that ssl.keystore.password opens")?;
        let label = match key {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        config.set("ssl.key.pem", pem(label, key.secret_der())).set("ssl.certificate.pem", certificates(&store));
    }
    Ok(())
}

fn take(config: &mut ClientConfig, store: &str) -> anyhow::Result<Option<Store>> {
    let [location, password] = ["location", "password"].map(|part| format!("ssl.{store}.{part}"));
    let read = config.get(&location).map(|path| Store::read(path.as_ref(), config.get(&password)));
    config.remove(&location).remove(&password);
    read.transpose().context(location)
}

fn certificates(store: &Store) -> String {
    store.certificates.iter().map(|certificate| pem("CERTIFICATE", certificate)).collect()
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|chunk| STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
