//! A design, fitted to a device and ready to launch.

use super::design::{self, stored};
use super::{Design, Form, MAX_COLS, MAX_ROWS, Operands, Problem, Route, Workspace};
use crate::device::{Device, Geometry, Launch};
use crate::{Error, Result};
use gpu_kernels::barrier::Watchdog;
use gpu_kernels::fast::{Args, Prefetch, SHARED_BYTES, mailbox};
use gpu_kernels::memory::Global;
use gpu_kernels::{Kernel, WARP_LANES};

/// Shared memory that the driver keeps for each block.
const RESERVED_SHARED_BYTES: u32 = 1024;
/// Vectors in a cache line.
const LINE_VECTORS: u32 = 8;

/// One launch, but for its operands.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    problem: Problem,
    design: Design,
    kernel: Kernel<Args>,
    geometry: Geometry,
    /// Rows that fit on the card.
    resident_groups: u32,
    /// Takes this schedule's place for operands that [`Form::Narrow`] does not serve.
    general: Option<(Design, Kernel<Args>, Geometry)>,
}

impl Problem {
    pub(super) fn check(&self) -> Result<()> {
        let Self { input, output, rows, cols, .. } = *self;
        let complaint = if !(1..=MAX_ROWS.into()).contains(&rows) {
            format!("a launch takes 1 to {MAX_ROWS} rows, not {rows}")
        } else if !(1..=MAX_COLS).contains(&cols) {
            format!("a row has 1 to {MAX_COLS} columns, not {cols}")
        } else {
            return input.check_output(output);
        };
        Err(Error::InvalidArgument(complaint))
    }
}

impl Schedule {
    /// `None` if the design is illegal or the device has no room for it. It loads the kernel, so
    /// that a launch allocates nothing.
    pub fn new(device: &dyn Device, problem: Problem, design: Design) -> Result<Option<Self>> {
        problem.check()?;
        let properties = device.properties();
        let entry = design::entry(properties, &problem, design.form);
        let Some(entry) = entry.filter(|_| design.is_legal(properties, &problem)) else {
            return Ok(None);
        };
        let Design { form, route, blocks_per_row, .. } = design;
        let mut geometry = Geometry::new(0, design.warps * WARP_LANES);
        geometry.shared_bytes = SHARED_BYTES;
        geometry.cooperative = route == Route::Mailbox;
        if route == Route::Cluster {
            geometry.cluster_blocks = blocks_per_row;
        }

        let resources = device.resources(entry.kernel.name, geometry)?;
        let resident_groups = resources.resident_blocks / blocks_per_row;
        let rows = problem.rows as u32;
        let mut groups = rows;
        if route == Route::Mailbox {
            let most = resident_groups.min(mailbox::max_groups(blocks_per_row)).max(1);
            if rows > most && !form.takes_further_rows() {
                return Ok(None);
            }
            groups = rows.div_ceil(rows.div_ceil(most));
        }
        geometry.blocks = groups.saturating_mul(blocks_per_row);
        if resident_groups == 0 || geometry.blocks > MAX_ROWS {
            return Ok(None);
        }

        if design.spread {
            let usable = resources.resident_blocks / resources.blocks_per_multiprocessor;
            let share = geometry.blocks.div_ceil(usable.max(1));
            let total_bytes = properties.shared_bytes_per_block + RESERVED_SHARED_BYTES;
            let mut spread = geometry;
            spread.shared_bytes = total_bytes / (share + 1) + RESERVED_SHARED_BYTES;
            if share < resources.blocks_per_multiprocessor
                && device.resources(entry.kernel.name, spread)?.resident_blocks >= geometry.blocks
            {
                geometry = spread;
            }
        }
        let mut general = None;
        if let Form::Narrow(_) = form {
            let form = Form::Held(if properties.capability < 90 { 8 } else { 4 });
            let design = Design { form, warps: design::warps_needed(&problem, form), ..design };
            let Some(other) = Self::new(device, problem, design)? else { return Ok(None) };
            general = Some((design, other.kernel, other.geometry));
        }
        Ok(Some(Self { problem, design, kernel: entry.kernel, geometry, resident_groups, general }))
    }

    /// The design that it follows.
    pub fn design(&self) -> Design {
        self.design
    }

    /// Whether [`Self::launch`] uses its workspace.
    pub fn needs_workspace(&self) -> bool {
        self.design.route == Route::Mailbox
    }

    /// The launch for those operands.
    pub fn launch(&self, operands: &Operands, workspace: Workspace, programmatic: bool) -> Launch {
        let (kernel, mut geometry, args) = self.parts(operands, workspace);
        geometry.programmatic = programmatic && self.design.form != Form::Streamed;
        Launch::new(kernel, geometry, args)
    }

    /// The kernel, geometry and arguments of [`Self::launch`], for tests that break them on purpose.
    pub fn parts(
        &self,
        operands: &Operands,
        workspace: Workspace,
    ) -> (Kernel<Args>, Geometry, Args) {
        let schedule = match self.general {
            Some((design, kernel, geometry)) if !self.are_narrow(operands) => {
                Self { design, kernel, geometry, ..*self }
            }
            _ => *self,
        };
        (schedule.kernel, schedule.geometry, schedule.args(operands, workspace))
    }

    fn are_narrow(&self, operands: &Operands) -> bool {
        let Operands { x, y, x_stride, y_stride, side, side_dtype, .. } = *operands;
        let strides = (x_stride | y_stride).wrapping_mul(side_dtype.bytes() as u64);
        side != 0
            && side_dtype == self.problem.output
            && (x | y | side | strides).is_multiple_of(16)
    }

    fn args(&self, operands: &Operands, workspace: Workspace) -> Args {
        let (problem, design) = (&self.problem, &self.design);
        let mailboxes = Global::<u64>::new(workspace.address);
        let groups = self.geometry.blocks / design.blocks_per_row;
        let in_halves = design.route == Route::Mailbox;
        Args {
            x: operands.x,
            y: operands.y,
            x_stride: operands.x_stride,
            y_stride: operands.y_stride,
            side: operands.side,
            mailboxes,
            watchdog: Watchdog {
                poisoned: Global::new(mailboxes.skip(mailbox::WORDS).address()),
                status: Global::new(workspace.status),
                patience_ns: Watchdog::PATIENCE_NS,
            },
            rows: problem.rows as u32,
            cols: problem.cols,
            scalar: operands.scalar,
            input: stored(problem.input),
            weight: stored(operands.side_dtype),
            route: design.route,
            blocks_per_row: design.blocks_per_row,
            box_slots: mailbox::box_slots(design.blocks_per_row),
            groups,
            warp_vectors: problem
                .vectors()
                .div_ceil(design.row_warps())
                .next_multiple_of(LINE_VECTORS),
            alignment_mask: match design.row_warps() {
                _ if problem.batch_invariant => 0,
                ..3 => 15,
                _ => 127,
            },
            stagger_cycles: if in_halves { design.stagger_cycles } else { 0 },
            ramp_cycles: if in_halves { 0 } else { design.stagger_cycles / groups },
            pace_cycles: design.pace_cycles,
            settle_cycles: design.settle_cycles,
            admits_early: design.admits_early.into(),
            evicts_output: design.evicts_output.into(),
            prefetch: self.prefetch(operands.x_stride),
        }
    }

    fn prefetch(&self, x_stride: u64) -> Prefetch {
        let Problem { rows, input, .. } = self.problem;
        match self.design.prefetch_eighths.map(|part| (part * self.resident_groups).div_ceil(8)) {
            Some(ahead) if u64::from(ahead) < rows => Prefetch {
                offset_bytes: u64::from(ahead) * x_stride * input.bytes() as u64,
                rows: rows as u32 - ahead,
            },
            _ => Prefetch::default(),
        }
    }
}
