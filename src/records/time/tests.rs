use jiff::Timestamp;

use super::*;

fn format(value: &str) -> Result<TimeFormat, String> {
    value.parse::<toml::Value>().unwrap().try_into().map_err(|error: toml::de::Error| error.to_string())
}

fn ms(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_millisecond()
}

/// The times of the lines of a Berlin log last written at `written`. They must be the same when
/// each line is read by a clock that resumes there.
fn times_at(written: &str, value: &str, lines: &[&str]) -> Vec<Option<String>> {
    let format = format(value).unwrap();
    let resume = |position| {
        let mut clock = Clock::resume(&format, TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap(), position);
        clock.set_written(ms(written));
        clock
    };
    let mut clock = resume(Position::default());
    let read = |line: &&str| {
        let mut position = Position::default();
        clock.save(&mut position);
        let time = clock.read(line.as_bytes());
        assert_eq!(resume(position).read(line.as_bytes()), time, "{line}");
        time.map(|ms| Timestamp::from_millisecond(ms).unwrap().to_string())
    };
    lines.iter().map(read).collect()
}

#[track_caller]
fn assert_times(value: &str, cases: &[(&str, &str)]) {
    let lines: Vec<&str> = cases.iter().map(|(line, _)| *line).collect();
    for (time, (line, expected)) in times_at("2024-12-01T00:00:00Z", value, &lines).iter().zip(cases) {
        assert_eq!(time.as_deref().unwrap_or("none"), *expected, "{value}: {line}");
    }
}

const NGINX: &[(&str, &str)] = &[
    (r#"10.0.0.1 - - [18/Oct/2015:18:01:47 -0700] "GET /2001-01-01T00:00:00 HTTP/1.1" 200"#, "2015-10-19T01:01:47Z"),
    (r#"[::1] - bob [18/Oct/2015:18:01:47 -0700] "GET /""#, "2015-10-19T01:01:47Z"),
    (r#"10.0.0.1 - - [18/Oct/2015:18:01:47 +0545] "GET /""#, "2015-10-18T12:16:47Z"),
    (r#"10.0.0.1 - - [2015-10-18T18:01:47+00:00] "GET /""#, "2015-10-18T18:01:47Z"),
    ("2015/10/18 18:01:47 [error] 7#7: bad [01/Jan/2001:00:00:00 +0000]", "2015-10-18T16:01:47Z"),
    ("[Sun Dec 04 04:47:44.250000 2005] [core:notice] ok", "2005-12-04T03:47:44.25Z"),
    ("10.0.0.1 - - [31/Feb/2015:18:01:47 +0000]", "none"),
    ("10.0.0.1 - - [18/Oct/2015:18:0", "none"),
];

const LOG4J: &[(&str, &str)] = &[
    ("2015-10-18 18:01:47,978 INFO [main] a.B: up", "2015-10-18T16:01:47.978Z"),
    ("2015-01-18 18:01:47,978 - INFO", "2015-01-18T17:01:47.978Z"),
    ("2015-01-18 18:01:47.9 -1234 is the balance", "2015-01-18T17:01:47.9Z"),
    ("2015-01-18 18:01:47 -0500 INFO", "2015-01-18T23:01:47Z"),
    ("2015-01-18 18:01:47.123 UTC [7] LOG: ready", "2015-01-18T18:01:47.123Z"),
    ("[2015-10-18T18:01:47,978][INFO ][o.e.n.Node] up", "2015-10-18T16:01:47.978Z"),
    ("[INFO ] 2015-10-18 18:01:47.978 [main] up", "2015-10-18T16:01:47.978Z"),
    ("INFO  [main] 2015-10-18 18:01:47,978 Daemon.java:7 - up", "2015-10-18T16:01:47.978Z"),
    (r#"time="2015-10-18T18:01:47Z" level=info"#, "2015-10-18T18:01:47Z"),
    ("18-Oct-2015 18:01:47.978 INFO [main] up", "2015-10-18T16:01:47.978Z"),
    ("17/06/09 20:10:40 INFO executor.Executor: up", "2017-06-09T18:10:40Z"),
    ("081109 203615 148 INFO dfs.DataNode: up", "2008-11-09T19:36:15Z"),
    ("java.text.ParseException: 2001-01-01 00:00:00", "none"),
    ("\tat 2001-01-01 00:00:00", "none"),
    ("  2001-01-01 00:00:00", "none"),
    ("2015-13-18 18:01:47,978 INFO", "none"),
    ("0001-01-01 00:00:00 INFO", "none"),
    ("", "none"),
];

const SYSLOG: &[(&str, &str)] = &[
    ("Oct  8 18:01:47 web1 sshd[7]: accepted", "2024-10-08T16:01:47Z"),
    ("<34>OCT 18 18:01:47 web1 su: failed", "2024-10-18T16:01:47Z"),
    ("<165>1 2003-08-24T05:14:15.000003-07:00 web1 app - - up", "2003-08-24T12:14:15Z"),
    ("2016-12-31T23:59:60.5+00:00 web1 kernel: leap", "2016-12-31T23:59:59.5Z"),
    ("Oct 18 2015 18:01:47 fw1 : up", "2015-10-18T16:01:47Z"),
    ("October rain", "none"),
];

#[test]
fn presets_read_their_logs_and_so_does_auto() {
    for (name, cases) in [("'nginx'", NGINX), ("'Log4J'", LOG4J), ("'syslog'", SYSLOG)] {
        assert_times(name, cases);
        cases.iter().for_each(|&case| assert_times("'auto'", &[case, case]));
    }
    assert_times("'auto'", &[("E1018 18:01:47.978123 7 a.go:1] no", "2024-10-18T16:01:47.978Z")]);
    assert_times("'auto'", &[("03-17 16:13:38.811  1702  2395 D up", "2024-03-17T15:13:38.811Z")]);
    assert_times(
        "'iso8601'",
        &[("a-b at=2015-10-18T18:01:47.123456789+02 x", "2015-10-18T16:01:47.123Z"), ("a-b", "none")],
    );
}

#[test]
fn auto_is_swayed_by_neither_a_banner_nor_a_quoted_line() {
    let json = (r#"{"msg":"2001-01-01 00:00:00","ts":1445191307}"#, "2015-10-18T18:01:47Z");
    assert_times("'auto'", &[LOG4J[0], SYSLOG[0], SYSLOG[0], (NGINX[0].0, "none"), SYSLOG[0]]);
    assert_times("'auto'", &[json, json, (LOG4J[0].0, "none"), LOG4J[0], LOG4J[0]]);
}

#[test]
fn the_repeated_hour_is_told_by_the_line_before() {
    assert_times(
        "'log4j'",
        &[
            ("2024-10-27 02:10:00", "2024-10-27T00:10:00Z"),
            ("2024-10-27 02:59:59", "2024-10-27T00:59:59Z"),
            ("2024-10-27 02:00:01", "2024-10-27T01:00:01Z"),
            ("2024-10-27 02:59:58", "2024-10-27T00:59:58Z"),
            ("2024-10-27 02:10:00", "2024-10-27T01:10:00Z"),
            ("2024-10-27 02:59:00", "2024-10-27T01:59:00Z"),
            ("2024-10-27 03:00:00", "2024-10-27T02:00:00Z"),
            ("2024-03-31 02:30:00", "2024-03-31T01:30:00Z"),
        ],
    );
}

#[test]
fn a_missing_year_is_the_last_before_the_writing() {
    let lines = ["Dec 31 23:59:59 a", "Jan  1 01:00:00 b", "Feb 29 12:00:00 c"];
    let expected =
        ["2026-12-31T22:59:59Z", "2027-01-01T00:00:00Z", "2024-02-29T11:00:00Z"].map(|time| Some(time.into()));
    for written in ["2026-12-31T23:00:00Z", "2027-01-04T00:00:00Z", "2027-11-30T00:00:00Z"] {
        assert_eq!(times_at(written, "'syslog'", &lines), expected, "{written}");
    }
}

#[test]
fn a_field_holds_text_or_an_epoch_in_any_unit() {
    let time = "2015-10-18T18:01:47.123Z";
    assert_times(
        "{ field = 'ts' }",
        &[
            (r#"{"ts":"2015-10-18T18:01:47.123Z"}"#, time),
            (r#"{"ts":"2015-10-18 20:01:47,123"}"#, time),
            (r#"{"ts":1445191307.123}"#, time),
            (r#"{"ts":1.445191307123e+09}"#, time),
            (r#"{"ts": 1445191307123, "a": 1}"#, time),
            (r#"{"ts":"1445191307123456"}"#, time),
            (r#"{"ts":1445191307123456789}"#, time),
            (r#"{"ts":0}"#, "none"),
            (r#"{"ts":99999999999}"#, "none"),
            (r#"{"ts":20151018120000}"#, "none"),
            (r#"{"ts":1e99}"#, "none"),
            (r#"{"ts":null}"#, "none"),
            (r#"{"in":{"ts":1445191307}}"#, "none"),
        ],
    );
}

#[test]
fn a_regex_and_a_format_read_anything_else() {
    assert_times(
        r"{ regex = '^(\S+)\|', format = '%Y%m%d-%H:%M:%S' }",
        &[("20171223-22:15:29:606|Step", "2017-12-23T21:15:29Z"), ("x|", "none"), ("x", "none")],
    );
    assert_times("{ format = '%m-%d %H:%M:%S%.f' }", &[("03-17 16:13:38.811  1702", "2024-03-17T15:13:38.811Z")]);
    assert_times("{ format = '%d.%m.%Y %I:%M %p %z' }", &[("17.03.2020 04:13 PM +0000 a", "2020-03-17T16:13:00Z")]);
    assert_times(r"{ regex = '\d{10,}', format = '%s' }", &[("- 1117838570123 R02", "2005-06-03T22:42:50.123Z")]);
}

#[test]
fn a_value_that_cannot_work_is_refused() {
    for (value, cause) in [
        ("'ngnix'", "is not one of"),
        ("7", "expected \"auto\""),
        ("{}", "give `field`"),
        ("{ feild = 'ts' }", "unknown field"),
        ("{ regex = '(' }", "unclosed group"),
        ("{ regex = '(a)(b)' }", "several groups"),
        ("{ format = 'yyyy-MM-dd' }", "strptime"),
        ("{ format = '%H:%M:%S' }", "the month"),
        ("{ format = '%F %I:%M' }", "the hour of the day"),
        ("{ format = '%F %T %Z' }", "cannot be used"),
    ] {
        let error = format(value).unwrap_err();
        assert!(error.contains(cause), "{value}: {error}");
    }
}
