//! The `spooldir` source.

use std::time::Duration;

use super::component::Component;
use super::native::Found;
use super::taildir::{header, name_regex};
use super::types::is_named;

/// The native default of `max_line_bytes`, and its limit.
const LINE_BYTES: (i64, i64) = (16 << 20, 1 << 30);

pub fn translate(source: &Component) {
    source.set("type", "spooldir");
    source.set("spool_dir", source.required("spoolDir"));
    match source.text("includePattern") {
        Some(regex) => source.set("include_regex", name_regex(source, regex)),
        // Flume leaves no name alone for looking unfinished.
        None => source.set("include", "*"),
    }
    source.set("exclude_regex", source.text("ignorePattern").map(|regex| name_regex(source, regex)));
    source.set("recursive_directory_search", source.flag("recursiveDirectorySearch"));
    let orders = [("oldest", "oldest"), ("youngest", "youngest"), ("random", "oldest")];
    source.set("consume_order", source.choice("consumeOrder", &orders));
    let within_limits =
        |delay: Found<Duration>| delay.with(delay.value.clamp(Duration::from_millis(1), Duration::from_secs(60)));
    source.set("poll_interval", source.millis("pollDelay").map(within_limits));
    put_away(source);
    header(source, "fileHeader", "file_header");
    header(source, "basenameHeader", "basename_header");
    lines(source);
    source.without_effect(&["batchSize", "bufferMaxLines", "maxBackoff"]);
}

fn put_away(source: &Component) {
    source.set("file_suffix", source.text("fileSuffix"));
    let policy = source.choice("deletePolicy", &[("never", "never"), ("immediate", "immediate")]);
    let tracking = source.choice("trackingPolicy", &[("rename", false), ("tracker_dir", true)]);
    if tracking.is_some_and(|tracks| *tracks) && policy.as_ref().is_none_or(|policy| **policy == "never") {
        source.set_or("tracker_dir", source.text("trackerDir"), ".flumespool");
    } else {
        source.without_effect(&["trackerDir"]);
    }
    source.set("delete_policy", policy);
}

fn lines(source: &Component) {
    let is_line = |name: &Found| is_named(name, "LINE", "serialization.LineDeserializer$Builder");
    if let Some(name) = source.text("deserializer").filter(|name| !is_line(name)) {
        source.refuse_class("deserializer", &name, &["LINE"]);
        source.below("deserializer.");
    }
    source.set("keep_carriage_return", true);
    // People set this only to escape Flume's small default.
    match source.number("deserializer.maxLineLength|bufferMaxLineLength") {
        Some(length) if *length > LINE_BYTES.0 => source.set("max_line_bytes", length.with(length.min(LINE_BYTES.1))),
        _ => source.without_effect(&["deserializer.maxLineLength", "bufferMaxLineLength"]),
    }

    let (input, output) = (source.text("inputCharset"), source.text("deserializer.outputCharset"));
    let folded = |charset: &Option<Found>| {
        charset.as_ref().map_or("utf8".into(), |name| name.to_lowercase().replace(['-', '_'], ""))
    };
    let policy = source.choice("decodeErrorPolicy", &[("FAIL", "FAIL"), ("REPLACE", "REPLACE"), ("IGNORE", "IGNORE")]);
    if let Some(policy) = policy.as_ref().filter(|policy| ***policy == "IGNORE") {
        source.warn(&policy.span, "decodeErrorPolicy: malformed bytes are replaced by U+FFFD, not left out", "");
    }
    let replacing = policy.filter(|policy| **policy != "FAIL");
    match (&*folded(&input), &*folded(&output)) {
        ("utf8", "utf8") => source.set("encoding", replacing.map(|policy| policy.with("utf-8"))),
        (_, "utf8") => source.set("encoding", input),
        (from, to) if from == to => {}
        _ => {
            let span = output.as_ref().map_or(&source.span, |output| &output.span);
            let help = "set it to UTF-8, or to the same as inputCharset";
            source.error(span, "deserializer.outputCharset: shipper converts only to UTF-8", help);
        }
    }
}
