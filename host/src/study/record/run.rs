//! The contents of `run.json`: the settings of a sweep, and the card that it ran on.

use super::candidate::LaunchMode;
use super::data::Data;
use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use widerow::device::Gpu;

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
    /// Those in which the families with dependent launches are studied, plain first.
    pub modes: Vec<LaunchMode>,
    pub quick: bool,
    /// None if the timed rows are random.
    pub data: Option<Data>,
}

impl fmt::Display for Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { width, batches, tiles, threads, seed, modes, .. } = self;
        let modes = modes.iter().join(" and ");
        write!(
            formatter,
            "N = {width}, batches {batches:?}, W {tiles:?}, T {threads:?}, seed {seed}, \
             {modes} launches"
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
    /// Whether a graph can hold a programmatic dependent launch, which takes sm_90 and CUDA 12.3.
    /// Elsewhere the library makes it a plain one.
    pub fn has_programmatic_launch(&self) -> bool {
        self.capability >= 90 && self.driver_cuda_version >= Gpu::CAPTURES_PROGRAMMATIC
    }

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
