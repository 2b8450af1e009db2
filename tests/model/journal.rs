use std::path::Path;

use serde::{Deserialize, Serialize};
use shipper::disk::{Disk, Journal, Recovery, State};

use crate::support::fake_disk::{FakeDisk, Fault};

/// Changes are padded so that the journal is rewritten often.
#[derive(Default, Serialize, Deserialize)]
struct Numbers(Vec<u32>);

impl State for Numbers {
    type Change = (u32, String);
    const FORMAT: &'static str = "numbers";
    const VERSION: u32 = 1;

    fn apply(&mut self, (number, _): Self::Change) {
        self.0.push(number);
    }
}

fn open(disk: &FakeDisk) -> std::io::Result<(Journal<Numbers>, Recovery)> {
    Journal::open(disk, Path::new("/journal"))
}

#[test]
fn a_journal_keeps_every_commit_through_faults_and_power_loss() {
    for seed in 0..300 {
        let (disk, mut rng) = (FakeDisk::new(seed), fastrand::Rng::with_seed(seed));
        let (mut committed, mut in_doubt) = (Vec::new(), None);
        for life in 0..8 {
            disk.fail_after(rng.u64(..25), if rng.bool() { Fault::Error } else { Fault::Crash });
            if let Ok((mut journal, recovery)) = open(&disk) {
                assert_ne!(recovery, Recovery::Lost, "seed {seed}");
                committed.extend(in_doubt.take().filter(|number| journal.state().0.last() == Some(number)));
                assert_eq!(journal.state().0, committed, "seed {seed}");
                for number in life * 100..life * 100 + rng.u32(1..8) {
                    let was_settled = journal.settle().is_ok();
                    match journal.commit((number, "x".repeat(rng.usize(..20_000)))) {
                        Ok(()) => (committed.push(number), in_doubt = None).0,
                        Err(_) if was_settled => in_doubt = Some(number),
                        Err(_) => {}
                    }
                    if disk.has_crashed() {
                        break;
                    }
                }
            }
            if rng.bool() { disk.lose_power() } else { disk.restart() }
        }
    }
}

#[test]
fn damage_to_either_copy_loses_nothing() {
    for copy in ["/journal.0", "/journal.1"] {
        let disk = FakeDisk::new(1);
        open(&disk).unwrap().0.commit((7, String::new())).unwrap();
        disk.open(Path::new(copy)).unwrap().write_at(&[0; 40], 0).unwrap();

        let (journal, recovery) = open(&disk).unwrap();
        assert_eq!((&journal.state().0[..], recovery), (&[7][..], Recovery::Repaired));
    }
}

#[test]
fn a_commit_needs_no_free_space() {
    let disk = FakeDisk::new(1);
    let (mut journal, _) = open(&disk).unwrap();
    disk.set_free_bytes(0);
    for number in 0..200 {
        journal.commit((number, "x".repeat(1000))).unwrap();
    }
    assert_eq!(open(&disk).unwrap().0.state().0.len(), 200);
}

#[test]
fn a_journal_that_is_often_reopened_does_not_grow() {
    let disk = FakeDisk::new(1);
    for number in 0..100 {
        open(&disk).unwrap().0.commit((number, "x".repeat(10_000))).unwrap();
    }
    assert_eq!(disk.length(Path::new("/journal.0")).unwrap(), Some(64 << 10));
}
