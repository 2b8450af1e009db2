//! Hadoop reads each format and codec, with each line once, whatever a kill has left behind.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use super::hadoop::{JAVA_ZSTD, text_of};
use crate::delivery::TAIL;
use crate::support::agent::{Scratch, is_in_use, name_of};
use crate::support::hdfs::{self, Folder, Hadoop};
use crate::support::lines::{assert_exact, numbered};
use crate::support::wait_until;

/// The format, the compression, Avro's codec, and how the names end.
type Case = (&'static str, &'static str, &'static str, &'static str);

const CASES: &[Case] = &[
    ("text", "gzip", "", ".gz"),
    ("text", "bzip2", "", ".bz2"),
    ("text", "deflate", "", ".deflate"),
    ("text", "snappy", "", ".snappy"),
    ("text", "lz4", "", ".lz4"),
    ("text", "zstd", "", ".zst"),
    ("header_and_text", "none", "", ""),
    ("sequence_file", "none", "", ".seq"),
    ("sequence_file", "deflate", "", ".seq"),
    ("sequence_file_text", "none", "", ".seq"),
    ("sequence_file_text", "gzip", "", ".seq"),
    ("sequence_file_text", "bzip2", "", ".seq"),
    ("sequence_file_text", "snappy", "", ".seq"),
    ("sequence_file_text", "lz4", "", ".seq"),
    ("sequence_file_text", "zstd", "", ".seq"),
    ("avro_event", "none", "none", ".avro"),
    ("avro_event", "none", "deflate", ".avro"),
    ("avro_event", "none", "snappy", ".avro"),
    ("avro_event", "none", "zstd", ".avro"),
    ("avro_event", "none", "bzip2", ".avro"),
    ("avro_event", "none", "xz", ".avro"),
];

fn keys(&(format, compression, avro_codec, _): &Case) -> String {
    let codec = if avro_codec.is_empty() { String::new() } else { format!("avro_codec = '{avro_codec}'") };
    format!("format = '{format}'\ncompression = '{compression}'\n{codec}\n")
}

/// One source, and a sink for each of these.
fn with_sinks(sinks: impl Iterator<Item = String>) -> Scratch {
    let (mut config, mut channels) = (String::new(), Vec::new());
    for (index, sink) in sinks.enumerate() {
        writeln!(config, "[a1.channels.c{index}]\ntype = 'memory'\n[a1.sinks.k{index}]\nchannel = 'c{index}'\n{sink}")
            .unwrap();
        channels.push(format!("c{index}"));
    }
    Scratch::with_agent(&format!("{config}[a1.sources.r1]\nchannels = {channels:?}\n{TAIL}"))
}

/// The bodies, as lines, in what `-text` has printed.
fn bodies(format: &str, printed: &str) -> Vec<u8> {
    let body = |line: &str| match format {
        "header_and_text" => line.strip_prefix("{} ").unwrap().into(),
        "sequence_file" => {
            let hex = line.split_once('\t').unwrap().1.split(' ');
            hex.map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
        }
        "sequence_file_text" => line.split_once('\t').unwrap().1.into(),
        "avro_event" => line.strip_prefix(r#"{"headers":{},"body":""#).unwrap().strip_suffix("\"}").unwrap().into(),
        _ => Vec::from(line),
    };
    printed.lines().flat_map(|line| [body(line), vec![b'\n']]).collect::<Vec<_>>().concat()
}

fn name_the_java_zstd_codec(sequence_file: &Path) {
    let sized = |class: &str| [&[class.len() as u8], class.as_bytes()].concat();
    let (content, native) = (fs::read(sequence_file).unwrap(), sized("org.apache.hadoop.io.compress.ZStandardCodec"));
    let start = memchr::memmem::find(&content, &native).unwrap();
    fs::write(sequence_file, [&content[..start], &sized(JAVA_ZSTD), &content[start + native.len()..]].concat())
        .unwrap();
}

fn assert_read_by(version: Hadoop, scratch: &Scratch, is_wanted: fn(&Case) -> bool, written: u64) {
    let cases = CASES.iter().enumerate().filter(|(_, case)| is_wanted(case));
    let cases: Vec<_> = cases.map(|(index, case)| (case, scratch.files(&format!("out/{index}")))).collect();
    let all: Vec<PathBuf> = cases.iter().flat_map(|(_, files)| files.clone()).collect();
    let mut texts = text_of(version, &all).into_iter();
    for (case, files) in cases {
        eprintln!("{version:?} reads {case:?}");
        assert!(files.iter().all(|file| name_of(file).ends_with(case.3) && !is_in_use(file)), "{files:?}");
        assert_exact(&bodies(case.0, &texts.by_ref().take(files.len()).collect::<String>()), written);
    }
}

#[test]
fn hadoop_reads_each_line_once_in_every_format_after_kills() {
    const ROLL: u64 = 4000;
    let sink = |(index, case)| format!("type = 'file'\npath = 'out/{index}'\nroll_count = {ROLL}\n{}", keys(case));
    let scratch = with_sinks(CASES.iter().enumerate().map(sink));
    let mut written = 0;
    let mut write = |lines| {
        scratch.append("app.log", numbered(written..written + lines));
        written += lines;
    };
    for _kill in 0..2 {
        let agent = scratch.start();
        // Each roll brings a commit, so the second file has at least two blocks and the third has one committed.
        for rolls in 1..=2 {
            write(ROLL + 100);
            let has_rolled = |index| {
                let has_next_file = agent.log().matches(&format!("sink k{index}: opened")).count() > rolls;
                has_next_file
                    && scratch.files(&format!("out/{index}")).iter().filter(|path| is_in_use(path)).count() == 1
            };
            (0..CASES.len()).for_each(|index| wait_until("the sink has rolled", || has_rolled(index)));
        }
        write(500);
        agent.kill();
        // What a kill in the middle of a write leaves.
        for path in scratch.files("out").iter().filter(|path| is_in_use(path)) {
            let content = fs::read(path).unwrap();
            scratch.append(path.to_str().unwrap(), &content[..content.len() / 3]);
        }
    }
    scratch.once();

    let zstd = CASES.iter().position(|case| matches!(case, ("sequence_file_text", "zstd", ..))).unwrap();
    scratch.files(&format!("out/{zstd}")).iter().for_each(|file| name_the_java_zstd_codec(file));
    assert_read_by(Hadoop::V3, &scratch, |_| true, written);
    // Hadoop 2.7 has the other codecs only as native code, and reads no second member of a bzip2 stream.
    let in_java = |case: &Case| match case {
        ("text", "bzip2", ..) | (_, "snappy" | "lz4" | "zstd", ..) => false,
        (_, _, avro_codec, _) => ["", "none", "deflate"].contains(avro_codec),
    };
    assert_read_by(Hadoop::V2, &scratch, in_java, written);
}

#[test]
fn blocks_that_are_compressed_side_by_side_stay_in_order() {
    let cases =
        [("text", "snappy", "", ""), ("sequence_file_text", "gzip", "", ""), ("avro_event", "none", "deflate", "")];
    let folder = Folder::new(hdfs::shared(Hadoop::V3));
    let sink = |(index, case)| folder.sink(&format!("file_prefix = '{index}/events'\n{}", keys(case)));
    let scratch = with_sinks(cases.iter().enumerate().map(sink));
    scratch.append("app.log", numbered(0..80_000));
    scratch.once();

    let printed = String::from_utf8(folder.cluster.dfs(&["-text", &format!("{}/*/*", folder.path)])).unwrap();
    let lines: Vec<_> = printed.split_inclusive('\n').collect();
    assert_eq!((lines.len(), folder.files().len()), (cases.len() * 80_000, cases.len()));
    for (case, lines) in cases.iter().zip(lines.chunks(80_000)) {
        assert_exact(&bodies(case.0, &lines.concat()), 80_000);
    }
}
