use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Stdio;

use serde_json::json;

use super::{ship, text, three_segments, writing};
use crate::delivery::TAIL;
use crate::support::agent::{Scratch, pipeline};
use crate::support::topic::{Author, SINK, bases, log, records, values};
use crate::support::wait_until;

const HOUR_MS: i64 = 3_600_000;
/// 2026-03-01T00:00:00Z.
const MARCH_MS: i64 = 1_772_323_200_000;

#[test]
fn describe_shows_offsets_segments_and_the_next_removal() {
    let scratch = three_segments("");
    let report: serde_json::Value =
        serde_json::from_str(&log(&scratch, "describe logs --json").expect_code(0).stdout).unwrap();
    let partition = &report["topics"][0]["partitions"][0];
    assert_eq!((&partition["start_offset"], &partition["end_offset"]), (&json!(0), &json!(150)));
    let size = scratch.path("logs/t-0/00000000000000000036.log").metadata().unwrap().len();
    assert_eq!(
        (&partition["segments"][1]["base_offset"], &partition["segments"][1]["bytes"]),
        (&json!(36), &json!(size))
    );
    assert!((167 * HOUR_MS..=168 * HOUR_MS + 1).contains(&partition["next_removal"]["in_ms"].as_i64().unwrap()));

    let shown = log(&scratch, "describe logs/t-0").expect_code(0).stdout;
    assert!(shown.contains("partition 0: start offset 0, end offset 150"), "{shown}");
    assert!(shown.contains("retention removes 00000000000000000000.log in 1"), "{shown}");
}

#[test]
fn read_selects_by_offset_time_and_count() {
    let scratch = Scratch::new();
    let mut author = Author::new(&scratch, &[("segment.bytes", "2000"), ("index.interval.bytes", "0")]);
    for hours in (0..100).collect::<Vec<i64>>().chunks(4) {
        author.write(hours.iter().map(|hour| (MARCH_MS + hour * HOUR_MS, String::new(), format!("{hour:020}"))));
    }
    author.write([(MARCH_MS + 50 * HOUR_MS, "k".to_owned(), "late")]);
    let offsets = |args: &str| -> Vec<u64> {
        records(&scratch, &format!("logs {args}")).iter().map(|record| record["offset"].as_u64().unwrap()).collect()
    };

    assert_eq!(offsets("--from-offset 37 --max 3"), [37, 38, 39]);
    assert_eq!(offsets("--since 2026-03-03T01:00:00Z --until 2026-03-03T04:00:00Z"), [49, 50, 51, 100]);
    for hour in 0..100 {
        assert_eq!(offsets(&format!("--since {} --max 1", MARCH_MS + hour * HOUR_MS)), [hour as u64]);
    }
    assert_eq!(offsets("--from-offset 500"), [0; 0]);
    let late = json!({"topic": "t", "partition": 0, "offset": 100, "timestamp": MARCH_MS + 50 * HOUR_MS,
        "key": "k", "value": "late", "headers": {"host": "h1"}});
    assert_eq!(records(&scratch, "logs --from-offset 100"), [late]);
    log(&scratch, "read logs --since teatime").expect_code(2).expect_log("is not a time");
}

#[test]
fn read_follows_across_rolls_and_restarts() {
    let scratch = three_segments("");
    let follower = scratch.spawn(&mut scratch.command(&[
        "log",
        "read",
        "logs",
        "--follow",
        "--from-offset",
        "140",
        "--max",
        "30",
    ]));
    wait_until("the follower has caught up", || follower.stdout() == text(140..150));
    ship(&scratch, 150..160);
    ship(&scratch, 160..200);
    assert_eq!(follower.wait().expect_code(0).stdout, text(140..170));
}

#[test]
fn reading_commands_change_nothing_and_end_quietly_on_a_closed_pipe() {
    let scratch = writing("");
    ship(&scratch, 0..20_000);
    let snapshot = || -> Vec<_> {
        let state =
            |path: std::path::PathBuf| (path.metadata().unwrap().modified().unwrap(), fs::read(&path).unwrap(), path);
        scratch.files("logs").into_iter().map(state).collect()
    };
    let before = snapshot();
    let dump = "dump --print-data-log --files logs/t-0/00000000000000000000.log";
    for args in [
        "read logs",
        "read logs --follow --from-offset 19999",
        dump,
        "describe logs",
        "verify logs",
        "clean logs --dry-run",
    ] {
        let mut command = scratch.command(&["log"]);
        let mut child = command.args(args.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args}: {output:?}");
    }
    assert!(before == snapshot());
}

#[test]
fn delete_records_raises_the_start_for_good_and_removes_whole_segments() {
    for is_running in [false, true] {
        let scratch = three_segments("");
        let agent = is_running.then(|| scratch.start());
        let deleted = log(&scratch, "delete-records logs --offset 100").expect_code(0);
        let expected = "Executing records delete operation\nRecords delete operation completed:\npartition: t-0\tlow_watermark: 100\n";
        assert_eq!(deleted.stdout, expected);
        assert_eq!((bases(&scratch), values(&scratch)), (vec![36, 136], text(100..150)));
        drop(agent);

        ship(&scratch, 150..151);
        assert_eq!(
            log(&scratch, "read logs --from-offset 40").expect_log("starts at offset 100").stdout,
            text(100..151)
        );
        assert!(
            log(&scratch, "delete-records logs --offset 5").expect_code(0).stdout.ends_with("low_watermark: 100\n")
        );
        assert!(log(&scratch, "delete-records logs --offset 152").expect_code(1).stdout.contains("out of range"));

        let _agent = is_running.then(|| scratch.start());
        assert!(
            log(&scratch, "delete-records logs --offset -1").expect_code(0).stdout.ends_with("low_watermark: 151\n")
        );
        assert_eq!((bases(&scratch), values(&scratch)), (vec![151], String::new()));
    }
}

#[test]
fn delete_records_takes_kafkas_json_file() {
    let scratch = writing("partitions = 2");
    ship(&scratch, 0..20);
    log(&scratch, "delete-records logs --offset 1").expect_code(2).expect_log("--partition");
    let entry = |partition, offset| json!({"topic": "t", "partition": partition, "offset": offset});
    let file = json!({"version": 1, "partitions": [entry(1, 4), entry(7, 1)]});
    scratch.write("offsets.json", format!("\u{feff}{file}\r\n"));
    let deleted = log(&scratch, "delete-records logs --offset-json-file offsets.json").expect_code(1);
    assert!(deleted.stdout.contains("partition: t-1\tlow_watermark: 4\npartition: t-7\terror: "), "{}", deleted.stdout);
    assert_eq!(records(&scratch, "logs").len(), 16);

    scratch.write("offsets.json", json!({"partitions": [entry(0, 1), entry(0, 2)]}).to_string());
    log(&scratch, "delete-records logs --offset-json-file offsets.json").expect_code(2).expect_log("names t-0 twice");
}

#[test]
fn config_refuses_what_is_wrong_and_keeps_what_was_there() {
    let scratch = three_segments("");
    for (args, cause) in [
        ("--add-config retention.ms=soon", "not a duration"),
        ("--add-config retention.bytes=1,log.retention.hours=1", "the nearest is \"retention.ms\""),
        ("--add-config min.compaction.lag.ms=9,max.compaction.lag.ms=8", "is less than"),
        ("--delete-config retention.ms", "has not been set"),
    ] {
        log(&scratch, &format!("config logs {args}")).expect_code(2).expect_log(cause);
    }
    assert!(!log(&scratch, "config logs").stdout.contains("(topic)"));
}

#[test]
fn a_file_channel_can_be_read_but_not_changed() {
    let scratch = Scratch::with_agent(&pipeline(TAIL, "type = 'file'\ndir = 'queue'", SINK));
    ship(&scratch, 0..10);
    assert!(log(&scratch, "describe queue").expect_code(0).stdout.contains("a channel's"));
    for args in ["clean queue", "delete-records queue --offset 1", "config queue --add-config retention.ms=1"] {
        log(&scratch, args).expect_code(2).expect_log("belongs to a file channel");
    }
}

#[test]
fn a_folder_that_is_not_a_log_is_named() {
    let scratch = three_segments("");
    log(&scratch, "read nowhere").expect_code(2).expect_log("cannot find nowhere");
    log(&scratch, "verify state").expect_code(2).expect_log("neither segments nor partitions");
    log(&scratch, "describe app.log").expect_code(2).expect_log("is a file");
    log(&scratch, "read logs --topic u").expect_code(2).expect_log("only t-0");

    fs::rename(scratch.path("logs/t-0"), scratch.path("backup")).unwrap();
    assert_eq!(log(&scratch, "read backup").expect_code(0).stdout, text(0..150));
    log(&scratch, "clean backup").expect_code(2).expect_log("can only be read");
}

#[test]
fn what_a_command_creates_belongs_to_the_topics_owner() {
    let scratch = three_segments("");
    // Only root can give files away, and only root's commands could leave the wrong owner.
    let owner = if rustix::process::geteuid().is_root() { 12_345 } else { rustix::process::geteuid().as_raw() };
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join("t-0")).unwrap();
    for path in scratch.files("logs") {
        let copy = home.path().join("t-0").join(path.file_name().unwrap());
        fs::copy(&path, &copy).and_then(|_| chown(copy, Some(owner), None)).unwrap();
    }
    ["t-0", ""].iter().for_each(|folder| chown(home.path().join(folder), Some(owner), None).unwrap());

    let dir = home.path().to_str().unwrap();
    log(&scratch, &format!("config {dir} --add-config retention.ms=1d")).expect_code(0);
    log(&scratch, &format!("delete-records {dir} --offset -1")).expect_code(0);
    assert!(scratch.files(dir).iter().all(|path| path.metadata().unwrap().uid() == owner));
}
