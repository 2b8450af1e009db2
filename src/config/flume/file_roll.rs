//! The `file_roll` sink, which is a file sink with Flume's names.

use super::component::Component;
use super::native::Found;
use super::serializers;
use super::types::is_named;

/// The alias, the class, and the native `file_names`.
const PATH_MANAGERS: [(&str, &str, &str); 2] = [
    ("default", "formatter.output.DefaultPathManager$Builder", "series"),
    ("rolltime", "formatter.output.RollTimePathManager$Builder", "roll_time"),
];

pub fn translate(sink: &Component) {
    let without_escapes = |text: Found| text.with(text.replace('%', "%%"));
    sink.set("type", "file");
    sink.set("path", sink.required("sink.directory").map(without_escapes));
    sink.set_or("file_names", sink.text("sink.pathManager").and_then(|written| file_names(sink, &written)), "series");
    sink.set_or("file_prefix", sink.text("sink.pathManager.prefix").map(without_escapes), "");
    sink.set("file_suffix", sink.text("sink.pathManager.extension").map(|name| name.with(format!(".{}", *name))));
    sink.set("in_use_prefix", "");
    sink.set("in_use_suffix", "");
    sink.set("file_mode", mode_by_umask());
    sink.set_or("roll_interval", sink.seconds("sink.rollInterval"), "30s");
    sink.set("roll_size", 0);
    serializers::serializer(sink, "sink.serializer");
    sink.without_effect(&["sink.batchSize"]);
}

fn file_names(sink: &Component, written: &Found) -> Option<Found<&'static str>> {
    let known = PATH_MANAGERS.iter().find(|(alias, class, _)| is_named(written, alias, class));
    if known.is_none() {
        sink.refuse_class("path manager", written, &PATH_MANAGERS.map(|(alias, ..)| alias));
    }
    Some(written.with(known?.2))
}

/// What Flume's files would get. The system call can only tell the umask by changing it.
fn mode_by_umask() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let umask = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok())?;
    Some(format!("{:04o}", 0o666 & !umask))
}
