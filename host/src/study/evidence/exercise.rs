//! `widerow exercise`: the process that launches kernels for one check.

use super::harness::{CheckConfig, Harness};
use super::task::{CONFIG, FINDINGS, Task};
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
    let config = fs::read(CONFIG).context("only `widerow evidence` starts this command")?;
    let config: CheckConfig = serde_json::from_slice(&config)?;
    let harness = &Harness::open(config, families)?;
    match options.task {
        Task::Trace => write(traces::exercise(harness)?),
        Task::Graph => write(nodes::exercise(harness)?),
        Task::Count => write(counters::exercise(harness)?),
        Task::Sanitize => write(sanitizers::exercise(harness, u32::MAX)?),
        Task::SanitizePortable => {
            write(sanitizers::exercise(harness, sanitizers::PORTABLE_CLUSTER_BLOCKS)?)
        }
        Task::Overrun => sanitizers::run_canary(harness, Mistake::Overrun),
        Task::Race => sanitizers::run_canary(harness, Mistake::Race),
        Task::OutsideWarpMask => sanitizers::run_canary(harness, Mistake::Gatecrash),
        Task::Replay => write(replays::exercise(harness)?),
        Task::BarrierTimeout => write(barrier_timeout::exercise(harness)?),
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
