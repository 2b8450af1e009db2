//! Reloads an agent when its files change, as Flume does.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use crate::agent::Handle;

/// A changed file has to stay as it is for this long, since half a Flume file may well be valid.
const SETTLING: Duration = Duration::from_secs(1);

pub struct FileWatch {
    paths: Vec<PathBuf>,
    interval: Duration,
    seen: Option<Stamps>,
}

type Stamps = Vec<(u64, u64, i64, i64)>;

impl FileWatch {
    /// Has to come before the files are read, so that no change is missed.
    pub fn begin(paths: &[PathBuf], interval: Duration) -> Self {
        Self { paths: paths.to_owned(), interval, seen: stamps(paths) }
    }

    /// Looks at the files once an interval, for as long as the process lives.
    pub fn serve(mut self, agent: Handle) -> io::Result<()> {
        let serve = move || {
            loop {
                thread::sleep(self.interval);
                let now = stamps(&self.paths);
                if now.is_none() || now == self.seen {
                    continue;
                }
                thread::sleep(SETTLING);
                if stamps(&self.paths) == now {
                    self.seen = now;
                    tracing::info!("{}: its file has changed", agent.meter());
                    // The agent logs the outcome.
                    drop(agent.reload());
                }
            }
        };
        thread::Builder::new().name("file watch".into()).spawn(serve).map(drop)
    }
}

/// `None` while a file is missing, as it may be in the middle of a deployment.
fn stamps(paths: &[PathBuf]) -> Option<Stamps> {
    let stamp = |file: std::fs::Metadata| (file.ino(), file.len(), file.mtime(), file.mtime_nsec());
    paths.iter().map(|path| path.metadata().ok().map(stamp)).collect()
}
