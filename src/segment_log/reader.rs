use std::collections::{HashMap, VecDeque};
use std::io;

use super::batch::{Flaw, Header, Inflater};
use super::cursor::{Cause, Cursor, Gap, Step};

const ABORT: i16 = 0;
const COMMIT: i16 = 1;

/// Walks the batches that a consumer would see: no markers, no aborted transactions, and nothing
/// from the first undecided transaction on.
pub struct Reader {
    pub cursor: Cursor,
    /// Runs ahead of `cursor` in search of the markers that end transactions.
    scout: Option<Cursor>,
    /// By producer: the offset of each marker that the scout has passed, and whether it commits.
    markers: HashMap<i64, VecDeque<(u64, bool)>>,
    inflater: Inflater,
}

impl Reader {
    pub fn new(cursor: Cursor) -> Self {
        Self { cursor, scout: None, markers: HashMap::new(), inflater: Inflater::default() }
    }

    pub fn set_end(&mut self, end: Option<u64>) -> io::Result<()> {
        self.scout.iter_mut().chain([&mut self.cursor]).try_for_each(|cursor| cursor.set_end(end))
    }

    pub fn step(&mut self) -> io::Result<Step> {
        loop {
            let offset = self.cursor.offset();
            match self.cursor.step()? {
                Step::Batch(header) if header.is_control() => self.forget_markers(&header),
                Step::Batch(header) if header.is_transactional() && header.count > 0 => match self.fate(&header)? {
                    Some(true) => return Ok(Step::Batch(header)),
                    Some(false) => {}
                    None => {
                        self.cursor.unread(&header, offset);
                        return Ok(Step::End);
                    }
                },
                step => return Ok(step),
            }
        }
    }

    /// The batch that was just found, from `offset` on, as a gap: its records cannot be read.
    pub fn blame(&mut self, header: &Header, offset: u64, flaw: Flaw) -> Gap {
        let offsets = offset.min(header.last_offset())..header.next_offset();
        Gap { offsets, cause: Cause::Damaged(self.cursor.scanner().blame(header, flaw)) }
    }

    fn forget_markers(&mut self, marker: &Header) {
        if let Some(known) = self.markers.get_mut(&marker.producer_id) {
            while known.pop_front_if(|(offset, _)| *offset <= marker.base_offset).is_some() {}
            if known.is_empty() {
                self.markers.remove(&marker.producer_id);
            }
        }
    }

    /// Whether the transaction of this batch was committed, if it has ended.
    fn fate(&mut self, batch: &Header) -> io::Result<Option<bool>> {
        self.scout.take_if(|scout| scout.offset() < self.cursor.offset());
        let scout = self.scout.get_or_insert_with(|| self.cursor.fork());
        loop {
            let mut known = self.markers.get(&batch.producer_id).into_iter().flatten();
            if let Some(&(_, commits)) = known.find(|(offset, _)| *offset > batch.base_offset) {
                return Ok(Some(commits));
            }
            match scout.step()? {
                Step::Batch(header) if header.is_control() => {
                    let records = self.inflater.records(&header, scout.scanner().bytes(&header)?);
                    let kind = records.ok().and_then(|mut records| records.next()?.ok()?.control_type());
                    if let Some(kind @ (ABORT | COMMIT)) = kind {
                        self.markers
                            .entry(header.producer_id)
                            .or_default()
                            .push_back((header.base_offset, kind == COMMIT));
                    }
                }
                Step::End => return Ok(None),
                _ => {}
            }
        }
    }
}
