//! A partition as another thread or process finds it: ours or a broker's, in use or not.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use xxhash_rust::xxh3::xxh3_64;

use super::batch::Inflater;
use super::index::{self, TimeEntry, Tip};
use super::scanner::{Found, Scanner};
use super::segment::Segment;
use super::{Committed, Cursor, Step, Topic, checkpoint};
use crate::disk::Disk;

const START_OFFSET: &str = "shipper-start-offset";
const BROKER_START_OFFSETS: &str = "log-start-offset-checkpoint";

/// Names one partition. It displays as Kafka's tools show it, such as `nginx-0`.
#[derive(Clone)]
pub struct PartitionDir {
    pub disk: Arc<dyn Disk>,
    pub topic: Topic,
    pub number: u32,
    pub dir: Arc<Path>,
}

/// A partition at one moment.
pub struct View {
    /// Oldest first, without those that are not committed.
    pub segments: Vec<Segment>,
    /// From the commit record, if there is one.
    pub tip: Option<Tip>,
    pub start_offset: u64,
    pub end_offset: u64,
}

/// What retention needs to know of a segment.
#[derive(Clone, Debug)]
pub struct SegmentFacts {
    pub segment: Segment,
    /// The base of the next segment, or the end of the log.
    pub end_offset: u64,
    pub is_active: bool,
    pub bytes: u64,
    /// The largest time of a record.
    pub latest_ms: Option<i64>,
    pub written_ms: i64,
}

impl fmt::Display for PartitionDir {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic.name, self.number)
    }
}

impl Topic {
    /// The partitions that are on disk, by number.
    pub fn partitions(&self, disk: &Arc<dyn Disk>) -> io::Result<Vec<PartitionDir>> {
        PartitionDir::list(disk, &self.log_dir, Some(&self.name))
    }
}

impl PartitionDir {
    pub fn new(disk: &Arc<dyn Disk>, topic: &Topic, number: u32) -> Self {
        Self { disk: disk.clone(), topic: topic.clone(), number, dir: topic.partition_dir(number) }
    }

    /// The partitions in a folder of logs, by topic and number: all, or those of one topic.
    pub fn list(disk: &Arc<dyn Disk>, log_dir: &Path, topic: Option<&str>) -> io::Result<Vec<Self>> {
        let names = disk.list(log_dir)?;
        let mut found: Vec<_> = names.iter().filter_map(|name| Topic::parse_dir_name(name.to_str()?)).collect();
        found.retain(|(name, _)| topic.is_none_or(|topic| topic == *name));
        found.sort_unstable();
        let partitions = found.into_iter().map(|(name, number)| {
            Self::new(disk, &Topic { log_dir: log_dir.to_owned(), name: name.to_owned() }, number)
        });
        // A plain file may have such a name too.
        Ok(partitions.filter(|partition| !matches!(disk.length(&partition.dir.join(".")), Ok(None))).collect())
    }

    /// The committed end, by the topic's commit record. A partition that it lacks has nothing committed yet.
    pub fn tip(&self, committed: Option<&Committed>) -> Option<Tip> {
        committed.map(|committed| committed.tips.get(self.number as usize).copied().unwrap_or_default())
    }

    /// Changes whenever the partition's offsets could be used again.
    pub fn log_id(&self, committed: Option<&Committed>) -> io::Result<u64> {
        let Some(committed) = committed else {
            let topic_id = self.disk.read(&self.dir.join("partition.metadata"))?;
            return Ok(xxh3_64(topic_id.as_deref().unwrap_or(self.dir.as_os_str().as_encoded_bytes())));
        };
        Ok(committed.id)
    }

    /// The offset below which records were deleted on request.
    pub fn requested_start(&self) -> io::Result<u64> {
        let brokers = self.topic.log_dir.join(BROKER_START_OFFSETS);
        let brokers = checkpoint::read(&*self.disk, &brokers, &self.topic.name, self.number)?;
        Ok(brokers.max(checkpoint::read_only_entry(&*self.disk, &self.dir.join(START_OFFSET))?))
    }

    /// The caller holds [`super::Right::Configure`], and has made sure that `offset` is within the log.
    pub fn request_start(&self, offset: u64, mode: u32) -> io::Result<()> {
        let path = match self.topic.is_a_brokers(&*self.disk)? {
            true => self.topic.log_dir.join(BROKER_START_OFFSETS),
            false => self.dir.join(START_OFFSET),
        };
        checkpoint::write(&*self.disk, &path, (&self.topic.name, self.number, offset), mode)
    }

    pub fn view(&self) -> io::Result<View> {
        self.view_at(Committed::read(&*self.disk, &self.topic)?.as_ref())
    }

    /// The same, with a commit record that was just read.
    pub fn view_at(&self, committed: Option<&Committed>) -> io::Result<View> {
        let tip = self.tip(committed);
        let mut segments = Segment::list(&*self.disk, &self.dir)?;
        segments.retain(|segment| tip.is_none_or(|tip| segment.base <= tip.base));
        let end_offset = match (tip, segments.last()) {
            (Some(tip), _) => tip.end_offset,
            (None, Some(last)) => self.scan_end(last)?.0,
            (None, None) => 0,
        };
        let first_base = segments.first().map_or(end_offset, |first| first.base);
        Ok(View { start_offset: first_base.max(self.requested_start()?).min(end_offset), segments, tip, end_offset })
    }

    /// The offset after a segment's last whole batch, and the largest time since its last index entry.
    fn scan_end(&self, segment: &Segment) -> io::Result<(u64, Option<i64>)> {
        let Some(mut scanner) = Scanner::open(&self.disk, segment)? else { return Ok((segment.base, None)) };
        scanner.seek(u64::MAX)?;
        let mut latest_ms = None;
        loop {
            match scanner.scan()? {
                Found::Batch(header) => latest_ms = latest_ms.max(Some(header.max_time_ms)),
                Found::Damage(..) => {}
                Found::End(_) => return Ok((scanner.next_offset(), latest_ms)),
            }
        }
    }

    /// Leaves out a segment that has been deleted since the view was taken.
    pub fn facts(&self, view: &View) -> io::Result<Vec<SegmentFacts>> {
        let mut all = Vec::new();
        for (at, segment) in view.segments.iter().enumerate() {
            let Some((file, _)) = segment.open_records(&*self.disk)? else { continue };
            let next = view.segments.get(at + 1);
            let tip = view.tip.filter(|tip| tip.base == segment.base);
            let indexed = index::search(&*self.disk, segment, |_: &TimeEntry| true)?.map(|entry| entry.time_ms);
            let latest_ms = match (tip, next) {
                (Some(tip), _) => tip.latest_ms(),
                (None, Some(_)) => indexed,
                (None, None) => indexed.max(self.scan_end(segment)?.1),
            };
            all.push(SegmentFacts {
                segment: segment.clone(),
                end_offset: next.map_or(view.end_offset, |next| next.base),
                is_active: next.is_none(),
                bytes: tip.map_or_else(|| file.length(), |tip| Ok(tip.bytes))?,
                latest_ms: latest_ms.filter(|&time_ms| time_ms >= 0),
                written_ms: file.modified_ms()?,
            });
        }
        Ok(all)
    }

    pub fn cursor(&self, offset: u64, tip: Option<Tip>) -> Cursor {
        Cursor::new(self.disk.clone(), self.dir.clone(), offset, tip.map(|tip| tip.end_offset))
    }

    /// The offset of the first record of `time_ms` or later, or the end of the log.
    pub fn first_offset_since(&self, view: &View, time_ms: i64) -> io::Result<u64> {
        let (mut cursor, mut inflater) =
            (self.cursor(self.offset_before(view, time_ms)?, view.tip), Inflater::default());
        loop {
            let offset = cursor.offset();
            match cursor.step()? {
                Step::Batch(header) if header.max_time_ms >= time_ms => {
                    let records = inflater.records(&header, cursor.scanner().bytes(&header)?);
                    let mut records = records.into_iter().flatten().flatten();
                    let first = records.find(|record| record.fields.time_ms >= time_ms);
                    return Ok(first.map_or(offset, |first| first.offset.max(offset)));
                }
                Step::Batch(_) => {}
                Step::Gap(_) | Step::End => return Ok(offset),
            }
        }
    }

    /// An offset before which every record is older than `time_ms`, as late as the indexes allow.
    pub fn offset_before(&self, view: &View, time_ms: i64) -> io::Result<u64> {
        let mut offset = view.end_offset;
        for (at, segment) in view.segments.iter().enumerate() {
            let is_closed = at + 1 < view.segments.len();
            let last = index::search(&*self.disk, segment, |_: &TimeEntry| true)?;
            if is_closed && last.is_some_and(|last| last.time_ms < time_ms) {
                continue;
            }
            let entry = index::search(&*self.disk, segment, |entry: &TimeEntry| entry.time_ms < time_ms)?;
            offset = segment.base;
            if let Some(entry) = entry
                && let Step::Batch(header) = self.cursor(entry.offset, view.tip).step()?
                && header.max_time_ms == entry.time_ms
            {
                offset = entry.offset;
            }
            break;
        }
        Ok(offset.clamp(view.start_offset, view.end_offset))
    }
}
