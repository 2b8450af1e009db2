//! What a case works with: inputs, repeated runs, and the report.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use tempfile::TempDir;

use crate::Options;
use crate::contenders::Contender;
use crate::input::Input;
use crate::process::Usage;
use crate::report::Report;
use crate::text::Corpus;

pub struct Bench<'a> {
    options: &'a Options,
    pub report: Report,
    pub corpus: Corpus,
    input: OnceCell<Input>,
    measured: RefCell<HashMap<String, Figures>>,
    dir: TempDir,
}

/// The medians of a contender's runs.
#[derive(Clone, Copy)]
pub struct Figures {
    /// Millions of lines a second.
    pub rate: f64,
    /// CPU seconds for a million lines.
    pub cpu: f64,
    pub peak_mib: f64,
    /// The smallest share of the input that a run delivered.
    pub share: f64,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            report: Report::default(),
            corpus: options.logs.as_deref().map_or_else(Corpus::made_up, Corpus::from_folder),
            input: OnceCell::new(),
            measured: RefCell::default(),
            dir: tempfile::Builder::new().prefix("bench-").tempdir_in(options.scratch.canonicalize().unwrap()).unwrap(),
        }
    }

    pub fn lines(&self) -> u64 {
        self.options.lines
    }

    /// A new folder, deleted when it is dropped.
    pub fn scratch(&self) -> TempDir {
        tempfile::tempdir_in(self.dir.path()).unwrap()
    }

    /// The usual input: one file of mixed lines.
    pub fn input(&self) -> &Input {
        self.input.get_or_init(|| self.mixed_input(self.lines(), 1))
    }

    pub fn mixed_input(&self, lines: u64, files: u64) -> Input {
        Input::write(self.scratch(), lines, files, |number, random, line| self.corpus.line(number, random, line))
    }

    /// Has `contender` ship `input` into local files.
    pub fn ship(&self, label: &str, contender: &Contender, input: &Input) -> Figures {
        self.measure(label, input, |dir| contender.ship(input, dir))
    }

    /// Repeats `run`, each time in a new folder, and adds a row to the report. A label that was
    /// measured before gives the same figures again, so cases can share a baseline.
    pub fn measure(&self, label: &str, input: &Input, run: impl Fn(&Path) -> Usage) -> Figures {
        if let Some(figures) = self.measured.borrow().get(label) {
            return *figures;
        }
        let one_run = |_| {
            let dir = self.scratch();
            prepare(input, dir.path()).unwrap();
            let usage = run(dir.path());
            eprintln!(
                "  {label}: {:.3} s, {:.3} s of CPU, {:.1} MiB",
                usage.seconds, usage.cpu_seconds, usage.peak_mib
            );
            usage
        };
        let runs: Vec<Usage> = (0..self.options.runs.get()).map(one_run).collect();
        let millions = |usage: &Usage| input.digest.lines as f64 * usage.share / 1e6;
        let figures = Figures {
            rate: median(runs.iter().map(|usage| millions(usage) / usage.seconds)),
            cpu: median(runs.iter().map(|usage| usage.cpu_seconds / millions(usage))),
            peak_mib: median(runs.iter().map(|usage| usage.peak_mib)),
            share: runs.iter().map(|usage| usage.share).fold(1.0, f64::min),
        };
        self.report.throughput(label, figures);
        self.measured.borrow_mut().insert(label.to_owned(), figures);
        figures
    }

    /// The input and the machine, in a sentence.
    pub fn conditions(&self) -> String {
        let Options { lines, runs, logs, .. } = self.options;
        let kind = if logs.is_some() { "real" } else { "made-up" };
        let size = self.input.get().map(|input| format!(" of {} bytes on average", input.digest.bytes / lines));
        let cpus = fs::read_to_string("/proc/cpuinfo").unwrap();
        let model = cpus.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
        format!(
            "{lines} {kind} lines{}; medians of {runs} runs on {} cores ({}){}.",
            size.unwrap_or_default(),
            std::thread::available_parallelism().unwrap(),
            model.unwrap_or(std::env::consts::ARCH),
            if cfg!(debug_assertions) { "; **a debug build**" } else { "" },
        )
    }
}

/// Gives every run the same start: the input in the page cache, and a disk with nothing to do.
fn prepare(input: &Input, dir: &Path) -> io::Result<()> {
    // In a virtual machine the first use of a memory page is slow.
    let ballast = dir.join("ballast");
    let mut writer = io::BufWriter::with_capacity(1 << 20, File::create(&ballast)?);
    io::copy(&mut io::repeat(1).take(2 * input.digest.bytes), &mut writer)?;
    drop(writer);
    fs::remove_file(ballast)?;
    for path in &input.files {
        io::copy(&mut File::open(path)?, &mut io::sink())?;
    }
    Ok(rustix::fs::syncfs(File::open(dir)?)?)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}
