//! The Avro tier and the syslog source, over loopback.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use super::Case;
use crate::bench::Bench;
use crate::contenders::{PATIENCE, Shipper};
use crate::input::{Digest, Input, bytes_below};
use crate::process::{Measured, Usage};
use crate::support::flume::{self, Conf};
use crate::support::java::free_port;
use crate::support::net::{allow_connections, connect, rsyslog};

pub const CASES: &[Case] = &[
    Case { name: "avro", about: "tail, avro sink, avro source, file beside two Flumes", run: avro },
    Case { name: "syslog", about: "syslog over TCP to a file beside rsyslog; 1,000 connections", run: syslog },
];

/// Starts the `server` of a port, and times it from when `send` begins until `out` has all of `input`.
fn receive<T>(dir: &Path, input: &Input, server: impl Fn(u16) -> Command, send: impl FnOnce(u16) -> T) -> (Usage, T) {
    let (port, out) = (free_port(), dir.join("out"));
    fs::create_dir(&out).unwrap();
    let mut server = Measured::start(server(port), dir);
    drop(connect(port));
    let before = server.usage();
    let sender = send(port);
    let after = server.follow(input.digest.bytes, PATIENCE, || bytes_below(&out));
    if after.share == 1.0 {
        Digest::of_folder(&out).assert_same(input.digest);
    }
    let (seconds, cpu_seconds) = (after.seconds - before.seconds, after.cpu_seconds - before.cpu_seconds);
    (Usage { seconds, cpu_seconds, ..after }, sender)
}

fn listener(kind: &str, port: u16, input: &Input, dir: &Path) -> Command {
    let (source, sink) =
        (format!("type = '{kind}'\nport = {port}"), "type = 'file'\npath = 'out'\nroll_size = 0".into());
    Shipper { source, sink, ..Shipper::default() }.command(input, dir)
}

fn flume_agent(dir: &Path, source: &str, sink: &str) -> Command {
    let conf = Conf::default().chain("x", source, sink).text();
    fs::write(dir.join("flume.conf"), conf.replace("{here}", dir.to_str().unwrap())).unwrap();
    let mut command = flume::command(&["-Xmx1g"], dir);
    command.args(["--name", "a1", "--conf-file", "flume.conf"]);
    command
}

/// CPU and memory are those of both agents together.
fn tier(dir: &Path, input: &Input, collector: impl Fn(u16) -> Command, edge: impl Fn(u16, &Path) -> Command) -> Usage {
    let edge_dir = dir.join("edge");
    fs::create_dir(&edge_dir).unwrap();
    let (usage, mut edge) = receive(dir, input, collector, |port| Measured::start(edge(port, &edge_dir), &edge_dir));
    let edge = edge.usage();
    Usage { cpu_seconds: usage.cpu_seconds + edge.cpu_seconds, peak_mib: usage.peak_mib + edge.peak_mib, ..usage }
}

fn avro(bench: &Bench) {
    let input = &bench.mixed_input(bench.lines() / 2, 1);
    let ours = bench.measure("shipper to shipper over Avro", input, |dir| {
        tier(
            dir,
            input,
            |port| listener("avro", port, input, dir),
            |port, dir| {
                let sink = format!("type = 'avro'\nhostname = '127.0.0.1'\nport = {port}");
                Shipper { sink, ..Shipper::default() }.command(input, dir)
            },
        )
    });
    let theirs = bench.measure("Flume 1.11 to Flume 1.11 over Avro", input, |dir| {
        let files = "type = file_roll\nsink.directory = {here}/out\nsink.rollInterval = 0\nsink.batchSize = 10000";
        let collector = |port| flume_agent(dir, &format!("type = avro\nbind = 127.0.0.1\nport = {port}"), files);
        tier(dir, input, collector, |port, dir| {
            let source =
                format!("{}filegroups.f1 = {}\nbatchSize = 10000", flume::taildir("x", ""), input.files[0].display());
            flume_agent(dir, &source, &format!("type = avro\nhostname = 127.0.0.1\nport = {port}\nbatch-size = 10000"))
        })
    });
    bench.report.rate_target("Avro sink to Avro source: 3 times Flume to Flume", ours, 3.0 * theirs.rate);
}

fn syslog(bench: &Bench) {
    // As from a relay: 50 hosts with 4 priorities, and 20,000 messages in each second.
    let input = &Input::write(bench.scratch(), bench.lines() / 2, 1, |number, random, line| {
        let (priority, host, second) = (random.u8(27..31), random.u8(..50), number / 20_000 % 3600);
        write!(line, "<{priority}>Oct 11 22:{:02}:{:02} host{host} app: ", second / 60, second % 60).unwrap();
        let mut message = Vec::new();
        bench.corpus.line(number, random, &mut message);
        line.append(&mut message);
    });
    let over_one = |port| io::copy(&mut File::open(&input.files[0]).unwrap(), &mut connect(port)).unwrap();
    let ours = bench.measure("shipper: syslog over TCP, memory, file", input, |dir| {
        receive(dir, input, |port| listener("syslog", port, input, dir), over_one).0
    });
    let theirs = bench.measure("rsyslog: syslog over TCP to a file", input, |dir| {
        let config = |port| {
            format!(
                r#"global(parser.escapeControlCharactersOnReceive="off")
                module(load="imptcp")
                template(name="line" type="string" string="%rawmsg%\n")
                ruleset(name="ship" queue.type="FixedArray" queue.size="200000" queue.dequeueBatchSize="4096") {{
                  action(type="omfile" file="{}/out/lines" template="line" ioBufferSize="1024k")
                }}
                input(type="imptcp" address="127.0.0.1" port="{port}" ruleset="ship")"#,
                dir.display()
            )
        };
        receive(dir, input, |port| rsyslog(dir, &config(port)), over_one).0
    });
    bench.report.rate_target("syslog over TCP to a file: 3 times rsyslog", ours, 3.0 * theirs.rate);

    allow_connections(1000);
    let text = fs::read(&input.files[0]).unwrap();
    let over_many = |port| {
        let (streams, mut rest): (Vec<_>, _) = ((0..1000).map(|_| connect(port)).collect(), &text[..]);
        for mut stream in streams.iter().cycle() {
            let least = rest.len().min(16 << 10);
            let length = memchr::memchr(b'\n', &rest[least..]).map_or(rest.len(), |at| least + at + 1);
            stream.write_all(rest.split_off(..length).unwrap()).unwrap();
            if rest.is_empty() {
                break;
            }
        }
        streams
    };
    let many = bench.measure("shipper: syslog over 1,000 connections", input, |dir| {
        receive(dir, input, |port| listener("syslog", port, input, dir), over_many).0
    });
    bench.report.memory_target("1,000 open connections at full speed", many.peak_mib, 64.0);
}
