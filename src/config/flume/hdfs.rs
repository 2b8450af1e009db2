//! The `hdfs` sink.

use std::time::Duration;

use super::component::Component;

pub fn translate(sink: &Component) {
    sink.set("type", "hdfs");
    sink.set("path", sink.required("hdfs.path"));
    sink.set_or("file_prefix", sink.text("hdfs.filePrefix"), "FlumeData");
    sink.set("file_suffix", sink.text("hdfs.fileSuffix"));
    sink.set_or("in_use_prefix", sink.text("hdfs.inUsePrefix"), "");
    sink.set("in_use_suffix", sink.text("hdfs.inUseSuffix"));
    sink.set("time_zone", sink.text("hdfs.timeZone"));
    round(sink);
    sink.set_or("roll_interval", sink.seconds("hdfs.rollInterval"), "30s");
    sink.set_or("roll_size", sink.number("hdfs.rollSize"), 1024);
    sink.set_or("roll_count", sink.number("hdfs.rollCount"), 10);
    sink.set("idle_timeout", sink.seconds("hdfs.idleTimeout"));
    sink.set("max_open_files", sink.number("hdfs.maxOpenFiles"));
    sink.set("call_timeout", sink.millis("hdfs.callTimeout"));
    match sink.text("hdfs.fileType") {
        Some(kind) if kind.eq_ignore_ascii_case("DataStream") => {}
        Some(kind) => sink.refuse_class("file type", &kind, &["DataStream"]),
        None => sink.error(&sink.span, "shipper writes no SequenceFiles", "set hdfs.fileType = DataStream"),
    }
    if let Some(serializer) = sink.text("serializer").filter(|name| !name.eq_ignore_ascii_case("text")) {
        sink.refuse_class("serializer", &serializer, &["text"]);
    }
    sink.without_effect(&[
        "hdfs.batchSize",
        "hdfs.closeTries",
        "hdfs.minBlockReplicas",
        "hdfs.retryInterval",
        "hdfs.rollTimerPoolSize",
        "hdfs.threadsPoolSize",
        "hdfs.useLocalTimeStamp",
        "hdfs.writeFormat",
    ]);
}

fn round(sink: &Component) {
    let unit = sink.choice("hdfs.roundUnit", &[("second", 1), ("minute", 60), ("hour", 3600)]).map_or(1, |unit| *unit);
    let value = sink.number("hdfs.roundValue").map_or(1, |value| value.unsigned_abs());
    let round = sink.flag("hdfs.round").filter(|round| **round);
    sink.set("round", round.map(|round| round.with(Duration::from_secs(value.saturating_mul(unit)))));
}
