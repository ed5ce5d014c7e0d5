//! What `widerow evidence` stores. `docs/evidence.md` describes it.

use super::candidate::Candidate;
use super::store::Folder;
use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fmt;

/// The latest attempt at each part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    pub traces: Option<Traces>,
    pub sanitizers: Option<Sanitizers>,
    pub counters: Option<Counters>,
    pub nodes: Option<Nodes>,
    pub barriers: Option<Barriers>,
    /// The checks of earlier attempts that did not pass.
    pub superseded: Vec<Check>,
}

impl Evidence {
    pub fn read(folder: &Folder) -> Result<Self> {
        fn latest<P: Part>(folder: &Folder, superseded: &mut Vec<Check>) -> Result<Option<P>> {
            let mut attempts = P::attempts(folder)?;
            let latest = attempts.pop();
            let earlier = attempts.iter().flat_map(P::checks);
            superseded.extend(earlier.filter(|check| check.verdict != Verdict::Passed).cloned());
            Ok(latest)
        }
        let mut superseded = Vec::new();
        Ok(Self {
            traces: latest(folder, &mut superseded)?,
            sanitizers: latest(folder, &mut superseded)?,
            counters: latest(folder, &mut superseded)?,
            nodes: latest(folder, &mut superseded)?,
            barriers: latest(folder, &mut superseded)?,
            superseded,
        })
    }

    /// Every check of the latest attempts.
    pub fn checks(&self) -> Vec<&Check> {
        fn of(part: &Option<impl Part>) -> Vec<&Check> {
            part.iter().flat_map(Part::checks).collect()
        }
        let Self { traces, sanitizers, counters, nodes, barriers, .. } = self;
        [of(traces), of(sanitizers), of(counters), of(nodes), of(barriers)].concat()
    }
}

/// One part of the evidence. Each attempt at it is a phase.
pub trait Part: Serialize + DeserializeOwned {
    const NAME: &str;

    fn checks(&self) -> Vec<&Check>;

    /// Whether this attempt ran at least as many replays as are now requested.
    fn covers(&self, _replays: u32) -> bool {
        true
    }

    /// The phase of attempt `number`, counted from 1.
    fn phase(number: usize) -> String {
        format!("evidence-{}-{number}", Self::NAME)
    }

    /// Those that ran to their end, whatever their verdicts.
    fn attempts(folder: &Folder) -> Result<Vec<Self>> {
        (1..).map_while(|number| folder.find(&Self::phase(number)).transpose()).collect()
    }
}

macro_rules! parts {
    ($($part:ty, $name:literal, |$this:ident| $checks:expr;)*) => {$(
        impl Part for $part {
            const NAME: &str = $name;

            fn checks(&self) -> Vec<&Check> {
                let $this = self;
                $checks
            }
        }
    )*};
}

parts! {
    Traces, "traces", |it| vec![&it.check];
    Sanitizers, "sanitizers", |it| it.iter().flat_map(|it| [&it.run.check, &it.canary]).collect();
    Counters, "counters", |it| vec![&it.check];
    Nodes, "nodes", |it| vec![&it.driver.check, &it.nsight_systems.check];
}

impl Part for Barriers {
    const NAME: &str = "barriers";

    fn checks(&self) -> Vec<&Check> {
        vec![&self.replays.check, &self.timeouts.check]
    }

    fn covers(&self, replays: u32) -> bool {
        self.replays.findings.iter().flat_map(|it| &it.data).all(|it| it.replays >= replays)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed {
        reason: String,
    },
    /// The tool is not installed.
    Missing {
        reason: String,
    },
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => write!(formatter, "passed"),
            Self::Failed { reason } => write!(formatter, "FAILED: {reason}"),
            Self::Missing { reason } => write!(formatter, "MISSING: {reason}"),
        }
    }
}

/// One process, or a few in a row, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// Such as `racecheck`. It is unique within a run.
    pub name: String,
    /// The version line that the outside tool printed.
    pub version: Option<String>,
    pub commands: Vec<String>,
    /// The file in the record with all that they printed.
    pub output: String,
    pub elapsed_ms: u64,
    /// It passes only if the process ended well and so did every workload in it.
    pub verdict: Verdict,
}

/// A candidate at one shape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub candidate: Candidate,
    /// For the fast kernel, a layout in place of the planner's choice, such as `held8 mailbox`.
    pub layout: Option<String>,
    pub rows: u32,
    pub cols: u32,
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.candidate)?;
        if let Some(layout) = &self.layout {
            write!(formatter, " ({layout})")?;
        }
        write!(formatter, " at {} x {}", self.rows, self.cols)
    }
}

/// What was found of one workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding<T> {
    pub workload: Workload,
    pub verdict: Verdict,
    /// None if it failed before there was anything to record.
    pub data: Option<T>,
}

/// A check, and its findings as far as it got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked<T> {
    pub check: Check,
    pub findings: Vec<Finding<T>>,
}

pub type Traces = Checked<Trace>;

/// The tiles that must all end a phase before any of them starts the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Those of one grid: the whole batch, or a megakernel's slab.
    Grid,
    Row,
}

/// One instrumented call. Its times show order, and are no measure of speed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub order: Order,
    /// "ABC", or "AC".
    pub phases: String,
    pub tiles_per_row: u32,
    /// The tile that was made to end each phase late, as a position in `tiles`.
    pub late_tile: u32,
    /// Rows that started a phase while another row of their grid was still in the one before.
    pub rows_ahead: u32,
    /// Row after row.
    pub tiles: Vec<TileTrace>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TileTrace {
    pub slab: u32,
    /// One for each of the trace's phases.
    pub spans: Vec<Span>,
}

/// A start and an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// Places in the order of all stamps, from 1. Zero was never stamped.
    pub tickets: [u32; 2],
    /// The device's clock, from the earliest stamp.
    pub ns: [u64; 2],
}

/// memcheck, racecheck and synccheck.
pub type Sanitizers = Vec<Sanitizer>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sanitizer {
    /// Each finding is the oracle's verdict under the tool, with the kernels launched.
    pub run: Checked<Vec<String>>,
    /// The tool's count of errors or hazards, if it gave one.
    pub errors: Option<u64>,
    /// Passes if the tool reports a mistake that was planted for it.
    pub canary: Check,
}

pub type Counters = Checked<Traffic>;

/// One call, counted twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// Whole matrices that the source reads and writes, in bytes. It is calculated, not
    /// measured, and unknown for another library's kernels.
    pub logical: Option<Bytes>,
    /// Each launch of a call made after L2 was evicted.
    pub cold: Vec<KernelCounters>,
    /// Each launch of the call after that.
    pub warm: Vec<KernelCounters>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bytes {
    pub read: u64,
    pub written: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelCounters {
    pub kernel: String,
    /// Bytes that global loads and stores requested from L1, in whole sectors.
    pub l1: Bytes,
    /// Bytes that the multiprocessors requested from L2.
    pub l2: Bytes,
    pub hbm: Bytes,
    pub warp_instructions: u64,
    pub blocks: u64,
    pub threads: u64,
    pub registers: u64,
    pub shared_bytes: u64,
}

/// One level's traffic, over a call's launches.
pub fn total_traffic(call: &[KernelCounters], level: fn(&KernelCounters) -> Bytes) -> Bytes {
    let sum = |side: fn(Bytes) -> u64| call.iter().map(level).map(side).sum();
    Bytes { read: sum(|bytes| bytes.read), written: sum(|bytes| bytes.written) }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nodes {
    /// By `cuGraphGetNodes`.
    pub driver: Checked<NodeCount>,
    /// By the kernels that Nsight Systems saw in one launch of the graph.
    pub nsight_systems: Checked<NodeCount>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeCount {
    pub expected: usize,
    pub counted: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Barriers {
    pub replays: Checked<Replays>,
    #[serde(rename = "desertions")]
    pub timeouts: Checked<BarrierTimeout>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replays {
    /// As the device counted them, checking each.
    pub replays: u32,
    /// Different inputs, used in turn.
    pub inputs: u32,
    /// Rows that were wrong in any replay.
    pub wrong_rows: u32,
    pub first_wrong_replay: Option<u32>,
    /// Copies that the competing stream finished meanwhile.
    pub competing_launches: u64,
    pub elapsed_ms: u64,
}

/// A launch in which one block never arrived. It is recorded if that was reported, later calls
/// gave nothing but NaN, and a call was right again once the workspace had been zeroed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BarrierTimeout {
    /// The watchdog's timeout.
    #[serde(rename = "patience_ms")]
    pub timeout_ms: u64,
    /// How long the failing launch took.
    pub elapsed_ms: u64,
    /// Calls made between the failure and the zeroing.
    pub later_calls: u32,
}
