//! The chains that have to be reconciled, now or later.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use super::events::Caught;
use super::identity::FileId;
use super::record::Name;

/// A reason to reconcile a chain.
pub struct Suspicion {
    /// Listings from before this cannot settle it.
    pub since: Instant,
    /// How often the folders have changed under the attempt.
    pub upsets: u8,
    /// How often it has been put off for trouble that may pass.
    pub retries: u8,
    /// Files of the chain that were opened when they were created.
    pub caught: Vec<Caught>,
    /// The files that the last attempt saw.
    pub view: Vec<(Name, FileId)>,
}

impl Suspicion {
    pub fn since(since: Instant) -> Self {
        Self { since, upsets: 0, retries: 0, caught: Vec::new(), view: Vec::new() }
    }
}

/// `app.log` may claim `app-1.log` before that counts as a log. Bytes compare far faster than the parts of paths.
#[derive(PartialEq, Eq)]
struct ShortestFirst(Name);

impl Ord for ShortestFirst {
    fn cmp(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (self.0.as_os_str(), other.0.as_os_str());
        (ours.len(), ours).cmp(&(theirs.len(), theirs))
    }
}

impl PartialOrd for ShortestFirst {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Default)]
pub struct Agenda {
    suspicions: HashMap<Name, (Instant, Suspicion)>,
    order: BTreeSet<(Instant, ShortestFirst)>,
    /// The time under which all that is due at once is filed.
    epoch: Option<Instant>,
    /// Why paths cannot be read at present.
    pub troubles: BTreeMap<Name, String>,
}

impl Agenda {
    pub fn add(&mut self, chain: Name, suspicion: Suspicion) {
        let due = *self.epoch.get_or_insert_with(Instant::now);
        self.add_for(due, chain, suspicion);
    }

    pub fn add_for(&mut self, mut due: Instant, mut chain: Name, mut suspicion: Suspicion) {
        if let Some((name, (known_due, known))) = self.suspicions.remove_entry(&chain) {
            // The name that we have may be shared with a record.
            chain = name;
            self.order.remove(&(known_due, ShortestFirst(chain.clone())));
            due = due.min(known_due);
            suspicion.since = suspicion.since.max(known.since);
            suspicion.upsets = suspicion.upsets.max(known.upsets);
            suspicion.retries = suspicion.retries.min(known.retries);
            suspicion.caught.splice(..0, known.caught);
            if suspicion.view.is_empty() {
                suspicion.view = known.view;
            }
        }
        self.order.insert((due, ShortestFirst(chain.clone())));
        self.suspicions.insert(chain, (due, suspicion));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.order.first().map(|(due, ..)| *due)
    }

    pub fn pop(&mut self, now: Instant) -> Option<(Name, Suspicion)> {
        self.next_due().filter(|&due| due <= now)?;
        let chain = self.order.first()?.1.0.clone();
        let suspicion = self.take(&chain)?;
        // A first scan gives this memory up as its generations need more.
        if self.suspicions.len() < self.suspicions.capacity() / 3 && self.suspicions.capacity() > 1024 {
            self.suspicions.shrink_to_fit();
        }
        Some((chain, suspicion))
    }

    pub fn take(&mut self, chain: &Name) -> Option<Suspicion> {
        let (chain, (due, suspicion)) = self.suspicions.remove_entry(chain)?;
        self.order.remove(&(due, ShortestFirst(chain)));
        Some(suspicion)
    }

    pub fn is_retrying(&self, chain: &Name) -> bool {
        self.suspicions.get(chain).is_some_and(|(_, suspicion)| suspicion.retries > 0)
    }

    pub fn is_settled(&self) -> bool {
        self.suspicions.values().all(|(_, suspicion)| suspicion.retries > 0)
    }

    /// Whether the chain has changed in a way that has not been looked into yet.
    pub fn is_unsettled(&self, chain: &Name) -> bool {
        self.suspicions.get(chain).is_some_and(|(_, suspicion)| suspicion.retries == 0)
    }
}
