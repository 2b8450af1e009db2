//! Who writes, and how the cluster is to know it.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use hadoop_native::security::gssapi::SpnegoSession;
use hadoop_native::security::{ClientAuth, KerberosCredentials};

use super::{Error, Options, Site};
use crate::event::host;

#[derive(Clone, Debug)]
pub struct Identity {
    pub(super) proof: Proof,
    pub(super) proxy_user: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Proof {
    /// Hadoop's "simple" authentication, which takes our word.
    Name(String),
    /// With no principal, that of the default ticket cache.
    Kerberos(KerberosCredentials),
    Token(PathBuf),
    Password {
        user: String,
        file: PathBuf,
    },
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Identity {
    /// The keys count first, and then what Hadoop's own clients would take.
    pub(super) fn new(options: &Options, site: &Site) -> anyhow::Result<Self> {
        let is_secure =
            site.get("hadoop.security.authentication").is_some_and(|way| way.eq_ignore_ascii_case("kerberos"));
        let token_file = options.delegation_token_file.clone();
        let proof = if let Some(principal) = &options.kerberos_principal {
            Proof::Kerberos(credentials(principal, options)?)
        } else if let Some(user) = options.user.clone() {
            match options.password_file.clone() {
                Some(file) => Proof::Password { user, file },
                None => Proof::Name(user),
            }
        } else if let Some(file) = token_file.or_else(|| variable("HADOOP_TOKEN_FILE_LOCATION").map(PathBuf::from)) {
            Proof::Token(file)
        } else if is_secure {
            Proof::Kerberos(KerberosCredentials::default())
        } else {
            let user = variable("HADOOP_USER_NAME").map_or_else(whoami::username, Ok);
            Proof::Name(user.context("this process's user has no name; set `user`")?)
        };
        Ok(Self { proof, proxy_user: options.proxy_user.clone().or_else(|| variable("HADOOP_PROXY_USER")) })
    }

    /// The name in HDFS, where it can be told without asking.
    pub(super) fn short_name(&self) -> Option<&str> {
        self.proxy_user.as_deref().or(match &self.proof {
            Proof::Name(user) | Proof::Password { user, .. } => Some(user),
            Proof::Kerberos(credentials) => {
                credentials.principal.as_ref().and_then(|name| name.split(['/', '@']).next())
            }
            Proof::Token(_) => None,
        })
    }
}

/// Logs in, ready to ask for a ticket for the web server on `host`.
pub(super) fn log_in(credentials: &KerberosCredentials, host: &str) -> Result<SpnegoSession, Error> {
    SpnegoSession::with_auth("HTTP", host, Some(ClientAuth::new(credentials.clone())))
        .map_err(|error| Error::from_kerberos(error.into()))
}

fn credentials(principal: &str, options: &Options) -> anyhow::Result<KerberosCredentials> {
    let principal = Some(with_host(principal, || host::full_name().to_lowercase()));
    let Some(keytab) = options.kerberos_keytab.as_deref() else {
        return Ok(KerberosCredentials { principal, keytab: None, cache: options.kerberos_ticket_cache.clone() });
    };
    check_keytab(keytab).with_context(|| format!("cannot read the kerberos_keytab {}", keytab.display()))?;
    // The tickets stay in this process. The library gets new ones with the keytab once half their life is over.
    let cache = format!("MEMORY:shipper-{:016x}", crate::event::random_id());
    Ok(KerberosCredentials { principal, keytab: Some(format!("FILE:{}", keytab.display())), cache: Some(cache) })
}

/// The library would only say that it has no credentials.
fn check_keytab(path: &Path) -> anyhow::Result<()> {
    let mut version = [0; 2];
    let read = std::io::Read::read(&mut std::fs::File::open(path)?, &mut version)?;
    anyhow::ensure!(matches!(version[..read], [5, 1 | 2]), "it is not a keytab");
    Ok(())
}

fn with_host(principal: &str, host: impl FnOnce() -> String) -> String {
    match principal.split_once("/_HOST") {
        Some((service, realm)) if realm.is_empty() || realm.starts_with('@') => format!("{service}/{}{realm}", host()),
        _ => principal.to_owned(),
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(user) = &self.proxy_user {
            write!(f, "the user {user}, by way of ")?;
        }
        match &self.proof {
            Proof::Name(user) | Proof::Password { user, .. } => write!(f, "the user {user}"),
            Proof::Kerberos(KerberosCredentials { principal: Some(name), .. }) => write!(f, "the principal {name}"),
            Proof::Kerberos(_) => write!(f, "the principal of the ticket cache"),
            Proof::Token(file) => write!(f, "the owner of the token in {}", file.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_host_part_is_replaced() {
        for (written, meant) in
            [("f/_HOST@R", "f/web1@R"), ("f/_HOST", "f/web1"), ("f/_HOSTS@R", "f/_HOSTS@R"), ("_HOST@R", "_HOST@R")]
        {
            assert_eq!(with_host(written, || "web1".into()), meant);
        }
    }
}
