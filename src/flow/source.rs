use super::{Outlet, Stop};

/// Produces batches, on a thread of its own.
pub trait Source: Send {
    /// Reads until `stop` is requested or the input has ended, as it does with `--once`.
    ///
    /// Trouble that may pass is reported through the meter and retried here. An error means that
    /// the source cannot go on, and stops the agent with exit code 1.
    fn run(&mut self, outlet: &mut Outlet, stop: &Stop) -> anyhow::Result<()>;

    /// Called once the sinks have ended, for work that waits on the last commits.
    fn finish(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}
