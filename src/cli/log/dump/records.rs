use std::io;

use super::super::printer::Printer;
use super::{Args, SegmentFile, open};
use crate::segment_log::batch::{Flaw, Header, Inflater, MAGIC_POSITION, Record, legacy};
use crate::segment_log::{MAX_UNCHECKED_BYTES, Window};

const CONTROL_TYPES: [&str; 7] =
    ["ABORT", "COMMIT", "LEADER_CHANGE", "SNAPSHOT_HEADER", "SNAPSHOT_FOOTER", "KRAFT_VERSION", "KRAFT_VOTERS"];

pub fn dump(file: &SegmentFile, args: &Args, printer: &mut Printer) -> io::Result<()> {
    printer.number("Log starting offset: ", file.base_offset()?).end_line()?;
    let mut window = open(&file.path)?;
    let (mut position, mut inflater, mut inflated) = (0, Inflater::default(), Vec::new());
    while position < window.length() {
        let header = match window.header(position)? {
            Ok(header) => header,
            Err(flaw) => return end_early(file, &mut window, position, flaw, printer),
        };
        let invalid = |flaw| file.invalid(position, flaw);
        let is_valid = window.matches_crc(position, &header)?;
        print_batch(&header, header.codec().map_err(invalid)?.name(), position, is_valid, printer)?;
        if !is_valid {
            printer.complain(invalid(Flaw::Checksum))?;
        }
        if args.deep_iteration || args.print_data_log {
            if !is_valid && header.size > MAX_UNCHECKED_BYTES {
                return Err(invalid(Flaw::NotABatch));
            }
            let batch = window.batch(position, &header)?;
            if header.magic < 2 {
                for entry in legacy::entries(&header, batch, &mut inflated).map_err(invalid)? {
                    start_record(&header, &entry.record, printer);
                    printer.text(" isValid: ").text(truth(entry.is_valid)).number(" crc: ", entry.crc).text("}");
                    end_record(&header, &entry.record, args, printer)?;
                }
            } else {
                for record in inflater.records(&header, batch).map_err(invalid)? {
                    let record = record.map_err(invalid)?;
                    start_record(&header, &record, printer);
                    printer.number(" sequence: ", header.sequence_at(record.offset)).text(" headerKeys: [");
                    for (at, (name, _)) in record.headers().enumerate() {
                        print_as_java(name, printer.text(if at == 0 { "" } else { "," }));
                    }
                    end_record(&header, &record, args, printer.text("]"))?;
                }
            }
        }
        position += header.size as u64;
    }
    Ok(())
}

/// Kafka takes whatever claims to run past the end of the file for a torn batch, and fails on the rest.
fn end_early(
    file: &SegmentFile,
    window: &mut Window,
    position: u64,
    flaw: Flaw,
    printer: &mut Printer,
) -> io::Result<()> {
    let left = window.length() - position;
    let claimed = window.read(position + 8, 4)?.try_into().map(|length| i64::from(i32::from_be_bytes(length)) + 12);
    let is_stub = left <= MAGIC_POSITION as u64 + 1;
    if is_stub || claimed.is_ok_and(|claimed| claimed > left as i64 && claimed >= 26) {
        printer.line(format_args!("Found {left} invalid bytes at the end of {}", file.name))?;
        if is_stub || flaw == Flaw::CutShort {
            return printer.complain(file.invalid(position, flaw));
        }
    }
    Err(file.invalid(position, flaw))
}

fn truth(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

fn time_label(header: &Header) -> &'static str {
    match header.magic {
        0 => " NoTimestampType: ",
        _ if header.has_log_append_time() => " LogAppendTime: ",
        _ => " CreateTime: ",
    }
}

fn print_batch(header: &Header, codec: &str, position: u64, is_valid: bool, printer: &mut Printer) -> io::Result<()> {
    if header.magic < 2 {
        printer.number("offset: ", header.last_offset());
    } else {
        printer.number("baseOffset: ", header.base_offset).number(" lastOffset: ", header.last_offset());
        printer.number(" count: ", header.count).number(" baseSequence: ", header.base_sequence);
        printer.number(" lastSequence: ", header.sequence_at(header.last_offset()));
        printer.number(" producerId: ", header.producer_id).number(" producerEpoch: ", header.producer_epoch);
        printer.number(" partitionLeaderEpoch: ", header.leader_epoch);
        printer.text(" isTransactional: ").text(truth(header.is_transactional()));
        printer.text(" isControl: ").text(truth(header.is_control())).text(" deleteHorizonMs: OptionalLong");
        match header.delete_horizon_ms() {
            Some(horizon_ms) => printer.number("[", horizon_ms).text("]"),
            None => printer.text(".empty"),
        };
    }
    printer.number(" position: ", position).number(time_label(header), header.max_time_ms);
    printer.number(" size: ", header.size).number(" magic: ", header.magic).text(" compresscodec: ").text(codec);
    printer.number(" crc: ", header.crc).text(" isvalid: ").text(truth(is_valid)).end_line()
}

#[inline]
fn start_record(header: &Header, record: &Record, printer: &mut Printer) {
    let size = |bytes: Option<&[u8]>| bytes.map_or(-1, |bytes| bytes.len() as i64);
    printer.number("| offset: ", record.offset).number(time_label(header), record.fields.time_ms);
    printer.number(" keySize: ", size(record.fields.key)).number(" valueSize: ", size(record.fields.value));
}

#[inline]
fn end_record(header: &Header, record: &Record, args: &Args, printer: &mut Printer) -> io::Result<()> {
    if header.is_control() {
        print_control(record, printer);
    } else if args.print_data_log {
        record.fields.key.inspect(|key| print_as_java(key, printer.text(" key: ")));
        record.fields.value.inspect(|value| print_as_java(value, printer.text(" payload: ")));
    }
    printer.end_line()
}

fn print_control(record: &Record, printer: &mut Printer) {
    let kind = record.control_type().unwrap_or(-1);
    let name = usize::try_from(kind).ok().and_then(|kind| CONTROL_TYPES.get(kind)).unwrap_or(&"UNKNOWN");
    let epoch = record.fields.value.and_then(|value| value.get(2..)?.first_chunk().copied().map(i32::from_be_bytes));
    match epoch.filter(|_| matches!(kind, 0 | 1)) {
        Some(epoch) => printer.text(" endTxnMarker: ").text(name).number(" coordinatorEpoch: ", epoch),
        None => printer.text(" controlType: ").text(name).number("(", kind).text(")"),
    };
}

/// What is not UTF-8 becomes U+FFFD. Java, unlike Rust, spends only one on an encoded surrogate.
#[inline]
fn print_as_java(mut bytes: &[u8], printer: &mut Printer) {
    let is_ascii = bytes.is_ascii();
    while !is_ascii && let Err(error) = str::from_utf8(bytes) {
        let (valid, rest) = bytes.split_at(error.valid_up_to());
        let invalid = match rest {
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => error.error_len().unwrap_or(rest.len()),
        };
        printer.data(valid).text("\u{fffd}");
        bytes = &rest[invalid..];
    }
    printer.data(bytes);
}
