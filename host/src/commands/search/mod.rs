//! `widerow search`: times the fast kernel's layouts and settings, to hold the planner to account.

mod bench;
mod problems;

use crate::measure::backend::Card;
use crate::measure::console::notice;
use crate::measure::evictor::Evictor;
use anyhow::{Context, Result};
use bench::{Bench, Timed};
use itertools::Itertools;
use problems::{Case, Op, Problems, Type};
use serde::Serialize;
use std::collections::HashMap;
use std::io::Write;
use widerow::device::Device;
use widerow::planner::{self, Problem};

/// How many of the fastest designs are timed again beside the planner's.
const FINALISTS: usize = 4;
/// Among thousands of designs, more are lucky once.
const EXHAUSTIVE_FINALISTS: usize = 40;
/// How many of the fastest designs `--all --cold` times cold.
const COLD_DESIGNS: usize = 32;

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
    /// Also time the planner's design and the fastest others on inputs that are not in L2
    #[arg(long)]
    cold: bool,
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
    cold_us: Option<String>,
}

/// Writes CSV to `out`, and one line for each problem to the terminal.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let card = Card::open()?;
    let evictor = options.cold.then(|| Evictor::new(&card)).transpose()?;
    let mut csv = csv::Writer::from_writer(out);
    for case in options.problems.cases() {
        let (Case { op, dtype, rows, cols }, problem) = (case, case.problem());
        let label = format!("{:?} {} {rows} x {cols}", problem.kind, problem.input);
        let mut bench = Bench::new(&card, problem, options.cold).context(label.clone())?;
        let (planned, best, mut tried) =
            search(&card, &mut bench, problem, options.exhaustive).context(label.clone())?;
        notice!("{label}: planned {:.2} us, best of {} {:.2} us", planned.1, tried.len(), best.1);

        tried.retain(|_| options.all);
        let mut cold_us = HashMap::new();
        if let Some(evictor) = &evictor {
            let fastest = [&planned, &best].into_iter().chain(tried.iter().take(COLD_DESIGNS));
            for design in fastest.map(|&(design, _)| design).unique() {
                cold_us.insert(design, bench.time_cold(design, evictor).context(label.clone())?);
            }
        }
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
                cold_us: cold_us.get(&design).map(|us| format!("{us:.3}")),
            })?;
        }
        csv.flush()?;
    }
    Ok(())
}

/// The planner's design, the best one, and all that were tried.
fn search(
    card: &Card,
    bench: &mut Bench,
    problem: Problem,
    exhaustive: bool,
) -> Result<(Timed, Timed, Vec<Timed>)> {
    let planned = planner::choose(&card.gpu, problem)?.design();
    let (mut tried, finalists) = if exhaustive {
        let mut tried = Vec::new();
        for design in planner::every_design(card.gpu.properties(), &problem) {
            tried.extend(bench.time(design)?.map(|us| (design, us)));
        }
        (tried, EXHAUSTIVE_FINALISTS)
    } else {
        (planner::explore(card.gpu.properties(), &problem, |design| bench.time(design))?, FINALISTS)
    };
    // The model has most to learn from a choice of its own that the walk passes by.
    if tried.iter().all(|&(design, _)| design != planned) {
        tried.extend(bench.time(planned)?.map(|us| (planned, us)));
    }
    tried.sort_by(|a, b| a.1.total_cmp(&b.1));

    // The least of many noisy times is biased low, so the verdict rests on new ones.
    let finalists = tried.iter().take(finalists).map(|&(design, _)| design);
    let finals =
        bench.time_in_turns(&[planned].into_iter().chain(finalists).unique().collect_vec())?;
    let best =
        finals.iter().fold(finals[0], |best, &next| if next.1 < best.1 { next } else { best });
    Ok((finals[0], best, tried))
}
