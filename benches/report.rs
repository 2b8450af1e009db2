//! The Markdown tables.

use std::cell::RefCell;
use std::fmt;

use crate::bench::Figures;

const THROUGHPUT: &[&str] = &["Run", "M lines/s", "CPU s per M lines", "Peak MiB", "Delivered"];
const TARGETS: &[&str] = &["Target", "Measured", "Goal", "Measured / goal", "Met"];

/// Tables in the order of their first rows, but for the targets, which come last.
#[derive(Default)]
pub struct Report {
    tables: RefCell<Vec<Table>>,
}

struct Table {
    columns: &'static [&'static str],
    rows: Vec<Vec<String>>,
}

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

impl Report {
    /// Adds a row to the table that has these columns.
    pub fn row(&self, columns: &'static [&'static str], cells: Vec<String>) {
        let mut tables = self.tables.borrow_mut();
        match tables.iter_mut().find(|table| table.columns == columns) {
            Some(table) => table.rows.push(cells),
            None => tables.push(Table { columns, rows: vec![cells] }),
        }
        tables.sort_by_key(|table| table.columns == TARGETS);
    }

    pub fn throughput(&self, label: &str, Figures { rate, cpu, peak_mib, share }: Figures) {
        let delivered =
            if share == 1.0 { "all".into() } else { format!("**{:.1}%**", (share * 1000.0).floor() / 10.0) };
        self.row(THROUGHPUT, vec![label.into(), figure(rate), figure(cpu), figure(peak_mib), delivered]);
    }

    pub fn target(&self, what: &str, measured: f64, goal: Goal, unit: &str) {
        let (sign, bound, is_met) = match goal {
            Goal::AtLeast(bound) => ('≥', bound, measured >= bound),
            Goal::AtMost(bound) => ('≤', bound, measured <= bound),
        };
        let cells = [
            what.into(),
            format!("{} {unit}", figure(measured)),
            format!("{sign} {}", figure(bound)),
            format!("{:.2}", measured / bound),
            if is_met { "yes" } else { "**no**" }.into(),
        ];
        self.row(TARGETS, cells.into());
    }

    /// `figures` must reach `rate`, in millions of lines a second.
    pub fn rate_target(&self, what: &str, figures: Figures, rate: f64) {
        self.target(what, figures.rate, Goal::AtLeast(rate), "M lines/s");
    }

    pub fn memory_target(&self, what: &str, peak_mib: f64, limit_mib: f64) {
        self.target(&format!("Memory: {what}"), peak_mib, Goal::AtMost(limit_mib), "MiB");
    }

    pub fn failure(&self, case: &str) {
        let what = format!("The case `{case}` failed; standard error says why");
        self.row(TARGETS, vec![what, String::new(), String::new(), String::new(), "**no**".into()]);
    }
}

/// Three significant digits.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Table { columns, rows } in self.tables.borrow().iter() {
            writeln!(f, "| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1))?;
            rows.iter().try_for_each(|cells| writeln!(f, "| {} |", cells.join(" | ")))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
