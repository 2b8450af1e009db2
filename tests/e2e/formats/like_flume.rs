//! Real Flume as the judge of what its sinks' keys mean.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use super::avro_bodies::{SCHEMA, record};
use super::hadoop::text_of;
use crate::support::agent::{Scratch, name_of};
use crate::support::flume::{Conf, Flume, SHIPPER_AGENT, Twins, output, taildir, text_files};
use crate::support::hdfs::Hadoop;
use crate::support::lines::numbered;
use crate::support::wait_until;

/// No two share a slot of Java's map, within which Flume keeps the order of their adding.
const HEADERS: &[(&str, &str)] = &[("timestamp", "1700000000123"), ("host", "web7"), ("app", "shop"), ("env", "eu")];
const TIME_IN_LINE: &str = "interceptors = i\ninterceptors.i.type = regex_extractor\n\
                            interceptors.i.regex = ^([0-9]+) (.)\ninterceptors.i.serializers = t k\n\
                            interceptors.i.serializers.t.name = timestamp\ninterceptors.i.serializers.k.name = kind\n";

/// The keys of a source whose events get these headers.
fn with_headers(name: &str, file: &str, headers: &[(&str, &str)]) -> String {
    let (mut keys, mut names) = (taildir(name, file), Vec::new());
    for (index, (key, value)) in headers.iter().enumerate() {
        let own = [("type", "static"), ("key", key), ("value", value)];
        keys.extend(own.map(|(name, value)| format!("interceptors.i{index}.{name} = {value}\n")));
        names.push(format!("i{index}"));
    }
    keys + "interceptors = " + &names.join(" ")
}

fn visible_files(scratch: &Scratch, folder: &str) -> Vec<PathBuf> {
    scratch.files(folder).into_iter().filter(|path| !name_of(path).ends_with(".crc")).collect()
}

#[test]
fn serializers_file_types_and_codecs() {
    let stream = |codec| format!("hdfs.fileType = CompressedStream\nhdfs.codeC = {codec}");
    let sequence = |keys| format!("hdfs.fileType = sequencefile\n{keys}");
    let avro = |codec| format!("serializer = AVRO_EVENT\nserializer.compressionCodec = {codec}");
    let cases = [
        "serializer = text\nserializer.appendNewline = false".into(),
        "serializer = header_and_text".into(),
        "serializer = HEADER_AND_TEXT\nserializer.appendNewline = false".into(),
        stream("gzip"),
        stream("org.apache.hadoop.io.compress.BZip2Codec"),
        stream("DefaultCodec"),
        stream("deflate\nserializer = header_and_text"),
        stream("Snappy"),
        stream("lz4"),
        stream("gzip\nhdfs.fileSuffix = .log.gz"),
        sequence("serializer = header_and_text"),
        sequence("hdfs.writeFormat = Text"),
        sequence("hdfs.codeC = default"),
        sequence("hdfs.writeFormat = Text\nhdfs.codeC = bzip2\nhdfs.fileSuffix = .seq"),
        avro("null"),
        avro("deflate"),
        avro("snappy\nhdfs.fileSuffix = .avro"),
    ];
    let mut conf = Conf::default();
    for (index, keys) in cases.iter().enumerate() {
        let name = format!("f{index}");
        conf.chain(&name, &with_headers(&name, "a.log", HEADERS), &(text_files(&name) + keys));
    }
    let encoded = "serializer = org.apache.flume.sink.hdfs.AvroEventSerializer$Builder\n";
    let by_key = format!("{encoded}serializer.schemaURL = file://{{here}}/visit.avsc");
    conf.chain("key", &taildir("key", "b.log"), &(text_files("key") + &by_key));
    for (name, value) in [("url", "file://{here}/visit.avsc"), ("literal", SCHEMA)] {
        let source = with_headers(name, "b.log", &[(&format!("flume.avro.schema.{name}"), value)]);
        conf.chain(name, &source, &(text_files(name) + encoded));
    }
    let twins = Twins::new(&conf.text());
    twins.write("in/a.log", [&numbered(0..250)[..], "\n日志 é\n".as_bytes(), &[b'x'; 300], b"\n"].concat());
    twins.write("in/b.log", [record("/", 1), record("/basket", -3)].concat());
    twins.write("visit.avsc", SCHEMA);
    twins.ship(cases.len() as u64 * 253 + 3 * 2);

    let files = twins.both().map(|scratch| visible_files(scratch, "out")).concat();
    let contents = files.iter().map(|path| fs::read(path).unwrap());
    let printed: HashMap<Vec<u8>, String> = contents.zip(text_of(Hadoop::V3, &files)).collect();
    assert!(printed.values().all(|text| !text.is_empty()));
    twins.assert_same_by("out", |_, bytes| {
        // Its classes, and whether it is compressed, which `-text` does not show.
        let header = bytes.starts_with(b"SEQ").then(|| memchr::memmem::find(bytes, &[0; 4]).unwrap());
        (bytes[..header.unwrap_or(0)].escape_ascii().to_string(), printed[bytes].clone())
    });
}

#[test]
fn names_rolls_and_buckets() {
    let cases = [
        ("count", "", "hdfs.rollCount = 7\nhdfs.filePrefix = logs-"),
        ("size", "", "hdfs.rollSize = 300\nhdfs.fileSuffix = txt"),
        ("exact", "", "hdfs.rollSize = 15"),
        ("both", "", "hdfs.rollSize = 260\nhdfs.rollCount = 9\nserializer = header_and_text"),
        ("prefix", "", "hdfs.filePrefix = %{kind}/%H/x\nhdfs.timeZone = UTC"),
        ("seconds", "/%H%M%S", "hdfs.round = true\nhdfs.roundValue = 45\nhdfs.timeZone = GMT+05:45"),
        ("minutes", "/%y-%m-%d/%H%M", "hdfs.round = true\nhdfs.roundValue = 7\nhdfs.roundUnit = minute"),
        ("hours", "/%j/%H%M", "hdfs.round = TRUE\nhdfs.roundValue = 5\nhdfs.roundUnit = Hour\nhdfs.timeZone = CST"),
        ("unrounded", "/%H%M", "hdfs.roundValue = 10\nhdfs.roundUnit = minute\nhdfs.timeZone = Asia/Kolkata"),
        ("no_unit", "/%H%M", "hdfs.round = true\nhdfs.roundValue = 10\nhdfs.roundUnit = minutes"),
        ("evicted", "/%{kind}", "hdfs.maxOpenFiles = 2"),
    ];
    let mut conf = Conf::default();
    for (name, below, keys) in cases {
        conf.chain(name, &(taildir(name, "a.log") + TIME_IN_LINE), &(text_files(&format!("{name}{below}")) + keys));
    }
    let defaults = "type = hdfs\nhdfs.path = file://{here}/defaults\nhdfs.rollInterval = 0";
    conf.chain("defaults", &(taildir("defaults", "a.log") + TIME_IN_LINE), defaults);
    let local = text_files("../local/%Y") + "hdfs.useLocalTimeStamp = true\nhdfs.timeZone = UTC";
    conf.chain("local", &(taildir("local", "a.log") + TIME_IN_LINE), &local);
    let twins = Twins::new(&conf.text());
    // In the future, since a bucket whose time is over is closed as soon as it is quiet.
    let line = |n: usize| {
        let filler = "x".repeat(if n == 33 { 1100 } else { n * n % 5 * 7 });
        format!("{} {}{filler}\n", 4_102_444_000_000 + n * 97_000, &"aabacbbaca"[n % 10..][..1])
    };
    twins.write("in/a.log", (0..40).map(line).collect::<String>());
    let year = || jiff::Timestamp::now().strftime("%Y").to_string();
    let first_year = year();
    twins.ship((cases.len() as u64 + 2) * 40).expect_log("a file rolls at 1024 bytes or 10 events");

    // Flume's count within a bucket starts over when it has closed a file for another, so the order is not compared.
    let sorted = |scratch, folder| {
        let mut files = output(scratch, folder);
        files.sort();
        files.into_iter().map(|(name, bytes)| (name, String::from_utf8(bytes).unwrap())).collect::<Vec<_>>()
    };
    assert_eq!(sorted(&twins.flume, "out/evicted"), sorted(&twins.shipper, "out/evicted"));
    cases.iter().filter(|case| case.0 != "evicted").for_each(|case| twins.assert_same(&format!("out/{}", case.0)));
    // But for their random markers.
    twins.assert_same_by("defaults", |_, bytes| {
        let marker = &bytes[bytes.iter().position(|&byte| byte == 0).unwrap() + 6..][..16];
        let sync = [&[0xff; 4], marker].concat().escape_ascii().to_string();
        bytes.escape_ascii().to_string().replace(&sync, "").replace(&marker.escape_ascii().to_string(), "")
    });
    for (name, _) in twins.both().into_iter().flat_map(|scratch| output(scratch, "local")) {
        assert!([first_year.clone(), year()].map(|year| format!("{year}/FlumeData.N")).contains(&name), "{name}");
    }
    assert!(twins.both().iter().all(|scratch| !output(scratch, "local").is_empty()));
}

#[test]
fn open_files_timers_and_the_other_sinks() {
    let mut conf = Conf::default();
    let in_use = [
        ("open/default", ""),
        ("open/marked", "hdfs.inUsePrefix = _\nhdfs.inUseSuffix = .part\nhdfs.fileSuffix = .log"),
        ("open/bare", "hdfs.emptyInUseSuffix = true"),
        ("timed/interval", "hdfs.rollInterval = 1"),
        ("timed/idle", "hdfs.idleTimeout = 1"),
    ];
    let one_event = "type = seq\ntotalEvents = 1";
    for (index, (path, keys)) in in_use.into_iter().enumerate() {
        conf.chain(&format!("h{index}"), one_event, &(text_files(path) + keys));
    }
    let file_roll = |name| format!("type = file_roll\nsink.directory = {{here}}/{name}\nsink.rollInterval = 0\n");
    conf.chain("series", "type = seq\ntotalEvents = 120\nbatchSize = 7", &file_roll("rolled/series"));
    let by_time = "sink.pathManager = rolltime\nsink.pathManager.prefix = web.\nsink.pathManager.extension = txt\n\
                   sink.serializer = header_and_text\nsink.serializer.appendNewline = false";
    conf.chain("time", one_event, &(file_roll("rolled/time") + by_time));
    conf.chain("null", one_event, "type = null");
    conf.chain("logger", &with_headers("logger", "a.log", HEADERS), "type = logger");
    let twins = Twins::new(&conf.text());
    twins.write("in/a.log", "short\n\nmore than sixteen bytes\n\x1b[2J\tx\n");
    ["rolled/series", "rolled/time"].iter().for_each(|folder| twins.create_dir(folder));

    let shipper = twins.shipper.start_with(&SHIPPER_AGENT);
    let mut flume = Flume::start(&twins.flume);
    flume.wait_until_shipped(5 + 120 + 2 + 4);
    let names = |scratch, folder| {
        let paths = visible_files(scratch, folder).into_iter().map(|path| name_of(&path).to_owned());
        let clock = regex::Regex::new(r"\d{13,}").unwrap();
        paths.map(|name| clock.replace(&name, "N").into_owned()).collect::<Vec<_>>()
    };
    let expected = [
        ("out/open", &["FlumeData.N", "FlumeData.N.tmp", "_FlumeData.N.log.part"][..]),
        ("out/timed", &["FlumeData.N", "FlumeData.N"]),
        ("rolled", &["N-1", "web.N-1.txt"]),
    ];
    for (folder, expected) in expected {
        for scratch in twins.both() {
            wait_until(&format!("{folder} has {expected:?}"), || names(scratch, folder) == expected);
        }
    }
    let events = |log: &str| -> Vec<String> {
        log.lines().filter_map(|line| Some(line.split_once("Event: ")?.1.to_owned())).collect()
    };
    wait_until("the events are logged", || events(&shipper.log()).len() == 4);
    let logged = [events(&flume.stop()), events(&shipper.stop().expect_code(0).stderr)];

    assert_eq!(logged[0], logged[1]);
    twins.assert_same("out");
    twins.assert_same("rolled");
}
