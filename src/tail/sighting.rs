//! The files that may belong to a chain.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Tailer;
use super::content::{Content, Packing, Survey};
use super::identity::{Landmarks, Sample, Status};
use super::record::{Name, Presence};
use super::rotation::{self, Kinship};
use crate::disk::parent_of;

/// A file that no generation has.
pub struct Sighting {
    pub path: Name,
    pub status: Status,
    /// `None` if its name gives no reason to take it for a new generation of the chain.
    pub kinship: Option<Kinship>,
    /// Set if the descriptor is all that we have of it.
    pub caught: Option<Content>,
    /// Set once an archive has been read through.
    pub survey: Option<Survey>,
}

/// A sighting, open.
pub struct Opened {
    pub content: Content,
    pub status: Status,
    pub is_archive: bool,
}

impl Sighting {
    /// Fails with `NotFound` if the name has passed to another file.
    pub fn open(&self) -> io::Result<Opened> {
        let (content, status) = match &self.caught {
            Some(content) => (content.clone(), content.status()?),
            None => Content::open(&self.path)?,
        };
        if status.id != self.status.id {
            return Err(ErrorKind::NotFound.into());
        }
        if Content::is_archive_stub(&self.path, status) {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(Opened { is_archive: content.packing()? != Packing::Plain, content, status })
    }

    /// Orders the files of a chain from old to new.
    pub fn age(&self, chain: &Name) -> impl Ord + use<> {
        let is_live = self.path == *chain && self.caught.is_none();
        let is_plain = rotation::without_archive_extension(&self.path).is_none();
        (is_live, is_plain, self.status.stamp.modified, self.path == *chain, rotation::age_rank(&self.path))
    }
}

impl Opened {
    /// The landmarks of a plain file, in which zeros count up to `trusted`. Fails with `NotFound` if
    /// it has been truncated since it was opened: its length and landmarks would then fit no copy.
    pub fn first_landmarks(&self, trusted: u64) -> io::Result<Landmarks> {
        let take = || self.content.landmarks(&Landmarks::default(), self.status.stamp.length, trusted);
        let (landmarks, now) = (take()?, self.content.status()?.stamp);
        if now != self.status.stamp && (now.length < self.status.stamp.length || take()? != landmarks) {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(landmarks)
    }

    /// A quick test that spares most archives a full reading.
    pub fn may_begin_with(&self, landmarks: &Landmarks) -> io::Result<bool> {
        let Some(first) = landmarks.samples().next().filter(|first| first.offset <= 32) else { return Ok(true) };
        let head = crate::records::Window::after(&self.content.head(first.offset)?);
        Ok(head.fingerprint() as u32 == first.fingerprint)
    }

    /// Whether the text agrees with all `samples`. `survey` is that of an archive.
    pub fn has(&self, survey: Option<&Survey>, mut samples: impl Iterator<Item = Sample>) -> io::Result<bool> {
        match survey {
            Some(survey) => Ok(samples.all(|sample| survey.has(sample))),
            None => self.content.has(samples),
        }
    }
}

/// The folders to look in for a chain's files, and the logs whose rotated names to look for there.
#[derive(Default)]
pub struct Haunts {
    /// With whether a file found that way can be a new generation.
    logs: BTreeMap<PathBuf, bool>,
    pub folders: BTreeSet<PathBuf>,
}

impl Tailer {
    pub(super) fn haunts(&self, chain: &Name) -> Haunts {
        let mut logs = BTreeMap::new();
        let generations = || self.table.chain(chain).iter().map(|&key| &self.table[key]);
        for generation in generations().filter(|generation| !generation.has_home()) {
            logs.insert(rotation::log_of(&generation.record.path), false);
        }
        let targets = generations().filter_map(|generation| generation.record.target.clone());
        let current = if self.table.at(chain).is_some() { None } else { link_target(chain) };
        logs.extend(targets.chain(current).map(|target| (rotation::log_of(&target), true)));
        let name = chain.file_name().unwrap_or_default();
        logs.extend(self.folders.rotated().iter().map(|folder| (folder.join(name), true)));
        logs.insert(chain.to_path_buf(), true);
        Haunts { folders: logs.keys().map(|log| parent_of(log).to_owned()).collect(), logs }
    }

    /// Brings the listings up to `since`, or says when that can be done.
    pub(super) fn refresh(&mut self, haunts: &Haunts, since: Instant) -> Result<(), Instant> {
        haunts.folders.iter().try_for_each(|folder| self.folders.refresh(folder, since))
    }

    /// The paths at which files of the chain may be, apart from those of named generations that are not left out.
    pub(super) fn candidates(&self, chain: &Name, haunts: &Haunts) -> BTreeMap<PathBuf, Option<Kinship>> {
        let mut paths = BTreeMap::new();
        for generation in self.table.chain(chain).iter().map(|&key| &self.table[key]) {
            let record = &generation.record;
            if record.presence == Presence::Named {
                continue;
            }
            let moved_to = generation.content.as_ref().and_then(Content::current_path);
            let last_seen = record.target.iter().chain([&record.path]).map(|name| name.to_path_buf());
            paths.extend(last_seen.chain(moved_to).map(|path| (path, None)));
            if generation.is_searching() {
                let by_inode = |folder: &PathBuf| self.folders.find_inode(folder, record.id.inode());
                paths.extend(haunts.folders.iter().filter_map(by_inode).map(|path| (path, None)));
                for folder in self.folders.rotated() {
                    let all = self.folders.files(&folder, b"").filter(|path| self.settings.is_rotated_path(path));
                    paths.extend(all.map(|path| (path, None)));
                }
            }
        }
        for (log, may_be_new) in haunts.logs.iter().filter(|_| self.settings.spool.is_none()) {
            let folder = parent_of(log);
            let is_rotated_folder = folder != parent_of(chain) && self.folders.rotated().iter().any(|f| f == folder);
            let prefixes: Vec<_> = rotation::prefixes(log).collect();
            let same_name = is_rotated_folder.then(|| log.clone());
            for path in prefixes.iter().flat_map(|prefix| self.folders.files(folder, prefix)).chain(same_name) {
                let is_reached = if is_rotated_folder { self.settings.is_rotated_path(&path) } else { path != *log };
                if let Some(kinship) = rotation::kinship(&path, log) {
                    let known = paths.entry(path).or_default();
                    *known = known.or((*may_be_new && is_reached).then_some(kinship));
                }
            }
        }
        paths.insert(chain.to_path_buf(), Some(Kinship::Sure));
        paths.retain(|path, _| self.table.at(path).is_none_or(|key| self.table[key].record.is_left_out));
        paths
    }
}

/// The file that `path` leads to, if `path` is a symbolic link.
pub fn link_target(path: &Path) -> Option<Name> {
    path.is_symlink().then(|| path.canonicalize().ok()).flatten().map(|target| Name::from(&target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_truncated_as_it_is_opened_is_looked_at_again() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a line\n".repeat(500)).unwrap();
        let (content, status) = Content::open(file.path()).unwrap();
        let opened = Opened { content, status, is_archive: false };

        std::fs::write(&file, "a line\n".repeat(600)).unwrap();
        assert_eq!(opened.first_landmarks(0).unwrap().tip.offset, 3500);
        std::fs::write(&file, "").unwrap();
        assert_eq!(opened.first_landmarks(0).unwrap_err().kind(), ErrorKind::NotFound);
    }
}
