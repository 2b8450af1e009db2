//! The `json` interceptor.

use super::{result_of, through};

#[test]
fn members_become_headers_and_the_time() {
    let interceptor =
        "{ type = 'json', headers = { who = 'user.name', n = 'n' }, time_field = 'ts', time_zone = '+08:00' }";
    let lines = [
        (
            r#"{"ts":"2024-03-01T23:30:00Z","user":{"id":[1,{"name":"no"}],"name":"a\u00e9"},"n":1.5}"#,
            "20240301-23/a\u{e9}-1.5",
        ),
        (r#" { "n" : true, "user.name" : "b", "ts" : "2024-03-01 08:00:00" } "#, "20240301-00/b-true"),
        (r#"{"ts":1700000000,"n":1,"\u006e":2,"user":{"name":"c"},"x":"\"n\":3"}"#, "20231114-22/c-2"),
        (r#"{"ts":"1700000000123","user":{"name":"d"},"n":"s"}"#, "20231114-22/d-s"),
    ];
    let sink = "type = 'file'\npath = 'out/%Y%m%d-%H/%{who}-%{n}'\ntime_zone = 'UTC'";
    let scratch = through(interceptor, sink, lines.map(|(line, _)| format!("{line}\n")).concat());
    scratch.once();
    for (line, folder) in lines {
        assert_eq!(scratch.published(&format!("out/{folder}")), format!("{line}\n").as_bytes(), "{folder}");
    }
}

#[test]
fn a_time_that_cannot_be_read_is_counted_and_holds_up_nothing() {
    let input = "{\"t\":\"01.02.2003 04:05\"}\n{\"t\":\"soon\"}\n{\"t\":null}\n{}\n";
    for (interceptor, unreadable) in [
        ("type = 'json', time_field = 't', time_format = '%d.%m.%Y %H:%M'", 3),
        (
            r#"type = 'regex_extractor', regex = ':"(.*)"', serializers = [{ name = 'timestamp', pattern = 'dd.MM.yyyy HH:mm' }]"#,
            1,
        ),
    ] {
        let scratch = through(&format!("{{ {interceptor} }}"), "type = 'file'\npath = 'out/%Y'", input);
        scratch.once().expect_output(&format!("events_with_unreadable_time = {unreadable}"));
        assert_eq!(scratch.published("out/2003"), &input.as_bytes()[..25]);
        assert_eq!(scratch.published("out"), input.as_bytes());
    }
    let scratch = through("{ type = 'json', headers.timestamp = 't' }", super::TO_OUT, input);
    scratch.once().expect_output("events_with_unreadable_time = 2");
}

#[test]
fn invalid_lines_are_dead_lettered_dropped_or_kept() {
    let valid = &b"{\"a\":\"\xff\"}\n[1]\n"[..];
    let input = [valid, b"{\"a\":1\n{\"a\":1} x\n17\n\n{'a':1}\n"].concat();
    assert_eq!(result_of("{ type = 'json', on_invalid = 'keep' }", &input), input);
    for (keys, summary) in [("", "events_dead_lettered = 4"), (", on_invalid = 'drop'", "filtered out 5 events")] {
        let scratch = through(&format!("{{ type = 'json'{keys} }}"), super::TO_OUT, &input);
        scratch.once().expect_output(summary);
        assert_eq!(scratch.published("out"), valid);
    }
}
