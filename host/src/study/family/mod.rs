//! The families of kernels that a sweep compares. A new family is one row of [`FAMILIES`].

mod captured;
mod copy;
pub mod fast;
mod library;
mod megakernel;
mod plan;
mod tiled;

pub use captured::Captured;
pub use plan::{Plan, Planned, Request, Tiling, Workspace};

use crate::study::buffers::{Buffers, Shape};
use crate::study::record::{Candidate, LaunchMode, Settings};
use anyhow::{Context, Result};
use gpu_kernels::protocol::retained::{self, RELOAD_X, ROUND_TRIP_E};
use gpu_kernels::protocol::{local1, local2, local3};
use itertools::Itertools;
use oracle::Quantity::{self, *};
use widerow::device::Device;

/// A family's part in the comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The protocol's nine kernels.
    Baseline,
    /// Competes to be the comparator.
    Local,
    /// Competes to be `mega_best`.
    Megakernel,
    /// A control that ends in another library's kernel, where that is installed.
    Library,
    /// Reported beside the protocol's families, and no part of the hypothesis.
    Newer,
    /// Copies its input, and runs in every sweep.
    Floor,
}

#[derive(Clone, Copy)]
pub struct Family {
    pub name: &'static str,
    pub role: Role,
    /// Whether programmatic dependent launch changes its plans. Such a family is studied in each
    /// launch mode, and any other once. A megakernel's slabs are cooperative, and never overlap.
    pub dependent_launches: bool,
    /// The candidates to try at a shape.
    pub tilings: fn(&dyn Device, Shape, &Settings) -> Result<Vec<Tiling>>,
    /// Every mask to validate. The pilot times mask 0.
    pub masks: &'static [u32],
    /// What it writes beside the output, under a mask.
    pub intermediates: fn(u32) -> &'static [Quantity],
    pub plan: for<'a> fn(&Request<'a>) -> Result<Planned<'a>>,
}

const SUMMARIES: &[Quantity] = &[TileEnergy, TileMaximum, TileMass, RowScale, RowMaximum, RowMass];
const SUMMARIES_AND_E: &[Quantity] =
    &[TileEnergy, TileMaximum, TileMass, RowScale, RowMaximum, RowMass, Exponential];
const MEGAKERNEL_MASKS: &[u32] = &[0, RELOAD_X, ROUND_TRIP_E, RELOAD_X | ROUND_TRIP_E];

pub static FAMILIES: &[Family] = &[
    Family {
        name: "nine",
        role: Role::Baseline,
        dependent_launches: true,
        tilings: every_tiling,
        masks: &[0],
        intermediates: |_| SUMMARIES_AND_E,
        plan: tiled::nine,
    },
    Family {
        name: "local3-materialise",
        role: Role::Local,
        dependent_launches: true,
        tilings: every_tiling,
        masks: &[0],
        intermediates: |_| SUMMARIES_AND_E,
        plan: |request| {
            let last = tiled::phase_c(request, local3::NORMALISE, local3::NORMALISE_SHORT);
            tiled::local(request, &[local3::STATISTICS, local3::MATERIALISE, last])
        },
    },
    Family {
        name: "local3-recompute",
        role: Role::Local,
        dependent_launches: true,
        tilings: every_tiling,
        masks: &[0],
        intermediates: |_| SUMMARIES,
        plan: |request| {
            let last = tiled::phase_c(request, local3::RECOMPUTE, local3::RECOMPUTE_SHORT);
            tiled::local(request, &[local3::STATISTICS, local3::MASS, last])
        },
    },
    Family {
        name: "local2",
        role: Role::Local,
        dependent_launches: true,
        tilings: every_tiling,
        masks: &[0],
        intermediates: |_| &[TileMass, RowScale, RowMaximum, RowMass],
        plan: |request| tiled::local(request, &[local2::SCAN, local3::RECOMPUTE]),
    },
    Family {
        name: "local1",
        role: Role::Local,
        dependent_launches: false,
        tilings: every_tiling,
        masks: &[0],
        intermediates: |_| &[RowScale, RowMaximum, RowMass],
        plan: |request| tiled::local(request, &[local1::LOCAL1]),
    },
    Family {
        name: "retained",
        role: Role::Megakernel,
        dependent_launches: false,
        tilings: every_tiling,
        masks: MEGAKERNEL_MASKS,
        intermediates: megakernel_intermediates,
        plan: |request| megakernel::plan(request, retained::RETAINED),
    },
    Family {
        name: "row_retained",
        role: Role::Megakernel,
        dependent_launches: false,
        tilings: every_tiling,
        masks: MEGAKERNEL_MASKS,
        intermediates: megakernel_intermediates,
        plan: |request| megakernel::plan(request, retained::ROW_RETAINED),
    },
    Family {
        name: "cudnn",
        role: Role::Library,
        dependent_launches: true,
        tilings: every_tiling,
        masks: &[0],
        intermediates: |_| &[TileEnergy, TileMaximum, RowScale, RowMaximum],
        plan: library::plan,
    },
    Family {
        name: "fast",
        role: Role::Newer,
        dependent_launches: false,
        tilings: fast::tilings,
        masks: &[0],
        intermediates: |_| &[],
        plan: fast::plan,
    },
    Family {
        name: "copy",
        role: Role::Floor,
        dependent_launches: false,
        tilings: copy::tilings,
        masks: &[0],
        intermediates: |_| &[],
        plan: copy::plan,
    },
];

fn every_tiling(_: &dyn Device, _: Shape, settings: &Settings) -> Result<Vec<Tiling>> {
    let at_width = |&tile| settings.threads.iter().map(move |&threads| Tiling { tile, threads });
    Ok(settings.tiles.iter().flat_map(at_width).collect())
}

fn megakernel_intermediates(mask: u32) -> &'static [Quantity] {
    if mask & ROUND_TRIP_E == 0 { SUMMARIES } else { SUMMARIES_AND_E }
}

impl Family {
    /// The family that a record names.
    pub fn find<'a>(families: &'a [Self], name: &str) -> Result<&'a Self> {
        let found = families.iter().find(|family| family.name == name);
        found.with_context(|| format!("this build has no family called {name:?}"))
    }

    /// Whether a user's word means this family. `-` and `_` are alike, and `local3` is both forms.
    pub fn answers_to(&self, word: &str) -> bool {
        let stem = self.name.split_once('-').map_or(self.name, |(stem, _)| stem);
        [self.name, stem].iter().any(|name| name.replace('_', "-") == word.replace('_', "-"))
    }

    /// The mode of its candidates in a comparison under `mode`.
    pub fn mode_in(&self, mode: LaunchMode) -> LaunchMode {
        if self.dependent_launches { mode } else { LaunchMode::Plain }
    }

    /// The modes of its candidates in a sweep of `modes`.
    pub fn modes(&self, modes: &[LaunchMode]) -> impl Iterator<Item = LaunchMode> {
        modes.iter().map(|&mode| self.mode_in(mode)).dedup()
    }

    /// Plans one of this family's candidates.
    pub fn plan<'a>(
        &self,
        device: &'a dyn Device,
        buffers: &'a Buffers,
        candidate: &Candidate,
    ) -> Result<Planned<'a>> {
        (self.plan)(&Request::new(device, buffers, candidate))
    }
}
