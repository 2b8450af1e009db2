//! Stands between an agent and both servers of a real HDFS, to time a fault to one request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use super::Cluster;

const LOOPBACK: &str = "http://127.0.0.1:";

static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]);
    client.redirect(reqwest::redirect::Policy::none()).build().unwrap()
});

/// Dropping it closes its port.
pub struct Proxy {
    pub address: SocketAddr,
    has_ended: Arc<AtomicBool>,
}

/// A whole request that HDFS has not seen yet.
#[derive(Clone)]
pub struct Request {
    /// Such as `CREATE`.
    pub operation: String,
    /// Empty unless the request is for the DataNode.
    pub body: Vec<u8>,
    pub is_second_step: bool,
    pub authorization: Option<String>,
    method: reqwest::Method,
    /// Where it will be sent.
    pub url: String,
    /// Where a redirect will lead the agent.
    pub proxy: SocketAddr,
}

/// What the agent gets back.
pub enum Treatment {
    Reply(Vec<u8>),
    HangUp,
}

impl Proxy {
    /// `treat` decides the fate of each request. It may be called from several threads at once.
    pub fn start(cluster: &Cluster, treat: impl Fn(Request) -> Treatment + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), has_ended: Arc::default() };
        let (has_ended, name_node, treat) = (proxy.has_ended.clone(), cluster.setup.http_port, Arc::new(treat));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take_while(|_| !has_ended.load(Relaxed)) {
                let treat = treat.clone();
                std::thread::spawn(move || {
                    if let Ok(Treatment::Reply(reply)) = Request::read(&stream, name_node).map(&*treat) {
                        let _ = stream.write_all(&reply);
                    }
                });
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("webhdfs://{}", self.address)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.has_ended.store(true, Relaxed);
        let _ = TcpStream::connect(self.address);
    }
}

impl Request {
    fn read(stream: &TcpStream, name_node: u16) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.ok_or(io::ErrorKind::UnexpectedEof)?];
        reader.read_exact(&mut body)?;
        let (method, target) = head[0].trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
        // A redirect that has passed through us has the DataNode's port in front of its path.
        let url = match target.strip_prefix("/port/") {
            Some(port_and_target) => format!("{LOOPBACK}{port_and_target}"),
            None => format!("{LOOPBACK}{name_node}{target}"),
        };
        let operation = target.split(['?', '&']).find_map(|parameter| parameter.strip_prefix("op=")).unwrap().into();
        let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: ")).map(str::to_owned);
        let is_second_step = target.starts_with("/port/");
        Ok(Self {
            operation,
            body,
            is_second_step,
            authorization,
            method: method.parse().unwrap(),
            url,
            proxy: stream.local_addr()?,
        })
    }

    /// Lets HDFS carry it out.
    pub fn forward(self) -> Treatment {
        let Ok(response) = CLIENT.request(self.method, self.url).body(self.body).send() else {
            return Treatment::HangUp;
        };
        let mut head = format!("HTTP/1.1 {}\r\nconnection: close\r\n", response.status());
        if let Some(rest) = response.headers().get("location").and_then(|url| url.to_str().ok()?.strip_prefix(LOOPBACK))
        {
            head += &format!("location: http://{}/port/{rest}\r\n", self.proxy);
        }
        let body = response.bytes().unwrap_or_default();
        Treatment::Reply([format!("{head}content-length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat())
    }
}
