//! What a run stores: one JSON file for each finished phase. `docs/sweep.md` describes them.

mod archive;
mod closing;
mod data;
pub mod evidence;
mod inputs;
mod ledger;
mod measurement;
mod store;
mod study;
mod validation;
mod verify;

pub use closing::Closing;
pub use data::Data;
pub use inputs::{Input, Inputs, SavedInput};
pub use ledger::{Attempt, BUDGET, Ending, Ledger};
pub use measurement::*;
pub use store::{Folder, Named};
pub use study::{Phase, Study, now_utc};
pub use validation::*;
pub use verify::{VerifyOptions, verify};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

pub const RUN: &str = "run";
pub const LEDGER: &str = "ledger";
pub const CLOSING: &str = "closing";
pub const VALIDATION: &str = "validation";
pub const PILOT: &str = "pilot";
pub const SELECTION: &str = "selection";
/// The report's two files.
pub const PAGE: &str = "report.html";
pub const SUMMARY: &str = "summary.md";

/// What was asked, and of which device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub widerow_version: String,
    pub started_utc: String,
    pub settings: Settings,
    /// None on the emulator.
    pub card: Option<CardModel>,
    /// By kernel, for the PTX that the card loads. Empty on the emulator.
    pub ptx_sha256: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub width: u32,
    pub batches: Vec<u32>,
    pub families: Vec<String>,
    pub tiles: Vec<u32>,
    pub threads: Vec<u32>,
    pub seed: u64,
    pub programmatic: bool,
    pub quick: bool,
    /// None if the timed rows are random.
    pub data: Option<Data>,
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { width, batches, tiles, threads, seed, programmatic, .. } = self;
        let launch = if *programmatic { "on" } else { "off" };
        write!(
            formatter,
            "N = {width}, batches {batches:?}, W {tiles:?}, T {threads:?}, seed {seed}, \
             programmatic launch {launch}"
        )?;
        self.data.iter().try_for_each(|data| write!(formatter, ", {}", data.flags()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardModel {
    pub name: String,
    pub capability: u32,
    pub multiprocessors: u32,
    pub shared_bytes_per_block: u32,
    pub l2_bytes: u64,
    /// The CUDA version that the driver supports: 13000 for 13.0.
    pub driver_cuda_version: u32,
    /// None where NVML is missing.
    pub driver_release: Option<String>,
}

impl CardModel {
    /// Fails unless `other` is the same model. Its driver may differ.
    pub fn require_same(&self, other: &Self) -> Result<()> {
        let hardware =
            |card: &Self| Self { driver_cuda_version: 0, driver_release: None, ..card.clone() };
        ensure!(hardware(self) == hardware(other), "the cards differ: {self}, and then {other}");
        Ok(())
    }
}

impl fmt::Display for CardModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, multiprocessors, driver_cuda_version: cuda, .. } = self;
        write!(formatter, "{name} ({multiprocessors} multiprocessors, driver ")?;
        if let Some(release) = &self.driver_release {
            write!(formatter, "{release} ")?;
        }
        write!(formatter, "for CUDA {}.{})", cuda / 1000, cuda % 1000 / 10)
    }
}

/// A family at one W, T and mask.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Candidate {
    pub family: String,
    pub tile: u32,
    pub threads: u32,
    pub mask: u32,
}

impl fmt::Display for Candidate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} W={} T={}", self.family, self.tile, self.threads)?;
        if self.mask != 0 {
            write!(formatter, " mask={}", self.mask)?;
        }
        Ok(())
    }
}

/// The pilot's choices for one batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub batch: u32,
    /// The best candidate of each family.
    pub winners: Vec<Candidate>,
    pub comparator: Option<Candidate>,
    pub mega_best: Option<Candidate>,
    pub floor: Option<Candidate>,
}
