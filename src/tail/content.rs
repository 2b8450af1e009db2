//! An open file as the text that it holds, decompressed if it is an archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};

use super::identity::{Landmarks, Sample, Status, Tip};
use super::rotation;
use crate::event::Position;
use crate::records::{WINDOW_BYTES, Window};

/// Zeros that a network file system may be showing in place of data that has yet to arrive.
pub const SUSPECT_ZEROS: [u8; 4] = [0; 4];

/// An empty zstd frame.
const SMALLEST_ARCHIVE_BYTES: u64 = 9;
const INFLATE_BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Gzip,
    Zstd,
}

/// Clones share the descriptor.
#[derive(Clone, Debug)]
pub struct Content(pub Arc<File>);

/// What one pass over an archive found.
#[derive(Clone, Debug)]
pub struct Survey {
    pub landmarks: Landmarks,
    fingerprints: BTreeMap<u64, u64>,
}

impl Survey {
    pub fn has(&self, sample: Sample) -> bool {
        self.fingerprints.get(&sample.offset).is_some_and(|&found| found as u32 == sample.fingerprint)
    }
}

impl Content {
    /// Opens a regular file. It never blocks, as opening a named pipe would.
    pub fn open(path: &Path) -> io::Result<(Self, Status)> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let content = Self(Arc::new(rustix::fs::open(path, flags, Mode::empty())?.into()));
        let status = content.status()?;
        if status.is_regular { Ok((content, status)) } else { Err(not_regular()) }
    }

    pub fn status(&self) -> io::Result<Status> {
        self.0.metadata().map(Status::from)
    }

    /// The name that the kernel has for the file now.
    pub fn current_path(&self) -> Option<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", self.0.as_raw_fd())).ok()
    }

    /// One read of the raw file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        loop {
            match self.0.read_at(buffer, offset) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    /// Judged by the first bytes. A format that we cannot decompress is an error: it is not text.
    pub fn packing(&self) -> io::Result<Packing> {
        let mut magic = [0; 10];
        let read = self.read_at(&mut magic, 0)?;
        let format = match magic[..read] {
            [0x1F, 0x8B, ..] => return Ok(Packing::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => return Ok(Packing::Zstd),
            [b'B', b'Z', b'h', _, 0x31, 0x41, 0x59, 0x26, 0x53, 0x59] => "bzip2",
            [0xFD, b'7', b'z', b'X', b'Z', ..] => "xz",
            [0x04, 0x22, 0x4D, 0x18, ..] => "lz4",
            [b'P', b'K', 3, 4, ..] => "zip",
            _ => return Ok(Packing::Plain),
        };
        Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("it is compressed with {format}; only gzip and zstd are read"),
        ))
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.packing(), Ok(Packing::Plain))
    }

    /// Whether the file is named as an archive, and too short to show that it is one.
    pub fn is_archive_stub(path: &Path, status: Status) -> bool {
        status.stamp.length < SMALLEST_ARCHIVE_BYTES && rotation::without_archive_extension(path).is_some()
    }

    /// The text from its start.
    pub fn text(&self) -> io::Result<Box<dyn Read + Send>> {
        let raw = Raw { content: self.clone(), offset: 0 };
        let buffered = |raw| BufReader::with_capacity(INFLATE_BUFFER_BYTES, raw);
        Ok(match self.packing()? {
            Packing::Plain => Box::new(raw),
            Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(raw))),
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(raw))?),
        })
    }

    /// Up to `length` of the first bytes of the text.
    pub fn head(&self, length: u64) -> io::Result<Vec<u8>> {
        let mut head = Vec::with_capacity(WINDOW_BYTES);
        self.text()?.take(length.min(WINDOW_BYTES as u64)).read_to_end(&mut head)?;
        Ok(head)
    }

    /// The raw bytes before `offset`, or `None` if the file is shorter.
    pub fn window(&self, offset: u64) -> io::Result<Option<Window>> {
        let mut bytes = [0; WINDOW_BYTES];
        let bytes = &mut bytes[..offset.min(WINDOW_BYTES as u64) as usize];
        match self.0.read_exact_at(bytes, offset - bytes.len() as u64) {
            Ok(()) => Ok(Some(Window::after(bytes))),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Whether a plain file agrees with all `samples`.
    pub fn has(&self, samples: impl IntoIterator<Item = Sample>) -> io::Result<bool> {
        for sample in samples {
            if self.window(sample.offset)?.is_none_or(|window| window.fingerprint() as u32 != sample.fingerprint) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `known`, extended to `length` bytes of a plain file. Zeros count only up to `trusted`.
    pub fn landmarks(&self, known: &Landmarks, length: u64, trusted: u64) -> io::Result<Landmarks> {
        let sample = |offset| -> io::Result<Option<Tip>> {
            let is_firm = |window: &Window| offset <= trusted || find_suspect_zeros(window.bytes()).is_none();
            Ok(self.window(offset)?.filter(is_firm).map(|window| Tip { offset, fingerprint: window.fingerprint() }))
        };
        let mut landmarks = known.clone();
        for offset in Landmarks::offsets().skip(known.fixed.len()).take_while(|&offset| offset <= length) {
            let Some(found) = sample(offset)? else { break };
            landmarks.fixed.push(found.fingerprint as u32);
        }
        if length > known.tip.offset {
            landmarks.tip = sample(length)?.unwrap_or(known.tip);
        }
        Ok(landmarks)
    }

    /// Reads an archive through, and so fails on one that is unfinished or damaged. It takes
    /// fingerprints at `offsets` too. `go_on` is asked now and then, and may give up.
    pub fn survey(&self, offsets: &[u64], mut go_on: impl FnMut() -> bool) -> io::Result<Survey> {
        let mut stops: Vec<u64> = Landmarks::offsets().chain(offsets.iter().copied()).collect();
        stops.sort_unstable();
        let (mut text, mut window, mut offset) = (self.text()?, Window::default(), 0);
        let mut fingerprints = BTreeMap::new();
        'text: for stop in stops {
            while offset < stop {
                if !go_on() {
                    return Err(ErrorKind::Interrupted.into());
                }
                match skip(&mut text, stop - offset, &mut window)? {
                    0 => break 'text,
                    skipped => offset += skipped,
                }
            }
            fingerprints.insert(stop, window.fingerprint());
        }
        let fixed = Landmarks::offsets().map_while(|offset| Some(*fingerprints.get(&offset)? as u32)).collect();
        fingerprints.insert(offset, window.fingerprint());
        Ok(Survey {
            landmarks: Landmarks { fixed, tip: Tip { offset, fingerprint: window.fingerprint() } },
            fingerprints,
        })
    }
}

pub fn not_regular() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")
}

pub fn position(offset: u64, before: &Window) -> Position {
    Position { offset, fingerprint: before.fingerprint(), ..Position::default() }
}

pub fn find_suspect_zeros(bytes: &[u8]) -> Option<usize> {
    let first = memchr::memchr(0, bytes)?;
    memchr::memmem::find(&bytes[first..], &SUSPECT_ZEROS).map(|at| first + at)
}

/// Passes over some of the next `most` bytes, and returns how many; 0 at the end.
pub fn skip(text: &mut impl Read, most: u64, window: &mut Window) -> io::Result<u64> {
    let mut buffer = [0; 64 << 10];
    let read = text.take(most).read(&mut buffer)?;
    window.slide(&buffer[..read]);
    Ok(read as u64)
}

struct Raw {
    content: Content,
    offset: u64,
}

impl Read for Raw {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.content.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
