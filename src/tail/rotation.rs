//! What a file's name says about the log that it was rotated from.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SEPARATORS: &[u8] = b".-_";
const ARCHIVE_EXTENSIONS: [&str; 7] = ["gz", "zst", "zstd", "bz2", "xz", "lz4", "zip"];

/// How a name is related to that of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinship {
    /// `app.log.1`, `app.log-20240131.gz`, `app-2024-01-31.log`.
    Sure,
    /// `app-1.log` or `app.log.4711`, which may as well be the log of another process.
    Possible,
}

pub fn without_archive_extension(path: &Path) -> Option<PathBuf> {
    let extension = path.extension()?;
    ARCHIVE_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)).then(|| path.with_extension(""))
}

/// The path with one sign of rotation taken off.
fn strip(path: &Path) -> Option<(PathBuf, Kinship)> {
    if let Some(plain) = without_archive_extension(path) {
        return Some((plain, Kinship::Sure));
    }
    if path.extension().is_some_and(|extension| extension == "old") {
        return Some((path.with_extension(""), Kinship::Sure));
    }
    let name = path.file_name()?.as_bytes();
    let stem = path.file_stem()?.len();
    [name.len(), stem].into_iter().find_map(|end| {
        let (start, kinship) = tag_at_end(&name[..end], end == name.len())?;
        Some((path.with_file_name(OsStr::from_bytes(&[&name[..start], &name[end..]].concat())), kinship))
    })
}

/// Where the date or number that ends `text` begins, with its separator.
fn tag_at_end(text: &[u8], ends_the_name: bool) -> Option<(usize, Kinship)> {
    text.last().filter(|last| last.is_ascii_digit())?;
    let in_tag = |byte: &&u8| byte.is_ascii_digit() || SEPARATORS.contains(byte) || b"T:".contains(byte);
    let run = text.len() - text.iter().rev().take_while(in_tag).count();
    let mut starts = (run.max(1)..text.len()).filter(|&at| SEPARATORS.contains(&text[at]));
    if let Some(start) = starts.clone().find(|&start| is_date(&text[start + 1..])) {
        return Some((start, Kinship::Sure));
    }
    let start = starts.next_back()?;
    let is_rotation_number = ends_the_name && text[start] == b'.' && text.len() - start <= 4;
    Some((start, if is_rotation_number { Kinship::Sure } else { Kinship::Possible }))
}

/// A year and a month with whatever follows, or seconds or milliseconds since the epoch.
fn is_date(tag: &[u8]) -> bool {
    let digits: Vec<u8> = tag.iter().copied().filter(u8::is_ascii_digit).collect();
    match digits[..] {
        [b'2', b'0', _, _, b'0', b'1'..=b'9', ..] | [b'2', b'0', _, _, b'1', b'0'..=b'2', ..] => {
            tag[..4] == digits[..4] && (digits.len() >= 8 || tag.len() > digits.len())
        }
        [b'1' | b'2', ..] => matches!(tag.len(), 10 | 13) && tag.len() == digits.len(),
        _ => false,
    }
}

/// The names that `path` may have been rotated from, nearest first.
pub fn origins(path: &Path) -> impl Iterator<Item = (PathBuf, Kinship)> + use<> {
    std::iter::successors(strip(path), |(path, so_far)| {
        strip(path).map(|(origin, step)| (origin, if *so_far == Kinship::Sure { step } else { *so_far }))
    })
}

/// The name of the log that `path` surely belongs to: its own, if it shows no sign of rotation.
pub fn log_of(path: &Path) -> PathBuf {
    let sure = origins(path).take_while(|(_, kinship)| *kinship == Kinship::Sure);
    sure.last().map_or_else(|| path.to_owned(), |(origin, _)| origin)
}

/// How the name of `path` is related to that of `log`, whatever their folders.
pub fn kinship(path: &Path, log: &Path) -> Option<Kinship> {
    let mut names = std::iter::once((path.to_owned(), Kinship::Sure)).chain(origins(path));
    names.find(|(origin, _)| origin.file_name() == log.file_name()).map(|(_, kinship)| kinship)
}

/// The beginnings that the rotated names of `log` can have.
pub fn prefixes(log: &Path) -> impl Iterator<Item = Vec<u8>> {
    let stem = log.file_stem().unwrap_or_default().as_bytes();
    SEPARATORS.iter().map(move |&separator| [stem, &[separator]].concat())
}

/// The name without its numbers, which is the same for all that one rotation scheme makes.
pub fn scheme(path: &Path) -> Vec<u8> {
    let plain = without_archive_extension(path).unwrap_or_else(|| path.to_owned());
    let mut name = plain.file_name().unwrap_or_default().as_bytes().to_vec();
    name.iter_mut().filter(|byte| byte.is_ascii_digit()).for_each(|byte| *byte = b'0');
    name.dedup_by(|a, b| (*a, *b) == (b'0', b'0'));
    name
}

/// Orders rotated names from old to new: dates rise, and the numbers of `app.log.N` fall.
pub fn age_rank(path: &Path) -> Vec<i64> {
    let plain = without_archive_extension(path).unwrap_or_else(|| path.to_owned());
    let name = plain.file_name().unwrap_or_default().to_string_lossy();
    let mut numbers: Vec<i64> = name.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok()).collect();
    if let (Some(last), Some((start, _))) = (numbers.last_mut(), tag_at_end(name.as_bytes(), true))
        && !is_date(&name.as_bytes()[start + 1..])
    {
        *last = -*last;
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_the_names_that_rotation_gives() {
        let log = Path::new("app.log");
        for name in [
            "app.log.1",
            "app.log.12.gz",
            "app.log.zst",
            "app.log.old",
            "app.log-20240131",
            "app.log-20240131-1706659200.gz",
            "app.log.2024-01-31_13",
            "app.log.1706659200",
            "app-2024-01-31.log",
            "app.2024-01-31.3.log.gz",
            "app-2024-01-31T13-00-00.123.log",
        ] {
            assert_eq!(
                (kinship(Path::new(name), log), &*log_of(Path::new(name))),
                (Some(Kinship::Sure), log),
                "{name}"
            );
        }
        for name in ["app-1.log", "app.1.log", "app-2.log.gz", "app.log.4711", "app_200112.log"] {
            assert_eq!(kinship(Path::new(name), log), Some(Kinship::Possible), "{name}");
        }
        for name in ["app2.log", "app-error.log", "app.log.lock", "app.1"] {
            assert_eq!(kinship(Path::new(name), log), None, "{name}");
        }
        assert_eq!(log_of(Path::new("0.log.20240131-120000.gz")), Path::new("0.log"));
        assert_eq!(log_of(Path::new("web-1-20240131.log")), Path::new("web-1.log"));
    }

    #[test]
    fn ranks_names_from_old_to_new() {
        for names in
            [["a.log.10.gz", "a.log.2", "a.log.1"], ["a-20240131.9.log", "a-20240131.10.log", "a-20240201.1.log"]]
        {
            assert!(names.is_sorted_by_key(|name| age_rank(Path::new(name))), "{names:?}");
        }
    }
}
