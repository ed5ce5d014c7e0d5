//! `widerow fit`: remakes the planner's table of costs from the timings of searches.

mod descent;
mod timings;

use crate::measure::output::Partial;
use anyhow::{Context, Result, ensure};
use descent::{fit, regret};
use std::fmt::Write as _;
use std::io::Write;
use std::path::PathBuf;
use timings::Timed;
use widerow::planner::Table;

/// Each third of the problems is planned by a table that was fitted on the other two.
const FOLDS: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// A folder of outputs of `widerow search --all`, as NAME.csv.gz
    #[arg(long, default_value = "results/tuning", value_name = "FOLDER")]
    timings: PathBuf,
    /// The Rust file to write
    #[arg(long, short, default_value = "src/planner/table.rs", value_name = "FILE")]
    output: PathBuf,
}

pub fn run(Options { timings, output }: &Options, out: &mut dyn Write) -> Result<()> {
    let problems = timings::read(timings).with_context(|| timings.display().to_string())?;
    ensure!(problems.len() >= FOLDS, "{} has too few problems to fit", timings.display());
    let mut regrets = Vec::new();
    for fold in 0..FOLDS {
        let part = |held_out: bool| {
            let all = problems.iter().enumerate();
            all.filter(move |(index, _)| (index % FOLDS == fold) == held_out).map(|it| &it.1[..])
        };
        let table = fit(&part(false).collect::<Vec<_>>());
        regrets.extend(part(true).map(|designs| regret(designs, &table)));
    }
    regrets.sort_by(f32::total_cmp);

    let table = fit(&problems.iter().map(Vec::as_slice).collect::<Vec<_>>());
    Partial::holding(output, source(&table, &problems[0][0])?.as_bytes())?.put_in_place()?;

    let (count, percent) = (regrets.len(), |regret: f32| 100.0 * regret.exp_m1());
    Ok(writeln!(
        out,
        "On {count} problems, each left out of the fit, the choice is slower than the best design \
         by {:.1}% on average, {:.1}% at the 90th percentile and {:.0}% at worst.",
        percent(regrets.iter().sum::<f32>() / count as f32),
        percent(regrets[count * 9 / 10]),
        percent(regrets[count - 1]),
    )?)
}

fn source(table: &Table, any: &Timed) -> Result<String> {
    let mut text = String::from(
        "//! What each trait of a design costs. `cargo run -p host -- fit` writes this file from the\n\
         //! timings in `results/tuning/`.\n\n\
         #[rustfmt::skip]\n\
         pub const COSTS: super::cost::Table = [\n",
    );
    for ([a, b, c, d], (name, _)) in table.iter().zip(any.traits.amounts) {
        writeln!(text, "    [{a:5.1}, {b:5.1}, {c:5.1}, {d:5.1}], // {name}")?;
    }
    Ok(text + "];\n")
}
