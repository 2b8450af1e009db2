//! The `tail` and `spooldir` sources. A test named `kNN_…` stages that incident of docs/tailing.md.

mod archives;
mod checkpoints;
mod commands;
mod discovery;
mod endings;
mod identity;
mod logrotate;
mod memory;
mod options;
mod rotation;
mod spooldir;
