use std::io;
use std::path::PathBuf;

use super::FileId;
use crate::disk::{Appender, dir_mode_for, parent_of};
use crate::flow::Context;
use crate::telemetry::Incident;

/// Enough to hold a line feed, or a part of a member's trailer that is not zero.
const ENDING_BYTES: u64 = 8;

const RESTORED: Incident = Incident::warning("open_files_restored");

/// An open file as it is on the disk, where other programs can do it harm.
pub(super) struct LocalFile {
    pub id: FileId,
    pub path: PathBuf,
    pub appender: Appender,
    pub committed_length: u64,
    /// It has been given its final name while open.
    pub is_named: bool,
    /// The offset and the bytes with which the file ended at its last sync.
    ending: (u64, Vec<u8>),
}

impl LocalFile {
    pub fn new(id: FileId, path: PathBuf, appender: Appender) -> Self {
        Self { id, path, appender, committed_length: 0, is_named: false, ending: (0, Vec::new()) }
    }

    /// Makes sure, after a sync, that its name still leads to all that was written.
    pub fn check(&mut self, mode: u32, context: &Context) -> io::Result<()> {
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
