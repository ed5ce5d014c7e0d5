//! `widerow exercise`: the process that launches kernels for one check.

use super::harness::{Bench, Brief};
use super::task::{BRIEF, FINDINGS, Task};
use super::{barrier_timeout, counters, nodes, replays, sanitizers, traces};
use crate::study::family::Family;
use crate::study::record::evidence::{Finding, Verdict};
use anyhow::{Context, Result};
use gpu_kernels::probe::Mistake;
use serde::Serialize;
use std::fs::{self, File};
use std::io::Write;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    task: Task,
}

pub fn run(options: &Options, families: &[Family]) -> Result<()> {
    let brief = fs::read(BRIEF).context("only `widerow evidence` starts this command")?;
    let brief: Brief = serde_json::from_slice(&brief)?;
    let bench = &Bench::open(brief, families)?;
    match options.task {
        Task::Trace => write(traces::exercise(bench)?),
        Task::Graph => write(nodes::exercise(bench)?),
        Task::Count => write(counters::exercise(bench)?),
        Task::Sanitize => write(sanitizers::exercise(bench, u32::MAX)?),
        Task::SanitizePortable => {
            write(sanitizers::exercise(bench, sanitizers::PORTABLE_CLUSTER_BLOCKS)?)
        }
        Task::Overrun => sanitizers::make(bench, Mistake::Overrun),
        Task::Race => sanitizers::make(bench, Mistake::Race),
        Task::Gatecrash => sanitizers::make(bench, Mistake::Gatecrash),
        Task::Replay => write(replays::exercise(bench)?),
        Task::Desert => write(barrier_timeout::exercise(bench)?),
    }
}

fn write<T: Serialize>(findings: impl IntoIterator<Item = Finding<T>>) -> Result<()> {
    let mut file = File::create(FINDINGS)?;
    for finding in findings {
        if finding.verdict != Verdict::Passed {
            println!("{}: {}", finding.workload, finding.verdict);
        }
        file.write_all(&serde_json::to_vec(&finding)?)?;
    }
    Ok(())
}
