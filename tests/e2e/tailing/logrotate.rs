use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use crate::support::lines::numbered;
use crate::support::soak::{self, logrotate};
use crate::support::tailing::*;
use crate::support::wait_until;

const MODES: [&str; 12] = [
    "create",
    "nocreate",
    "create\ncompress",
    "create\ncompress\ndelaycompress",
    "create\ncompress\ncompresscmd zstd\ncompressext .zst",
    "create\ndateext\ndateformat -%Y%m%d-%s\ncompress",
    "create\nextension .log\ncompress\ndelaycompress",
    "create\nolddir old\ncreateolddir\ncompress",
    "renamecopy\ncreate\nolddir old\ncreateolddir",
    "copy",
    "copytruncate",
    "copytruncate\ncompress",
];

#[test]
fn the_real_logrotate_in_each_mode_while_running_and_while_stopped() {
    std::thread::scope(|scope| {
        for (mode, way) in MODES.into_iter().flat_map(|mode| [(mode, WAYS[0]), (mode, WAYS[3])]) {
            let thread = std::thread::Builder::new().name(format!("{mode:?} {way:?}"));
            thread.spawn_scoped(scope, move || rotate_five_times(mode, way)).unwrap();
        }
    });
}

fn rotate_five_times(mode: &str, way: Way) {
    let case = Case::new(way, "paths = ['logs/app.log']\nrotated_paths = ['logs/old/*']");
    let round = |number: u64| {
        case.log(LOG, (number * 1000).max(1)..number * 1000 + 500);
        if mode.contains("dateext") {
            // The names must differ.
            std::thread::sleep(Duration::from_secs(1));
        }
        logrotate(&case, mode);
        case.log(LOG, number * 1000 + 500..number * 1000 + 1000);
    };
    // Names such as `app.1.log` count as rotated only once a known file has been given one.
    case.log(LOG, 0..1);
    let agent = case.start();
    case.wait_for_lines(1);
    (0..3).for_each(round);
    case.finish(agent, 3000);
    (3..5).for_each(round);
    case.expect_after_once(5000);
    case.expect_after_once(5000);
}

/// The agent allows for 3 seconds between the times of a file and its archive.
fn wait_until_quiet(case: &Case) {
    let quiet_for = || case.path(LOG).metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default();
    wait_until("the log has been quiet", || quiet_for() > Duration::from_secs(4));
}

/// The archive gets the time that the log had before the script ran.
#[test]
fn the_archive_of_a_log_that_grew_during_a_slow_script_is_not_shipped_again() {
    for mode in ["create", "copytruncate"] {
        each_way(|case| {
            let [begun, go] = ["begun", "go"].map(|name| case.path(name).display().to_string());
            let script =
                format!("touch '{begun}'; until [ -e '{go}' ] || [ $((n += 1)) -gt 2000 ]; do sleep 0.05; done");
            let agent = case.start();
            case.log(LOG, 0..1000);
            std::thread::scope(|scope| {
                scope.spawn(|| logrotate(case, &format!("{mode}\ncompress\nprerotate\n{script}\nendscript")));
                wait_until("the script runs", || case.path("begun").exists());
                wait_until_quiet(case);
                case.log(LOG, 1000..2000);
                case.finish(agent, 2000);
                case.log(LOG, 2000..2500);
                case.write("go", "");
            });
            case.log(LOG, 2500..3000);
            case.expect_after_once(3000);
        });
    }
}

/// That time lies before the first start, like those of the archives that are left alone.
#[test]
fn lines_that_came_during_a_script_are_shipped_from_the_first_archive() {
    for (mode, earlier) in [("create", 0), ("copytruncate", 0), ("create", 10), ("copytruncate", 10)] {
        let case = Case::new(WAYS[0], "paths = ['logs/app.log']");
        case.write(LOG, "from before the first start\n");
        logrotate(&case, &format!("{mode}\ncompress"));
        case.log(LOG, 0..earlier);
        wait_until_quiet(&case);
        case.once();

        let [log, lines] = [LOG, "lines"].map(|name| case.path(name).display().to_string());
        case.log("lines", earlier..20);
        logrotate(&case, &format!("{mode}\ncompress\nprerotate\ncat '{lines}' >> '{log}'\nendscript"));
        case.expect_after_once(20);
        case.log(LOG, 20..30);
        case.expect_after_once(30);
    }
}

#[test]
fn a_log_that_is_only_a_banner_does_not_take_an_archive_from_before_the_first_start() {
    for is_quiet in [false, true] {
        let case = Case::new(WAYS[0], "paths = ['logs/app.log']");
        let [log, head] = [LOG, "banner"].map(|name| case.path(name).display().to_string());
        let mode = format!("create\ncompress\npostrotate\ncat '{head}' >> '{log}'\nendscript");
        case.write("banner", banner());
        case.write(LOG, [banner(), b"from before the first start\n".to_vec()].concat());
        if is_quiet {
            wait_until_quiet(&case);
        }
        logrotate(&case, &mode);
        case.once();
        case.log(LOG, 0..10);
        logrotate(&case, &mode);
        case.once();
        assert_same(&case.published("out"), &[banner(), numbered(0..10), banner()].concat());
    }
}

#[test]
fn a_banner_whose_archive_has_expired_does_not_take_a_later_one() {
    for mode in ["create\ncompress\nrotate 2", "create\ncompress\ndelaycompress\nrotate 2"] {
        let (case, mut written) = (Case::new(WAYS[0], "paths = ['logs/app.log']"), Vec::new());
        for lines in [0..0, 0..10, 10..20, 20..30] {
            let text = [banner(), numbered(lines)].concat();
            case.append(LOG, &text);
            written.extend(text);
            case.once();
            logrotate(&case, mode);
        }
        case.once();
        assert_same(&case.published("out"), &written);
    }
}

#[test]
fn an_expired_file_is_not_found_in_a_later_one_with_the_same_lines() {
    let keeping = [
        ("rotate 1\ncompress", 1),
        ("rotate 2", 2),
        ("rotate 3\ncompress", 2),
        ("rotate 2\ncompress\ndelaycompress", 2),
    ];
    for (mode, (kept, days_between_runs)) in
        ["create", "copytruncate"].into_iter().flat_map(|mode| keeping.map(|kept| (mode, kept)))
    {
        let (case, day) = (Case::new(WAYS[0], "paths = ['logs/app.log']"), numbered(0..3));
        case.write(LOG, &day);
        case.once();
        for _ in 0..4 {
            for _ in 0..days_between_runs {
                logrotate(&case, &format!("{mode}\n{kept}"));
                case.append_in_a_later_tick(&day);
            }
            case.once();
        }
        assert!(case.published("out") == day.repeat(1 + 4 * days_between_runs), "{mode}, {kept:?}");
    }
}

#[test]
fn quick_rotations_of_the_same_lines_lose_and_repeat_none() {
    for mode in ["create\ncompress", "copytruncate\ncompress\ndelaycompress"] {
        let (case, day) = (Case::new(WAYS[0], "paths = ['logs/app.log']"), numbered(0..3));
        case.write(LOG, &day);
        case.once();
        logrotate(&case, mode);
        case.append_in_a_later_tick(&day);
        case.once();
        logrotate(&case, mode);
        let agent = case.start();
        case.append_in_a_later_tick(&day);
        for days in 3..7 {
            case.wait_for_text(&day.repeat(days));
            while_frozen(&agent, || logrotate(&case, mode));
            let is_empty_log = |one: &Position| one.file.ends_with("app.log") && one.offset == 0;
            wait_until("the rotation is seen", || case.positions().iter().any(is_empty_log));
            case.append_in_a_later_tick(&day);
        }
        case.finish_with_text(agent, &day.repeat(7));
    }
}

/// The archive gets the time of the log's last line, and so looks older than the copy that it is made from.
#[test]
fn the_archive_of_a_quiet_logs_copy_is_not_shipped_again() {
    each_way(|case| {
        case.write(
            "slow-gzip",
            "#!/bin/sh\nuntil [ -e \"${0%/*}/go\" ] || [ $((n += 1)) -gt 2000 ]; do sleep 0.05; done\nexec gzip\n",
        );
        fs::set_permissions(case.path("slow-gzip"), Permissions::from_mode(0o755)).unwrap();
        let mode = format!("copytruncate\ncompress\ncompresscmd {}\ncompressext .gz", case.path("slow-gzip").display());
        let mut agent = case.start();
        // The second time, the archive is made and moves on while the agent is away.
        for (lines, is_away) in [(1000, false), (2000, true)] {
            case.log(LOG, lines - 1000..lines);
            case.wait_for_lines(lines);
            wait_until_quiet(case);
            agent = std::thread::scope(|scope| {
                let rotating = scope.spawn(|| logrotate(case, &mode));
                wait_until("the copy is known", || case.positions().iter().any(|one| one.file.ends_with("app.log.1")));
                let mut running = Some(agent);
                if let Some(agent) = running.take_if(|_| is_away) {
                    agent.stop().expect_code(0);
                }
                case.write("go", "");
                rotating.join().unwrap();
                case.remove("go");
                running.unwrap_or_else(|| {
                    case.rename("logs/app.log.2.gz", "logs/app.log.3.gz");
                    case.rename("logs/app.log.1.gz", "logs/app.log.2.gz");
                    case.start()
                })
            });
        }
        case.log(LOG, 2000..3000);
        case.finish(agent, 3000);
        case.expect_after_once(3000);
    });
}

#[test]
fn a_short_soak_of_rotation_compression_and_kills() {
    soak::run(Duration::from_secs(10));
}
