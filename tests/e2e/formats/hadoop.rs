//! Hadoop as the reader of local files.

use std::path::PathBuf;

use crate::support::agent::Scratch;
use crate::support::hdfs::{FS_SHELL, Hadoop};
use crate::support::java::{Jars, QUICK_START, output_of};

/// Hadoop's own zstd codec is native code that Maven does not have, so this one stands in for it.
pub const JAVA_ZSTD: &str = "io.airlift.compress.zstd.ZstdCodec";
const BORDER: &str = "-- the next file --\n";

/// What `hdfs dfs -text` prints for each of `files`.
pub fn text_of(version: Hadoop, files: &[PathBuf]) -> Vec<String> {
    let jars = match version {
        Hadoop::V2 => version.jars(),
        Hadoop::V3 => Jars::fetch(
            "hadoop-codecs",
            &[
                "org.apache.hadoop:hadoop-common:3.4.2",
                "org.lz4:lz4-java:1.8.0",
                "com.github.luben:zstd-jni:1.5.6-10",
                "org.tukaani:xz:1.9",
                "io.airlift:aircompressor:0.27",
            ],
        ),
    };
    let scratch = Scratch::new();
    scratch.write("border", BORDER);
    scratch.write("core-site.xml", "<configuration/>");
    scratch.write("log4j.properties", "log4j.rootLogger=OFF");
    let mut shell = jars.java(QUICK_START, Some(&scratch.path("")), FS_SHELL);
    if version == Hadoop::V3 {
        shell.arg(format!("-Dio.compression.codecs={JAVA_ZSTD}"));
    }
    shell.arg("-text").args(files.iter().flat_map(|file| [file.clone(), scratch.path("border")]));
    let printed = String::from_utf8(output_of(&mut shell)).unwrap();
    let texts: Vec<_> = printed.split_terminator(BORDER).map(str::to_owned).collect();
    assert_eq!(texts.len(), files.len());
    texts
}
