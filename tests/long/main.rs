//! Soaks and very large cases. `cargo test --release --test long` runs them; plain `cargo test` does not.

mod soak;
#[path = "../support/mod.rs"]
mod support;
