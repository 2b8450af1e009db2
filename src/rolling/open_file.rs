use std::io;
use std::path::PathBuf;
use std::time::Instant;

use bytes::Bytes;

use super::bucket::Bucket;
use super::codec::Compression;
use super::{FileId, Options};
use crate::disk::{Appender, Staging, dir_mode_for, parent_of};
use crate::flow::Context;
use crate::telemetry::Incident;

/// Text is compressed once there is this much, since small members compress badly.
const MEMBER_BYTES: usize = 768 << 10;

/// Enough to hold a line feed, or a part of a member's trailer that is not zero.
const ENDING_BYTES: u64 = 8;

const RESTORED: Incident = Incident::warning("open_files_restored");

/// The file that a bucket's events go to at present.
pub(super) struct OpenFile {
    pub id: FileId,
    pub bucket: Bucket,
    pub path: PathBuf,
    pub appender: Appender,
    pub committed_length: u64,
    pub opened_at: Instant,
    pub written_at: Instant,
    events: u64,
    text_bytes: u64,
    /// Text that is not yet appended. It points into batches that the runner holds anyway.
    pending: Vec<Bytes>,
    pending_bytes: usize,
    in_this_batch: bool,
    /// The offset and the bytes with which the file ended at its last sync.
    ending: (u64, Vec<u8>),
}

impl OpenFile {
    pub fn new(id: FileId, bucket: Bucket, path: PathBuf, appender: Appender) -> Self {
        let now = Instant::now();
        Self {
            id,
            bucket,
            path,
            appender,
            committed_length: 0,
            opened_at: now,
            written_at: now,
            events: 0,
            text_bytes: 0,
            pending: Vec::new(),
            pending_bytes: 0,
            in_this_batch: false,
            ending: (0, Vec::new()),
        }
    }

    pub fn text_bytes(&self) -> u64 {
        self.text_bytes
    }

    /// Whether this much more stays within `roll_size` and `roll_count`.
    pub fn has_room(&self, text_bytes: usize, events: usize, options: &Options) -> bool {
        let within = |total, limit| limit == 0 || total <= limit;
        within(self.text_bytes + text_bytes as u64, options.roll_size.0)
            && within(self.events + events as u64, options.roll_count)
    }

    /// Takes whole lines.
    pub fn push(&mut self, text: Bytes, events: usize) {
        self.events += events as u64;
        self.text_bytes += text.len() as u64;
        self.pending_bytes += text.len();
        self.pending.push(text);
        self.in_this_batch = true;
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Appends the pending text, unless it should wait to be compressed with more.
    pub fn end_batch(&mut self, now: Instant, compression: Compression, staging: &mut Staging) -> io::Result<()> {
        if std::mem::take(&mut self.in_this_batch) {
            self.written_at = now;
        }
        if compression == Compression::None || self.pending_bytes >= MEMBER_BYTES {
            self.append(compression, staging)?;
        }
        Ok(())
    }

    fn append(&mut self, compression: Compression, staging: &mut Staging) -> io::Result<()> {
        let text = std::mem::take(&mut self.pending);
        self.pending_bytes = 0;
        if compression == Compression::None || text.is_empty() {
            text.iter().try_for_each(|run| self.appender.append(run, staging))
        } else {
            self.appender.append(&compression.member(&text)?, staging)
        }
    }

    /// Makes all its text durable under its name.
    pub fn sync(
        &mut self,
        compression: Compression,
        mode: u32,
        staging: &mut Staging,
        context: &Context,
    ) -> io::Result<()> {
        self.append(compression, staging)?;
        self.appender.sync(staging)?;
        if context.disk.length(&self.path)?.is_none() {
            self.restore(mode, context)?;
        }
        self.check_ending(context)
    }

    /// Fails if another program has truncated the file. Its length does not tell, since our next write
    /// fills the gap with zeros. The file is moved aside, so the recovery that follows reports the loss.
    fn check_ending(&mut self, context: &Context) -> io::Result<()> {
        let read = |offset, length| {
            let mut bytes = vec![0; length];
            let read = self.appender.file().read_at(&mut bytes, offset)?;
            io::Result::Ok(Some(bytes).filter(|_| read == length))
        };
        let offset = self.appender.length().saturating_sub(ENDING_BYTES);
        if let Some(ending) = read(offset, (self.appender.length() - offset) as usize)?
            && read(self.ending.0, self.ending.1.len())?.as_ref() == Some(&self.ending.1)
        {
            self.ending = (offset, ending);
            return Ok(());
        }
        let kept = self.path.with_added_extension("damaged");
        context.disk.rename(&self.path, &kept)?;
        Err(io::Error::other(format!("another program has cut a file in use; it is kept as {}", kept.display())))
    }

    /// Writes the file again from its descriptor, after a clean-up job has deleted or moved it under us.
    fn restore(&mut self, mode: u32, context: &Context) -> io::Result<()> {
        let (disk, length) = (&*context.disk, self.appender.length());
        disk.create_dirs(parent_of(&self.path), dir_mode_for(mode))?;
        let copy = disk.create(&self.path, mode)?;
        let mut buffer = context.buffers.take();
        for offset in (0..length).step_by(buffer.len()) {
            let read = self.appender.file().read_at(&mut buffer, offset)?;
            copy.write_at(&buffer[..read], offset)?;
        }
        copy.sync()?;
        disk.sync_dir(parent_of(&self.path))?;
        self.appender = Appender::new(copy, length, true);
        let message = format!("{} was deleted or moved while in use, and has been written again", self.path.display());
        context.meter.report(RESTORED, 1, message);
        Ok(())
    }
}
