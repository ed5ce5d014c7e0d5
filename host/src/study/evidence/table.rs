//! The lines that follow each part's verdicts on standard output.

use crate::study::record::evidence::*;

fn lines<T>(checked: &Checked<T>, describe: impl Fn(&T) -> String) -> Vec<String> {
    let line = |Finding { workload, verdict, data }: &Finding<T>| match (verdict, data) {
        (Verdict::Passed, Some(data)) => format!("{workload}: {}", describe(data)),
        _ => format!("{workload}: {verdict}"),
    };
    checked.findings.iter().map(line).collect()
}

pub fn traces(traces: &Traces) -> Vec<String> {
    lines(traces, |Trace { order, phases, tiles, rows_ahead, .. }| {
        let (tiles, scope) = (tiles.len(), format!("{order:?}").to_lowercase());
        format!("{tiles} tiles ran {phases} in order in each {scope}; {rows_ahead} rows ran ahead")
    })
}

pub fn nodes(nodes: &Nodes) -> Vec<String> {
    let by =
        |checked, counter| lines(checked, |it: &NodeCount| format!("{} by {counter}", it.counted));
    [by(&nodes.driver, "the driver"), by(&nodes.nsight_systems, "Nsight Systems")].concat()
}

pub fn counters(counters: &Counters) -> Vec<String> {
    let mib = |Bytes { read, written }| {
        let [read, written] = [read, written].map(|bytes| bytes as f64 / f64::from(1 << 20));
        format!("{read:.1}/{written:.1}")
    };
    lines(counters, |Traffic { logical, cold, warm }| {
        format!(
            "MiB read/written: logical {}, L1 {}, L2 {}, HBM {} (cold {}); {} warp instructions",
            logical.map_or("unknown".to_owned(), mib),
            mib(total_traffic(warm, |launch| launch.l1)),
            mib(total_traffic(warm, |launch| launch.l2)),
            mib(total_traffic(warm, |launch| launch.hbm)),
            mib(total_traffic(cold, |launch| launch.hbm)),
            warm.iter().map(|launch| launch.warp_instructions).sum::<u64>()
        )
    })
}

pub fn sanitizers(sanitizers: &Sanitizers) -> Vec<String> {
    let line = |Sanitizer { run: Checked { check, findings }, .. }: &Sanitizer| {
        let right = findings.iter().filter(|finding| finding.verdict == Verdict::Passed).count();
        format!("{}: {right} of the {} workloads that ran were right", check.name, findings.len())
    };
    sanitizers.iter().map(line).collect()
}

pub fn barriers(barriers: &Barriers) -> Vec<String> {
    let replays = lines(&barriers.replays, |Replays { replays, competing_launches, .. }| {
        format!("{replays} replays with no wrong row, beside {competing_launches} copies")
    });
    let timeouts = lines(&barriers.timeouts, |BarrierTimeout { elapsed_ms, .. }| {
        format!("a missing block was reported after {elapsed_ms} ms")
    });
    [replays, timeouts].concat()
}
