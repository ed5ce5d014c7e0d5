//! Nsight Compute's counters, for one cold call and one warm call of each winner and mask.

use super::expected;
use super::harness::{Harness, Trial};
use super::runner::PartContext;
use super::task::Task;
use crate::study::record::evidence::{
    Bytes, Counters, Finding, KernelCounters, Traffic, total_traffic,
};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

const SECTOR_BYTES: u64 = 32;

type Field = fn(&mut KernelCounters) -> &mut u64;

/// Each metric, what it is multiplied by, and where it goes.
const METRICS: [(&str, u64, Field); 11] = [
    ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", SECTOR_BYTES, |it| &mut it.l1.read),
    ("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", SECTOR_BYTES, |it| &mut it.l1.written),
    ("lts__t_sectors_srcunit_tex_op_read.sum", SECTOR_BYTES, |it| &mut it.l2.read),
    ("lts__t_sectors_srcunit_tex_op_write.sum", SECTOR_BYTES, |it| &mut it.l2.written),
    ("dram__bytes_read.sum", 1, |it| &mut it.hbm.read),
    ("dram__bytes_write.sum", 1, |it| &mut it.hbm.written),
    ("smsp__inst_executed.sum", 1, |it| &mut it.warp_instructions),
    ("launch__grid_size", 1, |it| &mut it.blocks),
    ("launch__block_size", 1, |it| &mut it.threads),
    ("launch__registers_per_thread", 1, |it| &mut it.registers),
    ("launch__shared_mem_per_block_dynamic", 1, |it| &mut it.shared_bytes),
];

/// What the profiler should have seen of one call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The project's own, which come first.
    pub kernels: Vec<String>,
    pub launches: usize,
    pub logical: Option<Bytes>,
}

pub fn exercise(harness: &Harness) -> Result<impl Iterator<Item = Finding<Call>>> {
    let evictor = harness.device().allocate(4 * harness.device().properties().l2_bytes as usize)?;
    let twice = move |trial: &Trial| {
        trial.check(0, || {
            evictor.fill(0, evictor.bytes(), 1)?;
            trial.plan.run().and_then(|()| trial.plan.run())
        })?;
        let (launches, logical) = (expected::nodes(trial), expected::logical_traffic(trial));
        Ok(Call { kernels: trial.kernels(), launches, logical })
    };
    Ok(harness.each(harness.masked_winners(|_| harness.primary())?, twice, |_| Ok(())))
}

pub(super) fn gather(context: PartContext) -> Result<Counters> {
    let mut runner = context.runner("nsight-compute")?;
    // With application replay and no cache control, each kernel finds the caches as the previous
    // call left them.
    let tool = "ncu --csv --print-units base --clock-control none --cache-control none \
                --replay-mode application --metrics";
    let metrics = METRICS.map(|(name, ..)| name).join(",");
    let ended = runner.exercise(&tool.split(' ').chain([&*metrics]).collect_vec(), Task::Count);
    Ok(match ended.and_then(|()| attribute(runner.findings(), &runner.printed)) {
        Ok(findings) => runner.conclude_with(Ok(()), findings),
        Err(error) => runner.conclude_with(Err(error), Vec::new()),
    })
}

/// Assigns the launches in ncu's output to the calls that made them.
pub fn attribute(calls: Vec<Finding<Call>>, printed: &str) -> Result<Vec<Finding<Traffic>>> {
    let mut profiled = parse(printed)?.into_iter();
    let mut findings = Vec::new();
    for Finding { workload, verdict, data } in calls {
        let Call { kernels, launches, logical } =
            data.with_context(|| format!("{workload}: {verdict}"))?;
        let [cold, warm] = [(); 2].map(|()| profiled.by_ref().take(launches).collect_vec());
        for call in [&cold, &warm] {
            let seen = call.iter().map(|launch| launch.kernel.clone()).collect_vec();
            let matches = seen.len() == launches && seen.starts_with(&kernels);
            ensure!(matches, "{workload} launched {kernels:?}, but ncu profiled {seen:?}");
        }
        findings.push(Finding::new(workload, Ok(Traffic { logical, cold, warm }), judge));
    }
    ensure!(profiled.len() == 0, "ncu profiled {} launches of no workload", profiled.len());
    Ok(findings)
}

/// Fails if L1 saw fewer bytes than the logical traffic, all of which passes through it.
fn judge(traffic: &Traffic) -> Result<()> {
    let logical = traffic.logical.unwrap_or_default();
    for call in [&traffic.cold, &traffic.warm] {
        let asked = total_traffic(call, |launch| launch.l1);
        let covered = asked.read >= logical.read && asked.written >= logical.written;
        ensure!(covered, "L1 counted {asked:?}, which is less than the logical {logical:?}");
    }
    Ok(())
}

#[derive(Deserialize)]
struct Row {
    #[serde(rename = "ID")]
    launch: u64,
    #[serde(rename = "Kernel Name")]
    kernel: String,
    #[serde(rename = "Metric Name")]
    metric: String,
    #[serde(rename = "Metric Value")]
    value: String,
}

fn parse(printed: &str) -> Result<Vec<KernelCounters>> {
    let table = printed.lines().filter(|line| line.starts_with('"')).join("\n");
    let rows: Vec<Row> = (csv::Reader::from_reader(table.as_bytes()).deserialize())
        .try_collect()
        .context("cannot read ncu's table")?;
    ensure!(!rows.is_empty(), "ncu printed no counters");
    let launch = |rows: &[Row]| {
        let kernel = &rows[0].kernel;
        let mut counters = KernelCounters { kernel: kernel.clone(), ..Default::default() };
        for (metric, unit, field) in METRICS {
            let row = rows.iter().find(|row| row.metric == metric);
            let value = &row.with_context(|| format!("ncu gave no {metric} for {kernel}"))?.value;
            let count: u64 = (value.replace(',', "").parse())
                .with_context(|| format!("ncu gave {value:?} as {metric} for {kernel}"))?;
            *field(&mut counters) = count.saturating_mul(unit);
        }
        Ok(counters)
    };
    rows.chunk_by(|a, b| a.launch == b.launch).map(launch).collect()
}
