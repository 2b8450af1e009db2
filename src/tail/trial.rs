//! Which files a tailer would follow, for `check --connect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::content::Content;
use super::record::Name;
use super::{Pattern, Settings};
use crate::flow::Trial;
use crate::units::Size;

/// Of each pattern's files, and again of those that cannot be read.
const MAX_SHOWN: usize = 20;

impl Settings {
    /// Opens each file that matches. With `needs_files`, a pattern that matches none is a failure.
    pub fn try_out(&self, needs_files: bool, trial: &mut Trial) {
        for pattern in &self.paths {
            let known = trial.findings.len();
            let files = self.find(pattern, trial);
            if files.is_empty() && trial.findings.len() == known {
                let message = format!("no file matches {pattern}");
                if needs_files { trial.fail(message) } else { trial.note(message) }
            }
            let (mut readable, mut unreadable) = (0, 0);
            for path in files.iter().map(Name::from) {
                let opened = Content::open(&path);
                *(if opened.is_ok() { &mut readable } else { &mut unreadable }) += 1;
                match opened {
                    Ok((_, status)) if readable <= MAX_SHOWN => {
                        trial.note(format_args!("reads {path} ({})", Size(status.stamp.length)));
                    }
                    Err(error) if unreadable <= MAX_SHOWN => trial.fail(format_args!("cannot read {path}: {error}")),
                    _ => {}
                }
            }
            if readable > MAX_SHOWN {
                trial.note(format_args!("and {} more that match {pattern}", readable - MAX_SHOWN));
            }
            if unreadable > MAX_SHOWN {
                trial.fail(format_args!("nor {} more that match {pattern}", unreadable - MAX_SHOWN));
            }
        }
    }

    fn find(&self, pattern: &Pattern, trial: &mut Trial) -> BTreeSet<PathBuf> {
        if let Some(path) = pattern.as_literal() {
            return self.wants(path).then(|| path.to_owned()).into_iter().collect();
        }
        let (mut files, mut folders) = (BTreeSet::new(), vec![pattern.root().to_owned()]);
        while let Some(folder) = folders.pop() {
            let entries = std::fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let entries = entries.map_err(|error| trial.fail(format!("cannot list {}: {error}", Name::from(&folder))));
            for path in entries.iter().flatten().map(|entry| entry.path()) {
                if path.is_dir() {
                    folders.extend(pattern.enters(&path, path.is_symlink()).then_some(path));
                } else if pattern.matches(&path) && self.wants(&path) {
                    files.insert(path);
                }
            }
        }
        files
    }
}
