//! The launches of a norm's backward pass.

use super::Checked;
use crate::Result;
use crate::device::{Device, Geometry, Launch};
use crate::training::matrix::Source;
use gpu_kernels::training::rows::column_sums::{self, COLUMN_SUMS};
use gpu_kernels::training::rows::norm::{
    Args, MAX_SHARING_WARPS, Matrix, ROUND_BYTES, VARIANTS, Variant,
};
use widerow_engine::WARP_LANES;
use widerow_engine::launch::MAX_BLOCK_WARPS;
use widerow_engine::memory::{Global, VECTOR_BYTES};

const MAX_THREADS: u32 = MAX_BLOCK_WARPS * WARP_LANES;
/// A card with more multiprocessors may leave some idle.
const MOST_MULTIPROCESSORS: usize = 160;
/// The columns whose sums fit a multiprocessor's registers.
const RESIDENT_COLS: usize = 1 << 14;
const MAX_RESIDENT_BLOCKS: usize = 32;

/// How many blocks the scratch has room for, whatever the card.
pub fn most_blocks(rows: usize, cols: usize) -> usize {
    rows.min(MOST_MULTIPROCESSORS * RESIDENT_COLS.div_ceil(cols.max(1)).min(MAX_RESIDENT_BLOCKS))
}

/// All but the number of blocks, which depends on the device.
pub struct Launches {
    variant: Variant,
    args: Args,
    sums: Option<column_sums::Args>,
}

impl Launches {
    /// `partials` is the scratch's address, or zero.
    pub(super) fn new(checked: &Checked, partials: u64) -> Self {
        let &Checked { ref matrices, eps, weight, options, dh, .. } = checked;
        let (dtype, rows, cols) =
            (matrices.frame.dtype, matrices.frame.rows as u32, matrices.frame.cols as u32);
        let all = [matrices.x, matrices.dy, dh.unwrap_or(matrices.dy), matrices.dx.source()];
        let is_aligned = all.iter().all(is_aligned);
        let own = || VARIANTS.iter().filter(|variant| variant.dtype == dtype);
        let held_by = |threads: u32| {
            own().find(|it| is_aligned && it.held.is_some_and(|held| cols <= held * threads))
        };
        // One block loads while another reduces.
        let variant =
            held_by(MAX_SHARING_WARPS * WARP_LANES).or(held_by(MAX_THREADS)).or(own().next_back());
        let [x, dy, dh, dx] = all.map(|matrix| Matrix {
            address: matrix.address(),
            stride_bytes: (matrix.spacing.stride as u64).wrapping_mul(dtype.bytes() as u64),
            slabs: matrix.spacing.slabs_of(dtype),
        });
        let args = Args {
            x,
            dy,
            dh,
            dx,
            weight: weight.map_or(0, |weight| weight.address()),
            partials: Global::new(partials),
            weight_type: weight.map_or(dtype, |weight| weight.dtype),
            has_dh: checked.dh.is_some(),
            rounds_before_weight: options.round_before_weight,
            weight_offset: options.weight_offset,
            eps,
            rows,
            cols,
            reciprocal_cols: (1.0 / f64::from(cols)) as f32,
        };
        let sums = checked.weight_gradient.as_ref().map(|into| {
            let (sums, dtype) = (into.source().address(), into.source().dtype);
            column_sums::Args { partials: args.partials, sums, dtype, rows: 0, cols }
        });
        Self { variant: *variant.expect("each type has a general kernel"), args, sums }
    }

    /// As many blocks as the device holds at once share the rows. This loads the kernels.
    pub fn on(&self, device: &dyn Device) -> Result<Vec<Launch>> {
        let Self { variant: Variant { held, kernel, .. }, args, sums } = *self;
        let warps = args.cols.div_ceil(held.unwrap_or(4) * WARP_LANES).clamp(1, MAX_BLOCK_WARPS);
        // Not programmatic: blocks that start among another kernel's may not all find room at once.
        let mut geometry = Geometry::new(0, warps * WARP_LANES);
        geometry.shared_bytes = ROUND_BYTES + 4 * held.unwrap_or(0) * geometry.threads;
        let resident = device.resources(kernel.name, geometry)?.resident_blocks.max(1);
        geometry.blocks = resident.min(most_blocks(args.rows as usize, args.cols as usize) as u32);

        let mut launches =
            Vec::from_iter((args.rows > 0).then(|| Launch::new(kernel, geometry, args)));
        if let Some(sums) = sums {
            let sums = column_sums::Args { rows: geometry.blocks, ..sums };
            (geometry.blocks, geometry.programmatic) =
                (args.cols.div_ceil(column_sums::BLOCK_COLS), true);
            (geometry.threads, geometry.shared_bytes) =
                (column_sums::THREADS, column_sums::SHARED_BYTES);
            device.resources(COLUMN_SUMS.name, geometry)?;
            launches.push(Launch::new(COLUMN_SUMS, geometry, sums));
        }
        Ok(launches)
    }
}

/// Whether every row starts and ends on a vector's boundary.
fn is_aligned(matrix: &Source) -> bool {
    let spacing = matrix.spacing;
    let distances = spacing.cols | spacing.stride | spacing.slabs.map_or(0, |(_, stride)| stride);
    matrix.address().is_multiple_of(VECTOR_BYTES.into())
        && distances.is_multiple_of(matrix.dtype.per_vector() as usize)
}
