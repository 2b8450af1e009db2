//! Feeds a client's bytes to the parser of the `avro` source.
#![no_main]
#![allow(dead_code, reason = "the fuzzer uses only a part of the tests' support")]

#[path = "../tests/support/hostile_client.rs"]
mod hostile_client;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    hostile_client::avro(input);
});
