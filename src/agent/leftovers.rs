//! State that an earlier agent file, or a stopped agent, left behind.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::dead_letters::Shelf;
use crate::channel;
use crate::config::AgentConfig;
use crate::disk::{Disk, PRIVATE_FILE, if_found};
use crate::flow::{Ledger, Table};
use crate::rolling::Placement;
use crate::telemetry::{Incident, Meter};

const UNDELIVERED_EVENTS: Incident = Incident::warning("events_left_by_removed_channels");
const UNDELIVERED_BYTES: Incident = Incident::warning("bytes_left_by_removed_sinks");

/// Of `sources.json` and `sinks.json`.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    components: T,
}

/// `None` for a damaged file too, which costs only the recognition of a rename at this very start.
fn recall<T: DeserializeOwned>(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<Option<T>> {
    match disk.read_versioned::<Stored<T>>(path, VERSION, "it is written again") {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(None),
        stored => Ok(stored?.map(|stored| stored.components)),
    }
}

/// Release 0.1.0 wrote the bare map, with no version. That stays until it changes, so an upgrade needs no free space.
fn recall_sources(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<BTreeMap<String, Vec<String>>> {
    match recall(disk, path)? {
        Some(sources) => Ok(sources),
        None => Ok(disk.read(path)?.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()),
    }
}

fn remember(disk: &(dyn Disk + 'static), path: &Path, components: impl Serialize) -> io::Result<()> {
    disk.write_atomically(path, &serde_json::to_vec_pretty(&Stored { version: VERSION, components })?, PRIVATE_FILE)
}

/// Gives a new source the positions of one that read the same files and is no longer configured.
///
/// `sources.json` maps the name of every source that has positions to its patterns.
pub(super) fn hand_over_renamed_sources(
    config: &AgentConfig,
    ledger: &Ledger,
    disk: &(dyn Disk + 'static),
    data_dir: &Path,
) -> anyhow::Result<()> {
    let path = data_dir.join("sources.json");
    let before = recall_sources(disk, &path)?;
    let mut known = before.clone();
    for source in &config.sources {
        let patterns = source.options.patterns();
        let is_gone = |name: &String| config.sources.iter().all(|source| source.name != *name);
        let shared = |old: &Vec<String>| old.iter().filter(|pattern| patterns.contains(pattern)).count();
        let candidates = known.iter().filter(|(name, old)| is_gone(name) && shared(old) > 0);
        if !before.contains_key(&source.name)
            && let Some(old_name) = candidates.max_by_key(|(_, old)| shared(old)).map(|(name, _)| name.clone())
        {
            ledger.rename_owner(&format!("source {old_name}"), &format!("source {}", source.name))?;
            tracing::info!("source {}: takes over the positions of {old_name}, which read the same files", source.name);
            known.remove(&old_name);
        }
        known.insert(source.name.clone(), patterns);
    }
    if known != before {
        remember(disk, &path, known)?;
    }
    Ok(())
}

/// Gives a new sink the folder of one that wrote the same files and is no longer configured. Its unpublished files and
/// its marks move together, so the outcome is that of keeping the name.
///
/// `sinks.json` maps the name of every sink with rolling files to its destination.
pub(super) fn hand_over_renamed_sinks(
    config: &AgentConfig,
    disk: &(dyn Disk + 'static),
    data_dir: &Path,
) -> anyhow::Result<()> {
    let (path, folder) = (data_dir.join("sinks.json"), Kind::Sink.folder_in(data_dir));
    let before: BTreeMap<String, String> = recall(disk, &path)?.unwrap_or_default();
    let now: BTreeMap<_, _> =
        config.sinks.iter().filter_map(|sink| Some((sink.name.clone(), sink.options.destination()?))).collect();
    let present = if_found(disk.list(&folder))?.unwrap_or_default();
    let has_folder = |name: &String| present.iter().any(|present| present == name.as_str());
    let is_gone = |name: &String| has_folder(name) && config.sinks.iter().all(|sink| sink.name != *name);
    let mut known = before.clone();
    known.retain(|name, _| is_gone(name));
    for destination in now.values() {
        let new: Vec<_> = now.iter().filter(|(name, its)| *its == destination && !has_folder(name)).collect();
        let old: Vec<_> = known.iter().filter(|(_, its)| *its == destination).map(|(name, _)| name.clone()).collect();
        // With more than one of either, a guess could give a sink the marks of lines that it has never had.
        if let ([(new, _)], [old]) = (&new[..], &old[..]) {
            disk.replace(&folder.join(old), &folder.join(new))?;
            disk.sync_dir(&folder)?;
            tracing::info!("sink {new}: takes over the unpublished files of {old}, which wrote to the same place");
            known.remove(old);
        }
    }
    known.extend(now);
    if known != before {
        remember(disk, &path, known)?;
    }
    Ok(())
}

/// Reports the events that components which are gone, or of another type now, still hold. They are kept.
pub(super) fn report_undelivered(
    config: &AgentConfig,
    ledger: &Ledger,
    disk: &(dyn Disk + 'static),
    data_dir: &Path,
    meter: &Meter,
) -> anyhow::Result<()> {
    for (dir, events) in channel::undelivered(ledger.unclaimed(), disk)? {
        let message = format!(
            "{} holds {events} undelivered events of a channel that is no longer configured; \
             they are kept, and go out through a file channel that has it as its dir",
            dir.display()
        );
        meter.report(UNDELIVERED_EVENTS, events, message);
    }
    let folder = Kind::Sink.folder_in(data_dir);
    for name in if_found(disk.list(&folder))?.unwrap_or_default() {
        let type_now = config.sinks.iter().find(|sink| *sink.name == name).map(|sink| sink.type_name);
        let [in_place, spooled] = Placement::unpublished_bytes(disk, &folder.join(&name));
        for (type_then, bytes) in [("file", in_place?), ("hdfs", spooled?)] {
            if bytes == 0 || type_now == Some(type_then) {
                continue;
            }
            let change = type_now.map_or("is no longer configured".into(), |now| format!("is now of type {now}"));
            let message = format!(
                "sink {} {change} but holds {} that was not delivered; \
                 it is kept, and goes out if a sink of that name and of type {type_then} is configured again",
                name.display(),
                ByteSize(bytes),
            );
            meter.report(UNDELIVERED_BYTES, bytes, message);
        }
    }
    Ok(())
}

/// All that a stopped agent has read and not delivered, in words.
pub fn undelivered(saved: Table, disk: &Arc<dyn Disk>, data_dir: &Path) -> io::Result<Vec<String>> {
    let channels = channel::undelivered(saved.streams.into_values(), &**disk)?.into_iter();
    let mut held: Vec<_> = channels.map(|(dir, events)| format!("{events} events in {}", dir.display())).collect();
    let sinks = Kind::Sink.folder_in(data_dir);
    for name in if_found(disk.list(&sinks))?.unwrap_or_default() {
        let unpublished = Placement::unpublished_bytes(&**disk, &sinks.join(&name));
        if let bytes @ 1.. = unpublished.into_iter().sum::<io::Result<u64>>()? {
            held.push(format!("{} that sink {} has not published", ByteSize(bytes), name.display()));
        }
    }
    for (owner, shelf) in Shelf::all(disk, data_dir)? {
        if let Some(letters @ 1..) = shelf.map(|shelf| shelf.kept().count()) {
            held.push(format!("{letters} dead letters of {owner}"));
        }
    }
    Ok(held)
}
