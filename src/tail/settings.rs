use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::record::Name;
use super::{Exclusions, Pattern, Start};
use crate::event::Headers;
use crate::records;

/// What a [`super::Tailer`] reads, and how.
#[derive(Clone, Debug)]
pub struct Settings {
    pub paths: Vec<Pattern>,
    pub exclude: Exclusions,
    /// Where rotated files go, if not beside the log.
    pub rotated_paths: Vec<Pattern>,
    pub start: Start,
    /// Flume's positions, which replace `start` if they are about these files.
    pub flume_position_file: Option<PathBuf>,
    /// A new file that has not been written for this long is left alone until it is.
    pub ignore_older: Option<Duration>,
    pub poll_interval: Duration,
    pub change_events: bool,
    /// Ships the half line of any file that has been still for this long.
    pub flush_unterminated_after: Option<Duration>,
    /// The most bytes of deleted files to keep open.
    pub max_deleted_bytes: Option<u64>,
    pub file_header: Option<String>,
    pub basename_header: Option<String>,
    pub offset_header: Option<String>,
    pub records: records::Options,
    pub spool: Option<Spool>,
}

/// Files are written once, never rotate, and are put away when all their lines are committed.
#[derive(Clone, Debug)]
pub struct Spool {
    /// A file is finished once it has been still for this long and nobody is seen writing it.
    pub settle: Duration,
    /// Files are read one at a time, by the time of their last change.
    pub is_youngest_first: bool,
    pub folder: Arc<dyn SpoolFolder>,
}

pub trait SpoolFolder: Send + Sync {
    /// Takes a file whose lines are all committed out of the patterns.
    fn complete(&self, path: &Path) -> io::Result<()>;
    /// Takes a file that cannot be read out of the patterns.
    fn set_aside(&self, path: &Path) -> io::Result<()>;
    /// Whether the above has been done to a file that has stayed where it was.
    fn is_put_away(&self, path: &Path) -> bool;
    /// Makes the above durable.
    fn sync(&self) -> io::Result<()>;
}

impl fmt::Debug for dyn SpoolFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SpoolFolder")
    }
}

impl Settings {
    pub const POLL_INTERVAL: Duration = Duration::from_millis(250);

    pub fn new(paths: Vec<Pattern>) -> Self {
        Self {
            paths,
            exclude: Exclusions::default(),
            rotated_paths: Vec::new(),
            start: Start::Beginning,
            flume_position_file: None,
            ignore_older: None,
            poll_interval: Self::POLL_INTERVAL,
            change_events: true,
            flush_unterminated_after: None,
            max_deleted_bytes: None,
            file_header: None,
            basename_header: None,
            offset_header: None,
            records: records::Options::default(),
            spool: None,
        }
    }

    /// The pattern that asks for `path`.
    pub(super) fn pattern_of(&self, path: &Path) -> Option<&Pattern> {
        let is_put_away = || self.spool.as_ref().is_some_and(|spool| spool.folder.is_put_away(path));
        self.pattern_naming(path).filter(|_| !is_put_away())
    }

    /// The same, even if a spool is done with the file.
    pub(super) fn pattern_naming(&self, path: &Path) -> Option<&Pattern> {
        self.paths.iter().find(|pattern| pattern.matches(path)).filter(|_| !self.exclude.matches(path))
    }

    pub(super) fn wants(&self, path: &Path) -> bool {
        self.pattern_of(path).is_some()
    }

    pub(super) fn is_rotated_path(&self, path: &Path) -> bool {
        self.rotated_paths.iter().any(|pattern| pattern.matches(path))
    }

    pub(super) fn headers_for(&self, label: &Name) -> Headers {
        let basename = label.file_name().unwrap_or_default();
        let wanted = [(&self.file_header, label.as_os_str()), (&self.basename_header, basename)];
        let of_pattern = self.pattern_of(label).map(|pattern| pattern.headers.clone()).unwrap_or_default();
        wanted.into_iter().fold(of_pattern, |headers, (name, value)| match name {
            Some(name) => headers.with(name, &value.to_string_lossy()),
            None => headers,
        })
    }
}
