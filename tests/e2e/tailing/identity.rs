use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::{Duration, SystemTime};

use crate::support::agent::AGENT;
use crate::support::lines::{Tally, assert_each_once, count, numbered, tally};
use crate::support::small_disk::SmallDisk;
use crate::support::tailing::*;
use crate::support::wait_until;

#[test]
fn a_new_file_on_an_old_inode_is_read_from_zero() {
    each_way_with("paths = ['logs/*.log']", |case| {
        case.log(LOG, 0..100);
        let agent = case.start();
        case.wait_for_lines(100);
        case.remove(LOG);
        case.log(LOG, 100..300);
        case.finish(agent, 300);
        // Nothing holds the inode now, so a file system is free to give it out again.
        case.remove(LOG);
        case.log(LOG, 300..600);
        case.expect_after_once(600);
        // This is sure to be the same inode.
        case.rename(LOG, "logs/other.log");
        case.write("logs/other.log", numbered(600..1000));
        case.expect_after_once(1000);
    });
}

#[test]
fn a_new_file_that_is_given_the_number_of_a_deleted_one_is_read_from_zero() {
    each_way(|case| {
        let inode = |path: &str| case.path(path).metadata().unwrap().ino();
        let mut spares = (0..).map(|spare| format!("logs/spare-{spare}")).inspect(|spare| case.write(spare, ""));
        let mut lines = 10;
        case.log(LOG, 0..lines);
        // Another process may take the number first, and then it all begins again.
        wait_until("an inode number is used again, as on ext4 and XFS", || {
            case.expect_after_once(lines);
            let number = inode(LOG);
            case.remove(LOG);
            let heir = spares.by_ref().take(500).find(|spare| inode(spare) == number);
            heir.iter().for_each(|heir| case.rename(heir, LOG));
            case.log(LOG, lines..lines + 100);
            lines += 100;
            heir.is_some()
        });
        case.expect_after_once(lines);
    });
}

#[test]
fn the_same_content_under_new_numbers_goes_on_where_it_was() {
    each_way(|case| {
        let replace = |lines| {
            case.write("logs/.sync", numbered(0..lines));
            case.rename("logs/.sync", LOG);
        };
        replace(100);
        let agent = case.start();
        case.wait_for_lines(100);
        replace(200);
        case.finish(agent, 200);
        replace(300);
        case.expect_after_once(300);

        // As after a remount, every file has another identity.
        case.rotate();
        case.log(LOG, 300..310);
        case.once();
        case.rename("logs", "unmounted");
        case.once();
        case.write("logs/app.log.1", case.read("unmounted/app.log.1"));
        case.write(LOG, numbered(300..320));
        case.expect_after_once(320);
    });
}

#[test]
fn the_same_content_on_another_device_goes_on_where_it_was() {
    each_way(|case| {
        let device = || case.path(LOG).metadata().unwrap().dev();
        let remount = |name: &str, lines| {
            let (disk, before) = (SmallDisk::mount(case, name, 1), device());
            case.write(&format!("{name}/app.log"), numbered(0..lines));
            fs::remove_dir_all(case.path("logs")).unwrap();
            case.rename(name, "logs");
            assert_ne!(device(), before);
            disk
        };
        case.log(LOG, 0..100);
        case.expect_after_once(100);
        let mut disks = vec![remount("while-stopped", 200)];
        let agent = case.start();
        case.wait_for_lines(200);
        while_frozen(&agent, || disks.push(remount("while-running", 300)));
        case.finish(agent, 300);
    });
}

#[test]
fn files_with_one_beginning_or_one_content_are_each_read() {
    each_way_with("paths = ['logs/*']", |case| {
        let agent = case.start();
        let names = ["logs/a.log", "logs/b.log", "logs/a-2.log", "logs/job-20270101.log", "logs/job-20270102.log"];
        for (name, files) in names.into_iter().zip(1..) {
            case.write(name, banner());
            case.wait_for_text(&banner().repeat(files));
        }
        (0..).zip(names).for_each(|(file, name)| case.log(name, file * 10..file * 10 + 10));
        case.wait_for_bytes(banner().len() * 5 + numbered(0..50).len());
        agent.stop().expect_code(0);
        case.once();
        assert_each_once(&case.published("out")[banner().len() * 5..], 50);
    });
}

#[test]
fn generations_with_one_banner_are_told_apart() {
    let generation = |number: u64| [banner(), numbered(number * 10..number * 10 + 10)].concat();
    each_way(|case| {
        let changes: [&dyn Fn(); 4] =
            [&|| case.rotate(), &|| case.copy_and_truncate(), &|| case.remove(LOG), &|| case.write(LOG, "")];
        let mut written = generation(0);
        case.write(LOG, &written);
        let agent = case.start();
        for (change, number) in changes.iter().zip(1..) {
            case.wait_for_text(&written);
            while_frozen(&agent, || {
                change();
                case.append(LOG, generation(number));
            });
            written.extend(generation(number));
        }
        case.finish_with_text(agent, &written);
        for (change, number) in changes.iter().zip(5..) {
            change();
            case.append(LOG, generation(number));
            written.extend(generation(number));
            case.once();
        }
        assert_same(&case.published("out"), &written);
    });
}

#[test]
fn a_deleted_generation_is_not_found_in_a_shorter_one_with_its_banner() {
    each_way(|case| {
        let (long, short) = ([banner(), numbered(0..20)].concat(), [banner(), numbered(20..25)].concat());
        case.write(LOG, &long);
        case.once();
        case.remove(LOG);
        case.write(LOG, &short);
        case.rotate();
        case.compress("logs/app.log.1", "gz");
        case.once();
        assert_same(&case.published("out"), &[long, short].concat());
    });
}

#[test]
fn a_shorter_successor_that_could_pass_for_the_copy_is_shipped_or_named() {
    let (long, short) = ([banner(), numbered(0..20)].concat(), [banner(), numbered(20..25)].concat());
    for next in [banner(), Vec::new()] {
        each_way(|case| {
            case.once();
            case.write(LOG, &long);
            let first = SystemTime::now();
            case.once();
            case.write(LOG, &short);
            case.copy_and_truncate();
            case.append(LOG, &next);
            // As if all this had happened at once.
            File::open(case.path("logs/app.log.1")).unwrap().set_modified(first).unwrap();
            let outcome = case.once();
            if next.is_empty() {
                outcome.expect_log("app.log.1 is taken for a copy");
            } else {
                assert_same(&case.published("out"), &[&long[..], &short, &next].concat());
            }
        });
    }
}

#[test]
fn a_job_that_writes_the_same_line_each_day_loses_none() {
    each_way(|case| {
        case.write(LOG, "backup done\n");
        case.once();
        for _ in 0..3 {
            case.rotate();
            case.compress("logs/app.log.1", "gz");
            case.write(LOG, "backup done\n");
        }
        case.once();
        case.once();
        assert_eq!(count(&case.published("out")), 4);
    });
}

#[test]
fn a_log_that_is_truncated_and_given_the_same_lines_unseen_loses_none() {
    for (day, extension) in [(numbered(0..2), None), (numbered(0..2), Some("gz")), (numbered(0..5000), None)] {
        each_way(|case| {
            let next_day = || {
                case.copy_and_truncate();
                extension.inspect(|extension| case.compress("logs/app.log.1", extension));
                case.append_in_a_later_tick(&day);
            };
            case.write(LOG, &day);
            case.once();
            for days in [1, 1, 3] {
                (0..days).for_each(|_| next_day());
                case.once().expect_log("both are shipped");
            }
            assert_same(&case.published("out"), &day.repeat(6));

            let agent = case.start();
            while_frozen(&agent, next_day);
            case.finish_with_text(agent, &day.repeat(7));
        });
    }
}

#[test]
fn a_known_copy_is_shipped_once_its_log_is_given_the_same_lines_unseen() {
    each_way_with("paths = ['logs/*.log']", |case| {
        case.log(LOG, 0..2);
        case.once();
        case.write("logs/app.log.1", case.read(LOG));
        case.expect_after_once(2);

        case.write("logs/other.log", "other\n");
        let agent = case.start();
        let before = [&numbered(0..2)[..], b"other\n"].concat();
        case.wait_for_text(&before);
        while_frozen(&agent, || {
            case.write(LOG, "");
            case.append_in_a_later_tick(&numbered(0..2));
        });
        case.finish_with_text(agent, &[before, numbered(0..2)].concat());
    });
}

#[test]
fn a_copy_that_was_known_and_is_gone_does_not_hide_a_later_archive_of_the_same_lines() {
    each_way(|case| {
        let day = numbered(0..2);
        case.write(LOG, &day);
        case.once();
        case.write("logs/app.log.1", &day);
        case.once();
        case.write(LOG, "");
        case.compress("logs/app.log.1", "gz");
        case.once();
        case.append_in_a_later_tick(&day);
        case.once();
        case.copy_and_truncate();
        case.compress("logs/app.log.1", "gz");
        case.append_in_a_later_tick(&day);
        case.once();
        assert_same(&case.published("out"), &day.repeat(3));
    });
}

#[test]
fn the_same_lines_are_noticed_though_the_copy_is_replaced_or_its_mode_changes() {
    each_way(|case| {
        let day = numbered(0..2);
        case.write(LOG, &day);
        case.once();
        case.append_in_a_later_tick(b"");
        for _ in 0..3 {
            case.write("logs/.copy", &day);
            case.rename("logs/.copy", "logs/app.log.1");
            case.write(LOG, "");
            case.append_in_a_later_tick(&day);
            fs::set_permissions(case.path("logs/app.log.1"), Permissions::from_mode(0o640)).unwrap();
            case.once();
        }
        assert_same(&case.published("out"), &day.repeat(4));

        // Copies that leave the log as it is repeat nothing, though they take that name.
        for lines in [2..4, 4..6] {
            case.log(LOG, lines);
            case.write("logs/.copy", case.read(LOG));
            case.rename("logs/.copy", "logs/app.log.1");
            case.once();
        }
        assert_same(&case.published("out"), &[day.repeat(4), numbered(2..6)].concat());
    });
}

#[test]
fn a_touch_repeats_nothing_and_a_short_copy_that_may_be_a_banner_is_named() {
    each_way(|case| {
        case.log(LOG, 0..2);
        case.once();
        case.append_in_a_later_tick(b"");
        case.backdate(LOG, Duration::ZERO);
        case.expect_after_once(2);

        case.write("logs/app.log.1", case.read(LOG));
        case.append_in_a_later_tick(&numbered(2..4));
        case.once().expect_log("app.log.1 is taken for a copy of the beginning of");
        case.expect_after_once(4);
    });
}

#[test]
fn tiny_and_empty_files_are_files_too() {
    each_way_with("paths = ['logs/*.log']", |case| {
        ["logs/a.log", "logs/b.log", "logs/c.log"].iter().for_each(|name| case.write(name, ""));
        case.log(LOG, 0..1);
        let agent = case.start();
        case.wait_for_lines(1);
        for (name, line) in ["logs/a.log", "logs/b.log", "logs/c.log"].into_iter().zip(1..) {
            case.log(name, line..line + 1);
            case.wait_for_lines(line + 1);
        }
        case.log(LOG, 4..1000);
        case.finish(agent, 1000);
    });
}

#[test]
fn neither_age_nor_settings_erase_a_position() {
    let keys = "paths = ['logs/*.log']\nignore_older = '1h'";
    each_way_with(keys, |case| {
        case.log(LOG, 0..10);
        case.log("logs/old.log", 20..30);
        case.backdate("logs/old.log", Duration::from_secs(7200));
        case.expect_after_once(10);
        case.backdate(LOG, Duration::from_secs(7200));
        case.configure(&format!("{keys}\nmax_line_bytes = 200\npoll_interval = '50ms'"));
        case.expect_after_once(10);
        let agent = case.start();
        case.log(LOG, 10..20);
        case.wait_for_lines(20);
        case.log("logs/old.log", 30..40);
        case.finish(agent, 40);

        case.log("logs/older.log", 40..50);
        case.backdate("logs/older.log", Duration::from_secs(7200));
        case.expect_after_once(40);
        case.configure("paths = ['logs/*.log']");
        case.expect_after_once(50);
    });
}

#[test]
fn a_file_that_leaves_the_patterns_and_comes_back_keeps_its_position() {
    each_way(|case| {
        case.log(LOG, 0..10);
        case.once();
        case.rename(LOG, "away/app.log");
        case.once();
        case.log("away/app.log", 10..20);
        case.rename("away/app.log", LOG);
        case.expect_after_once(20);
    });
}

#[test]
fn state_has_one_owner_and_each_source_its_own_part() {
    each_way(|case| {
        let first = String::from_utf8(case.read("agent.toml")).unwrap();
        let second =
            |name| format!("[a1.sources.{name}]\ntype = 'tail'\npaths = ['logs/app.log']\nchannels = ['c1']\n");
        case.write("agent.toml", first.clone() + &second("r1"));
        case.run(&AGENT).expect_code(2);
        case.write("agent.toml", first + &second("r2"));
        case.log(LOG, 0..10);
        let agent = case.start();
        case.run(&AGENT).expect_code(2).expect_log("in use");
        case.wait_for_text(&numbered(0..10).repeat(2));
        agent.stop().expect_code(0);
        case.log(LOG, 10..20);
        case.once();
        assert_eq!(tally(&case.published("out"), 20), Tally { repeated: 20, ..Tally::default() });
    });
}

#[test]
fn a_source_with_the_name_of_another_or_with_none_is_refused_and_touches_no_position() {
    let case = Case::new(WAYS[0], "paths = ['logs/app.log']");
    case.log(LOG, 0..10);
    case.once();
    let sound = case.read("agent.toml");
    for (heading, message) in [
        ("a1.sources.r1", "only once"),
        ("a1.sources", "give each source a name"),
        ("a1.sources.''", "\"\" cannot be the name of this source"),
    ] {
        case.append("agent.toml", format!("[{heading}]\ntype = 'tail'\npaths = ['other.log']\nchannels = ['c1']\n"));
        case.run(&AGENT).expect_code(2).expect_log(message);
        case.write("agent.toml", &sound);
    }
    case.log(LOG, 10..20);
    case.expect_after_once(20);
}

#[test]
fn a_renamed_source_keeps_its_positions() {
    each_way(|case| {
        case.log(LOG, 0..10);
        case.once();
        case.edit_agent("sources.r1", "sources.application");
        case.log(LOG, 10..20);
        case.expect_after_once(20);
    });
}
