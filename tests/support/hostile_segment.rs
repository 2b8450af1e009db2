//! Puts arbitrary bytes before the batch and index readers. The fuzzer and a seeded test share this.
//!
//! An input is a byte of options, the lengths of the two indexes as one byte each, the indexes, and the records.

use shipper::event::BufferPool;
use shipper::segment_log::check::{self, Bound};
use shipper::segment_log::{EventReader, PartitionDir, Role, Settings, Store, Topic, Writer};
use shipper::telemetry::Meter;

use super::fake_disk::FakeDisk;

/// The option that makes every CRC right, so that what lies behind that check is reached.
pub const MEND_CRCS: u8 = 1;

pub fn read_every_way(input: &[u8]) {
    let Some((&[options, index_bytes, time_index_bytes], rest)) = input.split_first_chunk() else { return };
    let Some((index, rest)) = rest.split_at_checked(index_bytes.into()) else { return };
    let Some((time_index, records)) = rest.split_at_checked(time_index_bytes.into()) else { return };
    let mut records = records.to_vec();
    if options & MEND_CRCS != 0 {
        mend_crcs(&mut records);
    }
    let (disk, topic) = (FakeDisk::new(0).shared(), Topic { log_dir: "/logs".into(), name: "t".into() });
    let partition = PartitionDir::new(&disk, &topic, 0);
    disk.create_dirs(&partition.dir, 0o700).unwrap();
    for (kind, content) in [("log", &records[..]), ("index", index), ("timeindex", time_index)] {
        disk.write_atomically(&partition.dir.join(format!("{:020}.{kind}", 0)), content, 0o600).unwrap();
    }

    let view = partition.view().unwrap();
    partition.facts(&view).unwrap();
    partition.first_offset_since(&view, 1_700_000_000_000).unwrap();
    check::verify(&disk, &view.segments[0], Bound::Open { is_growing: false }, &mut drop).unwrap();
    count_events(&partition, (options >> 1).into());
    let before = count_events(&partition, 0);

    let store =
        Store { disk, meter: Meter::new("log"), role: Role::Topic, file_mode: 0o600, settings: Settings::default() };
    let meter = store.meter.clone();
    Writer::open(store, topic, 1).unwrap();
    let has_found_damage = meter.read().incidents.keys().any(|incident| incident.name != "indexes_rebuilt");
    assert!(has_found_damage || count_events(&partition, 0) == before, "recovery changed a sound log");
}

fn count_events(partition: &PartitionDir, offset: u64) -> usize {
    thread_local!(static BUFFERS: BufferPool = BufferPool::default());
    let cursor = partition.cursor(offset, partition.view().unwrap().tip);
    let mut reader = EventReader::new(cursor, BUFFERS.with(BufferPool::clone), false);
    std::iter::from_fn(|| reader.read(u64::MAX).unwrap()).map(|chunk| chunk.batch.events().count()).sum()
}

fn mend_crcs(mut records: &mut [u8]) {
    while let Some(length) = records.get(8..12).map(|length| u32::from_be_bytes(length.try_into().unwrap()))
        && let Some(batch) = records.split_off_mut(..length as usize + 12).filter(|batch| batch.len() > 21)
    {
        let (at, crc) = match batch[16] {
            2 => (17, crc_fast::crc32_iscsi(&batch[21..])),
            _ => (12, crc_fast::crc32_iso_hdlc(&batch[16..])),
        };
        batch[at..at + 4].copy_from_slice(&crc.to_be_bytes());
    }
}
