//! `cargo bench`: the built binary beside its peers and the machine's limits, as Markdown tables.
//!
//! Progress goes to standard error and the tables to standard output. Only ratios from one run
//! count, so each target is judged against figures of the same run.

#[path = "../tests/support/mod.rs"]
mod support;

mod bench;
mod cases;
mod contenders;
mod input;
mod process;
mod report;
mod same_conf;
mod text;

use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser};

/// Measures shipper. FLUENT_BIT and VECTOR may name binaries of further peers.
#[derive(Parser)]
#[command(bin_name = "cargo bench --")]
pub struct Options {
    /// The cases to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(cases::all().map(|case| PossibleValue::new(case.name).help(case.about))))]
    cases: Vec<String>,
    /// The number of input lines
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u64).range(1000..))]
    lines: u64,
    /// Each figure is the median of this many runs
    #[arg(long, default_value = "3")]
    runs: NonZero<usize>,
    /// Draw the lines from the *.log files in this folder, instead of making them up
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    /// Work in a new folder under this one, to measure its disk
    #[arg(long, value_name = "DIR", default_value = env!("CARGO_TARGET_TMPDIR"))]
    scratch: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// Fails if a case could not be measured. A missed target is a result, not a failure.
fn main() -> ExitCode {
    let options = Options::parse();
    let bench = bench::Bench::new(&options);
    let mut code = ExitCode::SUCCESS;
    for case in
        cases::all().filter(|case| options.cases.is_empty() || options.cases.iter().any(|name| name == case.name))
    {
        eprintln!("{}: {}", case.name, case.about);
        if catch_unwind(AssertUnwindSafe(|| (case.run)(&bench))).is_err() {
            bench.report.failure(case.name);
            code = ExitCode::FAILURE;
        }
    }
    println!("{}\n\n{}", bench.conditions(), bench.report);
    code
}
