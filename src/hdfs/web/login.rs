//! Says who we are in each WebHDFS request.
//!
//! With Kerberos, one delegation token serves many requests: a NameNode would otherwise make a new one for each write.

use std::path::Path;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use hadoop_native::security::KerberosCredentials;
use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;
use reqwest::RequestBuilder;
use reqwest::header::AUTHORIZATION;
use serde::Deserialize;

use super::http::Reply;
use super::{ESCAPED, token_file};
use crate::hdfs::identity::{Identity, Proof, log_in};
use crate::hdfs::{Address, Error, ErrorKind, Settings};

/// A token lasts a day by default. One that ends sooner is replaced when it is refused.
const TOKEN_LIFE: Duration = Duration::from_secs(6 * 3600);

pub struct Login {
    identity: Identity,
    /// The names that a token file may have for this cluster.
    services: Vec<String>,
    fetched: Mutex<Option<(Pass, Instant)>>,
}

/// What one request shows. It has no `Debug`, which would give the token away.
#[derive(Clone, PartialEq, Eq)]
pub enum Pass {
    /// The name, password or ticket.
    Own,
    Token(String),
}

#[derive(Deserialize)]
struct Issued {
    #[serde(rename = "Token")]
    token: Option<IssuedToken>,
}

#[derive(Deserialize)]
struct IssuedToken {
    #[serde(rename = "urlString")]
    text: String,
}

impl Login {
    /// Fails if a file with a secret cannot be read.
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let hosts = settings.name_nodes.iter().chain([&settings.address]).map(|server| server.host.clone());
        let login = Self { identity: settings.identity.clone(), services: hosts.collect(), fetched: Mutex::default() };
        match &login.identity.proof {
            Proof::Password { file, .. } => drop(read_password(file)?),
            Proof::Token(file) => drop(token_file::read(file, &login.services)?),
            Proof::Name(_) | Proof::Kerberos(_) => {}
        }
        Ok(login)
    }

    pub fn replaces_tokens(&self) -> bool {
        matches!(self.identity.proof, Proof::Kerberos(_))
    }

    /// The pass for the next request. `fetch` asks the server for a delegation token.
    pub fn pass(&self, fetch: impl FnOnce(&Pass) -> Result<Reply, Error>) -> Result<Pass, Error> {
        match &self.identity.proof {
            Proof::Name(_) | Proof::Password { .. } => Ok(Pass::Own),
            Proof::Token(file) => token_file::read(file, &self.services).map(Pass::Token),
            Proof::Kerberos(_) => {
                // Held meanwhile, so that uploads which start together share one token.
                let mut fetched = self.fetched.lock();
                if let Some((pass, _)) = fetched.as_ref().filter(|(_, time)| time.elapsed() < TOKEN_LIFE) {
                    return Ok(pass.clone());
                }
                let issued =
                    serde_json::from_slice(&fetch(&Pass::Own)?.body).ok().and_then(|reply: Issued| reply.token);
                let pass = issued.map_or(Pass::Own, |token| Pass::Token(token.text));
                *fetched = Some((pass.clone(), Instant::now()));
                Ok(pass)
            }
        }
    }

    /// The parameters to add to a URL, each with its `&`.
    pub fn query(&self, pass: &Pass) -> String {
        let parameter = |name, value| format!("&{name}={}", utf8_percent_encode(value, ESCAPED));
        let acting = self.identity.proxy_user.as_deref().map(|user| parameter("doas", user)).unwrap_or_default();
        match (pass, &self.identity.proof) {
            (Pass::Token(token), _) => parameter("delegation", token),
            (Pass::Own, Proof::Name(user)) => parameter("user.name", user) + &acting,
            (Pass::Own, _) => acting,
        }
    }

    /// Adds the password or a ticket, where one is due.
    pub fn sign(&self, request: RequestBuilder, server: &Address, pass: &Pass) -> Result<RequestBuilder, Error> {
        Ok(match (pass, &self.identity.proof) {
            (Pass::Own, Proof::Password { user, file }) => request.basic_auth(user, Some(read_password(file)?)),
            (Pass::Own, Proof::Kerberos(credentials)) => request.header(AUTHORIZATION, negotiate(credentials, server)?),
            _ => request,
        })
    }

    /// Forgets a token that was refused, and returns the error as it may be shown.
    pub fn note_failure(&self, error: Error, pass: &Pass) -> Error {
        let is_refusal = error.kind == ErrorKind::Unauthenticated;
        let advice = match (pass, &self.identity.proof) {
            _ if !is_refusal => "",
            (Pass::Token(_), Proof::Kerberos(_)) => {
                self.fetched.lock().take_if(|(known, _)| known == pass);
                ""
            }
            (Pass::Token(_), _) => "; put a valid token in its file",
            (_, Proof::Password { .. }) => "; check `user` and `password_file`",
            (_, Proof::Kerberos(_)) => "; name the server by the host in its HTTP/ principal",
            _ => "; it demands authentication: set `kerberos_principal`, or `password_file` for a gateway",
        };
        Error::new(error.kind, format!("{error}{advice}"))
    }
}

fn negotiate(credentials: &KerberosCredentials, server: &Address) -> Result<String, Error> {
    let token = log_in(credentials, &server.host)?.step(None).map_err(|error| Error::from_kerberos(error.into()))?;
    Ok(format!("Negotiate {}", BASE64_STANDARD.encode(token)))
}

fn read_password(file: &Path) -> Result<String, Error> {
    let failed =
        |why| Error::new(ErrorKind::Failed, format!("cannot read the password_file {}: {why}", file.display()));
    let bytes = token_file::read_secret(file).map_err(|error| failed(error.to_string()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let password = text.lines().next().filter(|line| !line.is_empty());
    password.map(str::to_owned).ok_or_else(|| failed("its first line is empty".to_owned()))
}
