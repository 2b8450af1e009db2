//! The agent as a process among others: its own log, signals, pid file, detaching, and systemd.

pub mod daemon;
mod file_watch;
pub mod log;
mod pid_file;
mod signals;
mod systemd;
mod watchdog;

pub use file_watch::FileWatch;
pub use pid_file::PidFile;
pub use signals::Signals;
pub use systemd::{is_under_systemd, notify_systemd};
