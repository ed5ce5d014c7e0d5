//! With `n = x · scale` and `g = dy · weight`, the gradient of `rms_norm` is
//! `dx = scale · (g - n · mean(n · g)) + dh`, and the weight's is the sum of `n · dy` over all rows:
//! two or three reads, and one write.
//!
//! That sum is why these kernels do their own indexing. Block `b` takes rows `b`, `b + blocks` and so
//! on, and each thread keeps the sums of its own columns as they pass. [`column_sums`](super::column_sums)
//! then adds the blocks' sums in a fixed order.

mod general;
mod held;

use crate::ops::rms::{is_ordinary, shift_for};
use crate::training::Slabs;
use core::array;
use widerow_engine::launch::MAX_BLOCK_WARPS;
use widerow_engine::math::sqrt;
use widerow_engine::memory::{Global, Shared};
use widerow_engine::storage::{Bf16, F16, F32, Storage};
use widerow_engine::{DType, Kernel, Sum, arch, kernel, reduce};

/// The shared memory of the rounds. A held kernel needs four bytes for each held element beyond it.
pub const ROUND_BYTES: u32 = 2 * MAX_BLOCK_WARPS * 8;

/// The largest block of a held kernel that leaves room for another on its multiprocessor.
pub const MAX_SHARING_WARPS: u32 = MAX_BLOCK_WARPS / 2;

/// Where a matrix's rows lie.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// That of its first element.
    pub address: u64,
    /// From one row to the next.
    pub stride_bytes: u64,
    /// Its gaps.
    pub slabs: Slabs,
}

impl Matrix {
    fn row_address(&self, row: u32) -> u64 {
        let even = self.address.wrapping_add(u64::from(row).wrapping_mul(self.stride_bytes));
        even.wrapping_add(self.slabs.displacement(row))
    }
}

/// The arguments of each kernel. A block has whole warps, and there are no more blocks than rows.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Args {
    /// The norm's input.
    pub x: Matrix,
    /// The gradient of its output.
    pub dy: Matrix,
    /// What is added to the result, if `has_dh`.
    pub dh: Matrix,
    /// The result.
    pub dx: Matrix,
    /// The address of the weight, or zero.
    pub weight: u64,
    /// A row of sums for each block, or zero if they are not wanted.
    pub partials: Global<f32>,
    /// `F32`, or the matrices' type.
    pub weight_type: DType,
    /// Whether there is a `dh`.
    pub has_dh: bool,
    /// Whether `n` is rounded to the matrices' type before it meets the weight.
    pub rounds_before_weight: bool,
    /// Added to each weight.
    pub weight_offset: f32,
    /// Added to the mean square.
    pub eps: f32,
    /// At least 1.
    pub rows: u32,
    /// Likewise.
    pub cols: u32,
    /// `1 / cols`.
    pub reciprocal_cols: f32,
}

impl Args {
    /// The weights of some columns, with their offset. Those past the row are finite.
    #[track_caller]
    fn weights<T: Storage, const COUNT: usize>(&self, col: impl Fn(usize) -> u32) -> [f32; COUNT] {
        let read = |read_element: fn(u64, u32, u32) -> f32| {
            array::from_fn(|index| {
                read_element(self.weight, col(index), self.cols) + self.weight_offset
            })
        };
        match self.weight_type {
            _ if self.weight == 0 => [1.0; COUNT],
            DType::F32 => read(read_element::<F32>),
            _ => read(read_element::<T>),
        }
    }

    fn own_partials(&self) -> Global<f32> {
        self.partials.skip(u64::from(arch::block_index()) * u64::from(self.cols))
    }
}

/// An element of a row, or zero from column `end` on.
#[track_caller]
fn read_element<T: Storage>(row: u64, col: u32, end: u32) -> f32 {
    let address = row.wrapping_add(u64::from(col) * u64::from(T::BYTES));
    T::get(&arch::vector::read(col as i32, end as i32, address, T::BYTES, T::BYTES), 0)
}

/// What a row's gradient needs of the whole row.
#[derive(Clone, Copy)]
struct Factors {
    /// A power of two that keeps the squares in range. It is 1 for an ordinary row.
    shift: f32,
    /// The scale of the row times `shift`.
    scale: f32,
    /// `mean(n · g)`.
    pull: f32,
}

impl Factors {
    /// One round, or two for an extreme row. `own` gives the thread's sums of `v²` and of `v · g`, for
    /// `v = x · shift`. The whole block calls, and `rounds` counts for it.
    #[track_caller]
    fn of_row(args: &Args, rounds: &mut u32, own: impl Fn(f32) -> (Sum, Sum)) -> Self {
        let mut shift = 1.0;
        loop {
            let scratch = Shared::<[u32; 2]>::new(0).skip(*rounds % 2 * MAX_BLOCK_WARPS);
            *rounds = rounds.wrapping_add(1);
            let (Sum(energy), Sum(along)) = reduce::block(own(shift), scratch);
            let mean_square = energy * args.reciprocal_cols + args.eps * shift * shift;
            if is_ordinary(mean_square) | (shift != 1.0) {
                let scale = 1.0 / sqrt(mean_square);
                return Self { shift, scale, pull: along * args.reciprocal_cols * scale };
            }
            shift = shift_for(mean_square);
        }
    }

    /// A column's gradient, and its term of the weight's.
    fn apply<T: Storage>(self, args: &Args, x: f32, dy: f32, weight: f32) -> (f32, f32) {
        let n = x * self.shift * self.scale;
        let met = core::hint::select_unpredictable(args.rounds_before_weight, T::DTYPE.round(n), n);
        ((dy * weight - n * self.pull) * self.scale * self.shift, met * dy)
    }
}

/// One of the kernels.
#[derive(Clone, Copy)]
pub struct Variant {
    /// The matrices' type.
    pub dtype: DType,
    /// The elements of a row that each thread holds, if it does. Then every row starts and ends on a
    /// 16-byte boundary, and so do the partial sums.
    pub held: Option<u32>,
    /// The kernel.
    pub kernel: Kernel<Args>,
}

macro_rules! variants {
    ($($constant:ident = $name:literal, $dtype:ident, $held:expr, $registers:literal, $body:expr;)*) => {
        $(kernel!($constant: Args = $name, |args| {
            arch::limit_registers::<arch::Registers<$registers>>();
            $body(args)
        });)*

        /// All kernels, those of each type from the least held to the general one.
        pub const VARIANTS: &[Variant] = &[$(
            Variant { dtype: DType::$dtype, held: $held, kernel: $constant }
        ),*];
    };
}

variants! {
    F32_16 = "backward_norm_f32_16", F32, Some(16), 128, held::run::<F32, 4, 16>;
    F32_ANY = "backward_norm_general_f32", F32, None, 72, general::run::<F32>;
    F16_16 = "backward_norm_f16_16", F16, Some(16), 80, held::run::<F16, 2, 16>;
    F16_32 = "backward_norm_f16_32", F16, Some(32), 128, held::run::<F16, 4, 32>;
    F16_ANY = "backward_norm_general_f16", F16, None, 72, general::run::<F16>;
    BF16_16 = "backward_norm_bf16_16", Bf16, Some(16), 80, held::run::<Bf16, 2, 16>;
    BF16_32 = "backward_norm_bf16_32", Bf16, Some(32), 128, held::run::<Bf16, 4, 32>;
    BF16_ANY = "backward_norm_general_bf16", Bf16, None, 72, general::run::<Bf16>;
}
