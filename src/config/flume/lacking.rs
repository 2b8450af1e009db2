//! What to use in place of the parts of Flume that shipper does not have.

const TO_HDFS: &str = "write files with an hdfs sink and load them, or feed it from a Kafka sink";
const KEEP_FLUME: &str = "keep a Flume agent for this sink, and feed it from an avro sink";
const KEEP_FLUME_SOURCE: &str = "keep a Flume agent for this source, and have it send to an avro source";

/// The role, the aliases, a part of the class's name, and the advice.
const BUILT_IN: &[(&str, &[&str], &str, &str)] = &[
    ("source", &["thrift"], ".ThriftSource", "have the clients send to an avro or http source"),
    ("source", &["jms"], ".jms.", KEEP_FLUME_SOURCE),
    ("source", &[], ".scribe.", KEEP_FLUME_SOURCE),
    ("source", &[], ".twitter.", KEEP_FLUME_SOURCE),
    ("source", &[], "Legacy", KEEP_FLUME_SOURCE),
    ("source", &[], ".StressSource", "use a seq source"),
    ("channel", &["jdbc"], ".jdbc.", "use a file channel"),
    ("channel", &[], ".PseudoTxnMemoryChannel", "use a memory channel"),
    ("sink", &["thrift"], ".ThriftSink", "use an avro sink, and an avro source at the other end"),
    ("sink", &["hive"], ".hive.", "write the table's partitions with an hdfs sink, as an external table"),
    ("sink", &["hbase", "hbase2", "asynchbase"], ".hbase", KEEP_FLUME),
    ("sink", &["elasticsearch"], ".elasticsearch.", KEEP_FLUME),
    ("sink", &["morphline_solr"], ".solr.", KEEP_FLUME),
    ("sink", &["irc"], ".irc.", KEEP_FLUME),
    ("sink", &[], ".kite.", TO_HDFS),
    ("sink", &[], ".kudu.", TO_HDFS),
    ("interceptor", &[], ".MorphlineInterceptor", "use the json, parse, regex_extractor or search_replace interceptor"),
    ("deserializer", &["avro"], ".AvroEventDeserializer", "spooldir reads lines; write the files as text"),
    ("deserializer", &[], ".BlobDeserializer", "spooldir reads lines; to copy whole files, use hdfs dfs -put"),
];

pub fn built_in(role: &str, written: &str) -> Option<&'static str> {
    let names_it = |aliases: &[&str], class: &str| {
        aliases.iter().any(|alias| alias.eq_ignore_ascii_case(written))
            || (written.starts_with("org.apache.") && written.contains(class))
    };
    BUILT_IN.iter().find(|(of, aliases, class, _)| *of == role && names_it(aliases, class)).map(|row| row.3)
}

/// What people's own classes in this role mostly do, and what does it here.
pub fn in_place_of_java(role: &str) -> Option<&'static str> {
    Some(match role {
        "source" => "use taildir, spooldir or exec; or keep a Flume agent for it, and have it send to an avro source",
        "channel" => "use a memory or file channel",
        "sink" => KEEP_FLUME,
        "interceptor" => {
            "json takes headers and a time from JSON lines and drops invalid ones, parse turns access lines into JSON, \
             and regex_extractor, regex_filter and search_replace work on any text"
        }
        "deserializer" => "use LINE; to join lines, run shipper convert and add the key multiline",
        _ => return None,
    })
}
