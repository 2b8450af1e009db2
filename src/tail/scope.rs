//! What becomes of known generations when the patterns change.
//!
//! One that they no longer name is *left out*: it is still kept track of, so that it can go on at its position, but is not read.

use std::path::Path;

use super::Tailer;
use super::generation::Key;
use super::record::{Change, Name, Presence};
use super::settings::Settings;
use super::sighting::{Sighting, link_target};
use super::table::Table;

/// Notes when each pattern was first followed. For a new one, that is `now`.
pub fn note_patterns(settings: &Settings, table: &mut Table, now: i64) {
    let (next_key, note) = (table.next_key(), &mut table.note);
    let known = std::mem::take(&mut note.patterns);
    let texts = settings.paths.iter().map(|pattern| pattern.text());
    note.patterns = texts.map(|text| (text.clone(), known.get(&text).copied().unwrap_or(now))).collect();
    if note.patterns != known {
        let earliest = known.into_values().chain(note.change.map(|change| change.earliest)).min();
        note.change = earliest.map(|earliest| Change { at: now, next_key, earliest });
    }
}

impl Tailer {
    /// When the chain's log was first followed, given that time for its present pattern.
    pub(super) fn first_followed(&self, chain: &Name, pattern_since: i64) -> i64 {
        let was_known = |change: &Change| self.table.chain(chain).first().is_some_and(|&key| key < change.next_key);
        let change = self.table.note.change.filter(|change| change.at == pattern_since).filter(was_known);
        change.map_or(pattern_since, |change| change.earliest)
    }

    pub(super) fn leave_out_unless_named(&mut self, key: Key) {
        let (settings, record) = (&self.settings, &self.table[key].record);
        let is_named = settings.pattern_naming(record.label()).is_some()
            || (settings.wants(record.chain()) && !settings.exclude.matches(record.label()));
        // What went while it was left out is no loss.
        let is_left_out = !is_named || (record.is_left_out && self.table[key].is_gone());
        if record.is_left_out != is_left_out {
            self.table.edit(key, |record| record.is_left_out = is_left_out);
        }
    }

    /// Makes a generation that is left out part of `chain`, if that ships its file: the patterns reach it by another way.
    pub(super) fn take_back(&mut self, key: Key, chain: &Name, sighting: &Sighting) {
        if self.table[key].record.is_left_out
            && let Some(label) = self.label_for(chain, sighting)
        {
            self.table.edit(key, |record| {
                record.set_names(sighting.path.clone(), chain.clone(), label);
                (record.target, record.is_left_out) = (link_target(&sighting.path), false);
            });
            // Its file may be another by now, and this has it looked at.
            self.suspect(chain.clone());
        }
    }

    /// Whether there is such a log. `debug-20270108.log` may be a log of its own, with no `debug.log` before it.
    pub(super) fn is_real_log(&self, chain: &Name) -> bool {
        let mut records = self.table.chain(chain).iter().map(|&key| &self.table[key].record);
        records.any(|record| !record.is_left_out && record.label() == chain) || chain.exists()
    }

    pub(super) fn is_of_left_out_log(&self, path: &Path) -> bool {
        let known = self.table.at(path).map(|key| self.table[key].record.chain().clone());
        let keys = self.table.chain(&known.unwrap_or_else(|| self.chain_of(path)));
        !keys.is_empty() && keys.iter().all(|&key| self.table[key].record.is_left_out) && !self.settings.wants(path)
    }

    pub(super) fn tell_of_left_out(&self) {
        let records = self.table.iter().map(|(_, generation)| &generation.record);
        let mut left_out = records.filter(|record| record.is_left_out && record.presence == Presence::Named);
        if let Some(first) = left_out.next() {
            let (meter, path, files) = (&self.meter, &first.path, 1 + left_out.count());
            tracing::info!("{meter}: no longer ships {files} files that its patterns do not name, such as {path}");
        }
    }
}
