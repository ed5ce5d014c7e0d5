//! The nodes in the graph of one call, by the driver's count and by Nsight Systems'.

use super::expected;
use super::harness::{Harness, Trial};
use super::runner::PartContext;
use super::task::Task;
use crate::study::family::Captured;
use crate::study::record::evidence::{Finding, NodeCount, Nodes};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;

const REPORT: &str = "graphs.nsys-rep";

/// Captures each winner's graph, and launches it once. No other kernel runs.
pub fn exercise(harness: &Harness) -> Result<impl Iterator<Item = Finding<NodeCount>>> {
    let count = |trial: &Trial| {
        let graph = Captured::new(&trial.harness.backend, &trial.plan)?;
        trial.check(0, || graph.replay())?;
        let counted = graph.nodes()?.context("the emulator has no graphs")?;
        Ok(NodeCount { expected: expected::nodes(trial), counted })
    };
    Ok(harness.each(harness.winners(), count, judge))
}

fn judge(&NodeCount { expected, counted }: &NodeCount) -> Result<()> {
    ensure!(counted == expected, "its graph has {counted} nodes, not {expected}");
    Ok(())
}

pub(super) fn gather(context: PartContext) -> Result<Nodes> {
    let driver = context.run_without_tool("driver-nodes", Task::Graph)?;
    let mut runner = context.runner("nsight-systems")?;
    let mut findings = Vec::new();
    let mut profile = || {
        let tool =
            "nsys profile --trace=cuda --cuda-graph-trace=node --sample=none --cpuctxsw=none";
        let tool = tool.split(' ').chain(["--output", REPORT]).collect_vec();
        runner.exercise(&tool, Task::Graph)?;
        ensure!(runner.holds(REPORT), "nsys made no report: {}", runner.last_line());
        runner.run(&["nsys", "stats", "--report=cuda_gpu_trace", "--format=csv", REPORT])?;
        findings = recount(runner.findings(), &runner.printed)?;
        Ok(())
    };
    let outcome = profile();
    Ok(Nodes { driver, nsight_systems: runner.conclude_with(outcome, findings) })
}

/// A row of the report `cuda_gpu_trace`.
#[derive(Deserialize)]
struct Operation {
    /// The call that queued it, which all the nodes of one graph launch share.
    #[serde(rename = "CorrId")]
    call: u64,
    /// None for a transfer.
    #[serde(rename = "GrdX")]
    blocks: Option<u64>,
}

/// Replaces the driver's counts with those in the output of `nsys stats`.
pub fn recount(findings: Vec<Finding<NodeCount>>, stats: &str) -> Result<Vec<Finding<NodeCount>>> {
    let table = &stats[stats.find("Start (ns),").context("nsys stats printed no GPU trace")?..];
    let table = table.split("\n\n").next().unwrap_or(table);
    let operations: Vec<Operation> = (csv::Reader::from_reader(table.as_bytes()).deserialize())
        .try_collect()
        .context("cannot read the GPU trace")?;
    let kernels = operations.iter().filter(|operation| operation.blocks.is_some());
    let counts = kernels.map(|kernel| kernel.call).dedup_with_count().collect_vec();
    let (seen, made) = (counts.len(), findings.len());
    ensure!(seen == made, "the trace has {seen} launches, and {made} graphs were launched");
    let recounted = findings.into_iter().zip(counts).map(|(finding, (counted, _))| {
        let Some(count) = finding.data else { return finding };
        Finding::new(finding.workload, Ok(NodeCount { counted, ..count }), judge)
    });
    Ok(recounted.collect())
}
