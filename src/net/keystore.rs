//! Certificates and keys, from PEM files or from the stores that Java uses.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context as _, bail, ensure};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const SHA1_BYTES: usize = 20;

#[derive(Default)]
pub struct Store {
    /// Those of the key come first.
    pub certificates: Vec<CertificateDer<'static>>,
    pub key: Option<PrivateKeyDer<'static>>,
}

impl Store {
    pub fn read(path: &Path, password: Option<&str>) -> anyhow::Result<Self> {
        let read = || match std::fs::read(path)? {
            bytes if bytes.starts_with(&JKS_MAGIC) => from_jks(&bytes, password),
            // A DER sequence of some length.
            bytes if matches!(bytes[..], [0x30, 0x80..=0x84, ..]) => from_pkcs12(path, password),
            bytes => from_pem(&bytes),
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }
}

fn from_pem(text: &[u8]) -> anyhow::Result<Store> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // The parser's own message may quote the key.
    let certificates =
        CertificateDer::pem_slice_iter(text).collect::<Result<_, _>>().ok().context("its PEM is damaged")?;
    Ok(Store { certificates, key: PrivateKeyDer::from_pem_slice(text).ok() })
}

/// PKCS#12 comes with a dozen ciphers, which OpenSSL has and we have no other use for.
fn from_pkcs12(path: &Path, password: Option<&str>) -> anyhow::Result<Store> {
    let convert = |flags: &[&str]| {
        let mut command = Command::new("openssl");
        command.args(["pkcs12", "-nodes", "-passin", "env:STORE_PASSWORD"]).args(flags).arg("-in").arg(path);
        command.env("STORE_PASSWORD", password.unwrap_or_default()).stdin(Stdio::null());
        command.output().context("it takes the program openssl to read a PKCS#12 store")
    };
    let output = convert(&[])?;
    // Java 8 encrypts with RC2.
    let output = if output.status.success() { output } else { convert(&["-legacy"])? };
    ensure!(output.status.success(), "the password is wrong, or it is neither PEM nor a PKCS#12 or JKS store");
    from_pem(&output.stdout)
}

/// The layout: magic, version and a count of entries; each entry's kind, alias, date and content; a keyed checksum.
fn from_jks(bytes: &[u8], password: Option<&str>) -> anyhow::Result<Store> {
    let password: Option<Vec<u8>> = password.map(|text| text.encode_utf16().flat_map(u16::to_be_bytes).collect());
    let (content, checksum) = bytes.split_last_chunk::<SHA1_BYTES>().context("it is cut short")?;
    if let Some(password) = &password {
        ensure!(sha1(&[password, b"Mighty Aphrodite", content]) == checksum, "the password is wrong");
    }
    let (mut fields, mut store) = (Fields(content), Store::default());
    fields.take(8)?;
    for _ in 0..fields.number(4)? {
        let (kind, _alias, _date) = (fields.number(4)?, fields.sized(2)?, fields.take(8)?);
        match kind {
            1 => {
                let sealed = fields.sized(4)?;
                let chain = (0..fields.number(4)?).map(|_| fields.certificate()).collect::<Result<Vec<_>, _>>()?;
                let at = if store.key.is_none() { 0 } else { store.certificates.len() };
                store.certificates.splice(at..at, chain);
                store.key = store.key.or_else(|| unseal(sealed, password.as_deref()?));
            }
            2 => store.certificates.push(fields.certificate()?),
            _ => bail!("it has an entry that is neither a key nor a certificate"),
        }
    }
    Ok(store)
}

/// Sun's protection: a salt, the key xored with a chain of hashes, and a hash of the key.
fn unseal(sealed: &[u8], password: &[u8]) -> Option<PrivateKeyDer<'static>> {
    let (_algorithm, rest) = der(der(sealed)?.0)?;
    let (salt, rest) = der(rest)?.0.split_at_checked(SHA1_BYTES)?;
    let (hidden, check) = rest.split_last_chunk::<SHA1_BYTES>()?;
    let pad = std::iter::successors(Some(salt.to_vec()), |last| Some(sha1(&[password, last]))).skip(1).flatten();
    let key: Vec<u8> = hidden.iter().zip(pad).map(|(byte, pad)| byte ^ pad).collect();
    (sha1(&[password, &key]) == check).then(|| PrivatePkcs8KeyDer::from(key).into())
}

/// The content of the first DER value, and what follows it.
fn der(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = Fields(bytes.get(1..)?);
    let length = match fields.number(1).ok()? {
        short @ ..0x80 => short,
        long => fields.number((long & 0x7f).min(4)).ok()?,
    };
    fields.0.split_at_checked(length)
}

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat()).as_ref().to_vec()
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, length: usize) -> anyhow::Result<&'a [u8]> {
        self.0.split_off(..length).context("it is cut short")
    }

    fn number(&mut self, width: usize) -> anyhow::Result<usize> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn sized(&mut self, width: usize) -> anyhow::Result<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length)
    }

    fn certificate(&mut self) -> anyhow::Result<CertificateDer<'static>> {
        let _kind = self.sized(2)?;
        Ok(self.sized(4)?.to_vec().into())
    }
}
