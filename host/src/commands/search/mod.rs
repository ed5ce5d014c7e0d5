//! `widerow search`: times an operation's designs beside the planner's choice.

mod bench;
pub mod line;
mod problems;

use crate::measure::backend::Card;
use crate::measure::console::notice;
use crate::measure::evictor::Evictor;
use anyhow::{Context, Result};
use bench::{Bench, Timed};
use itertools::Itertools;
use line::{Line, Role};
use problems::{Case, Problems};
use std::collections::HashMap;
use std::io::Write;
use widerow::device::{Device, Geometry};
use widerow::engine::WARP_LANES;
use widerow::planner::{self, Design, Problem};

/// How many of the fastest layouts have their prefetch varied, and how many of the fastest designs
/// are then timed again beside the planner's.
const FINALISTS: usize = 3;
const PREFETCH_EIGHTHS: [Option<u32>; 4] = [None, Some(1), Some(2), Some(4)];
/// How many of the fastest designs `--all --cold` times cold.
const COLD_DESIGNS: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    problems: Problems,
    /// Also print every design that was tried
    #[arg(long)]
    all: bool,
    /// Try every distance of prefetch with every layout, and not only with the fastest
    #[arg(long)]
    exhaustive: bool,
    /// Also time the planner's design and the fastest others on inputs that are not in L2
    #[arg(long)]
    cold: bool,
}

/// Writes CSV to `out`, and one line for each problem to the terminal.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let card = Card::open()?;
    let evictor = options.cold.then(|| Evictor::new(&card)).transpose()?;
    let mut csv = csv::Writer::from_writer(out);
    for case in options.problems.cases() {
        let (Case { op, dtype, rows, cols }, problem) = (case, case.problem());
        let label = format!("{} {} {rows} x {cols}", problem.op.name, problem.input);
        let mut bench = Bench::new(&card, case, options.cold).context(label.clone())?;
        let (planned, best, mut tried) =
            search(&card, &mut bench, problem, options.exhaustive).context(label.clone())?;
        let [planned_us, best_us] =
            [planned, best].map(|it| format!("{:.2} and {:.2} us", it.warm_us, it.between_us));
        notice!(
            "{label}, warm and between: planned {planned_us}, best of {} {best_us}",
            tried.len()
        );

        tried.retain(|_| options.all);
        let mut cold_us = HashMap::new();
        if let Some(evictor) = &evictor {
            let fastest = [&planned, &best].into_iter().chain(tried.iter().take(COLD_DESIGNS));
            for design in fastest.map(|timed| timed.design).unique() {
                cold_us.insert(design, bench.time_cold(design, evictor).context(label.clone())?);
            }
        }
        let tried = tried.into_iter().map(|timed| (Role::Tried, timed));
        for (role, Timed { design, warm_us, between_us }) in
            [(Role::Planned, planned), (Role::Best, best)].into_iter().chain(tried)
        {
            let [form, route] = design.names();
            csv.serialize(Line {
                card: card.gpu.properties().name.clone(),
                op,
                dtype,
                rows,
                cols,
                role,
                form,
                route,
                blocks_per_row: design.blocks_per_row,
                warps: design.warps,
                lanes: design.lanes,
                staged_steps: design.staged_steps,
                prefetch_eighths: design.prefetch_eighths,
                registers: registers(&card, &problem, &design)?,
                median_us: warm_us,
                between_us,
                cold_us: cold_us.get(&design).map(|us| format!("{us:.3}")),
            })?;
        }
        csv.flush()?;
    }
    Ok(())
}

fn registers(card: &Card, problem: &Problem, design: &Design) -> Result<u32> {
    let entry = problem.entry(design.form).context("the design has no kernel")?;
    card.gpu
        .resources(entry.name, Geometry::new(1, WARP_LANES))?
        .registers
        .context("a GPU has registers")
}

/// The planner's design, the best one, and all that were tried, the fastest first.
fn search(
    card: &Card,
    bench: &mut Bench,
    problem: Problem,
    exhaustive: bool,
) -> Result<(Timed, Timed, Vec<Timed>)> {
    let properties = card.gpu.properties();
    let planned = planner::choose(&card.gpu, problem)?.design();
    let mut tried: Vec<Timed> = Vec::new();
    let mut time = |designs: Vec<Design>| {
        for design in designs {
            if tried.iter().all(|timed| timed.design != design) {
                tried.extend(bench.time(design)?);
            }
        }
        tried.sort_by(|a, b| a.total_us().total_cmp(&b.total_us()));
        anyhow::Ok(tried.iter().map(|timed| timed.design).collect_vec())
    };
    let as_planned = |layout: Design| {
        let registers = registers(card, &problem, &layout)?;
        Ok(Design {
            prefetch_eighths: planner::prefetch_eighths(properties, &problem, &layout, registers),
            ..layout
        })
    };
    let layouts = planner::designs(properties, &problem).into_iter().map(as_planned);
    let mut layouts = time([Ok(planned)].into_iter().chain(layouts).collect::<Result<_>>()?)?;
    layouts.truncate(if exhaustive { usize::MAX } else { FINALISTS });
    layouts.retain(|layout| layout.form.prefetches());
    let varied = |layout: Design| {
        PREFETCH_EIGHTHS.map(|prefetch_eighths| Design { prefetch_eighths, ..layout })
    };
    let fastest = time(layouts.into_iter().flat_map(varied).collect())?;

    // The least of many noisy times is biased low, so the verdict rests on new ones.
    let finalists = [planned].into_iter().chain(fastest.into_iter().take(FINALISTS));
    let finals = bench.time_in_turns(&finalists.unique().collect_vec())?;
    let best = finals
        .iter()
        .fold(finals[0], |best, &next| if next.total_us() < best.total_us() { next } else { best });
    Ok((finals[0], best, tried))
}
