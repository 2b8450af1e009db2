//! How a cleaner gets the writer, in whatever process, to close its active segments: it makes an
//! empty file, which the writer removes once it has committed the roll.

use std::io;
use std::time::{Duration, Instant};

use super::Topic;
use crate::disk::{Disk, PRIVATE_FILE};

const NAME: &str = "roll-request";
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);

/// Asks, waits, and says whether the writer has answered.
pub fn ask(disk: &(dyn Disk + 'static), topic: &Topic, is_cancelled: &dyn Fn() -> bool) -> io::Result<bool> {
    if !is_open(disk, topic)? {
        disk.create(&topic.file(NAME), PRIVATE_FILE)?;
    }
    let start = Instant::now();
    while is_open(disk, topic)? {
        if is_cancelled() || start.elapsed() > PATIENCE {
            return close(disk, topic).map(|()| false);
        }
        std::thread::sleep(POLL);
    }
    Ok(true)
}

pub fn is_open(disk: &dyn Disk, topic: &Topic) -> io::Result<bool> {
    Ok(disk.length(&topic.file(NAME))?.is_some())
}

pub fn close(disk: &(dyn Disk + 'static), topic: &Topic) -> io::Result<()> {
    disk.discard(&topic.file(NAME))
}
