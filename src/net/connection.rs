//! One client's connection, as a protocol sees it.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use super::site::{READ_BYTES, Site};
use super::{Holding, Manner, Stream};
use crate::event::Headers;
use crate::telemetry::Incident;

/// How long a client may leave its answers unread.
const WRITE_LIMIT: Duration = Duration::from_secs(10);
/// A connection that we close is read on until it has been silent for `QUIET`. We wait for a trickle only for `LINGER`,
/// and a second longer for each `BACKLOG_BYTES` that come. `DRAIN_BYTES` is more than the buffers at both ends hold.
const BACKLOG_BYTES: usize = 64 << 10;
const QUIET: Duration = Duration::from_millis(200);
const LINGER: Duration = Duration::from_secs(1);
const DRAIN_BYTES: usize = 32 << 20;
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

const CUT_OFF: Incident = Incident::warning("connections_cut_off");

pub struct Connection {
    pub stream: Stream,
    pub client: SocketAddr,
    /// For every event that comes over it.
    pub headers: Headers,
    pub site: Rc<Site>,
    manner: Manner,
    holding: Holding,
    /// Since when we have been closing it, and what has been read in that time.
    closing: Option<(Instant, usize)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Input {
    Bytes,
    Silence,
    /// The client has closed the connection or been idle too long, or the source stops.
    End,
}

impl Connection {
    pub(super) fn new(stream: Stream, client: SocketAddr, headers: Headers, site: Rc<Site>, manner: Manner) -> Self {
        Self { stream, client, headers, holding: Holding::new(site.clone()), site, manner, closing: None }
    }

    /// Passes the next bytes to `consume`, once there is room for them. `held` is the size of the caller's unfinished
    /// message. [`Input::Silence`] comes only with a `patience`.
    pub async fn read(
        &mut self,
        held: usize,
        patience: Option<Duration>,
        mut consume: impl FnMut(&[u8]),
    ) -> io::Result<Input> {
        // One busy client must not keep the thread to itself.
        tokio::task::yield_now().await;
        self.holding.set(held);
        if self.closing.is_none() {
            let Self { stream, site, holding, .. } = self;
            let read = |cx: &mut Context, most: usize| poll_read(stream, site, cx, most, &mut consume);
            tokio::select! {
                biased;
                () = site.stop.requested() => {}
                outcome = holding.read(patience.or(site.idle_timeout), read) => match outcome?.transpose()? {
                    Some(0) => return Ok(Input::End),
                    Some(_) => return Ok(Input::Bytes),
                    None if patience.is_some() => return Ok(Input::Silence),
                    None => {}
                },
            }
        }
        match self.manner {
            Manner::Lines => self.drain(consume).await,
            Manner::Requests => Ok(Input::End),
        }
    }

    /// A sender of lines takes what it has written as delivered. So we close our half, which tells a careful one to
    /// connect anew, and still read what is on its way, also past a full channel.
    async fn drain(&mut self, mut consume: impl FnMut(&[u8])) -> io::Result<Input> {
        if self.closing.is_none() {
            let _ = timeout(QUIET, self.stream.shutdown()).await;
        }
        let Self { stream, site, closing, client, .. } = self;
        let (since, drained) = closing.get_or_insert_with(|| (Instant::now(), 0));
        let time_to_stop = site.stop.deadline().map(|end| end.saturating_duration_since(*since) / 2);
        let limit = time_to_stop.unwrap_or(DRAIN_LIMIT).min(DRAIN_LIMIT);
        let is_patient = *drained == 0 || since.elapsed() < LINGER * (1 + *drained / BACKLOG_BYTES) as u32;
        let quiet = if is_patient { QUIET.min(limit) } else { Duration::ZERO };
        match timeout(quiet, poll_fn(|cx| poll_read(stream, site, cx, READ_BYTES, &mut consume)))
            .await
            .ok()
            .transpose()?
        {
            Some(0) => return Ok(Input::End),
            None if is_patient => return Ok(Input::End),
            Some(read) if *drained < DRAIN_BYTES && since.elapsed() < limit && site.inbox.can_overrun() => {
                *drained += read;
                return Ok(Input::Bytes);
            }
            _ => {}
        }
        site.meter.report(CUT_OFF, 1, format_args!("{client} was still sending when its connection was closed"));
        Ok(Input::End)
    }

    /// Whether our half is closed, so that nothing more can be acknowledged.
    pub fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Self { stream, site, .. } = self;
        let unread = || io::Error::new(ErrorKind::TimedOut, "it does not read its answers");
        tokio::select! {
            biased;
            written = async { stream.write_all(bytes).await.and(stream.flush().await) } => written,
            () = tokio::time::sleep(WRITE_LIMIT) => Err(unread()),
            () = site.stopped_for(LINGER) => Err(unread()),
        }
    }

    /// Closing with input unread resets the connection, and the client might then never see why it was refused.
    pub async fn close_gently(mut self) {
        let discard = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        tokio::select! {
            _ = timeout(WRITE_LIMIT, discard) => {}
            () = self.site.stopped_for(QUIET) => {}
        }
    }
}

fn poll_read(
    stream: &mut Stream,
    site: &Site,
    cx: &mut Context,
    most: usize,
    consume: &mut impl FnMut(&[u8]),
) -> Poll<io::Result<usize>> {
    let mut scratch = site.scratch.borrow_mut();
    let mut buffer = ReadBuf::new(&mut scratch[..most]);
    match ready!(Pin::new(stream).poll_read(cx, &mut buffer)) {
        // Clients go away in all these ways, and each protocol knows whether it was in mid-message.
        Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {}
        outcome => outcome?,
    }
    if !buffer.filled().is_empty() {
        consume(buffer.filled());
    }
    Poll::Ready(Ok(buffer.filled().len()))
}
