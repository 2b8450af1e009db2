//! Whether two sets of globs can name the same file.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use globset::GlobBuilder;
use regex_automata::Anchored;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

use crate::source::SourceOptions;

/// Globs of local files, made absolute, and with the links in their fixed parts resolved.
pub struct Globs {
    globs: Vec<Glob>,
    /// The files that do not count.
    excluded: Option<Automaton>,
}

struct Glob {
    /// The part before the first wildcard.
    base: PathBuf,
    /// The same before its links were resolved.
    written_base: PathBuf,
    rest: PathBuf,
    automaton: OnceCell<Option<Automaton>>,
}

impl Globs {
    pub fn new(patterns: &[String]) -> Self {
        let split = |pattern: &String| {
            let is_fixed = |part: &Component| !part.as_os_str().to_string_lossy().contains(['*', '?', '[', '{', '\\']);
            let parts = Path::new(pattern).components();
            Glob::new(&parts.clone().take_while(is_fixed).collect::<PathBuf>(), parts.skip_while(is_fixed).collect())
        };
        Self { globs: patterns.iter().map(split).collect(), excluded: None }
    }

    /// The files that a source reads.
    pub fn read_by(source: &SourceOptions) -> Self {
        Self::new(&source.patterns()).without(&source.exclusions())
    }

    fn without(self, exclusions: &[String]) -> Self {
        Self { excluded: if exclusions.is_empty() { None } else { Automaton::new(exclusions) }, ..self }
    }

    /// Everything in a folder, at any depth.
    pub fn below(folder: &Path) -> Self {
        Self { globs: vec![Glob::new(folder, "**".into())], excluded: None }
    }

    /// The globs in a form that means the same from any working directory.
    pub fn absolute(&self) -> Vec<String> {
        self.globs.iter().map(Glob::pattern).collect()
    }

    /// Whether some path matches both one of these and one of `other`, whose own exclusions play no part.
    pub fn overlap(&self, other: &Self) -> bool {
        let is_shared = |ours: &Glob, theirs: &Glob| {
            // Exclusions count only where they are shown to cover all that is shared.
            let is_covered = |excluded| ours.overlaps(theirs, Some(excluded)) == Some(false);
            ours.overlaps(theirs, None) == Some(true) && !self.excluded.as_ref().is_some_and(is_covered)
        };
        self.globs.iter().any(|ours| other.globs.iter().any(|theirs| is_shared(ours, theirs)))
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
        Self { base: resolved, written_base: base.to_owned(), rest, automaton: OnceCell::new() }
    }

    fn pattern(&self) -> String {
        let mut pattern = PathBuf::from(globset::escape(&self.base.to_string_lossy()));
        pattern.extend(&self.rest);
        pattern.to_string_lossy().into_owned()
    }

    fn automaton(&self) -> Option<&Automaton> {
        self.automaton.get_or_init(|| Automaton::new(&[self.pattern()])).as_ref()
    }

    /// Whether some path matches both, and is not `excluded` under the name by which this glob finds it.
    /// `None` if a glob is invalid, which its component reports, or too intricate to decide.
    fn overlaps(&self, other: &Self, excluded: Option<&Automaton>) -> Option<bool> {
        if excluded.is_none() && (&self.base, &self.rest) == (&other.base, &other.rest) {
            return Some(true);
        }
        if !self.base.starts_with(&other.base) && !other.base.starts_with(&self.base) {
            return Some(false);
        }
        let (ours, theirs) = (self.automaton()?, other.automaton()?);
        // An exclusion sees the path as it is written, not where its links lead.
        let mut start = vec![ours.after(&self.base)?, theirs.after(&self.base)?];
        if let Some(excluded) = excluded {
            start.push(excluded.after(&self.written_base)?);
        }
        let automata: Vec<_> = [ours, theirs].into_iter().chain(excluded).collect();
        // Bytes that no automaton tells apart need only one try.
        let mut bytes: Vec<u8> = (1..=u8::MAX).collect();
        bytes.dedup_by_key(|byte| automata.iter().map(|one| one.dfa.byte_classes().get(*byte)).collect::<Vec<_>>());

        let (mut pending, mut seen) = (vec![start], HashSet::new());
        while let Some(states) = pending.pop() {
            let places = || automata.iter().zip(states.iter().copied());
            let verdicts: Vec<_> = places().map(|(one, state)| one.accepts(state)).collect::<Option<_>>()?;
            if let [true, true] | [true, true, false] = verdicts[..] {
                return Some(true);
            }
            for &byte in &bytes {
                let next: Vec<_> = places().map(|(one, state)| one.step(state, byte)).collect::<Option<_>>()?;
                if !next[0].is_dead() && !next[1].is_dead() && seen.insert(next.clone()) {
                    pending.push(next);
                }
            }
        }
        Some(false)
    }
}

/// Accepts the paths that match any of some globs. Its methods give `None` once it has grown too large.
struct Automaton {
    dfa: DFA,
    /// The states worked out so far, which each further comparison uses again.
    cache: RefCell<Cache>,
}

impl Automaton {
    fn new(patterns: &[String]) -> Option<Self> {
        let regex = |pattern: &String| {
            let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build().ok()?;
            Some(glob.regex().to_owned())
        };
        let dfa = DFA::builder()
            // A cache that is cleared would change the meaning of the states that the search holds.
            .configure(DFA::config().minimum_cache_clear_count(Some(0)))
            .syntax(syntax::Config::new().utf8(false).dot_matches_new_line(true))
            .thompson(thompson::Config::new().utf8(false))
            .build_many(&patterns.iter().map(regex).collect::<Option<Vec<_>>>()?)
            .ok()?;
        Some(Self { cache: RefCell::new(dfa.create_cache()), dfa })
    }

    /// The state after `folder`, before the slash that follows it.
    fn after(&self, folder: &Path) -> Option<LazyStateID> {
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let start = self.dfa.start_state(&mut self.cache.borrow_mut(), &anchored).ok()?;
        folder.to_string_lossy().trim_end_matches('/').bytes().try_fold(start, |state, byte| self.step(state, byte))
    }

    fn step(&self, state: LazyStateID, byte: u8) -> Option<LazyStateID> {
        self.dfa.next_state(&mut self.cache.borrow_mut(), state, byte).ok()
    }

    fn accepts(&self, state: LazyStateID) -> Option<bool> {
        Some(self.dfa.next_eoi_state(&mut self.cache.borrow_mut(), state).ok()?.is_match())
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

    #[test]
    fn exclusions_count_if_together_they_cover_all_that_is_shared() {
        for (exclusions, expected) in [
            (&["/x/out/**"][..], false),
            (&["/**/*.gz", "/x/out/*/*.tmp"], false),
            (&["/**/*.gz"], true),
            (&["/x/out/*"], true),
            (&["/y/**"], true),
            (&["/x/out/["], true),
        ] {
            let exclusions: Vec<_> = exclusions.iter().map(|glob| glob.to_string()).collect();
            let input = Globs::new(&["/x/**/*".into()]).without(&exclusions);
            assert_eq!(input.overlap(&Globs::new(&["/x/out/*/*.{gz,tmp}".into()])), expected, "{exclusions:?}");
        }
    }
}
