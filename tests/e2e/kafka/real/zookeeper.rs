//! The broker needs no ZooKeeper, so a real one is given the nodes that an older broker would have made.

use std::net::TcpStream;

use super::cluster::{SHARED, Topic};
use crate::support::agent::Scratch;
use crate::support::flume::{CONF, Conf, jars, text_files, write_conf};
use crate::support::java::{Daemon, QUICK_START, free_port};
use crate::support::lines::numbered;

#[test]
fn an_old_flume_source_gets_its_brokers_and_its_offsets_from_zookeeper() {
    let (scratch, topic, port) = (Scratch::new(), Topic::new(1), free_port());
    let (name, address) = (&topic.name, format!("127.0.0.1:{port}"));
    topic.add(0..100);

    let data = scratch.path("zookeeper").display().to_string();
    let settings = format!("clientPort={port}\nclientPortAddress=127.0.0.1\nadmin.enableServer=false\ndataDir={data}");
    scratch.write("zoo.cfg", settings + "\ntickTime=2000");
    let mut server = jars().java(QUICK_START, None, "org.apache.zookeeper.server.ZooKeeperServerMain");
    let mut server = Daemon::start(server.arg(scratch.path("zoo.cfg")), &scratch.path("zookeeper.log"));
    server.wait_until("ZooKeeper listens", || TcpStream::connect(&address).is_ok());

    let endpoints = format!(r#""endpoints":["SSL://127.0.0.1:1","INSIDE://{}"]"#, SHARED.broker.address());
    let broker = format!(r#"{{{endpoints},"listener_security_protocol_map":{{"INSIDE":"PLAINTEXT"}}}}"#);
    let mut commands = String::new();
    for (path, value) in [("brokers/ids/1".into(), &*broker), (format!("consumers/{name}/offsets/{name}/0"), "40")] {
        let path = format!("/kafka/{path}");
        path.match_indices('/').skip(1).for_each(|(end, _)| commands += &format!("create {} x\n", &path[..end]));
        commands += &format!("create {path} '{value}'\n");
    }
    scratch.write("commands", commands + "quit\n");
    let mut shell = jars().java(QUICK_START, None, "org.apache.zookeeper.ZooKeeperMain");
    let shell = shell.args(["-server", &address]).stdin(std::fs::File::open(scratch.path("commands")).unwrap());
    let said = String::from_utf8(shell.output().unwrap().stderr).unwrap();
    assert!(said.contains(&format!("Created /kafka/consumers/{name}/offsets/{name}/0")), "{said}");

    let servers = format!("127.0.0.1:{},{address}/kafka", free_port());
    let source = format!(
        "type = org.apache.flume.source.kafka.KafkaSource\nzookeeperConnect = {servers}\ntopic = {name}\ngroupId = {name}"
    );
    write_conf(&scratch, &Conf::default().chain("x", &source, &text_files("x")).text());
    scratch.run(&["check", "--connect", "-f", CONF]).expect_code(0).expect_output("which has 1 partition");
    for end in [100, 150] {
        topic.add(100..end);
        scratch.run(&["agent", "--once", "--data-dir", "state", "-f", CONF]).expect_code(0);
        assert_eq!(scratch.published("out"), numbered(40..end));
    }
}
