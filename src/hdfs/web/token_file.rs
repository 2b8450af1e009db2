//! A delegation token that someone else has fetched.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context as _, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hdfs_native::{Credentials, Token};

use crate::hdfs::{Error, ErrorKind};

const MAX_SECRET_BYTES: u64 = 1 << 20;
/// How Hadoop's own token files begin.
const MAGIC: &[u8] = b"HDTS";

pub fn read_secret(file: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_SECRET_BYTES { Err(io::Error::other("it is larger than 1 MiB")) } else { Ok(bytes) }
}

/// The token as a URL holds it. Of several, it is the one whose service names one of `hosts`.
pub fn read(file: &Path, hosts: &[String]) -> Result<String, Error> {
    let token = read_secret(file).map_err(Into::into).and_then(|bytes| parse(&bytes, hosts));
    token.map_err(|why| Error::new(ErrorKind::Failed, format!("cannot read the token file {}: {why}", file.display())))
}

fn parse(bytes: &[u8], hosts: &[String]) -> anyhow::Result<String> {
    if !bytes.starts_with(MAGIC) {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let text = text.trim();
        ensure!(!text.is_empty() && BASE64_URL_SAFE_NO_PAD.decode(text).is_ok(), "it holds no delegation token");
        return Ok(text.to_owned());
    }
    let credentials = Credentials::from_bytes(bytes).ok().context("it is damaged")?;
    let mut tokens: Vec<_> = credentials.tokens().iter().filter(|token| token.kind().contains("HDFS")).collect();
    ensure!(!tokens.is_empty(), "it holds no token for HDFS");
    if tokens.len() > 1 {
        // A service is `host:port`, or `ha-hdfs:nameservice` and the like.
        tokens.retain(|token| token.service().split(':').any(|part| hosts.iter().any(|host| host == part)));
    }
    let Some(token) = tokens.first() else { bail!("it holds several tokens, and none names this cluster") };
    Ok(url_form(token))
}

/// Hadoop's `Token.encodeToUrlString`: each field after its length as a variable-length integer.
fn url_form(token: &Token) -> String {
    let mut bytes = Vec::new();
    for field in [token.identifier(), token.password(), token.kind().as_bytes(), token.service().as_bytes()] {
        match field.len() {
            short @ ..128 => bytes.push(short as u8),
            long => bytes.extend([&[-116_i8 as u8][..], &(long as u32).to_be_bytes()].concat()),
        }
        bytes.extend(field);
    }
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
