//! The `tail` and `spooldir` sources.

mod archives;
mod checkpoints;
mod commands;
mod discovery;
mod endings;
mod identity;
mod logrotate;
mod memory;
mod options;
mod patterns;
mod rotation;
mod spooldir;
