//! Recognises a command that does nothing but follow files, which the agent's own tailer does better.

use super::words::{self, Token, Word};
use crate::tail::Start;

/// What a command has to do with `tail -F`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading {
    /// It is a `tail -F` or `-f` of files, and no more.
    Plain(Follow),
    /// It runs one among other things, so it cannot be replayed. The files are those that can be known.
    Holds(Vec<Word>),
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Follow {
    pub files: Vec<Word>,
    pub start: Start,
}

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"];
/// They run the rest of the line and change nothing of what it prints.
const WRAPPERS: [&str; 4] = ["exec", "env", "nohup", "nice"];

/// `shell` is the words that precede the command, or empty.
pub fn read(command: &str, shell: &[String]) -> Reading {
    let Some(tokens) = words::split(command, !shell.is_empty()) else { return Reading::Other };
    let is_local_shell = shell.is_empty() || is_shell(shell);
    if let Some(words) = lone_command(&tokens).filter(|_| is_local_shell) {
        if let [wrapper @ .., script] = &words[..] {
            let wrapper: Vec<String> = wrapper.iter().map(|word| word.text.clone()).collect();
            if is_shell(&wrapper) && !script.is_dynamic {
                return read(&script.text, &wrapper);
            }
        }
        let skipped = words.iter().take_while(|word| WRAPPERS.contains(&base_name(&word.text))).count();
        if let Some(tail) = Tail::parse(&words[skipped..]).filter(Tail::is_plain) {
            return Reading::Plain(Follow { files: tail.files.into_iter().cloned().collect(), start: tail.start });
        }
    }
    let mut files: Option<Vec<Word>> = None;
    let mut is_here = is_local_shell;
    for command in tokens.split(|token| matches!(token, Token::Operator(_))) {
        let words: Vec<&Word> = command.iter().filter_map(as_word).collect();
        let program = words.first().map_or("", |word| base_name(&word.text));
        is_here &= program != "cd";
        let Some((first, tail)) = (0..words.len()).find_map(|first| Some((first, Tail::parse(&words[first..])?)))
        else {
            continue;
        };
        // Under `ssh`, `docker exec` and their like, the files are not this host's.
        let is_local = is_here && (first == 0 || WRAPPERS.contains(&program) || ["sudo", "stdbuf"].contains(&program));
        files
            .get_or_insert_default()
            .extend(tail.files.into_iter().filter(|file| is_local && !file.is_dynamic).cloned());
    }
    files.map_or(Reading::Other, Reading::Holds)
}

/// Whether `command` has an operator that only a shell would act on.
pub fn needs_shell(command: &str) -> bool {
    let is_shell_only = |operator: &str| operator.contains(['|', '>', '<']) || operator == "&&";
    let tokens = words::split(command, false).unwrap_or_default();
    tokens.iter().any(|token| matches!(token, Token::Operator(operator) if is_shell_only(operator)))
}

fn as_word(token: &Token) -> Option<&Word> {
    match token {
        Token::Word(word) => Some(word),
        Token::Operator(_) => None,
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether these words are like `/bin/sh -c` or `/usr/bin/env bash -l -c`.
fn is_shell(words: &[String]) -> bool {
    let words = if words.first().is_some_and(|first| base_name(first) == "env") { &words[1..] } else { words };
    let [program, flags @ ..] = words else { return false };
    SHELLS.contains(&base_name(program))
        && flags.iter().all(|flag| flag.starts_with('-'))
        && flags.last().is_some_and(|flag| flag.ends_with('c'))
}

/// The words of a line that is one command, whatever it does with its error stream.
fn lone_command(mut tokens: &[Token]) -> Option<Vec<&Word>> {
    let mut words = Vec::new();
    loop {
        tokens = match tokens {
            [] => return Some(words),
            [Token::Operator(end)] if matches!(end.as_str(), ";" | "&") => &[],
            [Token::Operator(operator), Token::Word(target), rest @ ..]
                if matches!(
                    (operator.as_str(), target.text.as_str()),
                    ("2>" | "2>>" | "<", "/dev/null") | ("2>&", "1" | "-")
                ) =>
            {
                rest
            }
            [first, rest @ ..] => {
                words.push(as_word(first)?);
                rest
            }
        };
    }
}

/// The arguments of a `tail` that follows.
struct Tail<'a> {
    files: Vec<&'a Word>,
    start: Start,
    follows: bool,
    /// Every option is one that our tailer can stand in for.
    is_understood: bool,
}

impl<'a> Tail<'a> {
    fn parse(words: &[&'a Word]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let follows = match base_name(&program.text) {
            "tail" | "gtail" => false,
            "tailf" => true,
            _ => return None,
        };
        let is_understood = words.iter().all(|word| !word.is_dynamic);
        let mut tail = Self { files: Vec::new(), start: Start::LastLines(10), follows, is_understood };
        let mut arguments = arguments.iter().copied();
        while let Some(word) = arguments.next() {
            // Web pages and word processors turn a hyphen into a dash.
            let text =
                word.text.replace(['\u{2010}', '\u{2011}', '\u{2013}', '\u{2212}'], "-").replace('\u{2014}', "--");
            let mut next = || arguments.next().map(|word| word.text.clone());
            let understood = match text.as_bytes() {
                b"--" => {
                    tail.files.extend(arguments.by_ref());
                    Some(())
                }
                [b'-', b'-', ..] => tail.long_option(&text[2..], &mut next),
                [b'-' | b'+', b'0'..=b'9', ..] => tail.old_option(&text),
                [b'-', _, ..] => tail.short_options(&text[1..], &mut next),
                _ => {
                    tail.files.push(word);
                    Some(())
                }
            };
            tail.is_understood &= understood.is_some();
        }
        tail.follows.then_some(tail)
    }

    fn long_option(&mut self, option: &str, next: &mut impl FnMut() -> Option<String>) -> Option<()> {
        const NAMES: [&str; 9] = [
            "follow",
            "lines",
            "bytes",
            "sleep-interval",
            "max-unchanged-stats",
            "retry",
            "quiet",
            "silent",
            "-disable-inotify",
        ];
        let (name, attached) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
        let mut value = || attached.map(str::to_owned).or_else(&mut *next);
        // Any unambiguous beginning of a name will do.
        let mut candidates = NAMES.into_iter().filter(|known| known.starts_with(name));
        match candidates.next().filter(|_| candidates.next().is_none())? {
            "follow" => self.follows = true,
            "lines" => self.start = start(&value()?, false)?,
            "bytes" => self.start = start(&value()?, true)?,
            "sleep-interval" | "max-unchanged-stats" => drop(value()?),
            _ => {}
        }
        Some(())
    }

    fn short_options(&mut self, letters: &str, next: &mut impl FnMut() -> Option<String>) -> Option<()> {
        for (index, letter) in letters.char_indices() {
            match letter {
                'f' | 'F' => self.follows = true,
                'q' => {}
                'n' | 'c' | 's' => {
                    let attached = &letters[index + 1..];
                    let value = if attached.is_empty() { next()? } else { attached.to_owned() };
                    if letter != 's' {
                        self.start = start(&value, letter == 'c')?;
                    }
                    break;
                }
                _ => self.is_understood = false,
            }
        }
        Some(())
    }

    /// The form of `-100f`, `+1f` and `-512cf`.
    fn old_option(&mut self, option: &str) -> Option<()> {
        let count = option.trim_end_matches(['f', 'F']);
        self.follows |= count.len() < option.len();
        self.start = start(count.trim_end_matches(['c', 'l']), count.ends_with(['c', 'b']))?;
        Some(())
    }

    fn is_plain(&self) -> bool {
        let is_device = |path: &str| {
            path == "-"
                || ["/dev/", "/proc/", "/sys/"].iter().any(|root| path.starts_with(root))
                    && !path.starts_with("/dev/shm/")
        };
        self.is_understood && !self.files.is_empty() && !self.files.iter().any(|file| is_device(&file.text))
    }
}

/// Reads the value of `-n` or `-c`, such as `10`, `+1` or `4K`.
fn start(count: &str, in_bytes: bool) -> Option<Start> {
    let unsigned = count.strip_prefix(['+', '-']).unwrap_or(count);
    let (digits, unit) = unsigned.split_at(unsigned.find(|c: char| !c.is_ascii_digit()).unwrap_or(unsigned.len()));
    let scale = match unit.as_bytes() {
        [] => 1,
        b"b" => 512,
        [prefix, rest @ ..] => {
            let power = b"KMGT".iter().position(|known| known.eq_ignore_ascii_case(prefix))? as u32 + 1;
            match rest {
                b"" | b"iB" => 1024u64.pow(power),
                b"B" => 1000u64.pow(power),
                _ => return None,
            }
        }
    };
    let amount = digits.parse::<u64>().ok()?.saturating_mul(scale);
    Some(match (count.starts_with('+'), in_bytes) {
        (false, false) => Start::LastLines(amount),
        (false, true) => Start::LastBytes(amount),
        (true, false) => Start::FromLine(amount),
        (true, true) => Start::FromByte(amount),
    })
}

#[cfg(test)]
mod tests {
    use super::Start::*;
    use super::*;

    /// The globs, and the start if the command is a plain tail. `None` if it has no tail.
    type Summary = Option<(Vec<String>, Option<Start>)>;

    fn summary(command: &str, shell: &[String]) -> Summary {
        let (files, start) = match read(command, shell) {
            Reading::Plain(Follow { files, start }) => (files, Some(start)),
            Reading::Holds(files) => (files, None),
            Reading::Other => return None,
        };
        Some((files.into_iter().map(|file| file.glob).collect(), start))
    }

    fn under_bash(command: &str) -> Summary {
        summary(command, &["/bin/bash".into(), "-c".into()])
    }

    fn following(globs: &[&str], start: impl Into<Option<Start>>) -> Summary {
        Some((globs.iter().map(|&glob| glob.into()).collect(), start.into()))
    }

    #[test]
    fn options_in_all_their_spellings() {
        for (command, start) in [
            ("tail -F a.log", LastLines(10)),
            ("/usr/bin/tail  -f\ta.log\r\n", LastLines(10)),
            ("tail\u{a0}\u{2013}F\u{a0}a.log", LastLines(10)),
            ("tailf a.log", LastLines(10)),
            ("exec tail -qF -s 0.1 -- a.log 2>/dev/null", LastLines(10)),
            ("tail --follow=name --retry --sleep-interval 2 a.log 2> /dev/null &", LastLines(10)),
            ("tail -F \\\n a.log 2>&1 # the log", LastLines(10)),
            ("/bin/sh -c 'tail -F a.log'", LastLines(10)),
            ("tail -n0 -F a.log", LastLines(0)),
            ("tail -Fn 5 a.log", LastLines(5)),
            ("tail a.log -n -5 --fol", LastLines(5)),
            ("tail -100f a.log", LastLines(100)),
            ("tail -f -100 a.log", LastLines(100)),
            ("tail --lines=2k -F a.log", LastLines(2048)),
            ("tail -n +1 -F a.log", FromLine(1)),
            ("tail -fn+0 a.log", FromLine(0)),
            ("tail +3f a.log", FromLine(3)),
            ("tail -F --lines +7 a.log", FromLine(7)),
            ("tail -F -c +0 a.log", FromByte(0)),
            ("tail -F --bytes=+101 a.log", FromByte(101)),
            ("tail -c1kB -F a.log", LastBytes(1000)),
            ("tail -20cf a.log", LastBytes(20)),
        ] {
            assert_eq!(summary(command, &[]), following(&["a.log"], start), "{command}");
            assert_eq!(under_bash(command), following(&["a.log"], start), "{command}");
        }
    }

    #[test]
    fn quotes_keep_names_literal() {
        assert_eq!(
            under_bash(r#"tail -F "my app.log" 'a[1]*'.log b\ c /x/**/*.log {a,b}[0-9].log '$x'"#),
            following(&["my app.log", "a[[]1[]][*].log", "b c", "/x/*/*.log", "{a,b}[0-9].log", "$x"], LastLines(10))
        );
        assert_eq!(summary("tail -F a[1].log *.txt", &[]), following(&["a[[]1[]].log", "*.txt"], LastLines(10)));
    }

    #[test]
    fn whatever_else_holds_a_tail_is_a_real_command() {
        for (command, globs) in [
            ("tail -F a.log | grep -v x", &["a.log"][..]),
            ("tail -F a.log|grep x", &["a.log"]),
            ("cd /var/log && tail -F a.log", &[]),
            ("ssh web1 tail -F a.log", &[]),
            ("tail -F a.log & tail -F b.log", &["a.log", "b.log"]),
            ("tail -F a.log\necho done", &["a.log"]),
            ("tail -F a.log > copy", &["a.log"]),
            ("sudo tail -F a.log", &["a.log"]),
            ("tail -vF a.log", &["a.log"]),
            ("tail --pid=7 -f a.log", &["a.log"]),
            ("tail -n many -f a.log", &["a.log"]),
            ("tail -f /dev/kmsg", &["/dev/kmsg"]),
            ("tail -F $LOG", &[]),
            ("tail -F \"$DIR/a.log\"", &[]),
            ("tail -F a-$(date +%F).log", &[]),
            ("tail -F ~/a.log", &[]),
            ("tail -F a{1..3}.log", &[]),
            ("tail -f", &[]),
        ] {
            assert_eq!(under_bash(command), following(globs, None), "{command}");
        }
        assert!(matches!(read("tail -F a.log", &["ssh".into(), "web1".into()]), Reading::Holds(_)));
        for command in ["tail -n 5 a.log", "cat a.log | tail -5", "journalctl -f", "echo 'tail -F a'", "tail -F 'a", ""]
        {
            assert_eq!(under_bash(command), None, "{command}");
        }
    }
}
