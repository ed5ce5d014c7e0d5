//! Plans whose phases are separated by kernel boundaries.

use super::plan::{Plan, Planned, Request};
use crate::study::record::LaunchMode;
use anyhow::Result;
use gpu_kernels::protocol::{Args, SCRATCH_BYTES, local3, nine};
use widerow::device::{Geometry, Launch};
use widerow::engine::{Kernel, WARP_LANES};

/// What each block of a launch works on.
#[derive(Clone, Copy)]
enum Unit {
    Tile,
    Row,
}

pub fn nine<'a>(request: &Request<'a>) -> Result<Planned<'a>> {
    let steps = [
        (nine::SQUARE, Unit::Tile),
        (nine::TILE_ENERGY, Unit::Tile),
        (nine::TILE_MAXIMUM, Unit::Tile),
        (nine::ROW_SCALE, Unit::Row),
        (nine::ROW_MAXIMUM, Unit::Row),
        (nine::EXPONENTIALS, Unit::Tile),
        (nine::TILE_MASS, Unit::Tile),
        (nine::ROW_MASS, Unit::Row),
        (nine::NORMALISE, Unit::Tile),
    ];
    sequence(request, steps)
}

pub fn local<'a>(request: &Request<'a>, kernels: &[Kernel<Args>]) -> Result<Planned<'a>> {
    sequence(request, kernels.iter().map(|&kernel| (kernel, Unit::Tile)))
}

/// One of the two kernels of `local3`'s last phase. A programmatic launch is no faster with the short one.
pub fn phase_c(request: &Request, general: Kernel<Args>, short: Kernel<Args>) -> Kernel<Args> {
    let is_short = request.tile <= local3::SHORT_COLS_PER_THREAD * request.threads;
    if is_short && request.mode == LaunchMode::Plain { short } else { general }
}

fn sequence<'a>(
    request: &Request<'a>,
    steps: impl IntoIterator<Item = (Kernel<Args>, Unit)>,
) -> Result<Planned<'a>> {
    let args = request.buffers.arguments(request.tile);
    let rows = request.buffers.shape.rows;
    let mut launches = Vec::new();
    for (kernel, unit) in steps {
        let mut geometry = match unit {
            Unit::Tile => Geometry::new(rows * args.tiles_per_row, request.threads),
            Unit::Row => Geometry::new(rows, WARP_LANES),
        };
        geometry.shared_bytes = SCRATCH_BYTES;
        geometry.programmatic = request.mode == LaunchMode::Programmatic && !launches.is_empty();
        if let Some(reason) = rejection_reason(request, kernel, geometry)? {
            return Ok(Planned::Rejected(reason));
        }
        launches.push(Launch::new(kernel, geometry, args));
    }
    // SAFETY: the grids and scratch are as `Args` documents, and the summaries have room.
    Ok(Planned::Ready(unsafe { Plan::new(request, launches, None) }))
}

/// Why a protocol kernel cannot run the request at all, if it cannot.
pub fn rejection_reason(
    request: &Request,
    kernel: Kernel<Args>,
    geometry: Geometry,
) -> Result<Option<String>> {
    let tiles = request.buffers.shape.cols.div_ceil(request.tile);
    let capacity = request.buffers.tile_capacity;
    Ok(if tiles > capacity {
        Some(format!("a row has {tiles} tiles, and the limit is {capacity}"))
    } else if request.device.resources(kernel.name, geometry)?.blocks_per_multiprocessor == 0 {
        let (threads, name) = (geometry.threads, kernel.name);
        Some(format!("a multiprocessor cannot hold {threads} threads of {name}"))
    } else {
        None
    })
}
