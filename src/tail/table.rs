//! The generations of one source: their indexes, their descriptors and their saving.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::{Bound, Index, IndexMut};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use smallvec::SmallVec;

use super::content::Content;
use super::generation::{Generation, Key, Place};
use super::identity::FileId;
use super::record::{Name, Note, Presence, Record, Role};
use crate::event::{Claim, Commons, Position};
use crate::flow::Streams;

/// How long a change may stay unsaved if nothing waits for it.
const SAVE_WITHIN: Duration = Duration::from_secs(1);
const MAX_OPEN_FILES: u64 = 4096;

/// The tables of this process, which share its descriptors.
static TABLES: LazyLock<Commons> = LazyLock::new(Commons::default);

pub struct Table {
    pub streams: Streams,
    pub note: Note,
    generations: BTreeMap<Key, Box<Generation>>,
    /// Each in order.
    chains: HashMap<Name, SmallVec<[Key; 1]>>,
    by_id: HashMap<FileId, Key>,
    /// The paths of named generations, and the targets of those that are links.
    by_path: HashMap<Name, Key>,
    open: BTreeSet<Key>,
    /// Half of the process's descriptors; the rest is for channels and sinks.
    descriptors: usize,
    claim: Claim,
    next_key: Key,
    changed: BTreeSet<Key>,
    /// These may not be read before the next save.
    unsaved: Vec<Key>,
    note_has_changed: bool,
    save_by: Option<Instant>,
    has_failed: bool,
}

impl Table {
    pub fn load(streams: Streams) -> io::Result<Self> {
        let (records, note) = (streams.load::<Record>()?, streams.note()?.unwrap_or_default());
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let mut claim = TABLES.claim();
        claim.set_in_use(true);
        let mut table = Self {
            streams,
            note,
            generations: BTreeMap::new(),
            chains: HashMap::new(),
            by_id: HashMap::new(),
            by_path: HashMap::new(),
            open: BTreeSet::new(),
            descriptors: (limit / 2).min(MAX_OPEN_FILES) as usize,
            claim,
            next_key: 0,
            changed: BTreeSet::new(),
            unsaved: Vec::new(),
            note_has_changed: false,
            save_by: None,
            has_failed: false,
        };
        for (stream, mut record) in records {
            let floor = table.streams.floor(stream).unwrap_or_default();
            // What was read from a file that is gone, and then never committed, has to be found or reported.
            if record.is_shipped()
                && matches!(record.presence, Presence::Gone { .. })
                && floor.offset < record.lost.map_or(record.length(), |gap| gap.from)
            {
                record.presence = if record.was_truncated() { Presence::Truncated } else { Presence::Unnamed };
            }
            let key = table.insert(Generation::new(stream, record, floor));
            if let Some(file) = table.streams.take_left_file(stream) {
                table.hold(key, Content(file));
            }
        }
        Ok(table)
    }

    fn insert(&mut self, generation: Generation) -> Key {
        let key = generation.record.sequence;
        self.next_key = self.next_key.max(key + 1);
        self.generations.insert(key, Box::new(generation));
        self.link(key);
        key
    }

    fn link(&mut self, key: Key) {
        let record = &self.generations[&key].record;
        let chain = self.chains.entry(record.chain().clone()).or_default();
        chain.insert(chain.partition_point(|&other| other < key), key);
        if record.presence == Presence::Named {
            self.by_id.insert(record.id, key);
            self.by_path.extend(record.target.iter().chain([&record.path]).map(|name| (name.clone(), key)));
        } else if !record.was_truncated() {
            self.by_id.entry(record.id).or_insert(key);
        }
    }

    fn unlink(&mut self, key: Key) {
        let record = &self.generations[&key].record;
        if let Some(chain) = self.chains.get_mut(record.chain()) {
            if let Ok(at) = chain.binary_search(&key) {
                chain.remove(at);
            }
            if chain.is_empty() {
                self.chains.remove(record.chain());
            }
        }
        if self.by_id.get(&record.id) == Some(&key) {
            self.by_id.remove(&record.id);
        }
        for name in record.target.iter().chain([&record.path]) {
            if self.by_path.get(name) == Some(&key) {
                self.by_path.remove(name);
            }
        }
    }

    /// Starts a generation, the newest of its chain, and gives `record` its sequence.
    pub fn add(&mut self, mut record: Record, floor: Position) -> io::Result<Key> {
        record.sequence = self.next_key;
        let stream = self.streams.add(floor, &record)?;
        let key = self.insert(Generation::new(stream, record, floor));
        self.save_before_reading(key);
        self.changed.remove(&key);
        Ok(key)
    }

    /// Makes a generation the newest of its chain, under a new key.
    pub fn move_to_end(&mut self, key: Key) {
        self.unlink(key);
        self.changed.remove(&key);
        let mut generation = self.generations.remove(&key).expect("the key is in the table");
        (generation.record.sequence, generation.is_queued, generation.wake_at) = (self.next_key, false, None);
        generation.place = Place::default();
        let moved = self.insert(*generation);
        if self.open.remove(&key) {
            self.open.insert(moved);
        }
        self.save_before_reading(moved);
        for twin in self.chain(self[moved].record.chain()).to_vec() {
            if self[twin].record.role == Role::TwinOf(key) {
                self.edit(twin, |record| record.role = Role::TwinOf(moved));
            }
        }
    }

    /// Changes what the indexes depend on: the record's names, id or presence.
    pub fn edit(&mut self, key: Key, change: impl FnOnce(&mut Record)) {
        self.unlink(key);
        change(&mut self[key].record);
        self.link(key);
        self.touch(key);
    }

    /// The record has changed.
    pub fn touch(&mut self, key: Key) {
        self.changed.insert(key);
        self.save_by.get_or_insert_with(|| Instant::now() + SAVE_WITHIN);
    }

    pub fn touch_note(&mut self) {
        self.note_has_changed = true;
        self.save_by.get_or_insert_with(|| Instant::now() + SAVE_WITHIN);
    }

    pub fn save_before_reading(&mut self, key: Key) {
        self.changed.insert(key);
        self[key].is_saved = false;
        self.unsaved.push(key);
        if !self.has_failed {
            self.save_by = Some(Instant::now());
        }
    }

    /// Forgets a generation, and adds it to the totals.
    pub fn retire(&mut self, key: Key) {
        let floor = self.streams.floor(self[key].stream).unwrap_or(self[key].emitted);
        self.note.absorb(&self.generations[&key].record, floor);
        self.touch_note();
        self.discard(key);
    }

    /// Forgets a generation of which nothing has been read.
    pub fn discard(&mut self, key: Key) {
        self.touch(key);
        self.unlink(key);
        self.streams.retire(self[key].stream);
        self.generations.remove(&key);
        self.open.remove(&key);
        self.changed.remove(&key);
    }

    /// Whether no generation waits for a save.
    pub fn is_all_saved(&self) -> bool {
        self.unsaved.is_empty()
    }

    pub fn save_by(&self) -> Option<Instant> {
        self.save_by
    }

    /// Returns the generations that may now be read.
    pub fn save(&mut self) -> io::Result<Vec<Key>> {
        self.save_by = Some(Instant::now() + SAVE_WITHIN);
        // The edits of a failed save are still gathered, and must not pile up.
        if self.has_failed {
            self.streams.save()?;
        }
        self.has_failed = true;
        for key in std::mem::take(&mut self.changed) {
            let generation = &self.generations[&key];
            self.streams.describe(generation.stream, &generation.record)?;
        }
        if std::mem::take(&mut self.note_has_changed) {
            self.streams.set_note(&self.note)?;
        }
        self.streams.save()?;
        (self.has_failed, self.save_by) = (false, None);
        let mut saved = std::mem::take(&mut self.unsaved);
        saved.retain(|key| self.generations.get_mut(key).map(|generation| generation.is_saved = true).is_some());
        Ok(saved)
    }

    pub fn floor(&self, key: Key) -> u64 {
        self.streams.floor(self[key].stream).unwrap_or(self[key].emitted).offset
    }

    pub fn is_committed(&self, key: Key) -> bool {
        self.floor(key) >= self[key].emitted.offset
    }

    pub fn contains(&self, key: Key) -> bool {
        self.generations.contains_key(&key)
    }

    /// All keys so far are below this.
    pub fn next_key(&self) -> Key {
        self.next_key
    }

    pub fn len(&self) -> usize {
        self.generations.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Generation)> {
        self.generations.iter().map(|(&key, generation)| (key, &**generation))
    }

    /// All keys, beginning after `key` and going round.
    pub fn keys_after(&self, key: Key) -> impl Iterator<Item = Key> {
        let later = self.generations.range((Bound::Excluded(key), Bound::Unbounded));
        later.chain(self.generations.range(..=key)).map(|(&key, _)| key)
    }

    pub fn chain(&self, name: &Path) -> &[Key] {
        self.chains.get(name).map_or(&[], SmallVec::as_slice)
    }

    pub fn chain_names(&self) -> impl Iterator<Item = &Name> {
        self.chains.keys()
    }

    /// The shipped generation that comes before `key` in its chain.
    pub fn before(&self, key: Key) -> Option<Key> {
        let chain = self.chain(self[key].record.chain());
        chain[..chain.partition_point(|&other| other < key)].iter().copied().rfind(|&other| self[other].is_shipped())
    }

    pub fn after(&self, key: Key) -> Option<Key> {
        let chain = self.chain(self[key].record.chain());
        chain[chain.partition_point(|&other| other <= key)..].iter().copied().find(|&other| self[other].is_shipped())
    }

    pub fn with_id(&self, id: FileId) -> Option<Key> {
        self.by_id.get(&id).copied()
    }

    pub fn at(&self, path: &Path) -> Option<Key> {
        self.by_path.get(path).copied()
    }

    pub fn descriptor_budget(&self) -> usize {
        (self.descriptors / self.claim.parts()).max(4)
    }

    /// Gives a generation its descriptor, and closes others if the budget is spent.
    pub fn hold(&mut self, key: Key, content: Content) {
        if !self.open.contains(&key) && self.open.len() >= self.descriptor_budget() {
            self.evict();
        }
        self[key].content = Some(content);
        self.open.insert(key);
    }

    pub fn release(&mut self, key: Key) {
        self[key].release();
        self.open.remove(&key);
    }

    /// The generations of which a descriptor is all that we have.
    pub fn nameless(&self) -> impl Iterator<Item = Key> {
        self.open.iter().copied().filter(|&key| self[key].record.presence != Presence::Named)
    }

    pub fn is_crowded(&self) -> bool {
        self.open.len() > self.descriptor_budget() / 4 * 3
    }

    /// Whether files that cannot be opened again take up the whole budget.
    pub fn is_exhausted(&self) -> bool {
        self.open.len() >= self.descriptor_budget() && self.nameless().count() >= self.descriptor_budget()
    }

    /// Closes the file that an exhausted budget has been overdrawn for, before it can lose its name too.
    pub fn trim(&mut self) {
        if self.open.len() > self.descriptor_budget() {
            self.evict();
        }
    }

    /// Closes a quarter of the files that can be opened again, idle ones first.
    fn evict(&mut self) {
        let is_named = |key: &Key| self[*key].record.presence == Presence::Named;
        let mut named: Vec<Key> = self.open.iter().copied().filter(is_named).collect();
        named.sort_by_cached_key(|&key| {
            let generation = &self[key];
            let is_inflating = generation.reader.as_ref().is_some_and(|reader| reader.is_inflating());
            (is_inflating || generation.approach.is_some(), generation.has_unread(), generation.stirred_at)
        });
        for &key in &named[..named.len().div_ceil(4)] {
            self.release(key);
            self[key].reader.take_if(|reader| !reader.decoder.has_open_record());
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        for generation in self.open.iter().filter_map(|key| self.generations.get(key)) {
            generation.content.iter().for_each(|content| self.streams.leave_file(generation.stream, content.0.clone()));
        }
    }
}

impl Index<Key> for Table {
    type Output = Generation;

    fn index(&self, key: Key) -> &Generation {
        &self.generations[&key]
    }
}

impl IndexMut<Key> for Table {
    fn index_mut(&mut self, key: Key) -> &mut Generation {
        self.generations.get_mut(&key).expect("the key is in the table")
    }
}
