use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Streams;
use crate::disk::{Disk, Journal, Recovery, State};
use crate::event::{Batch, Mark, Marks, Position, StreamId};
use crate::telemetry::Meter;

/// The agent's table of streams and their floors. Clones share it.
#[derive(Clone)]
pub struct Ledger(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub journal: Mutex<Journal<Table>>,
    /// Never held during a disk call, so that a stage does not wait for the ledger's sync.
    pub progress: Mutex<Progress>,
    pub was_lost: bool,
    /// The descriptors that sources have left to their successors during a reload.
    pub open_files: Mutex<BTreeMap<StreamId, Arc<File>>>,
}

/// What the ledger keeps of one stream.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamRecord {
    /// The component that reads it, such as `source r2`.
    pub owner: Arc<str>,
    pub floor: Position,
    /// The owner's own description: a file's path and fingerprint, for example.
    pub detail: Box<RawValue>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Table {
    pub streams: BTreeMap<StreamId, StreamRecord>,
    /// What each owner keeps besides its streams.
    pub notes: BTreeMap<Arc<str>, Box<RawValue>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Add(StreamId, StreamRecord),
    Describe(StreamId, Box<RawValue>),
    Floor(StreamId, Position),
    Retire(StreamId),
    Note(Arc<str>, Box<RawValue>),
    Rename { from: Arc<str>, to: Arc<str> },
}

impl State for Table {
    type Change = Vec<Edit>;
    const FORMAT: &'static str = "shipper ledger";
    const VERSION: u32 = 1;

    fn apply(&mut self, edits: Vec<Edit>) {
        for edit in edits {
            match edit {
                Edit::Add(id, record) => drop(self.streams.insert(id, record)),
                Edit::Describe(id, detail) => drop(self.streams.entry(id).and_modify(|record| record.detail = detail)),
                Edit::Floor(id, floor) => drop(self.streams.entry(id).and_modify(|record| record.floor = floor)),
                Edit::Retire(id) => drop(self.streams.remove(&id)),
                Edit::Note(owner, note) => drop(self.notes.insert(owner, note)),
                Edit::Rename { from, to } => {
                    let owned = self.streams.values_mut().filter(|record| record.owner == from);
                    owned.for_each(|record| record.owner = to.clone());
                    if let Some(note) = self.notes.remove(&from) {
                        self.notes.insert(to, note);
                    }
                }
            }
        }
    }
}

/// What the stages have committed beyond the saved floors.
#[derive(Default)]
pub(super) struct Progress {
    pub stages: Vec<Marks>,
    /// For each stage, all that it has committed or has on its way. A source that is restarted by a
    /// reload reads that again, so these marks stay until their stream is retired.
    pub admitted: Vec<Marks>,
    /// For each stage, its index for as long as anybody has the [`Stage`].
    handles: Vec<Weak<usize>>,
    /// The stages that each running owner feeds, as indexes into `stages`.
    pub feeds: BTreeMap<Arc<str>, Vec<usize>>,
}

impl Progress {
    /// The lowest mark among the stages of `owner`, if all of them have one.
    pub fn committed(&self, owner: &str, stream: StreamId) -> Option<Position> {
        let marks = self.feeds.get(owner)?.iter().map(|&stage| self.stages[stage].get(stream));
        marks.min_by_key(|mark| mark.map(|position| position.offset))?
    }

    /// Forgets the marks of the stages that a reload has replaced.
    fn forget_unused_stages(&mut self) {
        for (index, _) in self.handles.iter().enumerate().filter(|(_, handle)| handle.strong_count() == 0) {
            if !self.admitted[index].is_empty() && !self.feeds.values().flatten().any(|&fed| fed == index) {
                (self.admitted[index], self.stages[index]) = Default::default();
            }
        }
    }
}

impl Ledger {
    const NAME: &str = "ledger";

    pub fn open(disk: &(dyn Disk + 'static), data_dir: &Path, meter: &Meter) -> io::Result<Self> {
        let path = data_dir.join(Self::NAME);
        let (journal, recovery) = Journal::open(disk, &path)?;
        recovery.report(&path, meter);
        let was_lost = recovery == Recovery::Lost;
        Ok(Self(Arc::new(Shared {
            journal: Mutex::new(journal),
            progress: Mutex::default(),
            was_lost,
            open_files: Mutex::default(),
        })))
    }

    /// The saved streams and notes of an agent that may be running. They are empty if it has no ledger.
    pub fn read(disk: &(dyn Disk + 'static), data_dir: &Path) -> io::Result<Table> {
        Ok(Journal::read(disk, &data_dir.join(Self::NAME))?.unwrap_or_default())
    }

    /// Adds a stage that had committed `marks` before this start.
    pub fn stage(&self, marks: Marks) -> Stage {
        let mut progress = self.0.progress.lock();
        progress.admitted.push(marks.clone());
        progress.stages.push(marks);
        let index = Arc::new(progress.handles.len());
        progress.handles.push(Arc::downgrade(&index));
        Stage { ledger: self.clone(), index }
    }

    /// The streams of `owner`, all of which go to each of `stages`.
    pub fn streams(&self, owner: &str, stages: &[Stage]) -> Streams {
        let owner: Arc<str> = owner.into();
        self.0.progress.lock().feeds.insert(owner.clone(), stages.iter().map(|stage| *stage.index).collect());
        Streams::new(self.clone(), owner)
    }

    /// The saved streams of owners that have not asked for theirs since this start.
    pub fn unclaimed(&self) -> Vec<StreamRecord> {
        let journal = self.0.journal.lock();
        let progress = self.0.progress.lock();
        journal.state().streams.values().filter(|record| !progress.feeds.contains_key(&record.owner)).cloned().collect()
    }

    /// Closes the files that no source has taken over.
    pub fn close_left_files(&self) {
        self.0.open_files.lock().clear();
    }

    /// Gives the streams and note of a component to its new name.
    pub fn rename_owner(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.journal.lock().commit(vec![Edit::Rename { from: from.into(), to: to.into() }])
    }

    /// Saves the floors that have risen, and lets the stages forget the marks that are no longer needed.
    pub fn save_floors(&self) -> io::Result<()> {
        let mut journal = self.0.journal.lock();
        let mut progress = self.0.progress.lock();
        progress.forget_unused_stages();
        let mut risen = Marks::default();
        for stream in progress.stages.iter().flat_map(Marks::iter).map(|mark| mark.stream) {
            if let Some(record) = journal.state().streams.get(&stream)
                && let Some(position) = progress.committed(&record.owner, stream)
                && position.offset > record.floor.offset
            {
                risen.advance(Mark { stream, position });
            }
        }
        drop(progress);
        if !risen.is_empty() {
            journal.commit(risen.iter().map(|mark| Edit::Floor(mark.stream, mark.position)).collect())?;
        }
        let streams = &journal.state().streams;
        for marks in &mut self.0.progress.lock().stages {
            marks.retain(|mark| {
                streams.get(&mark.stream).is_some_and(|record| mark.position.offset > record.floor.offset)
            });
        }
        Ok(())
    }
}

/// One stage's side of the mark protocol.
#[derive(Clone)]
pub struct Stage {
    ledger: Ledger,
    index: Arc<usize>,
}

impl Stage {
    /// Lets a batch in, unless the stage has had it before and so must drop it.
    pub fn admit(&self, batch: &Batch) -> bool {
        let admitted = &mut self.ledger.0.progress.lock().admitted[*self.index];
        let is_repeat = batch.is_replayable() && batch.marks().iter().all(|mark| admitted.has_reached(mark));
        admitted.merge(batch.marks());
        !is_repeat
    }

    /// All that it has committed or has on its way.
    pub fn admitted(&self) -> Marks {
        self.ledger.0.progress.lock().admitted[*self.index].clone()
    }

    /// The marks to store with a commit that adds batches marked `added`.
    pub fn marks_with(&self, added: &Marks) -> Marks {
        let mut marks = self.ledger.0.progress.lock().stages[*self.index].clone();
        marks.merge(added);
        marks
    }

    /// The stage has durably committed everything up to `marks`.
    pub fn advance(&self, marks: &Marks) {
        self.ledger.0.progress.lock().stages[*self.index].merge(marks);
    }
}
