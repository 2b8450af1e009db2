//! Flume's hdfs sink to local files, in gzip and as SequenceFiles.

use std::fs::{self, File};
use std::path::Path;

use super::Case;
use crate::bench::Bench;
use crate::input::{Digest, files_below};
use crate::same_conf;

pub const CASES: &[Case] =
    &[Case { name: "formats", about: "gzip and SequenceFile beside Flume, on the same .conf", run: beside_flume }];

/// Without the raw file system, Flume would also write a checksum file.
const SINK: &str = "type = hdfs\nhdfs.path = file://{here}/out\nhdfs.useRawLocalFileSystem = true\n\
                    hdfs.batchSize = 10000\nhdfs.rollInterval = 0\nhdfs.rollSize = 134217728\nhdfs.rollCount = 0\n";

fn beside_flume(bench: &Bench) {
    // Flume takes its time over these.
    let input = bench.mixed_input(bench.lines() / 2, 1);
    let formats = [
        ("gzip", "hdfs.fileType = CompressedStream\nhdfs.codeC = gzip", add_gzip as fn(&mut Digest, &Path)),
        ("SequenceFile", "hdfs.fileType = SequenceFile", add_sequence_file),
    ];
    for (what, keys, add) in formats {
        let conf = same_conf::tuned(&input, &format!("{SINK}{keys}"));
        let (shipper, flume) = same_conf::measure(bench, what, (&conf, &input), input.digest.lines, |dir| {
            let mut digest = Digest::default();
            files_below(&dir.join("out")).iter().for_each(|path| add(&mut digest, path));
            digest.assert_same(input.digest);
        });
        bench.report.rate_target(&format!("{what}: 3 times Flume"), shipper, 3.0 * flume.rate);
    }
}

fn add_gzip(digest: &mut Digest, path: &Path) {
    digest.add(flate2::read::MultiGzDecoder::new(File::open(path).unwrap()));
}

fn add_sequence_file(digest: &mut Digest, path: &Path) {
    const HEADER_BYTES: usize = 95;
    const SYNC_BYTES: usize = 20;
    /// The lengths of the record and the key, the key, and the length of the value.
    const LEAD_BYTES: usize = 20;
    let content = fs::read(path).unwrap();
    let mut rest = &content[HEADER_BYTES..];
    while let Some(length) = rest.first_chunk() {
        let end = usize::try_from(i32::from_be_bytes(*length)).map(|length| 8 + length);
        if let Ok(end) = end {
            digest.add_line(&[&rest[LEAD_BYTES..end], b"\n"].concat());
        }
        rest = &rest[end.unwrap_or(SYNC_BYTES)..];
    }
}
