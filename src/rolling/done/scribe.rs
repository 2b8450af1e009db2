//! The thread that writes the markers, so that a slow destination holds up no line.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::periods::{Periods, oldest_ms};
use super::record::Record;
use super::writer::Writer;
use crate::flow::Context;
use crate::rolling::{Catalog, FileId, Store};

const MARKING: &str = "marking";
/// How often it looks whether a folder's last files have been published.
const PUBLISH_POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);

pub struct Scribe {
    pub periods: Periods,
    pub writer: Writer,
    /// The writer's path in the roster.
    pub roster_entry: String,
    pub store: Arc<dyn Store + Send + Sync>,
    pub catalog: Catalog,
    pub context: Context,
    pub record: Mutex<Record>,
    pub orders: Mutex<Orders>,
    pub has_orders: Condvar,
}

#[derive(Default)]
pub struct Orders {
    pub seals: VecDeque<Seal>,
    pub ending: Option<Ending>,
}

/// The folders that end by `until_ms` have all their events, in files up to `last_file`.
#[derive(Clone, Copy)]
pub struct Seal {
    pub until_ms: i64,
    pub last_file: Option<FileId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// After the markers that can be written now.
    WhenDone,
    AtOnce,
}

/// What keeps the scribe from going on.
enum Pause {
    NothingSealed,
    Unpublished,
}

impl Scribe {
    pub fn run(&self) {
        let Context { meter, stop, once, .. } = &self.context;
        let mut is_enrolled = false;
        while !stop.is_overdue() {
            let ending = self.orders.lock().ending;
            if ending == Some(Ending::AtOnce) {
                return;
            }
            let outcome = match is_enrolled {
                true => self.mark_next(),
                false => self.store.touch(&self.roster_entry).map(|()| None),
            };
            is_enrolled |= outcome.is_ok();
            match &outcome {
                Ok(_) => meter.recover(MARKING),
                Err(error) => meter.fail(MARKING, format_args!("{error:#}")),
            }
            let mut orders = self.orders.lock();
            match outcome {
                Ok(None) => {}
                _ if orders.ending != ending => {}
                // The next start marks what is left, but a run with --once has to say that it failed.
                Err(_) if ending.is_none() || once.is_some() => drop(self.has_orders.wait_for(&mut orders, RETRY)),
                Ok(Some(Pause::Unpublished)) if ending.is_none() => {
                    self.has_orders.wait_for(&mut orders, PUBLISH_POLL);
                }
                Ok(Some(Pause::NothingSealed)) if !orders.seals.is_empty() => {}
                Ok(Some(Pause::NothingSealed)) if ending.is_none() => self.has_orders.wait(&mut orders),
                _ => return,
            }
        }
    }

    fn mark_next(&self) -> anyhow::Result<Option<Pause>> {
        let Some(seal) = self.orders.lock().seals.front().copied() else { return Ok(Some(Pause::NothingSealed)) };
        let record = *self.record.lock();
        let (folder, end_ms) = self.periods.next_to_end(record.from_ms.max(oldest_ms()));
        if end_ms > seal.until_ms {
            self.orders.lock().seals.pop_front();
            return Ok(None);
        }
        if self.has_unpublished(&folder, seal) {
            return Ok(Some(Pause::Unpublished));
        }
        self.store.touch(&format!("{folder}/{}", self.writer.marker()))?;
        let record = Record { from_ms: end_ms, has_marked: true, ..record };
        record.save(&self.context)?;
        *self.record.lock() = record;
        tracing::info!("{}: marked {folder} as done", self.context.meter);
        self.context.meter.step();
        Ok(None)
    }

    fn has_unpublished(&self, folder: &str, seal: Seal) -> bool {
        self.catalog.with_files(|files| {
            files.iter().take_while(|(id, _)| Some(**id) <= seal.last_file).any(|(_, file)| {
                let is_below =
                    file.folder.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
                is_below && !file.is_done()
            })
        })
    }
}
