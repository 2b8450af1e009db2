//! A real write, for `check --connect`: only that shows the permissions, the quotas and the DataNodes.

use std::path::Path;

use anyhow::Context as _;

use super::Options;
use super::remote::Remote;
use crate::disk::{Disk, RealDisk};
use crate::event::random_id;
use crate::flow::{Stop, Trial};
use crate::hdfs::Content;
use crate::rolling::Store;

impl Options {
    pub fn try_out(&self, trial: &mut Trial) -> anyhow::Result<()> {
        let (settings, folder) = self.resolve()?;
        if let Some(dir) = settings.hadoop_conf_dir() {
            trial.note(format_args!("read the Hadoop configuration in {}", dir.display()));
        }
        let writer = settings.identity.clone();
        let remote = Remote::new(settings, trial.runtime.clone(), Stop::default())?;
        let (folder, prefix) = self.rolling.place_now(&folder)?;
        trial.note(format_args!("a line would now go to {}/{prefix}*", remote.url(&folder)));

        // In a folder that is there already, since a new one would stay behind.
        let mut nearest = folder.as_str();
        while !nearest.is_empty() && remote.length(nearest)?.is_none() {
            nearest = nearest.rsplit_once('/').unwrap_or_default().0;
        }
        let path = format!("{nearest}/.shipper-check.{:016x}.tmp", random_id());
        let zeros = RealDisk.open_read(Path::new("/dev/zero"))?;
        let written = remote.write(&path, Content { file: &*zeros, range: 0..1, is_last: true, on_progress: &|_| {} });
        let removed = remote.remove(&path);
        written.with_context(|| format!("{writer} cannot write in {}/", remote.url(nearest)))?;
        removed.with_context(|| format!("cannot delete the trial file {}", remote.url(&path)))?;
        trial.note(format_args!("wrote and deleted a file in {}/ as {writer}", remote.url(nearest)));
        Ok(())
    }
}
