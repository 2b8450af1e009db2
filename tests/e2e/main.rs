//! Tests that run the real binary, against real servers where they need one.

#[path = "../support/mod.rs"]
mod support;
