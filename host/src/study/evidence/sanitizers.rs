//! compute-sanitizer's three tools, each over every workload and over a planted mistake.

use super::harness::{Harness, Job, Trial};
use super::runner::PartContext;
use super::task::Task;
use crate::measure::memory;
use crate::study::buffers::Shape;
use crate::study::family::fast;
use crate::study::record::evidence::{Check, Checked, Finding, Sanitizer, Sanitizers};
use anyhow::{Context, Result, ensure};
use gpu_kernels::probe::{CANARY, Canary, Mistake};
use std::thread;
use widerow::device::{Geometry, Launch};
use widerow::engine::WARP_LANES;
use widerow::planner::{self, Route};

/// Each tool, its task, and the task that makes a mistake for it.
const TOOLS: [(&str, Task, Task); 3] = [
    ("memcheck", Task::Sanitize, Task::Overrun),
    ("racecheck", Task::Sanitize, Task::Race),
    ("synccheck", Task::SanitizePortable, Task::OutsideWarpMask),
];

/// The largest portable cluster size. In larger clusters synccheck 2025.3 reports a missing wait or
/// faults, even if the kernel only initialises an `mbarrier`, arrives once and waits once.
pub const PORTABLE_CLUSTER_BLOCKS: u32 = 8;

/// Two tiles and three elements. At an odd width, later rows start off a 16-byte boundary.
fn tail(tile: u32) -> Shape {
    Shape { rows: 3, cols: 2 * tile + 3 }
}

pub fn exercise(
    harness: &Harness,
    largest_cluster: u32,
) -> Result<impl Iterator<Item = Finding<Vec<String>>>> {
    let fits = |job: &Job| {
        let design = planner::choose(harness.device(), fast::problem(job.shape()))?.design();
        let is_large = design.route == Route::Cluster && design.blocks_per_row > largest_cluster;
        anyhow::Ok(job.workload.candidate.family != "fast" || !is_large)
    };
    let within = |jobs: Vec<Job>| -> Result<Vec<Job>> {
        let kept = jobs.into_iter().map(|job| Ok(fits(&job)?.then_some(job)));
        kept.filter_map(Result::transpose).collect()
    };
    let mut jobs = within(harness.masked_winners(|winner| tail(winner.tile))?)?;
    // Wide enough for every form to span blocks, and narrow enough for one block to hold.
    jobs.extend(harness.layouts(tail(4096), largest_cluster)?);
    jobs.extend(within(harness.masked_winners(|_| harness.primary())?)?);
    jobs.extend(harness.layouts(harness.primary(), largest_cluster)?);
    let call = |trial: &Trial| trial.check(0, || trial.plan.run()).map(|()| trial.kernels());
    Ok(harness.each(jobs, call, |_| Ok(())))
}

pub fn run_canary(harness: &Harness, mistake: Mistake) -> Result<()> {
    let word = harness.device().allocate(size_of::<u32>())?;
    let mut geometry = Geometry::new(1, 2 * WARP_LANES);
    geometry.shared_bytes = size_of::<u32>() as u32;
    let args = Canary { word: word.global(), mistake, lanes: WARP_LANES / 2 };
    // SAFETY: the launch is as documented. Its mistake reads padding or harms only its own block.
    Ok(unsafe { harness.device().run(&[Launch::new(CANARY, geometry, args)]) }?)
}

/// None of them measures time, so all six processes run side by side.
pub(super) fn gather(context: PartContext) -> Result<Sanitizers> {
    thread::scope(|scope| {
        let started = TOOLS.map(|(tool, task, mistake)| {
            let run = memory::spawn(scope, move || sanitize(context, tool, task));
            (run, memory::spawn(scope, move || canary(context, tool, mistake)))
        });
        let ended = started.into_iter().map(|(run, canary)| {
            let (run, errors) = run?.join().expect("a check does not panic")?;
            Ok(Sanitizer { run, errors, canary: canary?.join().expect("nor does this one")? })
        });
        ended.collect()
    })
}

fn command(tool: &str) -> Vec<&str> {
    let mut words = vec!["compute-sanitizer", "--tool", tool, "--show-backtrace", "device"];
    if tool == "synccheck" {
        // Its own count of a block's `mbarrier`s is too low, and it then ends the kernel.
        words.extend(["--num-cuda-barriers", "4096"]);
    }
    words
}

fn sanitize(
    context: PartContext,
    tool: &str,
    task: Task,
) -> Result<(Checked<Vec<String>>, Option<u64>)> {
    let mut runner = context.runner(tool)?;
    let ended = runner.exercise(&command(tool), task);
    let (errors, findings) = (reported_errors(&runner.printed), runner.findings());
    let outcome = match errors {
        Some(count @ 1..) => Err(anyhow::anyhow!("it reported {count} errors or hazards")),
        _ => ended.and(errors.map(drop).context("it printed no summary")),
    };
    Ok((runner.conclude_with(outcome, findings), errors))
}

fn canary(context: PartContext, tool: &str, mistake: Task) -> Result<Check> {
    let mut runner = context.runner(&format!("{tool}-canary"))?;
    let ended = runner.exercise(&command(tool), mistake);
    // A sanitizer may kill the process in which it finds an error, so the exit status is ignored if
    // it has reported the canary.
    let caught = reported_errors(&runner.printed).is_some_and(|errors| errors > 0)
        && runner.printed.contains(CANARY.name);
    let missed = |()| {
        ensure!(caught, "it did not report the mistake that was planted for it");
        Ok(())
    };
    Ok(runner.conclude(if caught { Ok(()) } else { ended.and_then(missed) }))
}

/// The count in `ERROR SUMMARY: 0 errors` or `RACECHECK SUMMARY: 0 hazards displayed (...)`.
fn reported_errors(printed: &str) -> Option<u64> {
    let summaries = printed.lines().filter_map(|line| line.split_once(" SUMMARY: "));
    summaries.filter_map(|(_, rest)| rest.split(' ').next()?.parse().ok()).max()
}
