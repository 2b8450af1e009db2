//! A connection with one zlib stream in each direction, flushed after every write, as Flume's Avro RPC has it.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, ReadBuf};

use super::Stream;

pub struct Deflated {
    inner: BufReader<Stream>,
    inflater: Decompress,
    /// The inflater filled the last buffer, and may have more without further input.
    has_more: bool,
    /// `None` stores the bytes as they are. A compressor takes 300 KiB, too much for a server's few bytes of answers.
    deflater: Option<Compress>,
    output: Vec<u8>,
    written: usize,
}

impl Deflated {
    /// Of a zlib stream with the usual window.
    pub const FIRST_BYTE: u8 = 0x78;

    pub fn new(inner: Stream, level: u32) -> Self {
        let deflater = (level > 0).then(|| Compress::new(Compression::new(level), true));
        let output = if deflater.is_none() { vec![Self::FIRST_BYTE, 1] } else { Vec::new() };
        let (inner, inflater) = (BufReader::new(inner), Decompress::new(true));
        Self { inner, inflater, has_more: false, deflater, output, written: 0 }
    }

    fn deflate(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let Some(deflater) = &mut self.deflater else {
            for block in bytes.chunks(u16::MAX.into()) {
                let length = block.len() as u16;
                self.output.extend([&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), block].concat());
            }
            return Ok(());
        };
        loop {
            self.output.reserve(bytes.len() / 4 + 1024);
            let before = deflater.total_in();
            deflater.compress_vec(bytes, &mut self.output, FlushCompress::Sync)?;
            bytes = &bytes[(deflater.total_in() - before) as usize..];
            if bytes.is_empty() && self.output.len() < self.output.capacity() {
                return Ok(());
            }
        }
    }

    fn poll_output(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while self.written < self.output.len() {
            match ready!(Pin::new(&mut self.inner).poll_write(cx, &self.output[self.written..]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => self.written += written,
            }
        }
        self.output.clear();
        self.written = 0;
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Deflated {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let Self { inner, inflater, has_more, .. } = self.get_mut();
        let had_room = buffer.remaining();
        while buffer.remaining() > 0 {
            let is_empty_handed = buffer.remaining() == had_room;
            let input = match Pin::new(&mut *inner).poll_fill_buf(cx) {
                Poll::Ready(Ok(input)) if !input.is_empty() => input,
                _ if *has_more => &[],
                // What has been inflated goes first, and the next call meets the end again.
                _ if !is_empty_handed => break,
                other => return other.map_ok(drop),
            };
            let before = (inflater.total_in(), inflater.total_out());
            let status = inflater.decompress(input, buffer.initialize_unfilled(), FlushDecompress::None);
            Pin::new(&mut *inner).consume((inflater.total_in() - before.0) as usize);
            buffer.advance((inflater.total_out() - before.1) as usize);
            *has_more = buffer.remaining() == 0;
            match status {
                Ok(Status::StreamEnd) => break,
                Ok(_) => {}
                Err(_) => {
                    let cause = "its bytes are not a deflate stream; both ends must agree on compression and TLS";
                    return Poll::Ready(Err(io::Error::new(ErrorKind::InvalidData, cause)));
                }
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Deflated {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_output(cx))?;
        Poll::Ready(self.deflate(bytes).map(|()| bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_output(cx))?;
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_output(cx))?;
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn each_flushed_write_can_be_read_in_pieces_of_any_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for level in [0, 1, 6] {
            let (near, far) = tokio::io::duplex(100);
            let (mut near, mut far) = (Deflated::new(Box::new(near), level), Deflated::new(Box::new(far), 0));
            for length in [1, 70_000, 3, 200_000, 4096] {
                let sent: Vec<u8> = (0..length).map(|at| if at % 9000 < 4000 { rng.u8(..) } else { b'x' }).collect();
                let mut got = vec![0; length];
                let write = async { near.write_all(&sent).await.and(near.flush().await).unwrap() };
                let read = async {
                    for piece in got.chunks_mut(rng.usize(1..5000)) {
                        far.read_exact(piece).await.unwrap();
                    }
                };
                tokio::join!(write, read);
                assert!(sent == got, "level {level}, {length} bytes");
            }
        }
    }
}
