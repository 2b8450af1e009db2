//! WebHDFS. A write takes two requests: the NameNode names a DataNode, and the DataNode takes the bytes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION};
use reqwest::{Certificate, Client, Method, RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::body::Feeder;
use super::{Address, Content, Error, ErrorKind, Transport};
use crate::flow::Stop;
use crate::units::Period;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Replies are a line of JSON, or an exception with its stack trace.
const MAX_REPLY_BYTES: usize = 64 << 10;
/// Enough for the listing of about 200,000 files.
const MAX_LISTING_BYTES: usize = 64 << 20;
/// What Hadoop's own clients give a new file.
const DEFAULT_FILE_MODE: u32 = 0o644;

/// All but what a URL never gives a meaning to, and the slash.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

#[derive(Clone, Debug)]
pub struct Settings {
    pub address: Address,
    pub user: String,
    /// `None` leaves it to the cluster.
    pub replication: Option<u16>,
    pub file_mode: u32,
    /// Certificates in PEM form to trust beside the system's.
    pub ca_file: Option<PathBuf>,
    /// How long a request may go without progress.
    pub timeout: Duration,
}

impl Settings {
    pub const TIMEOUT: Period = Period::seconds(30);

    /// The defaults. With no `user`, it is the one that Hadoop's own clients would take.
    pub fn new(address: Address, user: Option<String>) -> anyhow::Result<Self> {
        let user = match user.or_else(|| std::env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty())) {
            Some(user) => user,
            None => whoami::username().context("this process's user has no name; set `user`")?,
        };
        Ok(Self {
            address,
            user,
            replication: None,
            file_mode: DEFAULT_FILE_MODE,
            ca_file: None,
            timeout: Self::TIMEOUT.0,
        })
    }
}

pub struct WebHdfs {
    settings: Settings,
    client: Client,
    runtime: tokio::runtime::Handle,
    stop: Stop,
}

struct Reply {
    location: Option<HeaderValue>,
    body: Vec<u8>,
}

#[derive(Deserialize)]
struct Verdict {
    boolean: bool,
}

#[derive(Deserialize)]
struct Status {
    #[serde(rename = "FileStatus")]
    file: FileStatus,
}

#[derive(Deserialize)]
struct FileStatus {
    length: u64,
}

#[derive(Deserialize)]
struct Listing {
    #[serde(rename = "FileStatuses")]
    statuses: Entries,
}

#[derive(Deserialize)]
struct Entries {
    #[serde(rename = "FileStatus")]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "pathSuffix")]
    name: String,
}

impl WebHdfs {
    /// Connects to nothing yet.
    pub fn new(settings: Settings, runtime: tokio::runtime::Handle, stop: Stop) -> anyhow::Result<Self> {
        // An error only means that another sink has been here first.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, as Hadoop's servers do")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        // Like Hadoop's own clients, we ignore `http_proxy`, which is meant for the way out of a site.
        let builder = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            // Shorter than the time after which a NameNode closes an idle connection.
            .pool_idle_timeout(Duration::from_secs(5))
            .user_agent(concat!("shipper/", env!("CARGO_PKG_VERSION")));
        let builder = if settings.address.tls {
            builder.https_only(true).tls_certs_merge(read_certificates(&settings)?)
        } else {
            builder.tls_certs_only([])
        };
        let client = builder.build().context("cannot set up TLS")?;
        Ok(Self { settings, client, runtime, stop })
    }

    /// Sends the NameNode a request without a body. `operation` is the value of `op`, with any further parameters.
    fn ask(&self, method: Method, path: &str, operation: &str) -> Result<Reply, Error> {
        let Settings { address, user, .. } = &self.settings;
        let (scheme, server) = (if address.tls { "https" } else { "http" }, address.authority());
        let (path, user) = (utf8_percent_encode(path, ESCAPED), utf8_percent_encode(user, ESCAPED));
        let url = format!("{scheme}://{server}/webhdfs/v1{path}?op={operation}&user.name={user}");
        let most = if operation == "LISTSTATUS" { MAX_LISTING_BYTES } else { MAX_REPLY_BYTES };
        self.exchange(&server, self.client.request(method, url).header(CONTENT_LENGTH, 0), None, most)
    }

    fn ask_for<T: DeserializeOwned>(&self, method: Method, path: &str, operation: &str) -> Result<T, Error> {
        serde_json::from_slice(&self.ask(method, path, operation)?.body).map_err(|_| self.not_webhdfs())
    }

    fn not_webhdfs(&self) -> Error {
        let server = self.settings.address.authority();
        Error::new(ErrorKind::Failed, format!("{server} does not answer as WebHDFS does; check the host and the port"))
    }

    fn write(&self, method: Method, path: &str, operation: &str, content: Option<Content>) -> Result<(), Error> {
        let location = self.ask(method.clone(), path, operation)?.location;
        let url = location.and_then(|location| Url::parse(location.to_str().ok()?).ok());
        let url = url.ok_or_else(|| self.not_webhdfs())?;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let server = format!("the DataNode {host}:{port}");
        let length = content.as_ref().map_or(0, |content| content.range.end - content.range.start);
        let (feeder, body) = content.map(Feeder::new).unzip();
        let request = self.client.request(method, url).header(CONTENT_TYPE, "application/octet-stream");
        let request = request.header(CONTENT_LENGTH, length).body(body.unwrap_or_default());
        self.exchange(&server, request, feeder, MAX_REPLY_BYTES).map(drop)
    }

    fn create_with(&self, path: &str, content: Option<Content>) -> Result<(), Error> {
        let replication = self.settings.replication.map(|copies| format!("&replication={copies}")).unwrap_or_default();
        // HttpFS overwrites unless it is told not to.
        let operation = format!("CREATE&overwrite=false&permission={:o}{replication}", self.settings.file_mode);
        self.write(Method::PUT, path, &operation, content)
    }

    /// Runs one request until it ends, stalls, or the time to stop has come.
    fn exchange(
        &self,
        server: &str,
        request: RequestBuilder,
        mut feeder: Option<Feeder>,
        most: usize,
    ) -> Result<Reply, Error> {
        let timeout = self.settings.timeout;
        self.runtime.block_on(async {
            let mut reply = std::pin::pin!(receive(server, request, most));
            let mut overdue = std::pin::pin!(self.stop.overdue());
            loop {
                let fed = async {
                    match &mut feeder {
                        Some(feeder) => feeder.feed().await,
                        None => std::future::pending().await,
                    }
                };
                tokio::select! {
                    biased;
                    () = &mut overdue => return Err(Error::new(ErrorKind::Unanswered, "the time to stop ran out")),
                    reply = &mut reply => return reply,
                    fed = tokio::time::timeout(timeout, fed) => fed.map_err(|_| {
                        Error::new(ErrorKind::Unanswered, format!("{server} has not responded for {}", Period(timeout)))
                    })??,
                }
            }
        })
    }
}

async fn receive(server: &str, request: RequestBuilder, most: usize) -> Result<Reply, Error> {
    let broken = |error| Error::from_request(server, error);
    // The header satisfies Hadoop's optional filter against forged requests.
    let mut response = request.header("X-XSRF-HEADER", "shipper").send().await.map_err(broken)?;
    let mut body = Vec::new();
    while body.len() < most
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    if status.is_success() || status == reqwest::StatusCode::TEMPORARY_REDIRECT {
        Ok(Reply { location: response.headers_mut().remove(LOCATION), body })
    } else {
        Err(Error::from_reply(server, status, &body))
    }
}

fn read_certificates(settings: &Settings) -> anyhow::Result<Vec<Certificate>> {
    let Some(path) = &settings.ca_file else { return Ok(Vec::new()) };
    let pem = std::fs::read(path).with_context(|| format!("cannot read the ca_file {}", path.display()))?;
    let certificates = Certificate::from_pem_bundle(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem));
    certificates.ok().filter(|certificates| !certificates.is_empty()).with_context(|| {
        let path = path.display();
        format!("the ca_file {path} holds no certificate in PEM form; `keytool -list -rfc` makes one from a Java store")
    })
}

impl Transport for WebHdfs {
    fn create(&self, path: &str, content: Content) -> Result<(), Error> {
        self.create_with(path, Some(content))
    }

    fn create_empty(&self, path: &str) -> Result<(), Error> {
        self.create_with(path, None)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        match self.ask_for::<Listing>(Method::GET, folder, "LISTSTATUS") {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(Vec::new()),
            listing => Ok(listing?.statuses.entries.into_iter().map(|entry| entry.name).collect()),
        }
    }

    fn append(&self, path: &str, content: Content) -> Result<(), Error> {
        self.write(Method::POST, path, "APPEND", Some(content))
    }

    fn length(&self, path: &str) -> Result<Option<u64>, Error> {
        match self.ask_for::<Status>(Method::GET, path, "GETFILESTATUS") {
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            status => status.map(|status| Some(status.file.length)),
        }
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool, Error> {
        let operation = format!("RENAME&destination={}", utf8_percent_encode(to, ESCAPED));
        self.ask_for::<Verdict>(Method::PUT, from, &operation).map(|verdict| verdict.boolean)
    }

    fn delete(&self, path: &str) -> Result<(), Error> {
        self.ask_for::<Verdict>(Method::DELETE, path, "DELETE&recursive=false").map(drop)
    }
}
