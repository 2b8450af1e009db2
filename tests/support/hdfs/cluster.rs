//! A real HDFS on loopback: one NameNode and one DataNode, each a process that a test can kill.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use parking_lot::Mutex;
use serde_json::Value;

use crate::support::java::{Daemon, Jars, QUICK_START, free_port, output_of};

const NAME_NODE: &str = "org.apache.hadoop.hdfs.server.namenode.NameNode";
const DATA_NODE: &str = "org.apache.hadoop.hdfs.server.datanode.DataNode";
pub const FS_SHELL: &str = "org.apache.hadoop.fs.FsShell";
const DFS_ADMIN: &str = "org.apache.hadoop.hdfs.tools.DFSAdmin";

/// The user that the servers run as, who may do anything.
pub const SUPERUSER: &str = "hdfs";

const LOG4J: &str = "log4j.rootLogger=WARN,stderr
log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR
log4j.appender.stderr=org.apache.log4j.ConsoleAppender
log4j.appender.stderr.target=System.err
log4j.appender.stderr.layout=org.apache.log4j.PatternLayout
log4j.appender.stderr.layout.ConversionPattern=%d %p %c{1}: %m%n
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hadoop {
    /// 2.7.2, which many clusters still run.
    V2,
    /// 3.4.2.
    V3,
}

impl Hadoop {
    pub fn jars(self) -> Jars {
        match self {
            Self::V2 => Jars::fetch(
                "hadoop-2.7.2",
                &[
                    "org.apache.hadoop:hadoop-common:2.7.2",
                    "org.apache.hadoop:hadoop-hdfs:2.7.2",
                    "org.apache.httpcomponents:httpclient:4.2.5",
                    "org.apache.httpcomponents:httpcore:4.2.5",
                ],
            ),
            Self::V3 => Jars::fetch(
                "hadoop-3.4.2",
                &[
                    "org.apache.hadoop:hadoop-common:3.4.2",
                    "org.apache.hadoop:hadoop-hdfs:3.4.2",
                    "org.apache.hadoop:hadoop-hdfs-client:3.4.2",
                ],
            ),
        }
    }
}

/// How to start a [`Cluster`].
pub struct Setup {
    pub version: Hadoop,
    /// Serve `swebhdfs://` only, with a certificate signed by [`Cluster::ca_file`].
    pub tls: bool,
    pub http_port: u16,
    pub rpc_port: u16,
    pub jvm_flags: &'static [&'static str],
}

impl Setup {
    pub fn new(version: Hadoop) -> Self {
        Self { version, tls: false, http_port: free_port(), rpc_port: free_port(), jvm_flags: QUICK_START }
    }
}

/// Dropping it kills the servers and deletes their data.
pub struct Cluster {
    pub setup: Setup,
    name_node: Mutex<Option<Daemon>>,
    data_node: Mutex<Option<Daemon>>,
    pub(super) http: reqwest::blocking::Client,
    jars: Jars,
    dir: tempfile::TempDir,
}

impl Cluster {
    /// Starts an empty HDFS with its files in a new folder under `parent`, and waits until it takes writes.
    pub fn start(setup: Setup, parent: &Path) -> Self {
        let dir = tempfile::Builder::new().prefix("hdfs-").tempdir_in(parent).unwrap();
        write_config(&setup, dir.path());
        #[allow(deprecated, reason = "the provider that the product uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let ca = setup.tls.then(|| reqwest::Certificate::from_pem(&make_certificates(dir.path())).unwrap());
        let http = reqwest::blocking::Client::builder().no_proxy().tls_certs_only(ca).build().unwrap();
        let (name_node, data_node) = Default::default();
        let cluster = Self { jars: setup.version.jars(), setup, name_node, data_node, http, dir };
        output_of(cluster.java(NAME_NODE).arg("-format"));
        cluster.revive();
        cluster
    }

    /// `webhdfs://127.0.0.1:PORT`, or `swebhdfs://...`.
    pub fn url(&self) -> String {
        format!("{}webhdfs://127.0.0.1:{}", if self.setup.tls { "s" } else { "" }, self.setup.http_port)
    }

    /// `hdfs://127.0.0.1:PORT`.
    pub fn rpc_url(&self) -> String {
        format!("hdfs://127.0.0.1:{}", self.setup.rpc_port)
    }

    pub(super) fn http_url(&self) -> String {
        format!("http{}://127.0.0.1:{}", if self.setup.tls { "s" } else { "" }, self.setup.http_port)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("ca.pem")
    }

    /// What Hadoop's clients call `HADOOP_CONF_DIR`.
    pub fn config_dir(&self) -> PathBuf {
        self.dir.path().join("conf")
    }

    /// `kill -9`.
    pub fn kill_name_node(&self) {
        self.name_node.lock().take();
    }

    /// `kill -9`.
    pub fn kill_data_node(&self) {
        self.data_node.lock().take();
    }

    /// Starts whichever server is not running, and waits until HDFS takes writes.
    pub fn revive(&self) {
        let start = |class, log| Daemon::start(&self.java(class), &self.dir.path().join(log));
        let (mut name_node, mut data_node) = (self.name_node.lock(), self.data_node.lock());
        let name_node = name_node.get_or_insert_with(|| start(NAME_NODE, "namenode.log"));
        let data_node = data_node.get_or_insert_with(|| start(DATA_NODE, "datanode.log"));
        name_node.wait_until("the NameNode answers", || self.state().is_some());
        data_node.wait_until("HDFS takes writes", || {
            self.state().is_some_and(|state| state["FSState"] == "Operational" && state["CapacityRemaining"] != 0)
                && self.takes_writes()
        });
    }

    fn state(&self) -> Option<Value> {
        let url = format!("{}/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState", self.http_url());
        let reply: Value = serde_json::from_reader(self.http.get(url).send().ok()?).ok()?;
        reply["beans"].get(0).cloned()
    }

    /// `hdfs dfs`, which must succeed.
    #[track_caller]
    pub fn dfs(&self, arguments: &[&str]) -> Vec<u8> {
        output_of(self.java(FS_SHELL).args(arguments))
    }

    /// `hdfs dfsadmin`, which must succeed.
    #[track_caller]
    pub fn dfsadmin(&self, arguments: &[&str]) {
        output_of(self.java(DFS_ADMIN).args(arguments));
    }

    pub fn java(&self, class: &str) -> Command {
        let temporary = format!("-Djava.io.tmpdir={}", self.dir.path().display());
        let flags = [self.setup.jvm_flags, &["--add-opens=java.base/java.lang=ALL-UNNAMED", &temporary]].concat();
        let mut command = self.jars.java(&flags, Some(&self.config_dir()), class);
        command.env("HADOOP_USER_NAME", SUPERUSER);
        command
    }
}

fn write_config(setup: &Setup, dir: &Path) {
    let config = dir.join("conf");
    for application in ["hdfs", "datanode", "static"] {
        fs::create_dir_all(config.join("webapps").join(application).join("WEB-INF")).unwrap();
    }
    fs::write(config.join("log4j.properties"), LOG4J).unwrap();
    let address = |port| format!("127.0.0.1:{port}");
    let file_system = format!("hdfs://{}", address(setup.rpc_port));
    write_site(&config.join("core-site.xml"), &[("fs.defaultFS", &file_system), ("hadoop.tmp.dir", text(dir))]);
    let (name_node_http, data_node_http) = (address(setup.http_port), address(free_port()));
    write_site(
        &config.join("hdfs-site.xml"),
        &[
            ("dfs.http.policy", if setup.tls { "HTTPS_ONLY" } else { "HTTP_ONLY" }),
            ("dfs.namenode.http-address", &name_node_http),
            ("dfs.namenode.https-address", &name_node_http),
            ("dfs.datanode.http.address", &data_node_http),
            ("dfs.datanode.https.address", &data_node_http),
            ("dfs.datanode.address", &address(free_port())),
            ("dfs.datanode.ipc.address", &address(free_port())),
            ("dfs.datanode.hostname", "127.0.0.1"),
            ("dfs.replication", "1"),
            ("dfs.namenode.safemode.extension", "0"),
            ("dfs.heartbeat.interval", "1"),
        ],
    );
    let store = dir.join("server.p12");
    write_site(
        &config.join("ssl-server.xml"),
        &[
            ("ssl.server.keystore.location", text(&store)),
            ("ssl.server.keystore.type", "pkcs12"),
            ("ssl.server.keystore.password", "for-tests"),
            ("ssl.server.keystore.keypassword", "for-tests"),
        ],
    );
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn write_site(path: &Path, properties: &[(&str, &str)]) {
    fs::write(path, site_xml(properties)).unwrap();
}

/// The text of a `core-site.xml` or its like.
pub fn site_xml(properties: &[(&str, &str)]) -> String {
    let property =
        |(name, value): &(&str, &str)| format!("<property><name>{name}</name><value>{value}</value></property>\n");
    format!("<configuration>\n{}</configuration>\n", properties.iter().map(property).collect::<String>())
}

/// Makes `ca.pem`, which it returns, and `server.p12`, signed by it for 127.0.0.1.
fn make_certificates(dir: &Path) -> Vec<u8> {
    let new = "req -x509 -newkey rsa:2048 -nodes -days 2";
    for arguments in [
        format!("{new} -subj /CN=test-ca -keyout ca.key -out ca.pem"),
        format!(
            "{new} -subj /CN=127.0.0.1 -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ),
        "pkcs12 -export -inkey server.key -in server.pem -out server.p12 -passout pass:for-tests".to_owned(),
    ] {
        output_of(Command::new("openssl").args(arguments.split(' ')).current_dir(dir));
    }
    fs::read(dir.join("ca.pem")).unwrap()
}
