//! The example Flume file, started by Flume's command line.

use regex::Regex;

use super::on_both_versions;
use crate::support::agent::Scratch;
use crate::support::hdfs::{Folder, Hadoop, shared};
use crate::support::lines::numbered;

on_both_versions!(the_example_and_its_pasted_twin_put_their_lines_in_hdfs);

const EXAMPLE: &str = include_str!("../../../agents/file-to-hdfs.conf");
/// What tutorials add, and shipper has no use for.
const TUNING: &str = "a2.channels.c2.transactionCapacity = 1000
a2.sinks.k2.hdfs.batchSize = 1000
a2.sinks.k2.hdfs.minBlockReplicas = 1
";

/// As it comes off a Chinese web page, by way of Notepad.
fn pasted(conf: &str) -> Vec<u8> {
    let comment = encoding_rs::GBK.encode("#多久生成一个新的文件\r\n").0;
    let lines = conf.lines().filter(|line| line.starts_with("a2"));
    let lines = lines.map(|line| [(line.replace(' ', "\u{a0}") + "\r\n").as_bytes(), &comment].concat());
    ["\u{feff}".into()].into_iter().chain(lines).collect::<Vec<_>>().concat()
}

fn the_example_and_its_pasted_twin_put_their_lines_in_hdfs(version: Hadoop) {
    let cluster = shared(version);
    let clean = format!("{EXAMPLE}{TUNING}");
    let start = |content: Vec<u8>| {
        let (scratch, folder) = (Scratch::new(), Folder::new(cluster));
        scratch.write("file-to-hdfs.conf", content);
        scratch.write("conf/flume-env.sh", "export JAVA_OPTS=-Xmx100m\n");
        let mut command =
            scratch.command(&["agent", "--conf", "conf/", "--name", "a2", "--conf-file", "file-to-hdfs.conf"]);
        command.env("HDFS_URL", cluster.rpc_url() + &folder.path).env("LOG_FILE", scratch.path("hive.log"));
        let agent = scratch.spawn(command.env("HADOOP_USER_NAME", "flume").env("TZ", "UTC"));
        agent.wait_for_log("is running");
        scratch.append("hive.log", numbered(0..5000));
        (agent, folder, scratch)
    };
    for (agent, folder, _scratch) in [start(pasted(&clean)), start(clean.into())] {
        folder.wait_for_lines(5000);
        let log = agent.stop().expect_code(0).stderr;
        assert!(!log.contains("warning: "), "{log}");
        folder.assert_holds(5000);
        let name = Regex::new(&format!(r"^{}/flume/\d{{8}}/\d\d/logs-\.\d{{13}}$", folder.path)).unwrap();
        assert!(folder.files().iter().all(|path| name.is_match(path)), "{:?}", folder.files());
    }
}
