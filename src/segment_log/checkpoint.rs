//! Kafka's checkpoint files: the version `0`, the number of entries, then `<topic> <partition> <offset>` lines.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use crate::disk::Disk;

type Entries = BTreeMap<(String, u32), u64>;

fn read_all(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<Entries> {
    let Some(content) = disk.read(path)?.filter(|content| !content.is_empty()) else { return Ok(Entries::new()) };
    let parse = || {
        let mut lines = str::from_utf8(&content).ok()?.lines();
        let count: usize = lines.next().filter(|version| *version == "0").and(lines.next())?.parse().ok()?;
        let entry = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [topic, number, offset] => Some(((topic.to_owned(), number.parse().ok()?), offset.parse().ok()?)),
            _ => None,
        };
        lines.map(entry).collect::<Option<Entries>>().filter(|entries| entries.len() == count)
    };
    let message = || format!("cannot read {}: it is not a checkpoint of version 0", path.display());
    parse().ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, message()))
}

/// The offset of a partition, or 0.
pub fn read(disk: &(dyn Disk + 'static), path: &Path, topic: &str, number: u32) -> io::Result<u64> {
    Ok(read_all(disk, path)?.get(&(topic.to_owned(), number)).copied().unwrap_or(0))
}

/// The offset in a file that is about one partition, whatever its folder was called then; or 0.
pub fn read_only_entry(disk: &(dyn Disk + 'static), path: &Path) -> io::Result<u64> {
    Ok(read_all(disk, path)?.into_values().max().unwrap_or(0))
}

pub fn write(disk: &(dyn Disk + 'static), path: &Path, entry: (&str, u32, u64), mode: u32) -> io::Result<()> {
    let mut entries = read_all(disk, path)?;
    entries.insert((entry.0.to_owned(), entry.1), entry.2);
    let lines: String =
        entries.iter().map(|((topic, number), offset)| format!("{topic} {number} {offset}\n")).collect();
    disk.write_atomically(path, format!("0\n{}\n{lines}", entries.len()).as_bytes(), mode)
}
