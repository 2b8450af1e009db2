//! Flume's serializers and Hadoop's codecs, as native formats.

use super::component::Component;
use super::native::Found;
use super::types::is_named;

/// The alias, the class, and the native format.
const SERIALIZERS: [(&str, &str, &str); 4] = [
    ("text", "serialization.BodyTextEventSerializer$Builder", "text"),
    ("header_and_text", "serialization.HeaderAndBodyTextEventSerializer$Builder", "header_and_text"),
    ("avro_event", "serialization.FlumeEventAvroEventSerializer$Builder", "avro_event"),
    ("", "sink.hdfs.AvroEventSerializer$Builder", "avro"),
];

/// Hadoop's classes less `Codec`, and `none`, with their native names.
const CODECS: [(&str, &str); 8] = [
    ("none", "none"),
    ("gzip", "gzip"),
    ("bzip2", "bzip2"),
    ("deflate", "deflate"),
    ("default", "deflate"),
    ("snappy", "snappy"),
    ("lz4", "lz4"),
    ("zstandard", "zstd"),
];

const AVRO_CODECS: [(&str, &str); 6] = [
    ("null", "none"),
    ("deflate", "deflate"),
    ("snappy", "snappy"),
    ("bzip2", "bzip2"),
    ("xz", "xz"),
    ("zstandard", "zstd"),
];

/// Translates the serializer that `key` names, and its own keys below that.
pub fn serializer(sink: &Component, key: &str) {
    let format = sink.text(key).and_then(|written| {
        let known = SERIALIZERS.iter().find(|(alias, class, _)| is_named(&written, alias, class));
        if known.is_none() {
            let own_schema = format!("org.apache.flume.{}", SERIALIZERS[3].1);
            sink.refuse_class("serializer", &written, &["text", "header_and_text", "avro_event", &own_schema]);
            sink.below(&format!("{key}."));
        }
        Some(written.with(known?.2))
    });
    let name = format.as_ref().map_or("text", |format| format.value);
    sink.set("format", format);
    if name.ends_with("text") {
        return sink.set("append_newline", sink.flag(&format!("{key}.appendNewline")));
    }
    sink.set("avro_codec", sink.choice(&format!("{key}.compressionCodec"), &AVRO_CODECS));
    sink.without_effect(&[&format!("{key}.syncIntervalBytes")]);
    if name == "avro"
        && let Some(url) = sink.text(&format!("{key}.schemaURL"))
    {
        match local_path(sink, &url) {
            Some(path) => sink.set("avro_schema", path),
            None if url.to_lowercase().starts_with("hdfs://") => sink.set("avro_schema", url),
            None => sink.error(
                &url.span,
                "shipper reads a schema only from a local file or from the sink's cluster",
                "copy it to this host, and write file:///path/to/schema.avsc",
            ),
        }
    }
}

/// The path of a `file:` URL, or `None` if it is something else.
pub fn local_path(sink: &Component, url: &Found) -> Option<Found> {
    let rest = url.split_at_checked("file:".len()).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("file:"))?.1;
    let path = rest.strip_prefix("//").map_or(rest, |rest| rest.strip_prefix("localhost").unwrap_or(rest));
    if !path.starts_with('/') {
        sink.error(&url.span, "a file: address needs a path from the root", format!("write file:///{path}"));
    }
    Some(url.with(path.to_owned()))
}

/// The native compression for a value of `hdfs.codeC`.
pub fn codec(sink: &Component, written: &Found) -> Option<Found<&'static str>> {
    let name = written.trim_start_matches("org.apache.hadoop.io.compress.").to_lowercase();
    let name = name.trim_end_matches("codec");
    let known = CODECS.iter().find(|(flumes, native)| name == *flumes || name == *native);
    if known.is_none() && name.contains("lzo") {
        let help = "use snappy or lz4 for speed, or bzip2 for files that can be split";
        sink.error(&written.span, format!("shipper does not write {}", written.value), help);
    } else if known.is_none() {
        sink.refuse_class("codec", written, &CODECS.map(|(name, _)| name));
    }
    Some(written.with(known?.1))
}
