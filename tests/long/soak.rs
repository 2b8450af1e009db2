use std::time::Duration;

#[test]
fn ten_minutes_of_rotation_compression_and_kills() {
    crate::support::soak::run(Duration::from_secs(600));
}
