//! The keys that say how to reach a cluster, and as whom.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::address::Scheme;
use super::{Address, Site};
use crate::flow::Keys;
use crate::units::Period;

/// The default of `dfs.replication.max`.
const MAX_REPLICATION: u16 = 512;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// The folder of `core-site.xml` and `hdfs-site.xml`. Default: the first of the `--conf` folder, `$HADOOP_CONF_DIR`,
    /// `$HADOOP_HOME/etc/hadoop` and `/etc/hadoop/conf`; none is needed if `path` names a NameNode.
    pub hadoop_conf_dir: Option<PathBuf>,
    /// The NameNodes to fail over between, each as `host:port`. The host in `path` is then only the cluster's name.
    /// Default: those of that nameservice in the Hadoop configuration, else the host in `path`.
    pub namenodes: Vec<String>,
    /// Whom a cluster without Kerberos, or a gateway, takes the writer for. Default: `$HADOOP_USER_NAME`, else the
    /// agent's user.
    pub user: Option<String>,
    /// Whom to write for, with the rights that `hadoop.proxyuser.*` gives the writer. Default: `$HADOOP_PROXY_USER`.
    pub proxy_user: Option<String>,
    /// Whom to log in as, such as `flume/_HOST@EXAMPLE.COM`, where `_HOST` is this host's full name. Default: the owner
    /// of the ticket cache, if the Hadoop configuration calls for Kerberos.
    pub kerberos_principal: Option<String>,
    /// The principal's keytab, with which tickets are got and replaced. Without it they come from the ticket cache.
    pub kerberos_keytab: Option<PathBuf>,
    /// The principal's ticket cache, such as `FILE:/run/shipper/krb5cc`. Default: `$KRB5CCNAME`, else the system's.
    pub kerberos_ticket_cache: Option<String>,
    /// For WebHDFS, a file with a delegation token, as `hdfs fetchdt` writes it or as a URL holds it. It is read at
    /// each use. Default: `$HADOOP_TOKEN_FILE_LOCATION`.
    pub delegation_token_file: Option<PathBuf>,
    /// A file with the password of `user` at a gateway, for Basic authentication over `swebhdfs://`. It is read at
    /// each use.
    pub password_file: Option<PathBuf>,
    /// What a gateway's URLs have in front of `/webhdfs/v1`, such as Knox's `/gateway/default`.
    pub gateway_path: Option<String>,
    /// A file of certificates in PEM form, to trust beside the system's. They must cover the DataNodes too. `keytool
    /// -list -rfc -keystore truststore.jks > ca.pem` makes one.
    pub ca_file: Option<PathBuf>,
    /// The replicas of each new file. Default: `dfs.replication` of the Hadoop configuration, else the cluster's.
    #[schemars(range(min = 1, max = MAX_REPLICATION))]
    pub replication: Option<u16>,
    /// How long a request may go without progress. At least 1 s.
    pub call_timeout: Period,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            hadoop_conf_dir: None,
            namenodes: Vec::new(),
            user: None,
            proxy_user: None,
            kerberos_principal: None,
            kerberos_keytab: None,
            kerberos_ticket_cache: None,
            delegation_token_file: None,
            password_file: None,
            gateway_path: None,
            ca_file: None,
            replication: None,
            call_timeout: Period::seconds(30),
        }
    }
}

impl Options {
    pub fn check(&self, keys: &mut impl Keys) {
        let is_odd = |char: char| char.is_whitespace() || char.is_control();
        for (key, name) in
            [("user", &self.user), ("proxy_user", &self.proxy_user), ("kerberos_principal", &self.kerberos_principal)]
        {
            if name.as_ref().is_some_and(|name| name.is_empty() || name.contains(is_odd)) {
                keys.error(key, format!("{key} must be a name with no blanks, such as \"flume\""));
            }
        }
        if self.replication.is_some_and(|copies| !(1..=MAX_REPLICATION).contains(&copies)) {
            keys.error("replication", format!("replication must be from 1 to {MAX_REPLICATION}"));
        }
        if self.call_timeout < Period::seconds(1) {
            keys.error("call_timeout", "call_timeout must be at least 1s");
        }
        if self.gateway_path.as_ref().is_some_and(|path| path.contains(['?', '#', ':']) || path.contains(is_odd)) {
            keys.error("gateway_path", "gateway_path must be a path alone, such as \"/gateway/default\"");
        }
        for why in self.namenodes.iter().filter_map(|name_node| Address::new(Scheme::Hdfs, name_node).err()) {
            keys.error("namenodes", why);
        }
        for (key, other) in [
            ("kerberos_keytab", "kerberos_principal"),
            ("kerberos_ticket_cache", "kerberos_principal"),
            ("password_file", "user"),
        ] {
            if keys.has(key) && !keys.has(other) {
                keys.error(key, format!("{key} needs {other} too"));
            }
        }
        for (key, other) in [
            ("kerberos_ticket_cache", "kerberos_keytab"),
            ("user", "kerberos_principal"),
            ("delegation_token_file", "kerberos_principal"),
            ("delegation_token_file", "user"),
            ("delegation_token_file", "proxy_user"),
        ] {
            if keys.has(key) && keys.has(other) {
                keys.error(key, format!("{key} and {other} both say who writes; keep one of them"));
            }
        }
    }

    /// The checks that depend on the address in `path`.
    pub fn check_with(&self, address: Option<&Address>, keys: &mut impl Keys) {
        match address {
            Some(address) => self.misfits(address).into_iter().for_each(|(key, why)| keys.error(key, why)),
            None if self.hadoop_conf_dir.is_none() && Site::locate().is_none() => keys.warn(
                "path",
                "the path names no cluster, so it takes fs.defaultFS; the agent will start only on a host with a \
                 Hadoop configuration, such as in $HADOOP_CONF_DIR",
            ),
            None => {}
        }
    }

    /// The keys that cannot work with `address`, each with the reason.
    pub(super) fn misfits(&self, address: &Address) -> Vec<(&'static str, String)> {
        let mut misfits = Vec::new();
        for (key, is_set) in [
            ("delegation_token_file", self.delegation_token_file.is_some()),
            ("password_file", self.password_file.is_some()),
            ("gateway_path", self.gateway_path.is_some()),
        ] {
            if is_set && !address.scheme.is_web() {
                misfits.push((key, format!("{key} is for WebHDFS; use swebhdfs:// or webhdfs:// in path")));
            }
        }
        if self.ca_file.is_some() && address.scheme == Scheme::WebHdfs {
            misfits.push(("ca_file", "ca_file is for TLS, and webhdfs:// has none; use swebhdfs:// in path".into()));
        }
        if !self.namenodes.is_empty() && address.scheme == Scheme::ViewFs {
            misfits.push(("namenodes", "viewfs:// takes its NameNodes from the Hadoop configuration".into()));
        }
        if self.password_file.is_some() && address.scheme == Scheme::WebHdfs && !address.is_loopback() {
            misfits.push(("password_file", PASSWORD_IN_THE_CLEAR.into()));
        }
        misfits
    }
}

pub(super) const PASSWORD_IN_THE_CLEAR: &str =
    "webhdfs:// would send the password in the clear; use swebhdfs:// in path";
