use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use shipper::disk::RealDisk;
use shipper::flow::Ledger;

use crate::support::lines::{assert_at_least_once, numbered};
use crate::support::tailing::*;

#[test]
fn a_kill_with_the_sink_down_and_a_half_line_held_loses_nothing() {
    each_way(|case| {
        let text = numbered(0..1000);
        let (first, rest) = text.split_at(text.len() - 9);
        case.write(LOG, first);
        let agent = case.start_blocked();
        agent.wait_for_log("is held up");
        agent.kill();
        case.unblock();
        let agent = case.start();
        case.wait_for_lines(999);
        agent.kill();
        case.append(LOG, rest);
        case.expect_after_once(1000);
    });
}

#[test]
fn a_kill_with_a_multiline_group_pending_loses_nothing() {
    each_way_with("paths = ['logs/app.log']\nmultiline = 'java'\nmultiline_timeout = '1m'", |case| {
        case.write(LOG, "first\njava.lang.Error: second\n\tat a.B.c(B.java:1)\nthird\n");
        case.append(LOG, "java.lang.Error: fourth\n\tat a.B.c(B.java:2)\n");
        let agent = case.start();
        case.wait_for_bytes(6);
        agent.kill();
        case.append(LOG, "\tat a.B.d(B.java:3)\n");
        case.once();
        assert_same(&case.published("out"), &case.read(LOG));
    });
}

#[test]
fn lines_that_were_only_in_memory_when_their_file_was_deleted_are_reported_lost() {
    let case = Case::new(WAYS[0], "paths = ['logs/app.log']");
    case.log(LOG, 0..100);
    let agent = case.start_blocked();
    agent.wait_for_log("is held up");
    case.remove(LOG);
    agent.kill();
    case.unblock();
    case.try_once().expect_code(1).expect_log(&format!("lost bytes 0 to {}", numbered(0..100).len()));
}

/// Each way to damage a file.
const DAMAGES: [fn(Vec<u8>) -> Vec<u8>; 3] =
    [|_| Vec::new(), |bytes| bytes[..20].to_vec(), |bytes| vec![0; bytes.len()]];

#[test]
fn either_copy_of_the_positions_stands_in_for_the_other() {
    each_way(|case| {
        case.log(LOG, 0..10);
        case.once();
        let damages = DAMAGES.iter().flat_map(|damage| ["state/ledger.0", "state/ledger.1"].map(|copy| (damage, copy)));
        for ((damage, copy), round) in damages.zip(1..) {
            case.write(copy, damage(case.read(copy)));
            case.log(LOG, round * 10..round * 10 + 10);
            case.once().expect_log("ledger");
            assert_same(&case.published("out"), &numbered(0..round * 10 + 10));
        }
    });
}

#[test]
fn with_no_usable_positions_everything_is_read_again_and_nothing_skipped() {
    for damage in DAMAGES {
        each_way_with("paths = ['logs/app.log']\nstart_at = 'end'", |case| {
            case.once();
            case.log(LOG, 0..10);
            case.once();
            case.log(LOG, 10..20);
            case.rotate();
            case.log(LOG, 20..30);
            ["state/ledger.0", "state/ledger.1"].iter().for_each(|copy| case.write(copy, damage(case.read(copy))));
            case.once().expect_log("ledger");
            assert_at_least_once(&case.published("out"), 30);
        });
    }
}

/// An agent whose state is the fixture's, none of whose files exist.
fn with_positions_of_version_1() -> Case {
    let case = Case::new(WAYS[0], "paths = ['logs/app.log']");
    case.once();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tail-positions-v1");
    ["state/ledger.0", "state/ledger.1"].iter().for_each(|copy| case.write(copy, std::fs::read(&fixture).unwrap()));
    case
}

#[test]
fn a_position_is_forgotten_only_once_its_file_has_been_gone_for_long() {
    let case = with_positions_of_version_1();
    // One generation was truncated before the fixture was made. The others are only now found gone.
    case.once();
    case.once();
    let kept: Vec<_> = case.positions().into_iter().map(|at| (at.offset, at.state)).collect();
    assert_eq!(kept, [(21, "gone".to_owned()), (6, "gone".to_owned())]);
}

#[test]
fn restarts_do_not_prolong_the_memory_of_files_that_are_gone() {
    let case = Case::new(WAYS[0], "paths = ['logs/*.log']\nignore_older = '1h'");
    case.log(LOG, 0..10);
    case.log("logs/aged.log", 10..20);
    case.backdate("logs/aged.log", Duration::from_secs(7200));
    case.once();
    case.write("logs/app.log.1", case.read(LOG));
    case.once();
    ["logs/app.log.1", "logs/aged.log", LOG].into_iter().for_each(|path| case.remove(path));

    let gone_since = || {
        case.once();
        let ledger = Ledger::read(&RealDisk, &case.path("state")).unwrap();
        let details = ledger.streams.values().map(|stream| serde_json::from_str(stream.detail.get()).unwrap());
        details.map(|file: Value| file["presence"]["gone"]["since_ms"].as_i64().unwrap()).collect::<Vec<_>>()
    };
    let first = gone_since();
    assert_eq!((first.len(), gone_since()), (3, first));
}

#[test]
fn the_positions_of_version_1_are_still_read() {
    let case = with_positions_of_version_1();
    let listed: Vec<_> = case.positions().into_iter().map(|at| (at.file, at.offset, at.state)).collect();
    let expected = [
        ("/tmp/logs/app.log.1.gz", 21, "rotated"),
        ("/tmp/logs/app.log", 30, "truncated"),
        ("/tmp/logs/app.log", 6, "current"),
    ];
    assert_eq!(listed, expected.map(|(file, offset, state)| (file.to_owned(), offset, state.to_owned())));
    case.once();
}
