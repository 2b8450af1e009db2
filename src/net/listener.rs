//! Runs a listener: accepts its connections, unwraps their layers and ends them.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use futures_util::future::{join, join_all};
use socket2::{Socket, Type};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::inbox::Inbox;
use super::pace::{SAFE_UDP_BUFFER_BYTES, pause_in_steady_traffic};
use super::ports::{BACKLOG, bind, describe, explain};
use super::{Connection, Deflated, ListenOptions, REFUSED, Site, Stream, datagrams, within};
use crate::disk::reserve_descriptors;
use crate::event::{Batch, Commons, Headers};
use crate::flow::{Context, Outlet, Source, Stop};
use crate::telemetry::Gauge;
use crate::units::Period;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(30);
const ACCEPTING: &str = "accepting connections";

/// What one kind of source makes of its clients' bytes.
pub trait Protocol: Send + 'static {
    const MANNER: Manner;
    /// Whether a client may put its whole connection into one zlib stream.
    const MAY_DEFLATE: bool = false;

    /// Serves one client to the end. An error says why it was refused.
    fn converse(&self, connection: Connection) -> impl Future<Output = anyhow::Result<()>>;

    /// How long a client waits for a full channel before it is told to try again. With `None` it is only slowed.
    fn busy_timeout(&self) -> Option<Duration> {
        None
    }

    /// The events in these datagrams, each with the client's `headers`.
    fn unpack(&self, _datagrams: &[&[u8]], _headers: &Headers) -> Vec<Batch> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// Clients write and forget, so a connection is closed late and read to its end.
    Lines,
    /// Clients send again what was not acknowledged.
    Requests,
}

/// A source whose ports are open.
pub struct Listener<P>(Option<Opened<P>>);

struct Opened<P> {
    options: ListenOptions,
    sockets: Vec<(Type, Socket)>,
    tls: Option<TlsAcceptor>,
    protocol: P,
    context: Context,
}

/// What every connection's task needs.
struct Host<P> {
    site: Rc<Site>,
    tls: Option<TlsAcceptor>,
    protocol: P,
    places: Arc<Semaphore>,
    max_connections: u32,
}

impl<P: Protocol> Listener<P> {
    pub fn open(options: &ListenOptions, protocol: P, context: Context) -> anyhow::Result<Box<dyn Source>> {
        ensure!(context.once.is_none(), "--once reads its sources to their ends, and a listener has none");
        let (tls, mut sockets) = (options.tls.acceptor()?, Vec::new());
        for (kind, address) in options.endpoints()? {
            let socket = bind(kind, address).map_err(|error| explain(&error, &describe(kind, address)))?;
            let place = describe(kind, socket.local_addr()?.as_socket().unwrap_or(address));
            tracing::info!("{}: listening on {place}{}", context.meter, if tls.is_some() { " with TLS" } else { "" });
            sockets.push((kind, socket));
        }
        let mut options = options.clone();
        if sockets.iter().any(|(kind, _)| *kind == Type::STREAM) {
            options.address.max_connections = allow_connections(options.address.max_connections, &context);
        }
        Ok(Box::new(Self(Some(Opened { options, sockets, tls, protocol, context }))))
    }
}

/// The connections of all listeners in this process.
static CLIENTS: LazyLock<Commons> = LazyLock::new(Commons::default);

/// Clients must not take the descriptors that the sinks need to deliver their lines.
fn room_for_clients(wanted: usize) -> usize {
    (3 * reserve_descriptors(wanted)).min(wanted)
}

fn allow_connections(wanted: u32, Context { meter, .. }: &Context) -> u32 {
    let allowed = room_for_clients(wanted as usize) as u32;
    if allowed < wanted {
        tracing::warn!(
            "{meter}: max_connections is cut from {wanted} to {allowed}, three quarters of the limit on open \
             files; raise that with `ulimit -n` or LimitNOFILE"
        );
    }
    allowed
}

impl<P: Protocol> Source for Listener<P> {
    fn run(&mut self, outlet: &mut Outlet, _stop: &Stop) -> anyhow::Result<()> {
        /// Ends the pump however the sockets' thread ends.
        struct Closer(Arc<Inbox>);
        impl Drop for Closer {
            fn drop(&mut self) {
                self.0.close();
            }
        }
        let opened = self.0.take().context("it has run already")?;
        let inbox = Arc::new(Inbox::default());
        let closer = Closer(inbox.clone());
        let sockets = std::thread::Builder::new().name(format!("{} io", opened.context.name)).spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            if opened.can_pause() {
                pause_in_steady_traffic(&mut runtime, closer.0.clone());
            }
            let runtime = runtime.enable_io().enable_time().build()?;
            let outcome = tokio::task::LocalSet::new().block_on(&runtime, opened.serve(closer.0.clone()));
            // A name lookup may still hang.
            runtime.shutdown_background();
            outcome
        })?;
        inbox.pump(outlet);
        Ok(sockets.join().map_err(|_| anyhow!("its network thread panicked"))??)
    }
}

impl<P: Protocol> Opened<P> {
    fn can_pause(&self) -> bool {
        let is_roomy = |socket: &Socket| socket.recv_buffer_size().is_ok_and(|bytes| bytes >= SAFE_UDP_BUFFER_BYTES);
        P::MANNER == Manner::Lines
            && self.sockets.iter().all(|(kind, socket)| *kind == Type::STREAM || is_roomy(socket))
    }

    async fn serve(self, inbox: Arc<Inbox>) -> io::Result<()> {
        let Self { options: ListenOptions { address, clients, .. }, sockets, tls, protocol, context } = self;
        let usual_idle = Period::seconds(if P::MANNER == Manner::Lines { 24 * 3600 } else { 600 });
        let idle = address.idle_timeout.unwrap_or(usual_idle).enabled();
        let site = Rc::new(Site::new(context, idle, protocol.busy_timeout(), clients, inbox));
        let (max_connections, places) = (address.max_connections, Semaphore::new(address.max_connections as usize));
        let host = Rc::new(Host { site, tls, protocol, places: Arc::new(places), max_connections });

        host.count_connections();

        let (mut accepting, mut receiving) = (Vec::new(), Vec::new());
        for (kind, socket) in sockets {
            let port = socket.local_addr()?.as_socket().map_or(0, |address| address.port());
            if kind == Type::STREAM {
                accepting.push(host.accept(TcpListener::from_std(socket.into())?, port));
            } else {
                receiving.push(datagrams::receive(
                    UdpSocket::from_std(socket.into())?,
                    port,
                    &host.site,
                    &host.protocol,
                ));
            }
        }
        join(join_all(accepting), join_all(receiving)).await;
        // Each connection ends by itself soon after the stop.
        let _all_places = host.places.acquire_many(max_connections).await;
        Ok(())
    }
}

impl<P: Protocol> Host<P> {
    async fn accept(self: &Rc<Self>, listener: TcpListener, port: u16) {
        let Site { meter, stop, .. } = &*self.site;
        loop {
            let accepted = tokio::select! {
                biased;
                () = stop.requested() => break,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((stream, client)) => {
                    meter.recover(ACCEPTING);
                    self.welcome(stream, client, port);
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    meter.fail(ACCEPTING, error);
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        // Those who wait to be accepted may have written their lines already.
        let Ok(listener) = listener.into_std() else { return };
        for (stream, client) in std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize) {
            if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)) {
                self.welcome(stream, client, port);
            }
        }
    }

    fn welcome(self: &Rc<Self>, stream: TcpStream, client: SocketAddr, port: u16) {
        let (host, place) = (self.clone(), self.places.clone().try_acquire_owned());
        self.count_connections();
        let mut claim = CLIENTS.claim();
        let clients = claim.parts();
        let has_room = room_for_clients(clients) == clients;
        claim.set_in_use(place.is_ok() && has_room);
        tokio::task::spawn_local(async move {
            let outcome = match &place {
                Ok(_) if !has_room => Err(anyhow!(
                    "the clients of all listeners have three quarters of the limit on open files; raise that with \
                     `ulimit -n` or LimitNOFILE"
                )),
                Ok(_) => host.serve(stream, client, port).await,
                Err(_) => Err(anyhow!("{} are open already, which is max_connections", host.max_connections)),
            };
            if let Err(cause) = outcome {
                host.site.meter.report(REFUSED, 1, format_args!("closed the connection of {client}: {cause:#}"));
            }
            drop((place, claim));
            host.count_connections();
        });
    }

    fn count_connections(&self) {
        self.site
            .meter
            .set(Gauge::Connections, u64::from(self.max_connections) - self.places.available_permits() as u64);
    }

    async fn serve(&self, stream: TcpStream, client: SocketAddr, port: u16) -> anyhow::Result<()> {
        let opening = async {
            let headers = self.site.clients.admit(client, port).await.context("client_rules deny it")?;
            anyhow::Ok(self.unwrap_layers(Box::new(stream)).await?.map(|stream| (stream, headers)))
        };
        let opened = tokio::select! {
            biased;
            // Boxed, so that an open connection does not keep the room that its handshake took.
            opened = Box::pin(opening) => opened?,
            () = self.site.stopped_for(Duration::from_millis(200)) => None,
        };
        let Some((stream, headers)) = opened else { return Ok(()) };
        self.protocol.converse(Connection::new(stream, client, headers, self.site.clone(), P::MANNER)).await
    }

    /// Flume 1.9 compresses inside TLS, and later releases around it. `None` if the client left without a word.
    async fn unwrap_layers(&self, stream: Stream) -> anyhow::Result<Option<Stream>> {
        let (stream, tls) = match (self.inflate(stream).await, &self.tls) {
            (Some(stream), Some(tls)) => (stream, tls),
            (stream, _) => return Ok(stream),
        };
        match timeout(HANDSHAKE_LIMIT, tls.accept(stream)).await.context("it did not finish the TLS handshake")? {
            Ok(stream) => Ok(self.inflate(Box::new(stream)).await),
            // As a load balancer's health check does.
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => Ok(None),
            Err(error) => Err(anyhow!("this port speaks TLS, and the handshake failed: {error}")),
        }
    }

    async fn inflate(&self, stream: Stream) -> Option<Stream> {
        if !P::MAY_DEFLATE {
            return Some(stream);
        }
        let mut stream = BufReader::with_capacity(1, stream);
        let first = *within(self.site.idle_timeout, stream.fill_buf()).await?.ok()?.first()?;
        let stream: Stream = Box::new(stream);
        Some(if first == Deflated::FIRST_BYTE { Box::new(Deflated::new(stream, 0)) } else { stream })
    }
}
