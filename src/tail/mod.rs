//! The one tailer.
//!
//! A *generation* is one life of a file's content, from its creation or truncation to the next
//! truncation or deletion. It is a stream of the mark protocol. Its name is only a label, and its
//! inode only a hint: what proves it is its content, sampled at landmarks. So a generation can be
//! renamed, copied away or compressed, and still be resumed at its offset.
//!
//! A *chain* is the generations of one log, in order: `app.log.2.gz`, `app.log.1`, `app.log`.
//!
//! One thread owns the table of generations, and does three things in turn:
//!
//! - *inspecting* a generation: is it still at its name, and still the same content?
//! - *reconciling* a chain: matching its generations with the files that are there now;
//! - *advancing* a generation: reading one buffer of it, or winding it up.
//!
//! Polling drives all three and is enough for correctness. Change events only bring them forward.

mod adopt;
mod advance;
mod agenda;
mod claim;
mod content;
mod discover;
mod events;
mod flume_positions;
mod folders;
mod gauges;
mod generation;
mod identity;
mod inspect;
mod inventory;
mod pattern;
mod read_up_to;
mod reader;
mod reconcile;
mod record;
mod retire;
mod rewrite;
mod rotation;
mod scope;
mod settings;
mod sighting;
mod start;
mod surveyor;
mod table;
mod tailer;
mod trial;
mod writers;

pub use flume_positions::FlumePosition;
pub use inventory::SourceAccount;
pub use pattern::{Exclusions, Pattern};
pub use settings::{Settings, Spool, SpoolFolder};
pub use start::Start;
pub use tailer::Tailer;
