use std::fmt;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::batch::{Flaw, HEADER_BYTES, Header, MAGIC_POSITION};
use super::index::{self, OffsetEntry};
use super::segment::{LOG, Segment};
use super::window::Window;
use crate::disk::{Disk, PRIVATE_FILE};

const SEARCH_STEP_BYTES: usize = 256 << 10;

/// Bytes of a segment that are not good batches.
#[derive(Clone, Debug)]
pub struct Damage {
    pub segment: Segment,
    pub bytes: Range<u64>,
    pub flaw: Flaw,
}

impl Damage {
    /// Copies the bytes to a file that nothing deletes, and returns its path.
    pub fn set_aside(&self, disk: &(dyn Disk + 'static)) -> io::Result<PathBuf> {
        let Range { start, end } = self.bytes;
        let path = self.segment.dir.join(format!("shipper-damaged-{:020}-{start}-{end}", self.segment.base));
        let mut window = Window::new(disk.open_read(&self.segment.path(LOG))?)?;
        disk.discard(&path)?;
        let copy = disk.create(&path, PRIVATE_FILE)?;
        window.copy(start..end, &*copy, 0)?;
        copy.sync()?;
        disk.sync_dir(&self.segment.dir)?;
        Ok(path)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.bytes;
        write!(f, "{} at position {start}: {} ({} bytes)", self.segment.path(LOG).display(), self.flaw, end - start)
    }
}

pub enum Found {
    Batch(Header),
    /// Damage, and the offset of the good batch that follows it.
    Damage(Damage, u64),
    /// No good batch is left, though there may be other bytes. Scanning goes on if the file grows.
    End(Option<Damage>),
}

/// Walks the good batches of one segment, and finds its way past damage.
pub struct Scanner {
    disk: Arc<dyn Disk>,
    segment: Segment,
    window: Window,
    /// A finished rewrite overlaps the segments that it is about to replace.
    may_overlap: bool,
    position: u64,
    next_offset: u64,
    /// Bounds the checksums tried in the search for good batches, whatever the file holds.
    search_budget: u64,
}

impl Scanner {
    /// `None` if the segment is gone.
    pub fn open(disk: &Arc<dyn Disk>, segment: &Segment) -> io::Result<Option<Self>> {
        let Some((file, kind)) = segment.open_records(&**disk)? else { return Ok(None) };
        let window = Window::new(file)?;
        Ok(Some(Self {
            disk: disk.clone(),
            segment: segment.clone(),
            may_overlap: kind != LOG,
            position: 0,
            next_offset: segment.base,
            search_budget: 4 * window.length().max(16 << 20),
            window,
        }))
    }

    /// For the one who alone may delete segments.
    pub fn open_existing(disk: &Arc<dyn Disk>, segment: &Segment) -> io::Result<Self> {
        Self::open(disk, segment)?.ok_or_else(|| segment.gone())
    }

    pub fn segment(&self) -> &Segment {
        &self.segment
    }

    pub fn window(&mut self) -> &mut Window {
        &mut self.window
    }

    /// Where the next batch starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The offset after the last good batch.
    pub fn next_offset(&self) -> u64 {
        self.next_offset
    }

    /// Jumps to an indexed batch at or before `offset`. A wrong index only makes the way longer.
    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        let entry = index::search(&*self.disk, &self.segment, |entry: &OffsetEntry| entry.offset <= offset)?;
        entry.map_or(Ok(()), |entry| self.jump(entry))
    }

    /// Goes to the batch that `entry` names, if it is really there.
    pub fn jump(&mut self, entry: OffsetEntry) -> io::Result<()> {
        if let Ok(header) = self.window.checked_header(entry.position)?
            && header.last_offset() == entry.offset
        {
            (self.position, self.next_offset) = (entry.position, header.base_offset);
        }
        Ok(())
    }

    pub fn scan(&mut self) -> io::Result<Found> {
        if self.position >= self.window.length() {
            return Ok(Found::End(None));
        }
        let flaw = match self.good_header(self.position)? {
            Ok(header) => {
                (self.position, self.next_offset) = (self.position + header.size as u64, header.next_offset());
                return Ok(Found::Batch(header));
            }
            Err(flaw) => flaw,
        };
        let damage = Damage { segment: self.segment.clone(), bytes: self.position..self.window.length(), flaw };
        let Some((position, header)) = self.find_good_batch()? else { return Ok(Found::End(Some(damage))) };
        let start = std::mem::replace(&mut self.position, position);
        Ok(Found::Damage(Damage { bytes: start..position, ..damage }, header.base_offset))
    }

    /// The bytes of the batch that was just found.
    pub fn bytes(&mut self, header: &Header) -> io::Result<&[u8]> {
        self.window.batch(self.position - header.size as u64, header)
    }

    /// The batch that was just found, as damage: its CRC is right, but its records are not.
    pub fn blame(&self, header: &Header, flaw: Flaw) -> Damage {
        Damage { segment: self.segment.clone(), bytes: self.position - header.size as u64..self.position, flaw }
    }

    /// Steps back before the batch that was just found.
    pub fn unread(&mut self, header: &Header) {
        (self.position, self.next_offset) = (self.position - header.size as u64, header.base_offset);
    }

    fn good_header(&mut self, position: u64) -> io::Result<Result<Header, Flaw>> {
        Ok(match self.window.checked_header(position)? {
            Ok(header) if !self.is_in_range(&header) || self.overshoots(position, &header)? => Err(Flaw::Offsets),
            header => header,
        })
    }

    fn is_in_range(&self, header: &Header) -> bool {
        header.base_offset >= self.next_offset && header.last_offset() - self.segment.base <= i32::MAX as u64
    }

    /// The CRC leaves out the base offset. A gap is normal after compaction, but not if what follows
    /// the batch starts just where it would without the gap.
    fn overshoots(&mut self, position: u64, header: &Header) -> io::Result<bool> {
        if header.base_offset == self.next_offset {
            return Ok(false);
        }
        let without_gap = self.next_offset + u64::from(header.last_offset_delta) + 1;
        match self.window.header(position + header.size as u64)? {
            Ok(following) => Ok(following.base_offset == without_gap),
            Err(_) => {
                Ok(!self.may_overlap && self.disk.length(&self.segment.sibling(without_gap).path(LOG))?.is_some())
            }
        }
    }

    fn find_good_batch(&mut self) -> io::Result<Option<(u64, Header)>> {
        // The damaged batch's own length comes first: a record's value may look like a batch.
        if let Ok(damaged) = self.window.header(self.position)?
            && let following = self.position + damaged.size as u64
            && let Ok(header) = self.good_header(following)?
            && header.base_offset == self.next_offset + u64::from(damaged.last_offset_delta) + 1
        {
            return Ok(Some((following, header)));
        }
        for start in (self.position + 1..self.window.length()).step_by(SEARCH_STEP_BYTES) {
            let bytes = self.window.read(start, SEARCH_STEP_BYTES + HEADER_BYTES)?;
            let candidates: Vec<_> = memchr::memchr2_iter(1, 2, bytes.get(MAGIC_POSITION..).unwrap_or_default())
                .take_while(|&at| at < SEARCH_STEP_BYTES)
                .filter_map(|at| Some((start + at as u64, Header::parse(&bytes[at..]).ok()?)))
                .collect();
            for (position, header) in candidates {
                let size = header.size as u64;
                if self.is_in_range(&header) && position + size <= self.window.length() && size <= self.search_budget {
                    if self.good_header(position)?.is_ok() {
                        return Ok(Some((position, header)));
                    }
                    self.search_budget -= size;
                }
            }
        }
        Ok(None)
    }
}
