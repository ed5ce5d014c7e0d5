//! Raw samples, and all else that a measuring process reports.

use super::candidate::Candidate;
use super::run::CardModel;
use super::store::Folder;
use super::validation::Wrong;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// The phase of measurement `number`, counted from 1.
pub fn measurement_phase(number: u32) -> String {
    format!("measurement-{number}")
}

/// How samples are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Method {
    pub rounds: u32,
    /// Before each sample.
    pub warm_ups: u32,
    /// In each sample.
    pub calls: u32,
}

/// The variants of one batch, timed in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timings<S = Sample> {
    pub batch: u32,
    pub method: Method,
    pub variants: Vec<Variant<S>>,
    pub rounds: Vec<Round>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant<S = Sample> {
    pub candidate: Candidate,
    /// The driver's count for the graph of one call.
    pub graph_nodes: usize,
    /// One for each round, so equal positions in two variants make a pair.
    pub samples: Vec<S>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    /// Positions in `variants`, in the order in which they ran.
    pub order: Vec<usize>,
    /// At the round's end. None where NVML is missing.
    pub clocks: Option<Clocks>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clocks {
    pub multiprocessor_mhz: u32,
    pub memory_mhz: u32,
    pub celsius: u32,
    /// The driver's reasons for holding the clocks down.
    pub throttling: Vec<String>,
}

/// Times for one call, each the mean over a sample's calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// Host clock, waiting after every launch of the one-call graph.
    pub host_completion_ns: u64,
    /// Host clock, until launches made back to back are all queued.
    pub enqueue_ns: u64,
    /// Host clock, until those launches have all ended.
    pub batched_completion_ns: u64,
    /// Between events around those launches.
    pub event_interval_ns: u64,
    /// Between events around one graph that holds all the calls.
    pub in_graph_ns: u64,
}

/// The frozen selection, timed by one process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub origin: Origin,
    /// Which grant of a machine it ran on, counted from 1.
    pub grant: u32,
    /// A hash of the host, its boot and the card, which tells grants apart.
    pub machine: String,
    pub card: CardModel,
    /// 91400 for 9.14.0.
    pub cudnn_version: Option<usize>,
    /// Starting the driver and making a context.
    pub context_ns: u64,
    pub cold: Vec<ColdBatch>,
    /// Each winner, and each megakernel under every mask.
    pub batches: Vec<Timings>,
    pub evictions: Vec<Eviction>,
    /// Winners that failed their check in this process, and were not timed.
    pub wrong: Vec<Wrong>,
    /// Why a library that the pilot timed was left out.
    pub unavailable: BTreeSet<String>,
}

/// The command that took a measurement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Sweep,
    Frozen,
}

/// What a batch costs once, by the host's clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColdBatch {
    pub batch: u32,
    pub allocate_ns: u64,
    pub upload_ns: u64,
    pub variants: Vec<ColdVariant>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColdVariant {
    pub candidate: Candidate,
    /// It includes loading whichever kernels or library the process has not used before.
    pub plan_ns: u64,
    /// Launched directly, and waited for.
    pub first_call_ns: u64,
    /// Capturing and instantiating both graphs.
    pub capture_ns: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    /// The size of the copy that evicts the cache.
    pub copied_bytes: u64,
    pub timings: Timings<Evicted>,
}

/// Event intervals around single calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evicted {
    /// After other calls of its own.
    pub warm_ns: u64,
    pub evicted_ns: u64,
}

impl Measurement {
    /// The number of `machine`'s grant: that of an earlier measurement on it, or else the next.
    pub fn grant_of(machine: &str, earlier: &[Self]) -> u32 {
        let next = || earlier.iter().map(|it| it.grant).max().unwrap_or(0) + 1;
        earlier.iter().find(|it| it.machine == machine).map_or_else(next, |it| it.grant)
    }

    pub fn batch(&self, batch: u32) -> Option<&Timings> {
        self.batches.iter().find(|timings| timings.batch == batch)
    }
}

impl Folder {
    /// The finished measurements, in order.
    pub fn measurements(&self) -> Result<Vec<Measurement>> {
        (1..).map_while(|number| self.find(&measurement_phase(number)).transpose()).collect()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Sweep => "sweep",
            Self::Frozen => "sweep --frozen",
        })
    }
}
