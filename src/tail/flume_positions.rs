//! Flume's taildir position file, for a move in either direction.
//!
//! It is one JSON array: `[{"inode":1234,"pos":5678,"file":"/logs/app.log"}]`. `pos` is the end of the last line that
//! Flume put into its channel. Flume's reader fails on any other field.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content::{self, Content};
use super::record::{Form, Record};
use super::table::Table;
use super::{Settings, Tailer, rotation};
use crate::disk::if_found;
use crate::event::Position;
use crate::telemetry::{Incident, Meter};

const MAX_FILE_BYTES: u64 = 64 << 20;
const DISTRUSTED: Incident = Incident::warning("flume_positions_distrusted");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlumePosition {
    pub inode: u64,
    pub pos: u64,
    pub file: PathBuf,
}

/// The entries of a position file that are about one source's files.
pub(super) struct Import {
    by_inode: HashMap<u64, FlumePosition>,
    /// When Flume last wrote the file, in nanoseconds.
    written_at: i64,
}

impl Import {
    /// Reads Flume's positions for a source that has never had a file.
    pub fn begin(settings: &Settings, table: &mut Table, meter: &Meter) -> io::Result<Option<Self>> {
        let path = settings.flume_position_file.as_ref().filter(|_| table.len() == 0 && table.note.files == 0);
        let Some(path) = path else { return Ok(None) };
        let Some(import) = Self::read(path, settings)? else { return Ok(None) };
        let files = import.by_inode.len();
        tracing::info!("{meter}: goes on where Flume left off in {files} files, according to {}", path.display());
        // What has been rotated since Flume stopped is still to be shipped.
        table.note.patterns.values_mut().for_each(|since| *since = import.written_at.saturating_add(1).min(*since));
        Ok(Some(import))
    }

    /// `None` if there is no such file, or it says nothing about this source.
    fn read(path: &Path, settings: &Settings) -> io::Result<Option<Self>> {
        let read = || {
            let Some((content, status)) = if_found(Content::open(path))? else { return Ok(None) };
            if status.stamp.length > MAX_FILE_BYTES {
                return Err(io::Error::other("it is larger than the limit of 64 MiB"));
            }
            let mut text = String::new();
            content.text()?.take(MAX_FILE_BYTES).read_to_string(&mut text)?;
            let entries: Vec<FlumePosition> = match text.trim_start_matches('\u{feff}').trim() {
                "" => {
                    tracing::warn!(
                        "{} is empty, as a crash of Flume can leave it, so lines may repeat",
                        path.display()
                    );
                    Vec::new()
                }
                json => serde_json::from_str(json)?,
            };
            let is_ours = |entry: &FlumePosition| settings.wants(&entry.file.components().collect::<PathBuf>());
            let by_inode: HashMap<_, _> =
                entries.into_iter().filter(is_ours).map(|entry| (entry.inode, entry)).collect();
            Ok((!by_inode.is_empty()).then_some(Self { by_inode, written_at: status.stamp.modified }))
        };
        read().map_err(|error: io::Error| {
            let advice = "put it right, or move it away to start without Flume's positions";
            io::Error::new(
                error.kind(),
                format!("cannot read Flume's position file {}: {error}; {advice}", path.display()),
            )
        })
    }
}

impl Tailer {
    /// Where Flume left off in a file that is being adopted, if it says so and that can be true.
    pub(super) fn imported_position(&mut self, record: &Record, content: &Content) -> io::Result<Option<Position>> {
        let Some(import) = &mut self.import else { return Ok(None) };
        // An inode may have been given to another file since.
        let is_same_file = |entry: &&FlumePosition| {
            let is_same_log = rotation::log_of(&entry.file) == **record.chain()
                || rotation::kinship(&record.path, &entry.file).is_some();
            is_same_log && record.id.2 <= import.written_at
        };
        let Some(pos) = import.by_inode.get(&record.id.inode()).filter(is_same_file).map(|entry| entry.pos) else {
            return Ok(None);
        };
        // Flume's offset is one in the compressed bytes. It has had the lines from the file that was compressed.
        if record.form == Form::Archive {
            return Ok(Some(record.landmarks.tip.into()));
        }
        // Flume also stops in mid-line, when it gives up waiting for the line's end.
        let is_at_end = pos == record.length() && record.stamp.modified <= import.written_at;
        let window = content.window(pos)?.filter(|window| pos == 0 || is_at_end || window.bytes().ends_with(b"\n"));
        import.by_inode.remove(&record.id.inode());
        if window.is_none() {
            let path = &record.path;
            let message = format_args!(
                "Flume's position {pos} is not the end of a line of {path}, which has likely been truncated since; \
                 it is shipped from its beginning"
            );
            self.meter.report(DISTRUSTED, 1, message);
        }
        Ok(Some(window.map_or_else(Position::default, |window| content::position(pos, &window))))
    }
}
