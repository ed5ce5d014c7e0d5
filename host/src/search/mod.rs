//! `widerow search`: times the fast kernel's layouts and settings, to hold the planner to account.

mod bench;
mod problems;

use crate::backend::Card;
use crate::console::notice;
use anyhow::{Context, Result};
use bench::Bench;
use itertools::Itertools;
use problems::{Case, Op, Problems, Type};
use serde::Serialize;
use std::io::Write;
use widerow::device::Device;
use widerow::planner::{self, Design, Problem};

/// How many of the fastest designs are timed again beside the planner's.
const FINALISTS: usize = 4;
/// Among thousands of designs, more are lucky once.
const EXHAUSTIVE_FINALISTS: usize = 40;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    problems: Problems,
    /// Also print every design that was tried
    #[arg(long)]
    all: bool,
    /// Time every design that the planner could choose: up to a minute for each problem
    #[arg(long)]
    exhaustive: bool,
}

/// One line of the output.
#[derive(Serialize)]
struct Line<'a> {
    card: &'a str,
    op: Op,
    dtype: Type,
    rows: u32,
    cols: u32,
    /// `planned`, `best` or `tried`.
    role: &'static str,
    form: String,
    route: String,
    blocks_per_row: u32,
    warps: u32,
    spread: bool,
    admits_early: bool,
    stagger_cycles: u32,
    pace_cycles: u32,
    settle_cycles: u32,
    evicts_output: bool,
    prefetch_eighths: Option<u32>,
    median_us: String,
    /// The cost model's inputs, in a line that was `tried`.
    features: String,
}

type Timed = (Design, f64);

/// Writes CSV to `out`, and one line for each problem to the terminal.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let card = Card::open()?;
    let mut csv = csv::Writer::from_writer(out);
    for case in options.problems.cases() {
        let (Case { op, dtype, rows, cols }, problem) = (case, case.problem());
        let label = format!("{:?} {} {rows} x {cols}", problem.kind, problem.input);
        let (planned, best, mut tried) =
            search(&card, problem, options.exhaustive).context(label.clone())?;
        notice!("{label}: planned {:.2} us, best of {} {:.2} us", planned.1, tried.len(), best.1);

        tried.retain(|_| options.all);
        let tried = tried.into_iter().map(|timed| ("tried", timed));
        for (role, (design, median_us)) in
            [("planned", planned), ("best", best)].into_iter().chain(tried)
        {
            let [form, route] = design.names();
            let features = planner::features(card.gpu.properties(), &problem, &design);
            csv.serialize(Line {
                card: &card.gpu.properties().name,
                op,
                dtype,
                rows,
                cols,
                role,
                form,
                route,
                blocks_per_row: design.blocks_per_row,
                warps: design.warps,
                spread: design.spread,
                admits_early: design.admits_early,
                stagger_cycles: design.stagger_cycles,
                pace_cycles: design.pace_cycles,
                settle_cycles: design.settle_cycles,
                evicts_output: design.evicts_output,
                prefetch_eighths: design.prefetch_eighths,
                median_us: format!("{median_us:.3}"),
                features: features.iter().filter(|_| role == "tried").join(" "),
            })?;
        }
        csv.flush()?;
    }
    Ok(())
}

/// The planner's design, the best one, and all that were tried.
fn search(card: &Card, problem: Problem, exhaustive: bool) -> Result<(Timed, Timed, Vec<Timed>)> {
    let planned = planner::choose(&card.gpu, problem)?.design();
    let mut bench = Bench::new(card, problem)?;
    let (tried, finalists) = if exhaustive {
        let mut tried = Vec::new();
        for design in planner::every_design(card.gpu.properties(), &problem) {
            tried.extend(bench.time(design)?.map(|us| (design, us)));
        }
        tried.sort_by(|a, b| a.1.total_cmp(&b.1));
        (tried, EXHAUSTIVE_FINALISTS)
    } else {
        (planner::explore(card.gpu.properties(), &problem, |design| bench.time(design))?, FINALISTS)
    };

    // The least of many noisy times is biased low, so the verdict rests on new ones.
    let finalists = tried.iter().take(finalists).map(|&(design, _)| design);
    let finals =
        bench.time_in_turns(&[planned].into_iter().chain(finalists).unique().collect_vec())?;
    let best =
        finals.iter().fold(finals[0], |best, &next| if next.1 < best.1 { next } else { best });
    Ok((finals[0], best, tried))
}
