//! Syslog: the framings of RFC 6587, and the messages of RFC 3164 and RFC 5424.

mod framer;
mod parser;

pub use framer::{Framer, Part};
pub use parser::{Field, Format, Parser};
