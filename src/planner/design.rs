//! The ways in which a row can be laid out on a device.

use super::{Form, Problem, Route};
use crate::DType;
use crate::device::{Properties, Ptx};
use gpu_kernels::WARP_LANES;
use gpu_kernels::fast::{Entry, KERNELS, MAX_BLOCK_WARPS, MAX_PARTS, Stored, mailbox};

const MAX_CLUSTER_BLOCKS: u32 = 16;

/// One way to run a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Design {
    /// Where the row is kept.
    pub form: Form,
    /// How its warps exchange their summaries.
    pub route: Route,
    /// How many blocks share a row.
    pub blocks_per_row: u32,
    /// Warps in a block.
    pub warps: u32,
    /// Whether to ask for so much shared memory that no multiprocessor can take more than its
    /// share of the grid. A programmatic launch otherwise fills whichever ones empty first.
    pub spread: bool,
    /// How much later than the first the last row starts. Rows that use mailboxes start in two
    /// halves, and others one after another.
    pub stagger_cycles: u32,
    /// See `gpu_kernels::fast::Args`.
    pub pace_cycles: u32,
    /// See `gpu_kernels::fast::Args`.
    pub settle_cycles: u32,
    /// See `gpu_kernels::fast::Args`.
    pub admits_early: bool,
    /// See `gpu_kernels::fast::Args`.
    pub evicts_output: bool,
    /// How far ahead each row prefetches, in eighths of the rows that fit on the card. At zero it
    /// fetches itself, while the previous kernel ends.
    pub prefetch_eighths: Option<u32>,
}

impl Design {
    /// A design with no spreading, no delays and no hints to the cache.
    pub fn new(form: Form, route: Route, blocks_per_row: u32, warps: u32) -> Self {
        Self {
            form,
            route,
            blocks_per_row,
            warps,
            spread: false,
            stagger_cycles: 0,
            pace_cycles: 0,
            settle_cycles: 0,
            admits_early: false,
            evicts_output: false,
            prefetch_eighths: None,
        }
    }

    /// Its form and route, such as `held8` and `mailbox`.
    pub fn names(&self) -> [String; 2] {
        let word = |debug: String| debug.to_lowercase().replace(['(', ')'], "");
        [format!("{:?}", self.form), format!("{:?}", self.route)].map(word)
    }

    pub(super) fn row_warps(&self) -> u32 {
        self.blocks_per_row * self.warps
    }

    /// Whether the kernels allow this design for the problem, if the device has room for it.
    pub(super) fn is_legal(&self, properties: &Properties, problem: &Problem) -> bool {
        let blocks = match self.route {
            Route::Block => 1..=1,
            // The streamed form is compiled for sm_80 alone.
            Route::Cluster if properties.capability < 90 || self.form == Form::Streamed => {
                return false;
            }
            Route::Cluster => 2..=MAX_CLUSTER_BLOCKS.min(MAX_PARTS / self.warps.max(1)),
            Route::Mailbox => 2..=mailbox::MAX_BLOCKS,
        };
        let narrow = matches!(self.form, Form::Narrow(_));
        (!narrow || self.route == Route::Block && problem.may_be_narrow())
            && (1..=MAX_BLOCK_WARPS).contains(&self.warps)
            && blocks.contains(&self.blocks_per_row)
            && self.row_warps() >= warps_needed(problem, self.form)
            && entry(properties, problem, self.form).is_some()
    }
}

pub(super) fn stored(dtype: DType) -> Stored {
    match dtype {
        DType::F32 => Stored::F32,
        DType::F16 => Stored::F16,
        DType::Bf16 => Stored::Bf16,
    }
}

/// The problem's kernel of that form, if the device can run it.
pub(super) fn entry(
    properties: &Properties,
    problem: &Problem,
    form: Form,
) -> Option<&'static Entry> {
    let wanted = (problem.kind, stored(problem.output), form);
    (KERNELS.iter().copied().flatten())
        .find(|entry| (entry.kind, entry.output, entry.form) == wanted)
        .filter(|entry| Ptx::select(entry.kernel.name, properties.capability).is_some())
}

/// The fewest warps that cover a row.
pub(super) fn warps_needed(problem: &Problem, form: Form) -> u32 {
    match form {
        Form::Held(steps) | Form::Narrow(steps) => {
            problem.vectors().div_ceil(steps * WARP_LANES).max(1)
        }
        Form::Streamed => 1,
    }
}

/// Every legal layout that wastes no whole block, and those that fill the multiprocessors evenly.
pub fn designs(properties: &Properties, problem: &Problem) -> Vec<Design> {
    let mut designs = Vec::new();
    let mut offer = |form, blocks: u32, warps| {
        for route in [Route::Block, Route::Cluster, Route::Mailbox] {
            let design = Design::new(form, route, blocks, warps);
            if design.is_legal(properties, problem) && !designs.contains(&design) {
                designs.push(design);
            }
        }
    };
    for form in [4, 8, 16].map(Form::Held) {
        let needed = warps_needed(problem, form);
        let even = (1..=6).map(|each| u64::from(each * properties.multiprocessors) / problem.rows);
        let tight = (1..=MAX_BLOCK_WARPS).map(|warps| needed.div_ceil(warps));
        for blocks in tight.chain(even.map(|blocks| blocks as u32)) {
            if (1..=needed).contains(&blocks) {
                offer(form, blocks, needed.div_ceil(blocks));
            }
        }
    }
    for form in [1, 2, 4].map(Form::Narrow) {
        offer(form, 1, warps_needed(problem, form));
    }
    for blocks in (0..=mailbox::MAX_BLOCKS.ilog2()).map(|power| 1 << power) {
        if blocks == 1 || blocks * 8 <= warps_needed(problem, Form::Held(4)) {
            offer(Form::Streamed, blocks, 8);
            offer(Form::Streamed, blocks, 16);
        }
    }
    designs
}
