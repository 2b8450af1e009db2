use std::io::Read;

use super::*;
use crate::event::{Batch, BufferPool, Marks, Position, StreamId};
use crate::telemetry::Meter;

/// An event as its body, its time if the line gave one, and its headers.
type Seen = (String, Option<i64>, String);

struct Rig {
    decoding: Arc<Decoding>,
    meter: Meter,
}

#[derive(Default)]
struct Output {
    events: Vec<Seen>,
    /// After each batch, the number of events and the marks so far.
    commits: Vec<(usize, Marks)>,
}

impl Output {
    fn emit(&mut self) -> impl FnMut(Batch) {
        |batch: Batch| {
            assert_eq!(batch.spans().map(|(span, _)| span.len()).sum::<usize>(), batch.text_bytes());
            self.events.extend(batch.events().map(|event| {
                let mut headers: Vec<_> = event.headers().map(|(name, value)| format!("{name}={value}")).collect();
                headers.sort();
                (
                    String::from_utf8_lossy(event.body).into(),
                    Some(event.time_ms).filter(|&ms| ms < 1_600_000_000_000),
                    headers.join(" "),
                )
            }));
            let mut marks = self.commits.last().map(|(_, marks)| marks.clone()).unwrap_or_default();
            marks.merge(batch.marks());
            self.commits.push((self.events.len(), marks));
        }
    }

    fn texts(&self) -> Vec<(&str, &str)> {
        self.events.iter().map(|(body, _, headers)| (body.as_str(), headers.as_str())).collect()
    }

    fn bodies(&self) -> Vec<&str> {
        self.texts().into_iter().map(|(body, _)| body).collect()
    }
}

impl Rig {
    fn new(keys: &str) -> Self {
        let (options, meter) = (toml::from_str(keys).unwrap(), Meter::new("test"));
        let offset_header = keys.contains("# offsets").then(|| "offset".into());
        Self { decoding: Decoding::new(&options, offset_header, BufferPool::default(), meter.clone()), meter }
    }

    fn decoder(&self, stream: usize, raw: &[u8], position: Position) -> Decoder {
        let head = raw[..position.offset as usize].to_vec();
        let (stream, before) = (Some(StreamId(stream as u64)), Window::after(&head));
        assert_eq!(position.fingerprint, before.fingerprint());
        self.decoding.decoder(Origin { stream, position, before, head, ..Origin::default() })
    }

    /// Reads the generations of a file, in order, from `marks` to the end.
    fn read(&self, files: &[&[u8]], marks: &Marks, mut read_size: impl FnMut() -> usize) -> Output {
        let mut output = Output::default();
        let mut earlier: Option<Decoder> = None;
        for (stream, raw) in files.iter().enumerate() {
            let position = marks.get(StreamId(stream as u64)).unwrap_or_default();
            let mut decoder = self.decoder(stream, raw, position);
            if let Some(earlier) = &mut earlier {
                earlier.hand_over(&mut decoder);
                earlier.flush(&mut output.emit());
                if position.offset == 0 {
                    decoder.inherit_time(earlier.emitted());
                }
            }
            let mut input = &raw[position.offset as usize..];
            while decoder.read(&mut (&mut input).take(read_size() as u64), &mut output.emit()).unwrap() > 0 {}
            earlier = Some(decoder);
        }
        earlier.unwrap().flush(&mut output.emit());
        output
    }

    fn decode(&self, raw: impl AsRef<[u8]>) -> Output {
        self.read(&[raw.as_ref()], &Marks::default(), || usize::MAX)
    }

    /// Neither the ends of reads nor a restart at any mark may change the output.
    #[track_caller]
    fn assert_steady(&self, files: &[&[u8]], mut read_size: impl FnMut() -> usize) -> Output {
        let whole = self.read(files, &Marks::default(), || usize::MAX);
        let output = self.read(files, &Marks::default(), &mut read_size);
        let input = || files.iter().map(|raw| String::from_utf8_lossy(raw)).collect::<Vec<_>>();
        assert_eq!(output.events, whole.events, "{:?}", input());
        for (count, marks) in &output.commits {
            let resumed = self.read(files, marks, || usize::MAX);
            assert_eq!(resumed.events, output.events[*count..], "from {marks:?} of {:?}", input());
        }
        for (stream, raw) in files.iter().enumerate().filter(|(_, raw)| !raw.is_empty()) {
            let end = output.commits.last().unwrap().1.get(StreamId(stream as u64)).unwrap();
            assert_eq!(end.offset, raw.len() as u64);
        }
        output
    }

    /// The output, which must be the same for reads of every size.
    #[track_caller]
    fn steady(&self, raw: impl AsRef<[u8]>) -> Output {
        (1..12).for_each(|size| drop(self.assert_steady(&[raw.as_ref()], || size)));
        self.decode(raw)
    }

    fn count(&self, name: &str) -> u64 {
        self.meter.read().incidents.iter().find(|(incident, _)| incident.name == name).map_or(0, |(_, &total)| total)
    }
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn removes_the_bom_line_ends_and_holes_and_nothing_else() {
    let raw = "\u{feff}one\r\n\r\na\rb\0\0\0\0\0\0\0\0c\n\0\0\0\0\0\0\0\0\0after\n\0\u{feff}\nlast";
    let expected = [
        ("one", "offset=3"),
        ("", "offset=8"),
        ("a\rb\0\0\0\0\0\0\0\0c", "offset=10"),
        ("after", "offset=32"),
        ("\0\u{feff}", "offset=38"),
        ("last", "offset=43 partial=unterminated"),
    ];
    assert_eq!(Rig::new("# offsets").steady(raw).texts(), expected);
    assert_eq!(Rig::new("").steady(raw).bodies(), expected.map(|(body, _)| body));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(Rig::new("").steady(utf16(raw, to_bytes)).bodies(), expected.map(|(body, _)| body));
    }
}

#[test]
fn a_long_line_goes_out_in_marked_pieces_between_untouched_neighbours() {
    let raw = [b"before\n", &vec![b'x'; 5 << 20][..], b"\r\nafter\n"].concat();
    for keys in ["", "multiline = 'java'"] {
        let output = Rig::new(&format!("max_line_bytes = '2MiB'\n{keys}")).decode(&raw);
        let shapes: Vec<_> = output.texts().into_iter().map(|(body, headers)| (headers, body.len())).collect();
        assert_eq!(shapes, [("", 6), ("partial=split", 2 << 20), ("partial=split", 2 << 20), ("", 1 << 20), ("", 5)]);
    }
}

#[test]
fn holes_and_pieces_do_not_make_a_batch_each() {
    let line = |n: usize| format!("2001-01-01T00:00:{:02}Z {}", n % 60, "x".repeat(n % 3 * 30));
    let clean: String = (0..500).map(|n| line(n) + "\n").collect();
    let holed: String = (0..500).map(|n| "\0".repeat(64) + &line(n) + "\n").collect();
    for keys in ["time = 'iso8601'", "multiline = 'java'", "time = 'iso8601'\nmax_line_bytes = 64"] {
        let rig = Rig::new(keys);
        let output = rig.assert_steady(&[holed.as_bytes()], || 9000);
        assert_eq!(output.events, rig.decode(&clean).events, "{keys}");
        assert!(rig.decode(&holed).commits.len() <= 3, "{keys}");
    }
}

#[test]
fn lines_and_records_longer_than_a_read_need_no_flush() {
    let part = format!("T stdout P {}\n", "x".repeat(1 << 14));
    let cases = [
        ("", utf16(&format!("\u{feff}{}\n", "上".repeat(1 << 20)), u16::to_le_bytes), 3 << 20),
        ("format = 'cri'", (part.repeat(1 << 7) + "T stdout F\n").into_bytes(), 2 << 20),
    ];
    for (keys, raw, length) in cases {
        let (mut decoder, mut output) = (Rig::new(keys).decoder(0, b"", Position::default()), Output::default());
        let (most, last_byte) = raw.split_at(raw.len() - 1);
        let mut input = most.chain(last_byte);
        while decoder.read(&mut input, &mut output.emit()).unwrap() > 0 {}
        assert_eq!(output.bodies().iter().map(|body| body.len()).collect::<Vec<_>>(), [length]);
    }
}

#[test]
fn pieces_end_between_characters_in_any_encoding() {
    let line = format!("a{}", "上😀".repeat(40));
    let encoded =
        [("gb18030", encoding_rs::GB18030.encode(&line).0.into_owned()), ("UTF_16BE", utf16(&line, u16::to_be_bytes))];
    for (name, raw) in encoded {
        let rig = Rig::new(&format!("encoding = '{name}'\nmax_line_bytes = 65"));
        assert_eq!((rig.decode(raw).bodies().concat(), rig.count("characters_replaced")), (line.clone(), 0));
    }
}

#[test]
fn only_a_whole_code_unit_ends_a_line() {
    let text = "\u{feff}\u{0a41}\u{4100}\u{0a41}\u{0d41}\n\u{010a}\u{4e0a}\u{0a0a}\r\n";
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let output = Rig::new("encoding = 'gbk'").steady(utf16(text, to_bytes));
        assert_eq!(output.bodies(), text[3..].lines().collect::<Vec<_>>());
    }
}

#[test]
fn replacements_are_counted_once_however_often_a_line_is_scanned() {
    let rig = Rig::new("encoding = 'Shift-JIS'\nmultiline = 'java'");
    let output = rig.read(&[b"\x93\xFA\x93\n \xFF\xFF\nok\n"], &Marks::default(), || 1);
    assert_eq!((output.bodies(), rig.count("characters_replaced")), (vec!["日\u{fffd}\n \u{fffd}\u{fffd}", "ok"], 3));
}

#[track_caller]
fn assert_records(multiline: &str, records: &[&str]) {
    let (rig, text) = (Rig::new(&format!("multiline = {multiline}")), records.join("\n") + "\n");
    assert_eq!(rig.assert_steady(&[text.as_bytes()], || 7).bodies(), records);
    assert_eq!(rig.decode(text.replace('\n', "\r\n")).bodies(), records);
}

#[test]
fn java_traces() {
    assert_records(
        "'java'",
        &[
            "2015-10-18 18:01:47,978 INFO up",
            "2015-10-18 18:01:48,000 ERROR failed\n\njava.sql.SQLException: link failure\n\nThe last packet was late.\n\
             \tat a.B.c(B.java:1) ~[a.jar:1]\n\tSuppressed: a.Error\n\t\tat a.B.d(B.java:2)\n\
             Caused by: java.net.ConnectException\n\tat a.B.e(Native Method)\n\t... 12 more",
            "java.lang.NullPointerException\n\tat a.B.f(B.java:3)",
            "Exception in thread \"main\" a.Bad: x\n    at a.B.main(B.java:4)",
            "INFO next\njava.lang.NullPointerException",
            "INFO the JVM left those frames out",
            "web1.example.com: no error",
        ],
    );
}

#[test]
fn python_traces() {
    assert_records(
        "'python'",
        &[
            "INFO:root:up",
            "ERROR:root:failed\nTraceback (most recent call last):\n  File \"a.py\", line 2, in f\n    1 / 0\n    ~~^~~\n\
             ZeroDivisionError: division by zero\n\nDuring handling of the above exception, another exception occurred:\n\n\
             Traceback (most recent call last):\n  File \"a.py\", line 4, in <module>\nrequests.exceptions.Timeout",
            "Traceback (most recent call last):\n  File \"b.py\", line 1\nKeyError: 'a'",
            "Started: again\nStack (most recent call last):\n  File \"c.py\", line 1",
            "INFO:root:down",
        ],
    );
}

#[test]
fn go_traces() {
    assert_records(
        "'go'",
        &[
            "2015/10/18 18:01:47 http: panic serving 10.0.0.1:80: boom\ngoroutine 7 [running]:\n\
             net/http.(*conn).serve.func1()\n\t/go/src/net/http/server.go:1 +0xbf\npanic({0x6, 0x7})\n\
             \t/go/src/runtime/panic.go:8 +0x2\ncreated by net/http.(*Server).Serve in goroutine 1\n\t/go/server.go:3",
            "listening on :80 (again)",
            "panic: runtime error: nil [recovered]\n\tpanic: again\n[signal SIGSEGV: code=0x1]\n\n\
             goroutine 1 [running]:\nmain.main()\n\t/app/main.go:5 +0x1d\nexit status 2",
            "level=info msg=up",
        ],
    );
}

#[test]
fn a_start_pattern_and_the_caps() {
    assert_records(r"{ start = '^\d+ ' }", &["banner\nmore", "1 a\nb\n\nc", "2 d"]);
    let rig = Rig::new("multiline = 'java'\nmultiline_max_lines = 3\nmultiline_max_bytes = 64");
    let wide = format!(" {}", "x".repeat(60));
    let raw = format!("a\n 1\n 2\n 3\n 4\n{wide}\nb\n 1\n 2\n");
    let expected = [("a\n 1\n 2", "partial=split"), (" 3\n 4", "partial=split"), (&wide, ""), ("b\n 1\n 2", "")];
    assert_eq!((rig.decode(&raw).texts(), rig.count("long_record_pieces")), (expected.into(), 2));
    rig.steady(raw);
}

#[test]
fn container_parts_are_joined_for_each_pipe() {
    let expected = [
        ("one", "stream=stdout"),
        ("", "stream=stdout"),
        ("<err>", "stream=stderr"),
        ("not in the format", ""),
        ("a b \"c\"", "stream=stdout"),
        ("cut", "partial=unterminated stream=stderr"),
    ];
    let cri = "T stdout F one\r\nT stdout F\nT stdout P a \nT stderr P:x <e\nT stdout P b \nT stderr F rr>\n\
               not in the format\nT stdout F \"c\"\nT stderr P cut\n";
    assert_eq!(Rig::new("format = 'cri'").steady(cri).texts(), expected);
    let docker = r#"{"log":"one\r\n","stream":"stdout","time":"T"}
{"stream":"stdout","attrs":{"log":"x"},"log":"\n"}
{"log":"a b ","stream":"stdout"}
{"log":"\u003cerr\u003e\n","stream":"stderr"}
not in the format
{"log":"\"c\"\n","stream":"stdout"}
{"log":"cut","stream":"stderr"}"#;
    assert_eq!(Rig::new("format = 'docker'").steady(docker).texts(), expected);
}

#[test]
fn the_timer_releases_whole_lines_and_never_a_lone_part() {
    let rig = Rig::new("format = 'cri'\nmultiline = 'java'");
    let (mut decoder, mut output) = (rig.decoder(0, b"", Position::default()), Output::default());
    let mut idle_after = |mut raw: &[u8]| {
        decoder.read(&mut raw, &mut output.emit()).unwrap();
        assert!(decoder.pending_timeout().is_some());
        decoder.flush_pending(&mut output.emit());
        assert!(decoder.pending_timeout().is_none());
        decoder.held_bytes()
    };
    assert_eq!(idle_after(b"T stdout F a\nT stdout F  b\nT stdout P c\n"), 13);
    assert_eq!(idle_after(b"T stderr F d\nT std"), 5);
    let expected = [("a\n b", "stream=stdout"), ("d", "stream=stderr"), ("c", "partial=split stream=stdout")];
    assert_eq!(output.texts(), expected);
}

#[test]
fn a_container_line_without_a_time_takes_that_of_its_runtime() {
    let raw = "1970-01-02T00:00:00Z stdout F 1970-01-03 00:00:00Z own\n1970-01-04T00:00:00Z stdout F none\nstray\n";
    let output = Rig::new("format = 'cri'\ntime = 'auto'").steady(raw);
    let days: Vec<_> = output.events.iter().map(|(_, ms, _)| ms.unwrap() / 86_400_000).collect();
    assert_eq!(days, [2, 3, 3]);
}

#[test]
fn a_record_goes_on_across_generations() {
    let files: [&[u8]; 4] = [b"\xEF\xBB\xBFa\nb\n 1\n", b"", b"\xEF\xBB\xBF 2\r\n", b" 3\nc\n"];
    let output = Rig::new("multiline = 'java'\n# offsets").assert_steady(&files, || 2);
    assert_eq!(output.texts(), [("a", "offset=3"), ("b\n 1\n 2\n 3", "offset=5"), ("c", "offset=3")]);
    let files: [&[u8]; 2] = [b"T stdout F a\nT stdout P b\n", b"T stdout F c\n"];
    assert_eq!(Rig::new("format = 'cri'").assert_steady(&files, || 2).bodies(), ["a", "bc"]);
}

#[test]
fn the_output_depends_on_neither_reads_nor_restarts() {
    let long = "x".repeat(31);
    let text = ["\n", "\r\n", "\r", "\0", "\0\0\0\0\0\0\0", &long, "y", "é上😀", "\n\tat a.B(c)", "\n ", "\na.Error"];
    let times = ["\n2015-10-25 02:30:00 ", "\n2015-10-25 02:01:00 ", "\n[18/Oct/2015:18:01:47 +0000]"];
    let envelopes = ["\nT stdout F ", "\nT stdout F  ", "\nT stdout P ", "\nT stderr F ", "\nT stderr P "];
    let features = [
        "multiline = 'java'\nmultiline_max_lines = 4\nmultiline_max_bytes = 80",
        "format = 'cri'",
        "time = 'auto'\ntime_zone = 'Europe/Berlin'",
        "encoding = 'gbk'",
        "# offsets",
    ];
    let pool = BufferPool::default();
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let keys: Vec<_> = features.into_iter().filter(|_| random.bool()).collect();
        let mut rig = Rig::new(&format!("max_line_bytes = 64\n{}", keys.join("\n")));
        Arc::get_mut(&mut rig.decoding).unwrap().buffers = pool.clone();
        let parts = [&text[..], &times, if keys.contains(&features[1]) { &envelopes } else { &[] }].concat();
        let form = random.u8(..5);
        let file = |_| {
            let mut text: String = (0..random.usize(..25)).map(|_| parts[random.usize(..parts.len())]).collect();
            text += if random.u8(..4) > 0 { "\n" } else { "yy" };
            match form {
                0 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
                1 => utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
                2 => format!("\u{feff}{text}").into(),
                _ => text.into(),
            }
        };
        let files: Vec<Vec<u8>> = (0..1 + seed % 3).map(file).collect();
        println!("seed {seed}: {keys:?}");
        rig.assert_steady(&files.iter().map(Vec::as_slice).collect::<Vec<_>>(), || random.usize(1..20));
    }
}
