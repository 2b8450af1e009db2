//! One HTTP request, bounded in time and size.

use std::time::Duration;

use anyhow::Context as _;
use reqwest::header::{HeaderValue, LOCATION};
use reqwest::{Certificate, Client, RequestBuilder};

use super::body::Feeder;
use crate::flow::Stop;
use crate::hdfs::{Error, Settings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Http {
    pub client: Client,
    timeout: Duration,
    runtime: tokio::runtime::Handle,
    stop: Stop,
}

pub struct Reply {
    pub location: Option<HeaderValue>,
    pub body: Vec<u8>,
}

impl Http {
    /// Connects to nothing yet.
    pub fn new(settings: &Settings, runtime: tokio::runtime::Handle, stop: Stop) -> anyhow::Result<Self> {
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
        let builder = if settings.address.has_tls() {
            builder.https_only(true).tls_certs_merge(read_certificates(settings)?)
        } else {
            builder.tls_certs_only([])
        };
        let client = builder.build().context("cannot set up TLS")?;
        Ok(Self { timeout: settings.timeout, client, runtime, stop })
    }

    /// Runs one request until it ends, stalls, or the time to stop has come.
    pub fn exchange(
        &self,
        server: &str,
        request: RequestBuilder,
        mut feeder: Option<Feeder>,
        most: usize,
    ) -> Result<Reply, Error> {
        let timeout = self.timeout;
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
                    () = &mut overdue => return Err(Error::overdue()),
                    reply = &mut reply => return reply,
                    fed = tokio::time::timeout(timeout, fed) => fed.map_err(|_| Error::silent(server, timeout))??,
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
