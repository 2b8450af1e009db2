use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A level that a component keeps up to date, if it has one of that kind.
#[derive(Clone, Copy, Debug)]
pub enum Gauge {
    /// Events that wait in a channel, or that a source has yet to read.
    BacklogEvents,
    /// Events that count against no capacity: taken and not yet committed, or spilled by an earlier stop.
    HeldEvents,
    /// What a source has yet to read, what a channel occupies, or what a sink has in its spool.
    BacklogBytes,
    /// The backlog at which the component takes no more.
    CapacityEvents,
    CapacityBytes,
    /// The size of the deleted files that a source keeps open.
    DeletedBytes,
    /// What a source holds back of lines that have no line feed yet.
    UnterminatedBytes,
    /// The clients that are connected to a listener.
    Connections,
    /// What may still be written to the component's disk before it pauses.
    DiskRoomBytes,
}

const UNSET: u64 = u64::MAX;

pub(super) struct Gauges([AtomicU64; Gauge::DiskRoomBytes as usize + 1]);

impl Default for Gauges {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(UNSET)))
    }
}

impl Gauges {
    pub fn set(&self, gauge: Gauge, value: u64) {
        self.0[gauge as usize].store(value, Relaxed);
    }

    pub fn get(&self, gauge: Gauge) -> Option<u64> {
        Some(self.0[gauge as usize].load(Relaxed)).filter(|&value| value != UNSET)
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|gauge| gauge.store(UNSET, Relaxed));
    }
}
