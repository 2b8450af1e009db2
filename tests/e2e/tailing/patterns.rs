//! Patterns that change while their files have positions.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::lines::numbered;
use crate::support::tailing::*;

const BOTH: &str = "paths = ['logs/*.log']";
const OTHER: &str = "logs/other.log";

#[test]
fn a_log_that_is_no_longer_asked_for_is_left_alone_until_it_is_again() {
    for narrower in ["paths = ['logs/app.log']", "paths = ['logs/*.log']\nexclude = ['**/other.log']"] {
        each_way_with(BOTH, |case| {
            case.log(OTHER, 0..10);
            let agent = case.start();
            case.wait_for_lines(10);
            case.configure(narrower);
            case.ask(&["reload"]).expect_code(0);
            case.log(OTHER, 20..30);
            case.log(LOG, 10..20);
            case.finish(agent, 20).expect_log("no longer ships 1 files");
            let ignored = case.positions().into_iter().filter(|one| one.state == "ignored");
            assert_eq!(
                Vec::from_iter(ignored.map(|one| (one.offset, one.behind))),
                [(numbered(0..10).len() as u64, 0)]
            );

            case.rename(OTHER, "logs/other.log.1");
            case.log(OTHER, 30..40);
            case.expect_after_once(20);
            case.configure(BOTH);
            case.expect_after_once(40);
        });
    }
}

#[test]
fn a_log_that_is_left_out_may_be_deleted_unread_or_renamed_into_the_patterns() {
    each_way_with(BOTH, |case| {
        case.log(OTHER, 0..10);
        case.write("logs/unwanted.log", "");
        case.once();
        case.append("logs/unwanted.log", "never shipped\n");
        case.log(OTHER, 10..20);
        case.configure("paths = ['logs/app.log']");
        case.expect_after_once(10);
        case.remove("logs/unwanted.log");
        case.rename(OTHER, LOG);
        case.expect_after_once(20);
        case.configure(BOTH);
        case.expect_after_once(20);
        case.expect_after_once(20);
    });
}

#[test]
fn a_log_that_is_asked_for_by_another_way_goes_on_where_it_was() {
    for (before, after) in [(LOG, "linked/app.log"), (LOG, "current"), ("current", LOG)] {
        each_way_with(&format!("paths = ['{before}']"), |case| {
            symlink("logs", case.path("linked")).unwrap();
            symlink(LOG, case.path("current")).unwrap();
            case.log(LOG, 0..10);
            case.once();
            case.configure(&format!("paths = ['{after}']"));
            case.log(LOG, 10..20);
            case.expect_after_once(20);
            case.rotate();
            case.write(LOG, "");
            case.once();
            case.log("logs/app.log.1", 20..30);
            case.expect_after_once(30);
            case.log(LOG, 30..40);
            case.expect_after_once(40);
        });
    }
}

#[test]
fn what_was_rotated_meanwhile_is_shipped_under_another_pattern() {
    for meanwhile in [None, Some("paths = ['logs/other.log']")] {
        each_way(|case| {
            case.log(LOG, 0..10);
            case.once();
            meanwhile.inspect(|keys| case.configure(keys));
            case.once();
            for lines in [10..20, 20..30] {
                case.append_in_a_later_tick(&numbered(lines));
                case.rotate();
                case.compress("logs/app.log.1", "gz");
            }
            case.append_in_a_later_tick(&numbered(30..40));
            case.configure(BOTH);
            case.expect_after_once(40);
        });
    }
}

#[test]
fn a_log_with_a_date_in_its_name_can_be_excluded() {
    each_way_with(BOTH, |case| {
        case.log("logs/debug-20270107.log", 0..10);
        case.once();
        case.configure("paths = ['logs/*.log']\nexclude = ['debug-*.log']");
        case.once();
        case.log("logs/debug-20270107.log", 20..30);
        case.log("logs/debug-20270108.log", 30..40);
        case.log(LOG, 10..20);
        case.expect_after_once(20);
        let unread = numbered(20..30).len();
        case.ask(&["audit"]).expect_code(0).expect_output(&format!("filtered {unread} bytes: the source's patterns"));
        assert!(!case.ask(&["positions", "export"]).expect_code(0).stdout.contains("debug"));
    });
}

#[test]
fn some_dates_of_a_log_can_be_excluded_while_others_are_shipped() {
    each_way_with("paths = ['logs/*.log']\nexclude = ['job-2026*.log']", |case| {
        case.log("logs/job-20270101.log", 0..10);
        case.once();
        case.log("logs/job-20261231.log", 20..30);
        case.log("logs/job-20270102.log", 10..20);
        case.expect_after_once(20);
        case.expect_after_once(20);
    });
}

#[test]
fn a_log_that_is_left_out_may_be_unreadable() {
    each_way_with(BOTH, |case| {
        case.log(OTHER, 0..10);
        case.once();
        fs::set_permissions(case.path(OTHER), Permissions::from_mode(0o000)).unwrap();
        case.configure("paths = ['logs/app.log']");
        let agent = case.start_unprivileged();
        case.log(LOG, 10..20);
        case.wait_for_lines(20);
        assert!(!agent.stop().expect_code(0).stderr.contains("cannot read"));
    });
}
