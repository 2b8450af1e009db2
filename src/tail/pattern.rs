use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::event::Headers;
use crate::java::Regex;

/// A glob of files, as a shell reads it, with `**` for any depth of folders.
#[derive(Clone, Debug)]
pub struct Pattern {
    /// The deepest folder that is named without a wildcard.
    root: PathBuf,
    /// What follows the root.
    rest: String,
    matcher: Matcher,
    /// Narrows the glob to the files whose whole name it matches.
    name: Option<Regex>,
    /// For the events of its files.
    pub headers: Headers,
}

#[derive(Clone, Debug)]
enum Matcher {
    Literal(PathBuf),
    Glob {
        whole: GlobMatcher,
        /// One for each level below the root, up to the first `**`.
        folders: Vec<GlobMatcher>,
        is_recursive: bool,
        matches_hidden: bool,
    },
}

fn compile(glob: &str) -> Result<GlobMatcher, String> {
    let built = GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| error.kind().to_string())
}

fn absolute(path: &Path) -> PathBuf {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components().collect()
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// A name that a regex cannot judge within its bound on work counts as not matched.
fn is_match(regex: &Regex, name: &OsStr) -> bool {
    regex.is_match(name.as_encoded_bytes()) == Ok(true)
}

impl Pattern {
    fn new(root: PathBuf, rest: String, matcher: Matcher) -> Self {
        Self { root, rest, matcher, name: None, headers: Headers::default() }
    }

    /// The files in `folder`, hidden ones too, whose whole name `regex` matches.
    pub fn named(folder: &Path, regex: Regex) -> Result<Self, String> {
        let mut pattern = Self::below(folder, &regex.covering_glob())?;
        if let Matcher::Glob { matches_hidden, .. } = &mut pattern.matcher {
            *matches_hidden = true;
        }
        Ok(pattern.narrowed(Some(regex)))
    }

    /// Only those of its files whose whole name `regex` matches.
    pub fn narrowed(self, regex: Option<Regex>) -> Self {
        Self { name: regex, ..self }
    }

    /// Exactly this file, whatever characters its name has.
    pub fn literal(path: impl AsRef<Path>) -> Self {
        let path = absolute(path.as_ref());
        let rest = globset::escape(&path.file_name().unwrap_or_default().to_string_lossy());
        Self::new(path.parent().unwrap_or(&path).to_owned(), rest, Matcher::Literal(path))
    }

    pub fn glob(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.ends_with('/') {
            return Err(format!("{text:?} names no file; for the logs in a folder, write \"{text}*.log\""));
        }
        let Some(wildcard) = text.find(['*', '?', '[', '{', '\\']) else { return Ok(Self::literal(text)) };
        let (root, rest) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        Self::below(Path::new(root), rest).map_err(|why| format!("{text:?} is not a valid glob: {why}"))
    }

    /// The files that `glob` matches below the folder `root`, whose own name is taken literally.
    pub fn below(root: &Path, glob: &str) -> Result<Self, String> {
        let levels: Vec<&str> = glob.split('/').filter(|level| !matches!(*level, "" | ".")).collect();
        let rest = levels.join("/");
        let (name, above) = levels.split_last().ok_or("it is empty")?;
        // A level that is no glob by itself is part of braces that span levels.
        let folders: Vec<_> = above.iter().map_while(|&level| compile(level).ok().filter(|_| level != "**")).collect();
        let matcher = Matcher::Glob {
            whole: compile(&rest)?,
            is_recursive: folders.len() < above.len() || *name == "**",
            matches_hidden: name.starts_with('.'),
            folders,
        };
        Ok(Self::new(absolute(root), rest, matcher))
    }

    /// The pattern as an absolute glob, which matches more if a regex narrows it.
    pub fn text(&self) -> String {
        format!("{}/{}", globset::escape(self.root.to_string_lossy().trim_end_matches('/')), self.rest)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn as_literal(&self) -> Option<&Path> {
        match &self.matcher {
            Matcher::Literal(path) => Some(path),
            Matcher::Glob { .. } => None,
        }
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        let skips_hidden = matches!(self.matcher, Matcher::Glob { matches_hidden: false, .. });
        let name = path.file_name().unwrap_or_default();
        !(skips_hidden && is_hidden(name))
            && self.covers(path)
            && self.name.as_ref().is_none_or(|regex| is_match(regex, name))
    }

    /// Whether the glob matches `path`, be the file hidden or not.
    fn covers(&self, path: &Path) -> bool {
        match &self.matcher {
            Matcher::Literal(literal) => literal == path,
            Matcher::Glob { whole, .. } => path.strip_prefix(&self.root).is_ok_and(|rest| whole.is_match(rest)),
        }
    }

    /// Whether `folder`, which lies below the root, may lead to a match. `**` follows no links, which could loop.
    pub(super) fn enters(&self, folder: &Path, is_link: bool) -> bool {
        let (Matcher::Glob { folders, is_recursive, .. }, Ok(rest)) = (&self.matcher, folder.strip_prefix(&self.root))
        else {
            return false;
        };
        rest.iter().enumerate().all(|(depth, name)| match folders.get(depth) {
            Some(level) => level.is_match(name),
            None => *is_recursive && !is_link,
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(regex) => write!(f, "the regex {regex} in {}", self.root.display()),
            None => f.write_str(&self.text()),
        }
    }
}

/// Files to leave out, hidden ones too. A glob with no `/` applies to the file's name in any folder.
#[derive(Clone, Debug, Default)]
pub struct Exclusions {
    names: Vec<GlobMatcher>,
    paths: Vec<Pattern>,
    /// A folder, and a regex of the names of files and folders below it.
    named: Option<(PathBuf, Regex)>,
}

impl Exclusions {
    pub fn add(&mut self, glob: &str) -> Result<(), String> {
        if !glob.contains('/') {
            self.names.push(compile(glob).map_err(|why| format!("{glob:?} is not a valid glob: {why}"))?);
        } else if glob.starts_with("**/") {
            self.paths.push(Pattern::glob(&format!("/{glob}"))?);
        } else {
            self.paths.push(Pattern::glob(glob)?);
        }
        Ok(())
    }

    pub fn add_pattern(&mut self, pattern: Pattern) {
        self.paths.push(pattern);
    }

    /// Leaves out the files and whole folders below `root` whose whole name `regex` matches.
    pub fn set_regex(&mut self, root: &Path, regex: Regex) {
        self.named = Some((absolute(root), regex));
    }

    pub(super) fn matches(&self, path: &Path) -> bool {
        let is_named = |(root, regex): &(PathBuf, Regex)| {
            path.strip_prefix(root).is_ok_and(|rest| rest.iter().any(|name| is_match(regex, name)))
        };
        self.named.as_ref().is_some_and(is_named)
            || self.names.iter().any(|glob| path.file_name().is_some_and(|name| glob.is_match(name)))
            || self.paths.iter().any(|pattern| pattern.covers(path))
    }

    /// As absolute globs, less the regex.
    pub fn texts(&self) -> Vec<String> {
        let names = self.names.iter().map(|name| format!("/**/{}", name.glob()));
        names.chain(self.paths.iter().map(Pattern::text)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_a_shell_does() {
        for (glob, path, expected) in [
            ("/l/*.log", "/l/a.log", true),
            ("/l/*.log", "/l/sub/a.log", false),
            ("/l/*.log", "/l/.a.log", false),
            ("/l//./**/*.log", "/l/a.log", true),
            ("/l/**/*.log", "/l/x/y/a.log", true),
            ("/l/{a/b,c}/*.log", "/l/a/b/x.log", true),
            ("/l/app.log{,.1}", "/l/app.log", true),
        ] {
            assert_eq!(Pattern::glob(glob).unwrap().matches(Path::new(path)), expected, "{glob} on {path}");
        }
        assert!(Pattern::literal("/l/[a].log").matches(Path::new("/l/[a].log")));
    }

    #[test]
    fn enters_only_folders_that_can_hold_a_match() {
        let pattern = Pattern::glob("/l/web*/logs/*.log").unwrap();
        let entered = ["/l/web1", "/l/web1/logs", "/l/db", "/l/web1/cache", "/l/web1/logs/old"]
            .map(|folder| pattern.enters(Path::new(folder), false));
        assert_eq!(entered, [true, true, false, false, false]);
    }
}
