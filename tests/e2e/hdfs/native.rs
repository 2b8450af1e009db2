//! What is particular to `hdfs://`, where a file stays open between writes.

use super::{on_both_versions, tailing};
use crate::support::hdfs::{Folder, Hadoop, shared};
use crate::support::java::free_port;
use crate::support::lines::{self, assert_exact};

on_both_versions!(lines_can_be_read_while_their_file_is_open, a_file_that_a_kill_left_open_goes_up_again);

fn lines_can_be_read_while_their_file_is_open(version: Hadoop) {
    let folder = Folder::native(shared(version));
    // More replicas than DataNodes, which is the end of appends over WebHDFS.
    let scratch = tailing(100, &folder.sink_at(&folder.url, "/a b+%%41?#日志", "replication = 3\nfile_mode = '0660'"));
    let agent = scratch.start();
    for written in [100, 101, 100_000] {
        scratch.append(
            "app.log",
            lines::numbered(lines::count(&std::fs::read(scratch.path("app.log")).unwrap())..written),
        );
        folder.wait_for_lines(written);
    }
    let log = agent.stop().expect_code(0).stderr;

    assert!(!log.contains("held up") && log.matches("opened").count() == 1, "{log}");
    let [(path, status)] = &folder.cluster.statuses(&folder.path)[..] else { panic!("{:?}", folder.files()) };
    assert!(path.contains("/a b+%41?#日志/") && folder.cluster.is_closed(path), "{path}");
    assert_eq!(format!("{} {} {}", status["owner"], status["permission"], status["replication"]), r#""flume" "660" 3"#);
    assert_exact(&folder.published(), 100_000);
}

fn a_file_that_a_kill_left_open_goes_up_again(version: Hadoop) {
    let folder = Folder::native(shared(version));
    let scratch = tailing(100, &folder.sink(""));
    let agent = scratch.start();
    folder.wait_for_lines(100);
    assert!(!folder.cluster.is_closed(&folder.in_use()[0]));
    agent.kill();
    scratch.append("app.log", lines::numbered(100..200));
    scratch.once();

    folder.assert_holds(200);
    assert!(folder.files().iter().all(|path| folder.cluster.is_closed(path)));
}

#[test]
fn an_open_file_that_someone_deletes_is_written_again() {
    let folder = Folder::native(shared(Hadoop::V3));
    let scratch = tailing(100, &folder.sink(""));
    let agent = scratch.start();
    folder.wait_for_lines(100);
    folder.cluster.delete(&folder.in_use()[0]);
    scratch.append("app.log", lines::numbered(100..200));
    folder.wait_for_lines(200);
    folder.cluster.delete(&folder.in_use()[0]);
    agent.stop().expect_code(0).expect_log("the file is gone");
    folder.assert_holds(200);
}

#[test]
fn check_connect_writes_or_says_why_it_cannot() {
    let folder = Folder::native(shared(Hadoop::V3));
    let dead = format!("127.0.0.1:{}", free_port());
    for (sink, code, finding) in [
        (folder.sink(""), 0, "wrote and deleted a file"),
        (folder.sink("").replace("'flume'", "'guest'"), 1, "HDFS denies access"),
        (
            folder.sink_at(&format!("hdfs://{dead}"), "", ""),
            1,
            &format!("cannot connect to {dead}: Connection refused"),
        ),
        (folder.sink_at("hdfs://pair", "", &format!("namenodes = ['{dead}', '{}']", &folder.url[7..])), 0, "wrote and"),
    ] {
        let found = tailing(0, &sink).run(&["check", "--connect", "--conf-file", "agent.toml"]);
        assert!(found.stdout.contains(finding), "{}", found.stdout);
        found.expect_code(code);
    }
    assert_eq!(folder.files(), [""; 0]);
}

#[test]
fn done_markers_and_wait_work() {
    let folder = Folder::native(shared(Hadoop::V3));
    let scratch = tailing(10, &folder.sink_at(&folder.url, "/%Y%m%d%H%M%S", "done_marker = true\ngrace = 0"));
    let agent = scratch.start();
    agent.wait_for_log("published");
    let file = folder.files().into_iter().find(|path| path.contains("/events.")).unwrap();
    let second = format!("{}{}", folder.url, file.rsplit_once('/').unwrap().0);
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    scratch.run(&["wait", &second, "--hosts", &host, "--timeout", "80s"]).expect_code(0);
    scratch.run(&["wait", &second, "--hosts", "other", "--timeout", "0"]).expect_code(1).expect_log("from other");
}
