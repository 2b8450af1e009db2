//! Feeds any bytes to the parsers of the Avro and syslog sources. The fuzzers and their seeded form share it.

use shipper::avro::frames::Unframer;
use shipper::avro::rpc::{self, Server};
use shipper::event::Headers;
use shipper::net::syslog::{Framer, Parser, Part};
use shipper::telemetry::Meter;
use shipper::units::Size;

const NOW_MS: i64 = 1_700_000_000_000;

/// The first byte is the size of the reads. Returns the number of events.
pub fn avro(input: &[u8]) -> usize {
    let Some((&step, stream)) = input.split_first() else { return 0 };
    let frames_in = |step: usize| {
        let (mut unframer, mut frames) = (Unframer::new(Size(4096)), Vec::new());
        let outcome = stream.chunks(step).try_for_each(|read| unframer.feed(read, &mut frames));
        assert!(unframer.held_bytes() <= 4096);
        (frames, outcome)
    };
    let whole = frames_in(usize::MAX);
    assert_eq!(frames_in(usize::from(step) + 1), whole, "the frames depend on where the reads end");
    let (mut server, mut events) = (Server::default(), 0);
    for frame in &whole.0 {
        let _ = (rpc::read_welcome(&frame.payload), rpc::read_verdict(&frame.payload));
        let Ok(call) = server.read(frame, NOW_MS, &Headers::default()) else { break };
        if let Some(batch) = &call.events {
            assert!(batch.text_bytes() <= frame.payload.len());
            events += batch.events().count();
        }
        assert_eq!(call.reply(true)[..4], frame.serial.to_be_bytes());
    }
    events
}

/// The first byte is the size of the reads, and picks the options. Returns the number of events.
pub fn syslog(input: &[u8]) -> usize {
    const FORMATS: [&str; 3] = [
        r#"{"time_zone": "UTC", "keep_fields": []}"#,
        r#"{"time_zone": "UTC", "keep_fields": ["priority", "hostname"], "encoding": "gbk"}"#,
        r#"{"time_zone": "+08:00"}"#,
    ];
    let Some((&step, stream)) = input.split_first() else { return 0 };
    let events_in = |read_bytes: usize| {
        let format = serde_json::from_str(FORMATS[usize::from(step) % FORMATS.len()]).unwrap();
        let (mut parser, mut framer) = (Parser::new(format, Meter::new("r1")), Framer::new(100));
        parser.begin(0, NOW_MS);
        for read in stream.chunks(read_bytes) {
            framer.feed(read, &mut |text, part| parser.push(text, part));
            assert!(framer.held_bytes() <= 110);
        }
        framer.finish(&mut |text, part| parser.push(text, part));
        parser.push(stream, Part::WHOLE);
        let batch = parser.finish(Headers::default());
        batch.events().map(|event| (event.body.to_vec(), event.time_ms, event.headers().collect())).collect()
    };
    let whole: Vec<(_, _, Headers)> = events_in(usize::MAX);
    assert_eq!(events_in(usize::from(step) + 1), whole, "the events depend on where the reads end");
    whole.len()
}
