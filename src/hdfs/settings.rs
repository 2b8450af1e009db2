//! What the keys and this host's Hadoop configuration come to.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};

use super::address::Scheme;
use super::identity::{Identity, Proof};
use super::options::PASSWORD_IN_THE_CLEAR;
use super::{Address, Options, Site};

#[derive(Clone, Debug)]
pub struct Settings {
    pub address: Address,
    pub identity: Identity,
    /// `None` leaves it to the umask of the Hadoop configuration.
    pub file_mode: Option<u32>,
    /// The servers behind the address, of which one is active. There is at least one.
    pub(super) name_nodes: Vec<Address>,
    /// `None` leaves it to the cluster.
    pub(super) replication: Option<u16>,
    /// Empty, or with a slash at its start alone.
    pub(super) gateway_path: String,
    pub(super) ca_file: Option<PathBuf>,
    /// How long a request may go without progress.
    pub(super) timeout: Duration,
    pub(super) site: Site,
}

impl Settings {
    /// With no `address`, it is that of `fs.defaultFS`.
    pub fn new(address: Option<&Address>, options: &Options) -> anyhow::Result<Self> {
        let site = Site::load(options.hadoop_conf_dir.as_deref())?;
        let address = address.cloned().map_or_else(|| default_address(&site), Ok)?;
        if let Some((_, why)) = options.misfits(&address).into_iter().next() {
            bail!(why);
        }
        let name_nodes = name_nodes(&address, options, &site)?;
        let identity = Identity::new(options, &site)?;
        let is_private = |server: &Address| server.has_tls() || server.is_loopback();
        let has_password = matches!(identity.proof, Proof::Password { .. });
        ensure!(!has_password || name_nodes.iter().all(is_private), PASSWORD_IN_THE_CLEAR);
        let gateway_path = options.gateway_path.as_deref().unwrap_or_default().trim_end_matches('/');
        let gateway_path = gateway_path.trim_end_matches("/webhdfs/v1").split('/').filter(|name| !name.is_empty());
        Ok(Self {
            address,
            identity,
            file_mode: None,
            name_nodes,
            replication: options.replication.or_else(|| site.get("dfs.replication")?.parse().ok()),
            gateway_path: gateway_path.flat_map(|name| ["/", name]).collect(),
            ca_file: options.ca_file.clone(),
            timeout: options.call_timeout.0,
            site,
        })
    }

    /// Where the Hadoop configuration was found, if there is one.
    pub fn hadoop_conf_dir(&self) -> Option<&std::path::Path> {
        self.site.dir.as_deref()
    }

    /// The folder that a relative path starts from.
    pub fn home(&self) -> anyhow::Result<String> {
        let user = self.identity.short_name();
        let user =
            user.with_context(|| format!("the home of {} is not known; begin path with a slash", self.identity))?;
        let homes = self.site.get("dfs.user.home.dir.prefix").unwrap_or("/user".into());
        Ok(format!("{}/{user}", homes.trim_end_matches('/')))
    }

    /// The same cluster over WebHDFS, if the Hadoop configuration says where that is.
    pub(super) fn for_web(&self) -> Option<Self> {
        let site = &self.site;
        let has_tls = site.get("dfs.http.policy").is_some_and(|policy| policy.to_uppercase().contains("HTTPS"));
        // Without TLS it would undo the protection that the cluster asks for.
        let is_protected = ["hadoop.rpc.protection", "dfs.data.transfer.protection", "dfs.encrypt.data.transfer"]
            .iter()
            .any(|name| site.get(name).is_some_and(|value| !["authentication", "false"].contains(&&*value)));
        let scheme = if has_tls { Scheme::SWebHdfs } else { Scheme::WebHdfs };
        let mut suffixes = site.name_node_suffixes(&self.address.host);
        if suffixes.is_empty() && default_address(site).ok()?.authority() == self.address.authority() {
            suffixes.push(String::new());
        }
        let name_nodes = suffixes.iter().map(|suffix| listed(site, scheme, suffix).ok()).collect::<Option<Vec<_>>>()?;
        let address = name_nodes.first()?.clone();
        (has_tls || !is_protected).then(|| Self { address, name_nodes, ..self.clone() })
    }
}

fn default_address(site: &Site) -> anyhow::Result<Address> {
    const CURE: &str = "Write it like \"hdfs://namenode:8020/flume\"; for a local folder, use the file sink";
    let Some(dir) = site.dir.as_ref().map(|dir| dir.display()) else {
        bail!(
            "the path names no cluster, and no Hadoop configuration, such as in $HADOOP_CONF_DIR, gives fs.defaultFS. {CURE}"
        );
    };
    let url = site.default_fs();
    let url = url.with_context(|| format!("the path names no cluster, and {dir} sets no fs.defaultFS. {CURE}"))?;
    let address = Address::split(&url).ok().and_then(|(address, _)| address);
    address.with_context(|| {
        format!("the path names no cluster, and fs.defaultFS in {dir} is {url:?}, not an HDFS. {CURE}")
    })
}

fn name_nodes(address: &Address, options: &Options, site: &Site) -> anyhow::Result<Vec<Address>> {
    let suffixes = site.name_node_suffixes(&address.host);
    if !options.namenodes.is_empty() {
        options.namenodes.iter().map(|name| Address::new(address.scheme, name).map_err(anyhow::Error::msg)).collect()
    } else if suffixes.is_empty()
        || address.scheme == Scheme::ViewFs
        || address.scheme.is_web() && address.port.is_some()
    {
        Ok(vec![address.clone()])
    } else {
        suffixes.iter().map(|suffix| listed(site, address.scheme, suffix)).collect()
    }
}

/// The address that the Hadoop configuration gives one NameNode.
fn listed(site: &Site, scheme: Scheme, suffix: &str) -> anyhow::Result<Address> {
    let read = |kind| {
        let name = format!("dfs.namenode.{kind}-address{suffix}");
        let value = site.get(&name).with_context(|| format!("the Hadoop configuration lacks {name}"))?;
        Address::new(scheme, &value).map_err(|why| anyhow!("{name} in the Hadoop configuration: {why}"))
    };
    let mut address = read(match scheme {
        Scheme::Hdfs | Scheme::ViewFs => "rpc",
        Scheme::WebHdfs => "http",
        Scheme::SWebHdfs => "https",
    })?;
    // That says only where the server listens.
    if address.host == "0.0.0.0" {
        address.host = read("rpc").or_else(|_| default_address(site))?.host;
    }
    Ok(address)
}
