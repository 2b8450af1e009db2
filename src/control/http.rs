//! `/metrics` and `/healthz`, and the pages of Flume's monitoring.

use std::convert::Infallible;
use std::io;
use std::net::ToSocketAddrs;
use std::sync::Arc;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::connections::{Connections, TIME_LIMIT};
use super::monitor::Monitor;
use super::{flume_json, metrics};

const MAX_REQUEST_BYTES: usize = 16 << 10;
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const JSON: &str = "application/json;charset=utf-8";
const HTML: &str = "text/html;charset=utf-8";

/// The status, the content type and the body for a path.
type Site = fn(&str, &Monitor) -> (StatusCode, &'static str, String);

pub fn listen(address: impl ToSocketAddrs) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

pub async fn serve(listener: TcpListener, monitor: Arc<Monitor>, site: Site) {
    let mut connections = Connections::default();
    loop {
        let accepted = listener.accept().await;
        connections.admit(accepted.map(|(stream, _)| converse(stream, monitor.clone(), site))).await;
    }
}

async fn converse(stream: TcpStream, monitor: Arc<Monitor>, site: Site) {
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(respond(request.method(), request.uri().path(), &monitor, site)))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    // A client that has left or stalled is owed nothing more.
    let _ = timeout(TIME_LIMIT, http.serve_connection(TokioIo::new(stream), service)).await;
}

pub fn prometheus(path: &str, monitor: &Monitor) -> (StatusCode, &'static str, String) {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, metrics::render(&monitor.status(false))),
        "/healthz" => health(monitor),
        _ => (StatusCode::NOT_FOUND, "there are /metrics and /healthz\n".into()),
    };
    (status, TEXT, body)
}

pub fn flume(path: &str, monitor: &Monitor) -> (StatusCode, &'static str, String) {
    match path {
        "/metrics" => (StatusCode::OK, JSON, flume_json::render(&monitor.status(false), monitor.started_ms)),
        "/" => (StatusCode::OK, HTML, "The metrics are at <a href=\"./metrics\">/metrics</a>.\n".into()),
        _ => (StatusCode::NOT_FOUND, TEXT, "there is /metrics\n".into()),
    }
}

fn respond(method: &Method, path: &str, monitor: &Monitor, site: Site) -> Response<String> {
    let (status, content_type, body) = match *method {
        Method::GET | Method::HEAD => site(path, monitor),
        _ => (StatusCode::METHOD_NOT_ALLOWED, TEXT, String::new()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
    response
}

/// Anyone who can reach the port may ask, so the causes, which name paths and servers, are left to `status`.
fn health(monitor: &Monitor) -> (StatusCode, String) {
    let status = monitor.status(false);
    if status.delivering {
        return (StatusCode::OK, "delivering\n".into());
    }
    let faults = status.components.iter().flat_map(|component| {
        component.faults.iter().map(move |fault| format!("{component}: {} is held up\n", fault.subject))
    });
    (StatusCode::SERVICE_UNAVAILABLE, format!("not delivering\n{}", faults.collect::<String>()))
}
