//! Feeds a segment and its indexes to everything that reads them.
#![no_main]
#![allow(dead_code, reason = "the fuzzer uses only a part of the tests' support")]

#[path = "../tests/support/fake_disk.rs"]
mod fake_disk;
#[path = "../tests/support/hostile_segment.rs"]
mod hostile_segment;

libfuzzer_sys::fuzz_target!(|input: &[u8]| hostile_segment::read_every_way(input));
