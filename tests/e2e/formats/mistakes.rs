//! What `check` says of the keys of Flume's file-writing sinks.

use crate::support::agent::{Outcome, Scratch};
use crate::support::flume::{CONF, Conf, text_files, write_conf};

fn check(sink: &str) -> Outcome {
    let scratch = Scratch::new();
    write_conf(&scratch, &Conf::default().chain("x", "type = seq", sink).text());
    scratch.run(&["check", "--conf-file", CONF])
}

#[test]
fn what_cannot_be_written_is_refused_with_its_cause() {
    let avro = "serializer = org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";
    for (keys, cause) in [
        ("hdfs.codeC = gzip", "a DataStream is not compressed"),
        ("hdfs.fileType = CompressedStream", "needs a codec"),
        ("hdfs.fileType = CompressedStream\nhdfs.codeC = lzop", "shipper does not write lzop"),
        ("hdfs.fileType = CompressedStream\nhdfs.codeC = gzp", "gzip"),
        ("hdfs.fileType = Text", "DataStream"),
        ("serializer = com.example.Csv$Builder", "is a Java class"),
        ("serializer = avro_event\nserializer.compressionCodec = gzip", "deflate"),
        (&format!("{avro}\nserializer.schemaURL = http://registry/a.avsc"), "only from a local file"),
        ("hdfs.round = true\nhdfs.roundUnit = minute\nhdfs.roundValue = 90", "from 1 to 60"),
        ("hdfs.timeZone = Asia/Shanghia", "Asia/Shanghai"),
        ("hdfs.filePrefix = %F", "unknown escape %F"),
        ("hdfs.path = file://data/logs", "write file:///data/logs"),
    ] {
        check(&(text_files("x") + keys)).expect_code(2).expect_log(cause);
    }
}

#[test]
fn defaults_that_surprise_and_keys_without_effect_are_named() {
    let defaults = check("type = hdfs\nhdfs.path = file:/data\nhdfs.writeFormat = Text\nhdfs.rollCount = 0");
    defaults.expect_code(0).expect_log("a file rolls at 1024 bytes,").expect_log("SequenceFiles, not text");
    for (keys, remark) in [
        ("hdfs.roundValue = 10\nhdfs.writeFormat = Text", "hdfs.roundValue"),
        ("hdfs.fileType = SequenceFile\nserializer = text", "no effect"),
        ("hdfs.timeZone = UTC+8", "takes GMT"),
        ("hdfs.fileType = CompressedStream\nhdfs.codeC = gzip\nserializer = avro_event", "compressed as a whole"),
    ] {
        check(&(text_files("x") + keys)).expect_code(0).expect_log(remark);
    }
    assert!(!check(&text_files("x")).expect_code(0).stderr.contains("warning"));
}
