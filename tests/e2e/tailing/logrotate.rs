use std::time::Duration;

use crate::support::soak::{self, logrotate};
use crate::support::tailing::*;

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

#[test]
fn a_short_soak_of_rotation_compression_and_kills() {
    soak::run(Duration::from_secs(10));
}
