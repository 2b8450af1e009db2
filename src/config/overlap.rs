//! Whether two sets of globs can name the same file.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use regex_automata::Anchored;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

/// Globs of local files, made absolute, and with the links in their fixed parts resolved.
pub struct Globs(Vec<Glob>);

struct Glob {
    /// The part before the first wildcard.
    base: PathBuf,
    rest: PathBuf,
    automaton: OnceCell<Option<Automaton>>,
}

/// The cache holds the states worked out so far, which each further comparison uses again.
type Automaton = (DFA, RefCell<Cache>);

impl Globs {
    pub fn new(patterns: &[String]) -> Self {
        let split = |pattern: &String| {
            let is_fixed = |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{', '\\']);
            let parts = Path::new(pattern).components();
            Glob::new(&parts.clone().take_while(is_fixed).collect::<PathBuf>(), parts.skip_while(is_fixed).collect())
        };
        Self(patterns.iter().map(split).collect())
    }

    /// Everything in a folder, at any depth.
    pub fn below(folder: &Path) -> Self {
        Self(vec![Glob::new(folder, "**".into())])
    }

    /// The globs in a form that means the same from any working directory.
    pub fn absolute(&self) -> Vec<String> {
        self.0.iter().map(Glob::pattern).collect()
    }

    /// Whether some path matches both one of these and one of `other`.
    pub fn overlap(&self, other: &Self) -> bool {
        self.0.iter().any(|ours| other.0.iter().any(|theirs| ours.overlaps(theirs).unwrap_or(false)))
    }
}

impl Glob {
    fn new(base: &Path, rest: PathBuf) -> Self {
        let mut resolved = std::env::current_dir().unwrap_or_default();
        for part in base.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(resolved.pop()),
                _ => resolved.push(part),
            }
            if resolved.is_symlink() {
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        Self { base: resolved, rest, automaton: OnceCell::new() }
    }

    fn pattern(&self) -> String {
        let mut pattern = PathBuf::from(globset::escape(&self.base.to_string_lossy()));
        pattern.extend(&self.rest);
        pattern.to_string_lossy().into_owned()
    }

    fn automaton(&self) -> Option<&Automaton> {
        let build = || {
            let pattern = self.pattern();
            let glob = GlobBuilder::new(&pattern).literal_separator(true).build().ok()?;
            let dfa = DFA::builder()
                // A cache that is cleared would change the meaning of the states that the search holds.
                .configure(DFA::config().minimum_cache_clear_count(Some(0)))
                .syntax(syntax::Config::new().utf8(false))
                .thompson(thompson::Config::new().utf8(false))
                .build(glob.regex())
                .ok()?;
            let cache = RefCell::new(dfa.create_cache());
            Some((dfa, cache))
        };
        self.automaton.get_or_init(build).as_ref()
    }

    /// Walks both automata in step, in search of a path that both accept. `None` if a glob is
    /// invalid, which its component reports, or too intricate to decide.
    fn overlaps(&self, other: &Self) -> Option<bool> {
        if (&self.base, &self.rest) == (&other.base, &other.rest) {
            return Some(true);
        }
        if !self.base.starts_with(&other.base) && !other.base.starts_with(&self.base) {
            return Some(false);
        }
        let ((a, a_cache), (b, b_cache)) = (self.automaton()?, other.automaton()?);
        let (a_cache, b_cache) = (&mut *a_cache.borrow_mut(), &mut *b_cache.borrow_mut());
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut pending = vec![(a.start_state(a_cache, &anchored).ok()?, b.start_state(b_cache, &anchored).ok()?)];
        let mut seen = HashSet::new();
        // Bytes that neither automaton tells apart need only one try.
        let mut bytes: Vec<u8> = (1..=u8::MAX).collect();
        bytes.dedup_by_key(|byte| (a.byte_classes().get(*byte), b.byte_classes().get(*byte)));
        while let Some((in_a, in_b)) = pending.pop() {
            if a.next_eoi_state(a_cache, in_a).ok()?.is_match() && b.next_eoi_state(b_cache, in_b).ok()?.is_match() {
                return Some(true);
            }
            for &byte in &bytes {
                let next = (a.next_state(a_cache, in_a, byte).ok()?, b.next_state(b_cache, in_b, byte).ok()?);
                if !next.0.is_dead() && !next.1.is_dead() && seen.insert(next) {
                    pending.push(next);
                }
            }
        }
        Some(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_overlap_only_if_one_path_can_match_both() {
        for (a, b, expected) in [
            ("/x/*.log", "/x/out-*", true),
            ("/x/*.log", "/x/out-*.gz", false),
            ("/x/*.log", "/x/out/*.log", false),
            ("/x/**/*.log", "/x/out/*/a*", true),
            ("/x/app.log", "/x/*.log", true),
            ("/x/app.log", "/x/app.log.1", false),
            ("/x/{a,b}/*", "/x/b/c", true),
            ("/x/[a-c]*", "/x/d*", false),
            ("/x/y/../*.log", "/x/./a.log", true),
            ("/x/日志/*", "/x/*/é", true),
            ("logs/*", "./logs/a", true),
            ("/x/*", "/y/*", false),
        ] {
            let (a_globs, b_globs) = (Globs::new(&[a.into()]), Globs::new(&[b.into()]));
            assert_eq!((a_globs.overlap(&b_globs), b_globs.overlap(&a_globs)), (expected, expected), "{a} and {b}");
        }
    }
}
