//! Reads archives through on a thread of its own, so that a large one holds up no other log.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::thread::JoinHandle;

use super::content::Survey;
use super::identity::{FileId, Stamp};
use super::record::Name;
use super::sighting::Opened;
use crate::flow::Stop;
use crate::telemetry::Meter;

/// An archive up to this size is read on the spot.
const SMALL_BYTES: u64 = 128 << 10;

struct Request {
    chain: Name,
    id: FileId,
    stamp: Stamp,
    offsets: Vec<u64>,
}

pub struct Surveyor {
    meter: Meter,
    stop: Stop,
    running: Option<(Request, JoinHandle<io::Result<Survey>>)>,
    /// Failures too, so that a damaged archive is read only once.
    done: HashMap<FileId, (Request, io::Result<Survey>)>,
}

impl Surveyor {
    pub fn new(meter: Meter, stop: Stop) -> Self {
        Self { meter, stop, running: None, done: HashMap::new() }
    }

    /// The survey of an archive of `chain`, with fingerprints at `offsets`. `WouldBlock` means: ask again.
    pub fn survey(&mut self, chain: &Name, archive: &Opened, offsets: Vec<u64>) -> io::Result<Survey> {
        if let Some((request, thread)) = self.running.take_if(|(_, thread)| thread.is_finished()) {
            self.done.insert(request.id, (request, thread.join().expect("a survey does not panic")));
        }
        let request = Request { chain: chain.clone(), id: archive.status.id, stamp: archive.status.stamp, offsets };
        match self.done.get(&request.id).filter(|(known, _)| request.stamp.is_unwritten_since(known.stamp)) {
            Some((known, Ok(survey))) if request.offsets.iter().all(|offset| known.offsets.contains(offset)) => {
                return Ok(survey.clone());
            }
            // An error of the system may pass, so it is told once and then tried again.
            Some((_, Err(error))) if error.raw_os_error().is_none() => {
                return Err(io::Error::new(error.kind(), error.to_string()));
            }
            Some((_, Err(_))) => return self.done.remove(&request.id).expect("it was just found").1,
            _ => {}
        }
        let (content, offsets) = (archive.content.clone(), request.offsets.clone());
        let (meter, stop) = (self.meter.clone(), self.stop.clone());
        let work = move || {
            content.survey(&offsets, || {
                meter.step();
                !stop.is_requested()
            })
        };
        if request.stamp.length <= SMALL_BYTES {
            return work();
        }
        if self.running.is_none() {
            self.running = Some((request, std::thread::Builder::new().name("survey".into()).spawn(work)?));
        }
        Err(ErrorKind::WouldBlock.into())
    }

    pub fn is_busy_with_other_than(&self, chain: &Name) -> bool {
        self.running.as_ref().is_some_and(|(request, _)| request.chain != *chain)
    }

    /// Every file of the chain is accounted for.
    pub fn forget(&mut self, chain: &Name) {
        self.done.retain(|_, (request, _)| request.chain != *chain);
    }
}
