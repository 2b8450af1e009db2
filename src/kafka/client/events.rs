//! Records into events.

use std::borrow::Cow;
use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::Message;
use rdkafka::bindings::{rd_kafka_header_get_all, rd_kafka_message_headers};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;

use super::member::Partition;
use crate::avro::binary::Reader;
use crate::avro::flume_event::Decoder;
use crate::event::{Batch, BatchBuilder, Headers, now_ms};
use crate::kafka::{Consuming, Format};
use crate::segment_log::KEY_HEADER;
use crate::telemetry::{Incident, Meter};

const NOT_FLUME_EVENTS: Incident = Incident::warning("records_not_flume_events");

/// Consecutive records of one partition, on their way into a batch.
pub struct Run<'a> {
    settings: &'a Consuming,
    pub partition: Partition,
    /// The first offset that does not belong in it.
    limit: u64,
    /// The offset after its last record.
    pub next: u64,
    events: BatchBuilder,
    decoder: Decoder,
    read_ms: i64,
    /// The offset of the first record that was not in Flume's format, and how many were not.
    malformed: Option<(u64, u64)>,
}

impl<'a> Run<'a> {
    pub fn new(settings: &'a Consuming, partition: Partition, limit: u64, expected_bytes: usize) -> Self {
        let events = BatchBuilder::with_capacity(expected_bytes);
        Self {
            settings,
            partition,
            limit,
            next: 0,
            events,
            decoder: Decoder::default(),
            read_ms: now_ms(),
            malformed: None,
        }
    }

    pub fn goes_on_with(&self, record: &BorrowedMessage) -> bool {
        (self.next..self.limit).contains(&record.offset().cast_unsigned())
            && record.partition() == self.partition.number
            && record.topic() == self.partition.topic
    }

    pub fn push(&mut self, record: &BorrowedMessage) {
        let (layout, offset) = (&self.settings.layout, record.offset().cast_unsigned());
        let record_ms = record.timestamp().to_millis().unwrap_or(self.read_ms);
        let (mut body, mut packed) = (record.payload().unwrap_or_default(), None);
        if layout.format == Format::FlumeEvent {
            let mut input = Reader(body);
            match self.decoder.decode(&mut input) {
                Ok(event) if input.0.is_empty() => (body, packed) = (event.body, Some(event.headers)),
                _ => self.malformed.get_or_insert((offset, 0)).1 += 1,
            }
        }
        // Of two with one name, the later holds.
        let mut own: Vec<(Cow<str>, Cow<str>)> = Vec::new();
        if self.settings.position_headers {
            own.push(("offset".into(), offset.to_string().into()));
            own.push((Headers::TIMESTAMP.into(), record_ms.to_string().into()));
        }
        if layout.all_headers || !layout.header_names.is_empty() {
            own.extend(record_headers(record).filter_map(|(name, value)| {
                let renamed = layout.header_names.iter().find(|(_, in_kafka)| **in_kafka == name);
                Some((renamed.map(|(name, _)| name.into()).or(layout.all_headers.then_some(name))?, value))
            }));
        }
        let key = record.key().map(|key| (KEY_HEADER.into(), String::from_utf8_lossy(key)));
        let headers = if own.is_empty() && key.is_none() {
            packed.filter(|packed| !packed.is_empty()).cloned()
        } else {
            let packed = packed.into_iter().flat_map(Headers::iter).map(|(name, value)| (name.into(), value.into()));
            Some(own.into_iter().chain(packed).chain(key).collect::<Headers>())
        };
        let own_ms = headers.as_ref().and_then(Headers::time_ms);
        self.events.push(body, own_ms.unwrap_or(record_ms), headers);
        self.next = offset + 1;
    }

    pub fn finish(self, meter: &Meter) -> Batch {
        let Partition { topic, number } = &self.partition;
        if let Some((first, count)) = self.malformed {
            let message = format!("{} has no Flume event at offset {first}; its value is the body", self.partition);
            meter.report(NOT_FLUME_EVENTS, count, message);
        }
        let topic = self.settings.topic_header.as_deref().map(|name| (name, topic.clone()));
        let partition = self.settings.position_headers.then(|| ("partition", number.to_string()));
        self.events.finish(topic.into_iter().chain(partition).collect())
    }
}

#[allow(unsafe_code, reason = "the crate's own reader panics on a name that is not UTF-8, which anyone can produce")]
fn record_headers<'a>(record: &'a BorrowedMessage) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
    let mut list = ptr::null_mut();
    // SAFETY: the record is alive, and owns the list.
    let has_any = unsafe { rd_kafka_message_headers(record.ptr(), &mut list) } == RD_KAFKA_RESP_ERR_NO_ERROR;
    (0..if has_any { usize::MAX } else { 0 }).map_while(move |index| {
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: on success, `name` is a C string and `value` is null or has `length` bytes, both within the record.
        unsafe {
            let outcome = rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length);
            (outcome == RD_KAFKA_RESP_ERR_NO_ERROR).then(|| {
                let value = if value.is_null() { &[] } else { slice::from_raw_parts(value.cast(), length) };
                (CStr::from_ptr(name).to_string_lossy(), String::from_utf8_lossy(value))
            })
        }
    })
}
