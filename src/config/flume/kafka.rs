//! Flume's Kafka source, channel and sink.

use std::collections::BTreeMap;

use super::component::Component;
use super::native::Found;
use crate::kafka::{Role, is_secret};

const GROUP: &str = "flume";

pub fn source(source: &Component) {
    match (source.text("zookeeperConnect"), source.text("kafka.bootstrap.servers")) {
        (Some(zookeeper), None) => source.set("zookeeper", zookeeper),
        _ => brokers(source, "kafka.bootstrap.servers"),
    }
    common(source, "useFlumeEventFormat", false);
    let pattern = source.text("kafka.topics.regex");
    let names =
        if pattern.is_some() { source.text("kafka.topics|topic") } else { source.required("kafka.topics|topic") };
    match (pattern, names) {
        (Some(pattern), names) => {
            names.iter().for_each(|names| source.warn(&names.span, "this has no effect beside kafka.topics.regex", ""));
            source.set("topics_regex", pattern);
        }
        (None, names) => source.set("topics", names.map(|names| source.split(&names, |c| c == ','))),
    }
    consumer(source, None, "end");
    let topic_header = source.text("topicHeader");
    match source.flag("setTopicHeader") {
        Some(wanted) if !*wanted => source.set("topic_header", wanted.with("")),
        _ => source.set("topic_header", topic_header),
    }
    source.set("position_headers", may_show_position_headers(source).then_some(true));
    source.set("header_names", source.below("header."));
    source.without_effect(&["batchSize", "batchDurationMillis", "backoffSleepIncrement", "maxBackoffSleep"]);
    source.without_effect(&["migrateZookeeperOffsets"]);
}

/// Flume always sets `partition`, `offset` and `timestamp`. They cost time, and plain files do not show them.
fn may_show_position_headers(source: &Component) -> bool {
    let agent = format!("{}.", source.prefix.split('.').next().unwrap_or_default());
    source.file.below(&agent).any(|property| {
        let value = property.value.to_lowercase();
        match property.key[agent.len()..].splitn(3, '.').collect::<Vec<_>>()[..] {
            ["sinks", _, "type"] => !["hdfs", "file_roll", "null"].contains(&value.trim()),
            ["sinks", _, "serializer" | "sink.serializer"] => value.trim() != "text",
            ["channels", _, "type"] => value.contains("kafka"),
            ["sources", _, "interceptors" | "selector.header"] => true,
            _ => ["%{partition}", "%{offset}", "%{timestamp}"].iter().any(|escape| value.contains(escape)),
        }
    })
}

pub fn channel(channel: &Component) {
    brokers(channel, "kafka.bootstrap.servers|brokerList");
    common(channel, "parseAsFlumeEvent", true);
    channel.set_or("topic", channel.text("kafka.topic|topic"), "flume-channel");
    producer(channel, None);
    let from_smallest = channel.flag("readSmallestOffset");
    consumer(channel, from_smallest.map(|flag| flag.with(if *flag { "beginning" } else { "end" })), "beginning");
    channel.without_effect(&["capacity", "transactionCapacity", "kafka.pollTimeout", "migrateZookeeperOffsets"]);
}

pub fn sink(sink: &Component) {
    brokers(sink, "kafka.bootstrap.servers|brokerList");
    common(sink, "useFlumeEventFormat", false);
    sink.set_or("topic", sink.text("kafka.topic|topic"), "default-flume-topic");
    let topic_header = sink.text("topicHeader");
    if sink.flag("allowTopicOverride").is_none_or(|allowed| *allowed) {
        sink.set_or("topic_header", topic_header, "topic");
    }
    producer(sink, sink.text("requiredAcks"));
    sink.set("timestamp_header", sink.text("timestampHeader"));
    sink.set("header_names", sink.below("header."));
    sink.without_effect(&["flumeBatchSize", "batchSize"]);
}

fn brokers(component: &Component, key: &str) {
    if let Some(zookeeper) = component.text("zookeeperConnect") {
        let message = "zookeeperConnect has no effect: offsets that are only in ZooKeeper are not taken over";
        component.warn(&zookeeper.span, message, "remove it");
    }
    component.set("bootstrap_servers", component.required(key));
}

fn common(component: &Component, format_key: &str, is_packed_by_default: bool) {
    component.set("type", "kafka");
    let is_packed = component.flag(format_key).map_or(is_packed_by_default, |flag| *flag);
    component.set("format", is_packed.then_some("flume_event"));
    component.set("all_headers", false);
}

fn producer(component: &Component, old_acks: Option<Found>) {
    let mut properties = properties(component, Role::Producer);
    if let Some(acks) = old_acks {
        properties.entry("acks".into()).or_insert(acks);
    }
    component.set("producer", properties);
    component.set("partition", component.number("defaultPartitionId"));
    component.set("partition_header", component.text("partitionIdHeader"));
    component.set("record_time", "sent");
}

fn consumer(component: &Component, old_start: Option<Found<&'static str>>, default_start: &str) {
    let mut properties = properties(component, Role::Consumer);
    let old_group = component.text("groupId");
    component.set_or("group_id", properties.remove("group.id").or(old_group), GROUP);
    properties.remove("auto.offset.reset");
    let starts = [("earliest", "beginning"), ("smallest", "beginning"), ("latest", "end"), ("largest", "end")];
    let start = component.choice("kafka.consumer.auto.offset.reset", &starts);
    component.set_or("start_at", start.or(old_start), default_start);
    component.set("consumer", properties);
}

/// Java's client ignores a property that it does not know.
fn properties(component: &Component, role: Role) -> BTreeMap<String, Found> {
    let mut properties = component.below(&format!("kafka.{}.", role.key()));
    properties.retain(|name, value| {
        let is_used = role.has_property(name) && name != "bootstrap.servers";
        if !is_used {
            // A finding shows the line that it points at.
            let span = if is_secret(name) { &component.span } else { &value.span };
            component.warn(span, format!("the client property {name} is ignored"), "");
        }
        is_used
    });
    properties
}
