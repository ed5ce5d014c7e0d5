//! The library's own kernel. The planner chooses its W and T, so the sweep only reports them.

use super::plan::{Plan, Planned, Request, Tiling, Workspace};
use crate::study::buffers::{Buffers, Shape};
use crate::study::record::Settings;
use anyhow::Result;
use oracle::PROTOCOL_EPS;
use widerow::device::Device;
use widerow::engine::WARP_LANES;
use widerow::planner::{self, Problem, Schedule};
use widerow::{Call, DType, Kind, Op, Rows};

pub fn problem(shape: Shape) -> Problem {
    Problem::new(Kind::RmsSoftmax.compiled(), DType::F32, shape.rows.into(), shape.cols)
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

pub fn call(buffers: &Buffers) -> Call {
    let rows = |address| Rows::new(address, buffers.shape.cols.into(), DType::F32);
    let (x, y) = (buffers.x.global::<f32>().address(), buffers.y.global::<f32>().address());
    Op::RmsSoftmax { eps: PROTOCOL_EPS as f32 }.call(rows(x), rows(y))
}

/// The plan of one schedule, which was made for the request's shape.
pub fn with_schedule<'a>(request: &Request<'a>, schedule: &Schedule) -> Result<Plan<'a>> {
    let Request { device, buffers, .. } = *request;
    let workspace = planner::Workspace::new(device)?;
    // As with every family, a call does not overlap the one before it.
    let launch = schedule.launch(&call(buffers), workspace.mailboxes(), false)?;
    // SAFETY: the operands are the request's dense matrices, and the workspace is the plan's own.
    Ok(unsafe { Plan::new(request, vec![launch], Some(Box::new(workspace))) })
}

impl Workspace for planner::Workspace {
    fn check(&self) -> Result<()> {
        Ok(Self::check(self)?)
    }
}
