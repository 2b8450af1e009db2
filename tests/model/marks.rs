//! The mark protocol against its model: whatever fails, each sink ends with each line once, in order.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use shipper::config::AgentConfig;

use crate::pipeline::{self, Pipeline, STREAM_SPACING, STREAMS, kept_lines};
use crate::support::agent::{decompress, is_in_use};
use crate::support::fake_disk::{FakeDisk, Fault};
use crate::support::lines::number_of;

/// Sinks that commit at different moments, so that their marks differ at each crash.
fn two_exact_sinks_and_a_shared_channel(channel: &str) -> AgentConfig {
    let sink = |name: &str, channel: &str, keys: &str| {
        format!("[a1.sinks.{name}]\ntype = 'file'\nchannel = '{channel}'\ntime_zone = 'UTC'\n{keys}\n")
    };
    let components = [
        format!(
            "[a1.channels.c1]\n{channel}\ncapacity = 30\n[a1.channels.c2]\ntype = 'memory'\n[a1.channels.c3]\n{channel}\n"
        ),
        sink("plain", "c1", "path = '/out/plain/%Y/%H'\nroll_count = 23\nmax_open_files = 2"),
        sink("gzip", "c2", "path = '/out/gzip'\nroll_size = 2500\ncompression = 'gzip'"),
        sink("left", "c3", "path = '/out/shared'\nroll_count = 11"),
        sink("right", "c3", "path = '/out/shared'\nroll_count = 17"),
    ];
    pipeline::load(&components.concat())
}

fn published(disk: &FakeDisk, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = disk.files(folder).into_iter().filter(|(path, _)| !is_in_use(path));
    files.map(|(path, content)| (path.clone(), decompress(&path, &content))).collect()
}

fn numbers(text: &[u8]) -> Vec<u64> {
    let lines = text.split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\n").and_then(number_of).expect("a torn line")).collect()
}

/// The sinks below `folder` hold just these lines: once and in order within a bucket, or at least once.
#[track_caller]
fn assert_delivered(disk: &FakeDisk, folder: &str, available: [u64; STREAMS], is_exact: bool, case: &str) {
    let mut buckets = BTreeMap::<_, Vec<u64>>::new();
    for (path, text) in published(disk, folder) {
        assert!(!text.is_empty(), "{case}: {} is empty", path.display());
        buckets.entry(path.parent().unwrap().to_owned()).or_default().extend(numbers(&text));
    }
    let mut found: Vec<u64> = buckets.values().flatten().copied().collect();
    found.sort_unstable();
    if is_exact {
        for (stream, bucket) in
            (0..STREAMS as u64).flat_map(|stream| buckets.values().map(move |bucket| (stream, bucket)))
        {
            assert!(bucket.iter().filter(|&line| line / STREAM_SPACING == stream).is_sorted(), "{case}: out of order");
        }
    } else {
        found.dedup();
    }
    let expected: Vec<u64> =
        (0..STREAMS).flat_map(|stream| numbers(&kept_lines(stream, 0..available[stream]))).collect();
    assert_eq!(found, expected, "{case}: {folder}");
    let in_use: BTreeSet<_> =
        disk.files(folder).into_iter().map(|(path, _)| path).filter(|path| is_in_use(path)).collect();
    assert!(in_use.is_empty(), "{case}: {in_use:?}");
}

fn finish_and_check(config: &AgentConfig, disk: &FakeDisk, available: [u64; STREAMS], case: &str) {
    disk.disarm();
    disk.set_free_bytes(1 << 30);
    assert!(Pipeline::start(config, disk).unwrap().drain(available, disk), "{case}");
    disk.lose_power();
    assert_delivered(disk, "/out/plain", available, true, case);
    assert_delivered(disk, "/out/gzip", available, true, case);
    assert_delivered(disk, "/out/shared", available, false, case);
}

fn random_run(config: &AgentConfig, seed: u64) {
    let (disk, mut rng) = (FakeDisk::new(seed), fastrand::Rng::with_seed(seed));
    let mut available = [0; STREAMS];
    let mut seen = BTreeMap::new();
    for _life in 0..8 {
        if rng.u8(..4) == 0 {
            disk.fail_after(rng.u64(..60), Fault::Crash);
        }
        if let Ok(mut pipeline) = Pipeline::start(config, &disk) {
            for _step in 0..rng.u32(..250) {
                let (stream, runner) = (rng.usize(..STREAMS), rng.usize(..pipeline.runners.len()));
                match rng.u8(..100) {
                    0..8 => available[stream] += rng.u64(..20),
                    8..30 => drop(pipeline.emit(stream, rng.u64(1..15), available[stream], rng.i64(0..3) * 3_600_000)),
                    30..90 => drop(pipeline.runners[runner].step(Duration::ZERO)),
                    90..94 => drop(pipeline.ledger.save_floors()),
                    94..97 => {
                        disk.fail_after(rng.u64(..12), if rng.u8(..4) == 0 { Fault::Crash } else { Fault::Error })
                    }
                    97 => disk.set_free_bytes(rng.u64(..500)),
                    _ => disk.set_free_bytes(1 << 30),
                }
            }
            pipeline.assert_nothing_reported_lost();
            disk.crash();
        }
        // A reader may have taken any file that it saw under a final name, so that content must stay.
        seen.extend(published(&disk, "/out"));
        if rng.bool() {
            disk.lose_power()
        } else {
            disk.restart()
        }
        disk.set_free_bytes(1 << 30);
    }
    finish_and_check(config, &disk, available, &format!("seed {seed}"));
    let at_the_end = published(&disk, "/out");
    assert!(
        seen.iter().all(|(path, text)| at_the_end.get(path) == Some(text)),
        "seed {seed}: a published file changed"
    );
}

/// Hits each disk call of a short run in turn, from the first start to the last rename.
fn fault_at_each_call(channel: &str, fault: Fault, restart: fn(&FakeDisk)) {
    let config = &two_exact_sinks_and_a_shared_channel(channel);
    const AVAILABLE: [u64; STREAMS] = [30, 12];
    for call in 0.. {
        let disk = FakeDisk::new(call);
        disk.fail_after(call, fault);
        if let Ok(pipeline) = Pipeline::start(config, &disk) {
            pipeline.drain(AVAILABLE, &disk);
        }
        if disk.calls() <= call {
            assert!(call > 100, "the run made only {call} calls");
            return;
        }
        restart(&disk);
        finish_and_check(config, &disk, AVAILABLE, &format!("{fault:?} at call {call}"));
    }
}

macro_rules! through_channel {
    ($name:ident, $keys:expr, $seeds:expr) => {
        mod $name {
            use super::*;

            #[test]
            fn random_faults_crashes_and_full_disks() {
                let config = two_exact_sinks_and_a_shared_channel($keys);
                (0..$seeds).for_each(|seed| random_run(&config, seed));
            }

            #[test]
            fn a_kill_at_each_disk_call() {
                fault_at_each_call($keys, Fault::Crash, FakeDisk::restart);
            }

            #[test]
            fn power_loss_at_each_disk_call() {
                fault_at_each_call($keys, Fault::Crash, FakeDisk::lose_power);
            }

            #[test]
            fn an_error_at_each_disk_call() {
                fault_at_each_call($keys, Fault::Error, FakeDisk::lose_power);
            }

            #[test]
            fn a_kill_while_recovering_from_an_error_at_each_disk_call() {
                (0..3).for_each(|later| fault_at_each_call($keys, Fault::ErrorThenCrash(later), FakeDisk::restart));
            }
        }
    };
}

through_channel!(memory_channel, "type = 'memory'", 150);
through_channel!(file_channel, "type = 'file'", 100);
