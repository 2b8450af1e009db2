use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::identity::FileId;

/// The files that processes of this host hold open for writing, as far as `/proc` shows them to us.
#[derive(Default)]
pub struct Writers {
    files: HashSet<(u64, u64)>,
    /// When they were looked up, and for how long that serves.
    looked: Option<(Instant, Duration)>,
}

impl Writers {
    /// Whether a file that has been still for `idle` is held.
    pub fn hold(&mut self, id: FileId, idle: Duration) -> bool {
        if self.looked.is_none_or(|(at, serves)| at.elapsed() > serves.min(idle)) {
            let now = Instant::now();
            self.look();
            // On a host with very many descriptors, looking must not become the main job.
            self.looked = Some((now, (now.elapsed() * 20).max(Duration::from_millis(500))));
        }
        self.files.contains(&(id.0, id.1))
    }

    fn look(&mut self) {
        let list = |folder: std::path::PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let is_process = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit();
        let descriptors = list("/proc".into()).filter(is_process).flat_map(|process| list(process.path().join("fd")));
        // The permissions of such a link show how its descriptor was opened.
        let writing = descriptors.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
        let files = writing.filter_map(|link| fs::metadata(link.path()).ok()).filter(fs::Metadata::is_file);
        self.files = files.map(|file| (file.dev(), file.ino())).collect();
    }
}
