//! Tests that run the real binary, against real servers where they need one.

mod exec;
#[path = "../support/mod.rs"]
mod support;
