//! Flume's channel types.

use super::component::Component;
use super::native::Found;
use super::types::Type;

pub const TYPES: &[Type] = &[
    Type { alias: "memory", class: "channel.MemoryChannel", translate: memory },
    Type { alias: "file", class: "channel.file.FileChannel", translate: file },
    Type { alias: "spillablememory", class: "channel.SpillableMemoryChannel", translate: spillable },
    Type { alias: "", class: "channel.kafka.KafkaChannel", translate: super::kafka::channel },
];

/// For where Flume counts only events.
const NO_LIMIT: &str = "1PiB";

fn memory(channel: &Component) {
    channel.set("type", "memory");
    channel.set_or("capacity", positive(channel, "capacity"), 100);
    byte_capacity(channel);
    channel.without_effect(&["transactionCapacity", "keep-alive"]);
}

fn byte_capacity(channel: &Component) {
    // Flume sets a share aside for headers, which it does not count. Here they are counted.
    channel.without_effect(&["byteCapacityBufferPercentage"]);
    match lenient(channel, "byteCapacity") {
        Some(bytes) if *bytes <= 0 => channel.set("byte_capacity", bytes.with(NO_LIMIT)),
        bytes => channel.set("byte_capacity", bytes),
    }
}

/// A number that Flume replaces by its default if it is malformed.
fn lenient(channel: &Component, key: &str) -> Option<Found<i64>> {
    let found = channel.text(key)?;
    let number = found.parse().ok();
    if number.is_none() {
        let message = format!("{key}: {:?} is not a whole number, so as in Flume the default holds", *found);
        channel.warn(&found.span, message, "write digits alone, with no unit");
    }
    Some(found.with(number?))
}

fn positive(channel: &Component, key: &str) -> Option<Found<i64>> {
    let number = lenient(channel, key)?;
    if *number <= 0 {
        channel.warn(&number.span, format!("{key} is not above 0, so as in Flume the default holds"), "");
    }
    Some(number).filter(|number| **number > 0)
}

fn file(channel: &Component) {
    channel.set("type", "file");
    channel.set_or("capacity", positive(channel, "capacity"), 1_000_000);
    on_disk(channel);
}

fn spillable(channel: &Component) {
    let (in_memory, overflow) = (lenient(channel, "memoryCapacity"), lenient(channel, "overflowCapacity"));
    let events = |found: &Option<Found<i64>>, default| found.as_ref().map_or(default, |found| found.max(0));
    let has_disk = events(&overflow, 1) > 0;
    channel.set("type", if has_disk { "file" } else { "memory" });
    channel.set("capacity", events(&in_memory, 10_000).saturating_add(events(&overflow, 100_000_000)));
    channel.without_effect(&["capacity", "overflowTimeout", "overflowDeactivationThreshold", "avgEventSize"]);
    if has_disk {
        channel.without_effect(&["byteCapacity", "byteCapacityBufferPercentage"]);
        on_disk(channel);
    } else {
        channel.without_effect(&["dataDirs"]);
        channel.without_effect(DISK_TUNING);
        byte_capacity(channel);
    }
}

const DISK_TUNING: &[&str] = &[
    "backupCheckpointDir",
    "checkpointDir",
    "checkpointInterval",
    "checkpointOnClose",
    "compressBackupCheckpoint",
    "fsyncInterval",
    "fsyncPerTransaction",
    "keep-alive",
    "maxFileSize",
    "transactionCapacity",
    "use-fast-replay",
    "use-log-replay-v1",
    "useDualCheckpoints",
];

fn on_disk(channel: &Component) {
    channel.set("byte_capacity", NO_LIMIT);
    let dirs = channel.text("dataDirs").map(|list| channel.split(&list, |c| c == ',')).unwrap_or_default();
    // On the disk that was chosen for it, and apart from Flume's own files.
    channel.set("dir", dirs.first().map(|dir| dir.with(format!("{}/shipper", dir.trim_end_matches('/')))));
    match dirs[..] {
        [] => channel.set("flume_data_dirs", Vec::from_iter(channel.below_home(".flume/file-channel/data"))),
        _ => channel.set("flume_data_dirs", dirs.clone()),
    }
    if let Some(second) = dirs.get(1) {
        channel.warn(&second.span, "dataDirs: only the first folder is used", "");
    }
    if let Some(found) = channel.below("encryption.").values().next() {
        let help = "keep the channel on an encrypted file system, and remove the encryption keys";
        channel.error(&found.span, "shipper does not encrypt a file channel", help);
    }
    channel.without_effect(DISK_TUNING);
}

/// The most that any channel wants to leave free. Here that is a setting of the whole agent.
pub fn min_free_space<'a>(channels: impl Iterator<Item = &'a Component>) -> Option<Found<i64>> {
    let wanted = channels.filter_map(|channel| channel.number("minimumRequiredSpace"));
    wanted.max_by_key(|bytes| **bytes).map(|bytes| bytes.with(bytes.max(1 << 20)))
}
