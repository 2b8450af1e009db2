//! `/metrics` and `/healthz`.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::connections::{Connections, TIME_LIMIT};
use super::metrics;
use super::monitor::Monitor;

const MAX_REQUEST_BYTES: usize = 16 << 10;
const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn listen(address: &str) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

pub async fn serve(listener: TcpListener, monitor: Arc<Monitor>) {
    let mut connections = Connections::default();
    loop {
        let accepted = listener.accept().await;
        connections.admit(accepted.map(|(stream, _)| converse(stream, monitor.clone()))).await;
    }
}

async fn converse(stream: TcpStream, monitor: Arc<Monitor>) {
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(respond(request.method(), request.uri().path(), &monitor)))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_BYTES);
    // A client that has left or stalled is owed nothing more.
    let _ = timeout(TIME_LIMIT, http.serve_connection(TokioIo::new(stream), service)).await;
}

fn respond(method: &Method, path: &str, monitor: &Monitor) -> Response<String> {
    let (status, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => (StatusCode::METHOD_NOT_ALLOWED, String::new()),
        "/metrics" => (StatusCode::OK, metrics::render(&monitor.status(false))),
        "/healthz" => health(monitor),
        _ => (StatusCode::NOT_FOUND, "there are /metrics and /healthz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(TEXT));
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
