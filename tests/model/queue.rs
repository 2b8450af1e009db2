use std::io;
use std::path::{Path, PathBuf};

use shipper::disk::Disk;
use shipper::event::{Batch, BatchBuilder, BufferPool, Headers, Mark, Marks, Position, StreamId};
use shipper::segment_log::Queue;
use shipper::telemetry::Meter;

use crate::support::fake_disk::{FakeDisk, Fault};

type Stored = (Vec<u8>, i64, Headers);

fn open(disk: &FakeDisk, meter: &Meter) -> io::Result<Queue> {
    Queue::open(disk.shared(), Path::new("/queue"), 20_000, meter.clone())
}

fn stored(batch: &Batch) -> impl Iterator<Item = Stored> {
    batch.events().map(|event| (event.body.to_vec(), event.time_ms, event.headers().collect()))
}

fn random_batch(rng: &mut fastrand::Rng) -> Batch {
    let headers = |rng: &mut fastrand::Rng| -> Headers {
        [("key", "k"), ("host", "h"), ("host", "i")].into_iter().filter(|_| rng.u8(..3) == 0).collect()
    };
    if rng.bool() {
        let text = crate::support::lines::numbered(0..rng.u64(..150));
        return Batch::from_lines(text.into(), headers(rng), rng.i64(0..1 << 41));
    }
    let mut builder = BatchBuilder::default();
    for _ in 0..rng.usize(..20) {
        let body: Vec<u8> = (0..rng.usize(..200)).map(|_| rng.u8(..)).collect();
        builder.push(&body, rng.i64(0..3), rng.bool().then(|| headers(rng)));
    }
    builder.finish(headers(rng))
}

fn marks_at(offset: usize) -> Marks {
    Marks::from_iter([Mark { stream: StreamId(1), position: Position::at(offset as u64) }])
}

/// Every event from `offset` on, with `None` for each that was reported as lost.
fn read_all(queue: &Queue, offset: u64, rng: &mut fastrand::Rng) -> Vec<Option<Stored>> {
    let (mut reader, mut events) = (queue.reader(offset, BufferPool::default()), Vec::new());
    loop {
        let (from, until) = (reader.offset(), reader.offset() + rng.u64(1..300));
        let Some(chunk) = reader.read(until).unwrap() else { return events };
        assert!(chunk.next_offset <= until);
        let mut read = stored(&chunk.batch);
        for offset in from..chunk.next_offset {
            events.push((!chunk.gaps.iter().any(|gap| gap.offsets.contains(&offset))).then(|| read.next().unwrap()));
        }
        assert!(read.next().is_none());
    }
}

#[test]
fn a_queue_holds_just_what_was_committed_through_faults_and_power_loss() {
    for seed in 0..150 {
        let (disk, mut rng, meter) = (FakeDisk::new(seed), fastrand::Rng::with_seed(seed), Meter::new("queue"));
        let (mut model, mut committed, mut consumed) = (Vec::<Stored>::new(), 0, 0);
        for _ in 0..6 {
            disk.fail_after(rng.u64(..120), if rng.bool() { Fault::Error } else { Fault::Crash });
            if let Ok(mut queue) = open(&disk, &meter) {
                // A commit that failed may have reached the disk all the same.
                assert!([committed, model.len()].contains(&(queue.end_offset() as usize)), "seed {seed}");
                committed = queue.end_offset() as usize;
                model.truncate(committed);
                assert!(committed == 0 || *queue.marks() == marks_at(committed), "seed {seed}");
                assert!(queue.start_offset() <= consumed, "seed {seed}");
                for _ in 0..20 {
                    let step = match rng.u8(..6) {
                        0..3 => {
                            let batch = random_batch(&mut rng);
                            model.extend(stored(&batch));
                            queue.append(&batch)
                        }
                        3 | 4 => queue.commit(&marks_at(model.len())).map(|()| committed = model.len()),
                        _ => {
                            let read = read_all(&queue, consumed, &mut rng);
                            let expected = model[consumed as usize..committed].iter().cloned().map(Some);
                            assert!(read.into_iter().eq(expected), "seed {seed}");
                            consumed = rng.u64(consumed..=committed as u64 * 2).min(committed as u64);
                            queue.roll_if_consumed(consumed).and_then(|()| queue.delete_below(consumed))
                        }
                    };
                    if step.is_err() || disk.has_crashed() {
                        if queue.roll_back().is_err() || disk.has_crashed() {
                            break;
                        }
                        model.truncate(committed);
                    }
                }
            }
            if rng.bool() { disk.lose_power() } else { disk.restart() }
        }
        let incidents = meter.read().incidents;
        assert!(incidents.keys().all(|incident| incident.name == "indexes_rebuilt"), "seed {seed}: {incidents:?}");
    }
}

#[test]
fn one_changed_byte_costs_one_batch_at_most_and_is_reported() {
    for seed in 0..300 {
        let (disk, mut rng, meter) = (FakeDisk::new(seed), fastrand::Rng::with_seed(seed), Meter::new("queue"));
        let (mut queue, mut model) = (open(&disk, &meter).unwrap(), Vec::new());
        for number in 0..40 {
            let text = crate::support::lines::numbered(number * 20..number * 20 + 20);
            let batch = Batch::from_lines(text.into(), Headers::default(), number as i64);
            model.extend(stored(&batch));
            queue.append(&batch).and_then(|()| queue.commit(&Marks::default())).unwrap();
        }
        let is_segment_file = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with('0');
        let files =
            disk.files("/queue").into_iter().filter(|(path, content)| is_segment_file(path) && !content.is_empty());
        let (path, content) = rng.choice(files.collect::<Vec<_>>()).unwrap();
        // Half of the changes hit the first header, where the CRC covers least.
        let reach = if rng.bool() { content.len().min(24) } else { content.len() };
        let at = rng.usize(..reach);
        disk.open(&path).unwrap().write_at(&[content[at] ^ 1 << rng.u8(..8)], at as u64).unwrap();
        if rng.bool() {
            queue = open(&disk, &meter).unwrap();
        }

        let read = read_all(&queue, 0, &mut rng);
        assert_eq!(read.len(), model.len(), "seed {seed}");
        assert!(
            read.iter().zip(&model).all(|(read, written)| read.as_ref().is_none_or(|read| read == written)),
            "seed {seed}"
        );
        let lost = read.iter().filter(|event| event.is_none()).count();
        let was_set_aside = disk.files("/queue").iter().any(|(path, _)| path.to_str().unwrap().contains("damaged"));
        assert_eq!(lost, if was_set_aside { 20 } else { 0 }, "seed {seed}: byte {at} of {path:?}");
    }
}
