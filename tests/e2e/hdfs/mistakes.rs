//! Wrong settings, and the advice that they get.

use super::{on_both_versions, tailing};
use crate::support::agent::AGENT;
use crate::support::hdfs::{Folder, Hadoop, shared};

on_both_versions!(the_rpc_port_is_told_from_the_http_port);

fn the_rpc_port_is_told_from_the_http_port(version: Hadoop) {
    let folder = Folder::new(shared(version));
    let rpc = format!("127.0.0.1:{}", folder.cluster.setup.rpc_port);
    let scratch = tailing(1, &folder.sink_at(&format!("webhdfs://{rpc}"), "", ""));
    let agent = scratch.start();
    agent.wait_for_log(&format!("{rpc} is Hadoop's RPC port"));
    agent.wait_for_log("usually 9870, or 50070 on Hadoop 2");

    let http = format!("hdfs://127.0.0.1:{}", folder.cluster.setup.http_port);
    let scratch = tailing(1, &folder.sink_at(&http, "", ""));
    let found = scratch.run(&["check", "--connect", "--conf-file", "agent.toml"]).expect_code(1).stdout;
    assert!(found.contains("if that is the HTTP port, use webhdfs://"), "{found}");
}

#[test]
fn wrong_keys_are_refused_with_advice() {
    for (keys, advice) in [
        ("path = 'file:///flume'", "use type = \"file\""),
        ("path = 's3a://bucket/flume'", "s3a:// is not known"),
        ("path = 'swebhdfs://knox:8443/gateway/a/webhdfs/v1/b'", "gateway_path = \"/gateway/a\""),
        ("path = 'hdfs://nn/a'\nkerberos_keytab = 'k'", "needs kerberos_principal too"),
        ("path = 'hdfs://nn/a'\nuser = 'a'\nkerberos_principal = 'b'", "both say who writes"),
        ("path = 'hdfs://nn/a'\ngateway_path = '/a'", "is for WebHDFS"),
        ("path = 'hdfs://ha/a'\nnamenodes = ['hdfs://nn1:8020']", "is not a host and a port"),
        ("path = 'webhdfs://nn/a'\nuser = 'a'\npassword_file = 'p'", "in the clear"),
        ("path = 'webhdfs://nn:9870'", "names no folder"),
        ("path = 'webhdfs://nn:port/a'", "is not a host and a port"),
        ("path = 'webhdfs://nn/webhdfs/v1/a'", "\"webhdfs://nn/a\""),
        ("path = 'webhdfs://nn/a/%H:%M'", "no colon"),
        ("path = 'webhdfs://nn/a/../b'", "no folder named"),
        ("path = 'webhdfs://nn/a/%F'", "%Y-%m-%d"),
        ("path = 'webhdfs://nn/a'\nfile_prefix = '../x'", "no folder named"),
        ("path = 'webhdfs://nn/a'\nreplication = 0", "from 1 to 512"),
        ("path = 'webhdfs://nn/a'\nuser = ''", "user must be a name"),
        ("path = 'webhdfs://nn/a'\nupload = 'later'", "on_roll"),
        ("path = 'webhdfs://nn/a'\nspool_max_bytes = 10", "at least 1.0 MiB"),
        ("path = 'webhdfs://nn/a'\ncall_timeout = 0", "at least 1s"),
        ("path = 'webhdfs://nn/a'\nca_file = 'ca.pem'", "use swebhdfs://"),
    ] {
        let scratch = tailing(0, &format!("type = 'hdfs'\n{keys}"));
        scratch
            .run(&["check", "--conf-file", "agent.toml"])
            .expect_code(2)
            .expect_log("agent.toml:")
            .expect_log(advice);
    }
}

#[test]
fn a_ca_file_without_certificates_stops_the_start() {
    let scratch = tailing(0, "type = 'hdfs'\npath = 'swebhdfs://127.0.0.1/a'\nca_file = 'ca.jks'");
    scratch.run(&AGENT).expect_code(2).expect_log("cannot read the ca_file ca.jks");
    scratch.write("ca.jks", b"\xfe\xed\xfe\xed");
    scratch.run(&AGENT).expect_code(2).expect_log("holds no certificate in PEM form");
}
