//! The shapes of stack traces. A line that is not known to belong to one begins a record.

use memchr::memmem;

/// How far a record has got.
pub trait Trace: Sized {
    fn begin(first_line: &[u8]) -> Self;

    /// Whether `line` belongs to the record. If it does not, the state is of no further use.
    fn goes_on(&mut self, line: &[u8]) -> bool;
}

#[inline]
fn is_indented_or_empty(line: &[u8]) -> bool {
    matches!(line.first(), None | Some(b' ' | b'\t'))
}

/// Whether the line begins as most log lines do: with a time, a bracket or an object.
#[inline]
fn looks_logged(line: &[u8]) -> bool {
    matches!(line.first(), Some(b'0'..=b'9' | b'[' | b'{'))
}

fn starts_with_any(line: &[u8], beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| line.starts_with(beginning.as_bytes()))
}

/// The dotted name that makes up the line, or all of it before a colon.
fn leading_name(line: &[u8]) -> Option<&[u8]> {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_' | b'$' | b'<' | b'>');
    let (name, rest) = line.split_at(line.iter().take_while(|byte| is_in_name(byte)).count());
    (!looks_logged(line) && matches!(rest.first(), None | Some(b':'))).then_some(name)
}

#[derive(Clone, Copy, PartialEq)]
enum JavaPart {
    LogLine,
    /// After the exception's class, and before its first frame.
    Message,
    Frames,
}

pub struct Java {
    part: JavaPart,
    /// The record began like a log line, so the next record will too.
    is_logged: bool,
}

impl Java {
    fn names_an_exception(line: &[u8]) -> bool {
        const WORDS: [&str; 5] = ["Exception", "Error", "Throwable", "Failure", "Fault"];
        line.first().is_some_and(u8::is_ascii_lowercase)
            && leading_name(line).is_some_and(|name| {
                name.contains(&b'.') && WORDS.iter().any(|word| memmem::find(name, word.as_bytes()).is_some())
            })
    }

    fn is_frame(line: &[u8]) -> bool {
        let line = line.trim_ascii();
        line.starts_with(b"at ") && matches!(line.last(), Some(b')' | b']')) || line.starts_with(b"... ")
    }
}

impl Trace for Java {
    #[inline]
    fn begin(line: &[u8]) -> Self {
        let is_logged = looks_logged(line);
        let part = if !is_logged && Self::is_frame(line) { JavaPart::Frames } else { JavaPart::LogLine };
        Self { part, is_logged }
    }

    #[inline]
    fn goes_on(&mut self, line: &[u8]) -> bool {
        if looks_logged(line) {
            return false;
        }
        if Self::is_frame(line) {
            self.part = JavaPart::Frames;
            return true;
        }
        let is_cause = starts_with_any(line, &["Caused by:", "Wrapped by:", "Suppressed:", "Driver stacktrace:"]);
        // After frames, another exception that is not a cause has a trace of its own.
        if is_cause || self.part != JavaPart::Frames && Self::names_an_exception(line) {
            self.part = JavaPart::Message;
            return true;
        }
        is_indented_or_empty(line)
            || self.part == JavaPart::Message && self.is_logged && !line.starts_with(b"Exception in thread ")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Python {
    LogLine,
    Frames,
    /// After the line that names the exception.
    Ended,
}

impl Python {
    fn opens_frames(line: &[u8]) -> bool {
        starts_with_any(line, &["Traceback (most recent call last):", "Stack (most recent call last):", "  File \""])
    }
}

impl Trace for Python {
    #[inline]
    fn begin(line: &[u8]) -> Self {
        if Self::opens_frames(line) { Self::Frames } else { Self::LogLine }
    }

    #[inline]
    fn goes_on(&mut self, line: &[u8]) -> bool {
        const LINKS: [&str; 2] = ["During handling of the above exception", "The above exception was the direct cause"];
        if Self::opens_frames(line) {
            return std::mem::replace(self, Self::Frames) != Self::Ended;
        }
        if starts_with_any(line, &LINKS) {
            *self = Self::LogLine;
            return true;
        }
        if is_indented_or_empty(line) {
            return true;
        }
        // `ERROR:root:text` is the default form of a log line, and no class is written so.
        let is_class = |name: &[u8]| name.iter().any(u8::is_ascii_lowercase);
        std::mem::replace(self, Self::Ended) == Self::Frames && leading_name(line).is_some_and(is_class)
    }
}

pub struct Go {
    is_in_trace: bool,
}

impl Go {
    fn is_goroutine(line: &[u8]) -> bool {
        line.starts_with(b"goroutine ") && line.ends_with(b"]:") || line == b"runtime stack:"
    }

    fn is_place(line: &[u8]) -> bool {
        line.starts_with(b"\t") && memmem::find(line, b".go:").is_some()
    }

    /// Like `net/http.(*conn).serve(0xc0001, {0x7, 0x1})`, or the same name alone.
    fn is_call(line: &[u8]) -> bool {
        let name = line.split(|&byte| byte == b'(').next().unwrap_or_default();
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"./_-%[]~".contains(byte);
        !looks_logged(line) && name.iter().all(is_in_name) && (name.contains(&b'.') || name == b"panic")
    }
}

impl Trace for Go {
    #[inline]
    fn begin(line: &[u8]) -> Self {
        let is_fatal = starts_with_any(line, &["panic: ", "fatal error: ", "SIG"]);
        Self { is_in_trace: is_fatal || Self::is_goroutine(line) || Self::is_place(line) }
    }

    #[inline]
    fn goes_on(&mut self, line: &[u8]) -> bool {
        self.is_in_trace |= Self::is_goroutine(line) || Self::is_place(line);
        is_indented_or_empty(line)
            || self.is_in_trace
                && (Self::is_goroutine(line)
                    || Self::is_call(line)
                    || starts_with_any(
                        line,
                        &["created by ", "[signal ", "[originating ", "exit status ", "...", "PC="],
                    ))
    }
}
