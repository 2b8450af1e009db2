use std::fmt;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::batch::{Flaw, Header};
use super::scanner::{Damage, Found, Scanner};
use super::segment::Segment;
use crate::disk::Disk;

/// Offsets that a reader had to pass over.
#[derive(Clone, Debug)]
pub struct Gap {
    pub offsets: Range<u64>,
    pub cause: Cause,
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// They lie below the start of the log.
    Deleted,
    /// They are not in a log that should have no gaps.
    Missing,
    Damaged(Damage),
}

impl Gap {
    pub fn records(&self) -> u64 {
        self.offsets.end - self.offsets.start
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offsets {} to {} ", self.offsets.start, self.offsets.end - 1)?;
        match &self.cause {
            Cause::Deleted => write!(f, "were deleted before they were read"),
            Cause::Missing => write!(f, "are missing, because a file was damaged or removed"),
            Cause::Damaged(damage) => write!(f, "are damaged: {damage}"),
        }
    }
}

pub enum Step {
    /// Its first records may lie before the offset that was asked for.
    Batch(Header),
    Gap(Gap),
    /// Nothing more for now.
    End,
}

/// Walks the batches of a partition from an offset, while others append, delete and compact.
pub struct Cursor {
    disk: Arc<dyn Disk>,
    dir: Arc<Path>,
    offset: u64,
    /// The committed end. Without one, as in a broker's folder, every whole batch counts.
    end: Option<u64>,
    scanner: Option<Scanner>,
    /// The base of the segment after the scanner's, if a listing has shown one.
    following: Option<u64>,
}

impl Cursor {
    pub fn new(disk: Arc<dyn Disk>, dir: Arc<Path>, offset: u64, end: Option<u64>) -> Self {
        Self { disk, dir, offset, end, scanner: None, following: None }
    }

    /// Another cursor at the same offset.
    pub fn fork(&self) -> Self {
        Self::new(self.disk.clone(), self.dir.clone(), self.offset, self.end)
    }

    /// All below this has been passed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn seek(&mut self, offset: u64) {
        (self.offset, self.scanner) = (offset, None);
    }

    pub fn set_end(&mut self, end: Option<u64>) -> io::Result<()> {
        // What was read ahead of the old end may have been rolled back since.
        if let Some(scanner) = self.scanner.as_mut().filter(|_| self.end != end) {
            scanner.window().refresh()?;
        }
        self.end = end;
        Ok(())
    }

    /// The scanner that has just found a batch.
    pub fn scanner(&mut self) -> &mut Scanner {
        self.scanner.as_mut().expect("a batch has just been found")
    }

    /// Steps back to `offset`, which is not beyond the batch that was just found.
    pub fn unread(&mut self, header: &Header, offset: u64) {
        self.scanner().unread(header);
        self.offset = offset;
    }

    pub fn step(&mut self) -> io::Result<Step> {
        let end = self.end.unwrap_or(u64::MAX);
        let (mut has_listed, mut must_list) = (false, false);
        while self.offset < end {
            let Some(scanner) = &mut self.scanner else {
                has_listed = must_list || !self.open_exact()?;
                if has_listed && let Some(step) = self.open_listed()? {
                    return Ok(step);
                }
                continue;
            };
            let expected = scanner.next_offset();
            let (damage, resume_at) = match scanner.scan()? {
                Found::Batch(header) if header.next_offset() <= self.offset => continue,
                Found::Batch(header) if header.next_offset() <= end => {
                    self.offset = header.next_offset();
                    return Ok(Step::Batch(header));
                }
                // Commits fall between batches, so this is the last one with a wrong base offset.
                Found::Batch(header) if expected + u64::from(header.last_offset_delta) + 1 == end => {
                    (Some(scanner.blame(&header, Flaw::Offsets)), end)
                }
                Found::Batch(_) => (None, end),
                Found::Damage(damage, offset) if offset < end => (Some(damage), offset),
                Found::Damage(damage, _) => (Some(damage), end),
                Found::End(_) if scanner.window().refresh()? => continue,
                Found::End(damage) => {
                    must_list = scanner.segment().base == self.offset;
                    match self.following.or(self.end.filter(|_| has_listed)) {
                        // A batch that a broker is still writing looks like damage.
                        None if has_listed => break,
                        bound => {
                            self.scanner = None;
                            (damage, bound.unwrap_or(self.offset))
                        }
                    }
                }
            };
            if resume_at == end {
                self.scanner = None;
            }
            let offsets = self.offset..resume_at;
            self.offset = self.offset.max(resume_at);
            if let Some(damage) = damage.filter(|_| !offsets.is_empty()) {
                return Ok(Step::Gap(Gap { offsets, cause: Cause::Damaged(damage) }));
            }
        }
        Ok(Step::End)
    }

    /// Most often a segment starts just where the last one ended.
    fn open_exact(&mut self) -> io::Result<bool> {
        self.following = None;
        self.scanner = Scanner::open(&self.disk, &Segment { dir: self.dir.clone(), base: self.offset })?;
        Ok(self.scanner.is_some())
    }

    /// Opens the segment that holds the offset, or says why there is none.
    fn open_listed(&mut self) -> io::Result<Option<Step>> {
        let mut vanished = None;
        loop {
            let mut segments = Segment::list(&*self.disk, &self.dir)?;
            segments.retain(|segment| self.end.is_none_or(|end| segment.base < end));
            let (earlier, later) = segments.split_at(segments.partition_point(|segment| segment.base <= self.offset));
            self.following = later.first().map(|segment| segment.base);
            let Some(holder) = earlier.last() else {
                let Some(start) = self.following.or(self.end) else { return Ok(Some(Step::End)) };
                let offsets = std::mem::replace(&mut self.offset, start)..start;
                return Ok(Some(Step::Gap(Gap { offsets, cause: Cause::Deleted })));
            };
            match Scanner::open(&self.disk, holder)? {
                Some(scanner) => return self.scanner.insert(scanner).seek(self.offset).map(|()| None),
                // Deleted since the listing; or, if it happens again, a dangling link.
                None if vanished.replace(holder.base) == Some(holder.base) => return Err(holder.gone()),
                None => {}
            }
        }
    }
}
