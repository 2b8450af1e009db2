//! Interceptors and selectors that are written wrongly.

use super::{TO_OUT, flume_keys};
use crate::delivery::TAIL;
use crate::support::agent::Scratch;
use crate::support::flume::{CONF, Conf, taildir, write_conf};

#[test]
fn each_mistake_is_named_once_with_its_line() {
    let interceptors = [
        ("type = 'regex_filtre'", "did you mean \"regex_filter\""),
        ("type = 'regex_filter', regex = 'a', excludeEvents = true", "did you mean \"exclude_events\""),
        ("type = 'regex_filter'", "\"regex\" is missing"),
        ("type = 'regex_filter', regex = '(a'", "a ( is not closed"),
        ("type = 'regex_extractor', regex = '(a)'", "it sets no header"),
        ("type = 'regex_extractor', regex = '(a)', serializers = [{ name = 't', pattern = '%Y' }]", "Joda's notation"),
        ("type = 'search_replace', search_pattern = '(a)', replace_string = '$2'", "no group 2"),
        ("type = 'search_replace', search_pattern = 'a', replace_string = 'US$'", r"write \$"),
        ("type = 'search_replace', search_pattern = 'a', charset = 'utf-16'", "its key `encoding`"),
        ("type = 'json', time_zone = 'UTC'", "needs time_field"),
        ("type = 'parse'", "give one of"),
        ("type = 'parse', format = 'nginx', regex = 'a'", "give one of"),
        ("type = 'parse', log_format = '$a$b'", "cannot be told apart"),
        ("type = 'parse', log_format = '%h %J'", "%J is not a directive"),
        ("type = 'parse', regex = '(a)'", "no named group"),
        ("type = 'parse', format = 'nginx', numbers = ['size']", "no member \"size\""),
    ];
    let others = [
        ("interceptors = 'timestamp'", "must be a list"),
        ("interceptors = ['timestamp']", "expected a table"),
        ("selector = { type = 'replicating', optional = ['c2'] }", "\"c2\" is not among"),
        (
            "selector = { type = 'multiplexing', header = 'h', default = 'c1', mapping.'a.b' = 'c9' }",
            "\"c9\" is not among",
        ),
    ];
    let interceptors = interceptors.map(|(keys, message)| (format!("interceptors = [{{ {keys} }}]"), message));
    for (line, message) in interceptors.into_iter().chain(others.map(|(line, message)| (line.to_owned(), message))) {
        let outcome = Scratch::with_pipeline(&format!("{TAIL}\n{line}"), TO_OUT).run(&["check", "-f", "agent.toml"]);
        outcome.expect_code(2).expect_log(message).expect_log("agent.toml:5:").expect_log("has 1 mistake");
    }
}

#[test]
fn a_flume_file_is_blamed_at_its_own_keys_and_converts() {
    let scratch = Scratch::new();
    let write = |interceptors: &[&str], selector: &str| {
        let source = taildir("x", "a.log") + &flume_keys(interceptors) + selector;
        write_conf(&scratch, &Conf::default().chain("x", &source, "type = null").text());
    };
    write(&["regex_filter; regex = *x", "regex_filter; excludeEvent = true"], "selector.optional = c9");
    let outcome =
        scratch.run(&["check", "-f", CONF]).expect_code(2).expect_log("i0.regex = *x").expect_log("nothing to repeat");
    outcome.expect_log("excludeEvents").expect_log("\"c9\" is not among");

    let interceptors = [
        "parse; format = nginx; onInvalid = drop",
        "json; headers.code = status; timeField = time_local",
        r"regex_extractor; regex = (\d+) '(.); serializers = a b; serializers.a.name = n; serializers.b.name = m",
    ];
    write(&interceptors, "selector.type = multiplexing\nselector.mapping.a.b = x_c\nselector.default = x_c");
    let converted = scratch.run(&["convert", CONF]).expect_code(0).stdout;
    scratch.write("agent.toml", &converted);
    let [flume, native] = [CONF, "agent.toml"].map(|name| {
        let (agents, _) = shipper::config::load(&scratch.path(name), shipper::config::Choice::Only);
        agents.first().expect(&converted).sources[0].digest
    });
    assert_eq!(flume, native, "{converted}");
}
