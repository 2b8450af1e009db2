use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use memmap2::MmapMut;

use super::{Crew, File};

const PAGE: usize = 4096;
const STAGING_BYTES: usize = 2 << 20;
/// Below this, waiting for the device costs more than copying into the page cache.
const MIN_UNCACHED_BYTES: usize = 256 << 10;
/// After writes have stayed within so many bytes for so long, the memory that larger ones have touched is given back.
const TRICKLE: (usize, Duration) = (64 << 10, Duration::from_secs(3));

/// Memory in which appends are gathered. One serves any number of files, one at a time.
///
/// It is placed so that memory pages line up with the file's, which lets bulk data skip the page
/// cache: that saves most of the CPU that writing costs, and leaves the cache to the application.
#[derive(Default)]
pub struct Staging {
    /// Mapped, so that it begins with a page, and only the pages that are touched count.
    memory: Option<MmapMut>,
    last_bulk: Option<Instant>,
    target: Option<Target>,
    /// Full memory is written by another thread, while a second piece is filled.
    overlaps: bool,
    spare: Option<MmapMut>,
    under_way: Crew<(MmapMut, io::Result<()>)>,
}

struct Target {
    file: Arc<dyn File>,
    uncached: bool,
    /// Where in the file the staged bytes belong.
    offset: u64,
    staged: usize,
}

/// The end of a file that only grows.
pub struct Appender {
    file: Arc<dyn File>,
    length: u64,
    synced: u64,
    uncached: bool,
}

impl Appender {
    /// Appends after the first `length` bytes, which are durable. With `uncached`, what is written
    /// stays out of the page cache; choose that unless it will soon be read again.
    pub fn new(file: Arc<dyn File>, length: u64, uncached: bool) -> Self {
        Self { file, length, synced: length, uncached }
    }

    pub fn file(&self) -> &Arc<dyn File> {
        &self.file
    }

    /// The length with all that was appended, staged bytes included.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The bytes reach the file when `staging` is full, is flushed or turns to another file.
    /// After an error, drop this appender, clear `staging` and cut the file to its last commit.
    pub fn append(&mut self, mut bytes: &[u8], staging: &mut Staging) -> io::Result<()> {
        if !self.uncached && bytes.len() >= MIN_UNCACHED_BYTES {
            staging.flush()?;
            self.file.write_at(bytes, self.length)?;
            self.length += bytes.len() as u64;
            return Ok(());
        }
        while !bytes.is_empty() {
            let taken = staging.stage(self, bytes)?;
            self.length += taken as u64;
            bytes = &bytes[taken..];
        }
        Ok(())
    }

    /// Has the device start on what was appended and flushed. The syncs of many files then share the file system's.
    pub fn start_sync(&self) {
        self.file.evict(self.synced..self.length);
    }

    /// Makes all that was appended durable.
    pub fn sync(&mut self, staging: &mut Staging) -> io::Result<()> {
        if self.synced < self.length {
            staging.flush()?;
            self.file.sync()?;
            if self.uncached {
                let page_start = |offset| offset - offset % PAGE as u64;
                self.file.evict(page_start(self.synced)..page_start(self.length));
            }
            self.synced = self.length;
        }
        Ok(())
    }
}

impl Staging {
    /// For a writer that has real work to do between appends, which then goes on while the device is busy.
    pub fn overlapping() -> Self {
        let mut staging = Self::default();
        staging.overlaps = true;
        staging
    }

    /// Takes as much of `bytes` as fits, and says how much that was.
    fn stage(&mut self, appender: &Appender, bytes: &[u8]) -> io::Result<usize> {
        if self.target.as_ref().is_some_and(|target| !Arc::ptr_eq(&target.file, &appender.file)) {
            self.flush()?;
        }
        let memory = match &mut self.memory {
            Some(memory) => memory,
            none => none.insert(MmapMut::map_anon(STAGING_BYTES)?),
        };
        let target = self.target.get_or_insert_with(|| Target {
            file: appender.file.clone(),
            uncached: appender.uncached,
            offset: appender.length,
            staged: 0,
        });
        let room = &mut memory[target.place().end..];
        let taken = room.len().min(bytes.len());
        room[..taken].copy_from_slice(&bytes[..taken]);
        target.staged += taken;
        if taken == room.len() {
            if self.overlaps { self.write_behind()? } else { self.flush()? }
        }
        Ok(taken)
    }

    fn write_behind(&mut self) -> io::Result<()> {
        self.await_write()?;
        if let Some((target, full)) = self.target.take().zip(self.memory.take()) {
            (self.memory, self.last_bulk) = (self.spare.take(), Some(Instant::now()));
            self.under_way.start("write", move || {
                let written = target.write(&full);
                (full, written)
            })?;
        }
        Ok(())
    }

    fn await_write(&mut self) -> io::Result<()> {
        let Some((memory, written)) = self.under_way.oldest() else { return Ok(()) };
        self.spare = Some(memory);
        written
    }

    /// Writes out what is staged, so that other readers see it.
    pub fn flush(&mut self) -> io::Result<()> {
        self.await_write()?;
        let Some((target, memory)) = self.target.take().zip(self.memory.as_ref()) else { return Ok(()) };
        target.write(memory)?;
        if target.staged > TRICKLE.0 {
            self.last_bulk = Some(Instant::now());
        } else if self.last_bulk.is_some_and(|time| time.elapsed() > TRICKLE.1) {
            self.clear();
        }
        Ok(())
    }

    /// Forgets what is staged and frees the memory.
    pub fn clear(&mut self) {
        *self = if self.overlaps { Self::overlapping() } else { Self::default() };
    }
}

/// A write that is still under way must not land after the file has been cut.
impl Drop for Staging {
    fn drop(&mut self) {
        let _ = self.await_write();
    }
}

impl Target {
    /// Where the staged bytes are in the memory: as far into a page as they will be in the file.
    fn place(&self) -> Range<usize> {
        let start = (self.offset % PAGE as u64) as usize;
        start..start + self.staged
    }

    fn write(&self, memory: &[u8]) -> io::Result<()> {
        let (file, offset, bytes) = (&self.file, self.offset, &memory[self.place()]);
        if !self.uncached || bytes.len() < MIN_UNCACHED_BYTES {
            return file.write_at(bytes, offset);
        }
        let (head, rest) = bytes.split_at((offset.next_multiple_of(PAGE as u64) - offset) as usize);
        let (pages, tail) = rest.split_at(rest.len() - rest.len() % PAGE);
        let pages_offset = offset + head.len() as u64;
        if !head.is_empty() {
            file.write_at(head, offset)?;
        }
        file.write_uncached(pages, pages_offset)?;
        if !tail.is_empty() {
            file.write_at(tail, pages_offset + pages.len() as u64)?;
        }
        Ok(())
    }
}
