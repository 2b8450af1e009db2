//! Interceptors and multiplexing, beside tuned Flume on the same file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::Case;
use crate::bench::{Bench, Figures};
use crate::contenders::Shipper;
use crate::input::{Digest, Input, files_below};
use crate::report::Goal;
use crate::support::agent::name_of;
use crate::{same_conf, text};

pub const CASES: &[Case] = &[
    Case {
        name: "interceptors",
        about: "regex_filter, regex_extractor, search_replace and multiplexing beside Flume",
        run: beside_flume,
    },
    Case { name: "parsing", about: "the json and parse interceptors", run: parsing },
];

/// Flume's sink makes no folder, so its files are told from the others by their names.
const TO_OUT: &str = "type = file_roll\nsink.directory = {here}\nsink.pathManager.prefix = out-\nsink.rollInterval = 0\nsink.batchSize = 10000";
const FILTER: &str = r"type = regex_filter; regex = WARN|\\s404\\s; excludeEvents = true";
const EXTRACTOR: &str = r"type = regex_extractor; regex = (\\d\\d:\\d\\d:\\d\\d),\\d+ ([A-Z]+); serializers = a b; serializers.a.name = time; serializers.b.name = level";
const REPLACE: &str = r"type = search_replace; searchPattern = (\\d+\\.\\d+\\.\\d+)\\.\\d+; replaceString = $1.0";
const TO_TWO_CHANNELS: &str = "a1.channels = c1 c2
a1.sinks = k1 k2
a1.sources.r1.channels = c1 c2
a1.sources.r1.selector.type = multiplexing
a1.sources.r1.selector.header = level
a1.sources.r1.selector.mapping.INFO = c2
a1.sources.r1.selector.default = c1
a1.channels.c2.type = memory
a1.channels.c2.capacity = 200000
a1.channels.c2.transactionCapacity = 10000
a1.sinks.k2.channel = c2
";

/// What `input` becomes if each line, with its line feed, is replaced by what `change` makes of it.
fn digest_after(input: &Input, change: impl Fn(Vec<u8>) -> Option<Vec<u8>>) -> Digest {
    let mut digest = Digest::default();
    for line in BufReader::new(File::open(&input.files[0]).unwrap()).split(b'\n') {
        change([line.unwrap(), b"\n".into()].concat()).iter().for_each(|line| digest.add_line(line));
    }
    digest
}

fn beside_flume(bench: &Bench) {
    let input = bench.input();
    let regex = |pattern| regex::bytes::RegexBuilder::new(pattern).unicode(false).build().unwrap();
    let (unwanted, address) = (regex(r"WARN|\s404\s(?s:.)"), regex(r"(\d+\.\d+\.\d+)\.\d+"));
    let filtered = digest_after(input, |line| (!unwanted.is_match(&line)).then_some(line));
    let replaced = digest_after(input, |line| Some(address.replace_all(&line, b"$1.0").into()));
    let second_sink: String = TO_OUT.lines().map(|key| format!("a1.sinks.k2.{key}\n")).collect();
    for (what, interceptor, more, expected) in [
        ("`regex_filter`", FILTER, String::new(), filtered),
        ("`regex_extractor`", EXTRACTOR, String::new(), input.digest),
        ("`search_replace`", REPLACE, String::new(), replaced),
        (
            "multiplexing",
            EXTRACTOR,
            format!("{TO_TWO_CHANNELS}{second_sink}a1.sinks.k2.sink.pathManager.prefix = out-info-\n"),
            input.digest,
        ),
    ] {
        let keys: String =
            interceptor.split("; ").map(|key| format!("a1.sources.r1.interceptors.i1.{key}\n")).collect();
        let conf = format!("{}a1.sources.r1.interceptors = i1\n{keys}{more}", same_conf::tuned(input, TO_OUT));
        let check = |dir: &Path| {
            let mut digest = Digest::default();
            let is_output = |path: &PathBuf| name_of(path).starts_with("out-");
            files_below(dir).into_iter().filter(is_output).for_each(|path| digest.add(File::open(path).unwrap()));
            digest.assert_same(expected);
        };
        let (shipper, flume) = same_conf::measure(bench, what, (&conf, input), expected.lines, check);
        bench.report.rate_target(&format!("{what}: 3 times Flume"), shipper, 3.0 * flume.rate);
    }
}

fn parsing(bench: &Bench) {
    const GROUPS: &str = r#"^(?<client>\S+) \S+ (?<user>\S+) \[(?<time>[^]]+)] "(?<request>[^"]*)" (?<status>\d+) (?<size>\d+) "(?<referer>[^"]*)" "(?<agent>[^"]*)""#;
    let lines = bench.lines() / 2;
    let objects = Input::write(bench.scratch(), lines, 1, |number, random, line| {
        text::json_line(number as i64 / 1000, random, line)
    });
    let requests = Input::write(bench.scratch(), lines, 1, |number, random, line| {
        text::nginx_line(number, number as i64 / 1000, random, line)
    });
    for (what, input, keys) in [
        ("`json`", &objects, "type = 'json', headers.level = 'level', time_field = 'ts'".to_owned()),
        ("`parse` of nginx lines", &requests, "type = 'parse', format = 'nginx'".into()),
        ("`parse` with a regex", &requests, format!("type = 'parse', regex = '{GROUPS}'")),
    ] {
        let shipper = Shipper::with_source_keys(&format!("interceptors = [{{ {keys} }}]"));
        let Figures { cpu, .. } = bench.measure(&format!("shipper: {what}"), input, |dir| {
            let usage = shipper.once(input, dir);
            assert_eq!(Digest::of_folder(&dir.join("out")).lines, lines);
            usage
        });
        let rate = input.digest.bytes as f64 / lines as f64 / cpu;
        bench.report.target(
            &format!("{what}: input for each second of the whole agent's CPU"),
            rate,
            Goal::AtLeast(300.0),
            "MB/s",
        );
    }
}
