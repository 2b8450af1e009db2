//! How Avro's Netty transport frames a call or a reply: a serial number, a count of buffers, and each buffer's length
//! and bytes. All numbers have 32 bits and are big-endian.

use crate::units::Size;

/// Java's clients make a buffer of each body of some size.
const MAX_BUFFERS: u32 = 1 << 22;
const HEAD_BYTES: usize = 12;

#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    pub serial: u32,
    /// Its buffers, joined.
    pub payload: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("its bytes are not Avro RPC; both ends must agree on TLS and compression")]
    Foreign,
    #[error("it sent a frame of more than max_request_bytes ({0})")]
    TooLarge(Size),
}

/// The start of a frame with one buffer. The payload is appended, and then [`seal`] completes it.
pub fn begin() -> Vec<u8> {
    vec![0; HEAD_BYTES]
}

pub fn seal(frame: &mut [u8], serial: u32) {
    let length = (frame.len() - HEAD_BYTES) as u32;
    frame[..HEAD_BYTES].copy_from_slice([serial, 1, length].map(u32::to_be_bytes).as_flattened());
}

/// Finds the frames in a stream. It allocates for the bytes that have come, never for those that are announced.
pub struct Unframer {
    max_bytes: Size,
    next: Next,
    number: Vec<u8>,
    buffers_left: u32,
    frame: Frame,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Serial,
    Count,
    Length,
    Bytes(usize),
}

impl Unframer {
    pub fn new(max_bytes: Size) -> Self {
        let frame = Frame { serial: 0, payload: Vec::new() };
        Self { max_bytes, next: Next::Serial, number: Vec::new(), buffers_left: 0, frame }
    }

    pub fn held_bytes(&self) -> usize {
        self.frame.payload.len()
    }

    pub fn feed(&mut self, mut input: &[u8], frames: &mut impl Extend<Frame>) -> Result<(), Refusal> {
        while !input.is_empty() {
            let (target, wanted) = match self.next {
                Next::Bytes(left) => (&mut self.frame.payload, left),
                _ => {
                    let wanted = 4 - self.number.len();
                    (&mut self.number, wanted)
                }
            };
            let (taken, rest) = input.split_at(wanted.min(input.len()));
            target.extend_from_slice(taken);
            input = rest;
            if let Next::Bytes(left) = &mut self.next {
                *left -= taken.len();
            } else if let Ok(number) = self.number[..].try_into().map(u32::from_be_bytes) {
                self.number.clear();
                self.next = self.after(number)?;
            }
            if self.next == Next::Bytes(0) && self.buffers_left > 0 {
                self.next = Next::Length;
            } else if self.next == Next::Bytes(0) {
                frames.extend([Frame { serial: self.frame.serial, payload: std::mem::take(&mut self.frame.payload) }]);
                self.next = Next::Serial;
            }
        }
        Ok(())
    }

    fn after(&mut self, number: u32) -> Result<Next, Refusal> {
        match self.next {
            Next::Serial => {
                self.frame.serial = number;
                Ok(Next::Count)
            }
            Next::Count if (1..=MAX_BUFFERS).contains(&number) => {
                self.buffers_left = number;
                Ok(Next::Length)
            }
            Next::Count => Err(Refusal::Foreign),
            _ if self.held_bytes() as u64 + u64::from(number) > self.max_bytes.0 => {
                Err(Refusal::TooLarge(self.max_bytes))
            }
            _ => {
                self.buffers_left -= 1;
                Ok(Next::Bytes(number as usize))
            }
        }
    }
}
