//! Streams a local file as a request body. The caller's thread reads, and the runtime's thread sends.

use std::collections::VecDeque;
use std::convert::Infallible;

use bytes::{Bytes, BytesMut};
use tokio::sync::mpsc;

use crate::hdfs::{Content, Error};

/// An upload holds about three of these: one queued here, and two in the connection.
const CHUNK_BYTES: u64 = 128 << 10;

pub struct Feeder<'a> {
    content: Content<'a>,
    chunks: mpsc::Sender<Bytes>,
    /// Oldest first. Kept for reuse, because first touching fresh memory costs more than filling it.
    sent: VecDeque<Bytes>,
}

impl<'a> Feeder<'a> {
    pub fn new(content: Content<'a>) -> (Self, reqwest::Body) {
        let (chunks, mut queue) = mpsc::channel(1);
        let stream = futures_util::stream::poll_fn(move |context| {
            queue.poll_recv(context).map(|chunk| chunk.map(Ok::<Bytes, Infallible>))
        });
        (Self { content, chunks, sent: VecDeque::new() }, reqwest::Body::wrap_stream(stream))
    }

    /// Hands the connection one more chunk. Never completes once all is sent or the connection has ended.
    pub async fn feed(&mut self) -> Result<(), Error> {
        let room = if self.content.range.is_empty() { None } else { self.chunks.reserve().await.ok() };
        let Some(room) = room else { return std::future::pending().await };

        let mut chunk = self.sent.pop_front_if(|chunk| chunk.is_unique()).map_or_else(BytesMut::new, BytesMut::from);
        chunk.resize(CHUNK_BYTES.min(self.content.length()) as usize, 0);
        self.content.take_into(&mut chunk)?;
        let chunk = chunk.freeze();
        self.sent.push_back(chunk.clone());
        room.send(chunk);
        Ok(())
    }
}
