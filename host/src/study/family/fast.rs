//! The library's own kernel. The planner chooses its W and T, so the sweep only reports them.

use super::plan::{Plan, Planned, Request, Tiling, Workspace};
use crate::measure::mailboxes::Mailboxes;
use crate::study::buffers::{Buffers, Shape};
use crate::study::record::Settings;
use anyhow::Result;
use gpu_kernels::WARP_LANES;
use oracle::PROTOCOL_EPS;
use widerow::DType;
use widerow::device::Device;
use widerow::planner::{self, Kind, Operands, Problem, Schedule};

pub fn problem(shape: Shape) -> Problem {
    let (kind, input, output) = (Kind::RmsSoftmax, DType::F32, DType::F32);
    Problem {
        kind,
        input,
        output,
        rows: shape.rows.into(),
        cols: shape.cols,
        batch_invariant: false,
    }
}

pub fn tilings(device: &dyn Device, shape: Shape, _: &Settings) -> Result<Vec<Tiling>> {
    let design = planner::choose(device, problem(shape))?.design();
    let tile = shape.cols.div_ceil(design.blocks_per_row);
    Ok(vec![Tiling { tile, threads: design.warps * WARP_LANES }])
}

pub fn plan<'a>(request: &Request<'a>) -> Result<Planned<'a>> {
    let schedule = planner::choose(request.device, problem(request.buffers.shape))?;
    Ok(Planned::Ready(with_schedule(request, &schedule)?))
}

pub fn operands(buffers: &Buffers) -> Operands {
    let cols = buffers.shape.cols.into();
    Operands {
        x: buffers.x.global::<f32>().address(),
        y: buffers.y.global::<f32>().address(),
        x_stride: cols,
        y_stride: cols,
        scalar: PROTOCOL_EPS as f32,
        side: 0,
        side_dtype: DType::F32,
    }
}

/// The plan of one schedule, which was made for the request's shape.
pub fn with_schedule<'a>(request: &Request<'a>, schedule: &Schedule) -> Result<Plan<'a>> {
    let Request { device, buffers, .. } = *request;
    let mailboxes = Mailboxes::new(device)?;
    // As with every family, a call does not overlap the one before it.
    let launch = schedule.launch(&operands(buffers), mailboxes.workspace(), false);
    // SAFETY: the operands are the request's dense matrices, and the workspace is the plan's own.
    Ok(unsafe { Plan::new(request, vec![launch], Some(Box::new(mailboxes))) })
}

impl Workspace for Mailboxes {
    fn check(&self) -> Result<()> {
        Mailboxes::check(self)
    }
}
