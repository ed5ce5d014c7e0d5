//! The kernel for aligned hidden states. A block holds a row and the weight's sums in registers, and
//! the weight in shared memory. Each warp takes a run of vectors, in which lane `l` has vector
//! `32·s + l` in step `s`. So every address is a constant away from the thread's first.

#![allow(clippy::needless_range_loop, reason = "only such loops are sure to unroll")]

use super::{Args, Factors, MAX_SHARING_WARPS, Matrix, ROUND_BYTES};
use core::marker::PhantomData;
use widerow_engine::arch::{self, vector};
use widerow_engine::math::fma;
use widerow_engine::memory::{Shared, VECTOR_BYTES};
use widerow_engine::storage::{Floats, MAX_ELEMENTS, Storage, Words};
use widerow_engine::{Sum, WARP_LANES};

/// The sums in registers join those in memory after this many rows, which bounds their rounding error.
const ROWS_PER_SUBTOTAL: u32 = 32;
/// Vectors of `dh` that are loaded together. More would not fit beside the row.
const DH_STEPS: usize = 2;

/// A thread holds `HELD` elements, which are `STEPS` vectors.
pub fn run<T: Storage, const STEPS: usize, const HELD: usize>(args: &Args) {
    const { assert!(HELD == STEPS * T::ELEMENTS) };
    let part = Part::<T, STEPS>::new(args);
    arch::wait_for_previous_kernel();
    arch::admit_next_kernel();
    let (mut row, mut rounds, mut taken) = (arch::block_index(), 0, 0);
    part.prefetch(row);
    part.stage_weights::<HELD>();
    while row < args.rows {
        let mut sums = [[0.0; MAX_ELEMENTS]; STEPS];
        loop {
            // Its offsets would otherwise be worked out once, and take registers.
            Part { first: arch::afresh(part.first), ..part }.take_row(row, &mut rounds, &mut sums);
            (row, taken) = (row + arch::grid_blocks(), arch::opaque(taken + 1));
            if row >= args.rows || taken.is_multiple_of(ROWS_PER_SUBTOTAL) {
                break;
            }
        }
        part.add_to_partials(sums, taken <= ROWS_PER_SUBTOTAL);
    }
}

/// A thread's columns.
struct Part<'a, T, const STEPS: usize> {
    args: &'a Args,
    /// The thread's first vector.
    first: u32,
    /// Its first slot of weights. No other thread touches its slots, so no barrier is needed.
    slots: Shared<[f32; 4]>,
    /// Vectors from the thread's first to the end of the row.
    reach: i32,
    storage: PhantomData<T>,
}

impl<'a, T: Storage, const STEPS: usize> Part<'a, T, STEPS> {
    /// Groups of four floats in a step.
    const QUADS: usize = T::ELEMENTS / 4;

    fn new(args: &'a Args) -> Self {
        let run = arch::warp() * STEPS as u32 * WARP_LANES;
        let (first, slot) = (run + arch::lane(), run * Self::QUADS as u32 + arch::lane());
        let reach = (args.cols / T::ELEMENTS as u32) as i32 - first as i32;
        Self {
            args,
            first,
            slots: Shared::new(ROUND_BYTES).skip(slot),
            reach,
            storage: PhantomData,
        }
    }

    fn position(&self, step: usize) -> i32 {
        (step as u32 * WARP_LANES) as i32
    }

    fn col(&self, step: usize) -> u32 {
        (step as u32 * WARP_LANES + self.first) * T::ELEMENTS as u32
    }

    fn address(&self, row_address: u64, step: usize) -> u64 {
        let start = row_address.wrapping_add((self.first * VECTOR_BYTES).into());
        // LLVM would hoist a part of every step's address out of the loop over rows, into registers.
        let start = u64::from(arch::opaque((start >> 32) as u32)) << 32
            | u64::from(arch::opaque(start as u32));
        start.wrapping_add((step as u32 * WARP_LANES * VECTOR_BYTES).into())
    }

    /// Zeros, if the thread lacks the vector or it is not `wanted`.
    #[track_caller]
    fn read(&self, matrix: Matrix, row: u32, step: usize, wanted: bool) -> Words {
        let (reach, address) =
            (if wanted { self.reach } else { 0 }, self.address(matrix.row_address(row), step));
        vector::read(self.position(step), reach, address, VECTOR_BYTES, VECTOR_BYTES)
    }

    fn weight_slot(&self, step: usize, quad: usize) -> Shared<[f32; 4]> {
        self.slots.skip((step * Self::QUADS + quad) as u32 * WARP_LANES)
    }

    fn stage_weights<const HELD: usize>(&self) {
        let col = |index| self.col(index / T::ELEMENTS) + (index % T::ELEMENTS) as u32;
        let weights = self.args.weights::<T, HELD>(col);
        for step in 0..STEPS {
            for quad in 0..Self::QUADS {
                let own =
                    core::array::from_fn(|index| weights[step * T::ELEMENTS + 4 * quad + index]);
                self.weight_slot(step, quad).write(0, own);
            }
        }
    }

    fn weights(&self, step: usize) -> Floats {
        let mut weights = [0.0; MAX_ELEMENTS];
        for quad in 0..Self::QUADS {
            let own = self.weight_slot(step, quad).read(0);
            for index in 0..4 {
                weights[4 * quad + index] = own[index];
            }
        }
        weights
    }

    /// The first warp fetches a row's inputs into L2, if there is such a row.
    fn prefetch(&self, row: u32) {
        let Args { x, dy, dh, has_dh, rows, cols, .. } = *self.args;
        if arch::warp() == 0 && row < rows {
            vector::prefetch(x.row_address(row), cols * T::BYTES);
            vector::prefetch(dy.row_address(row), cols * T::BYTES);
            if has_dh {
                vector::prefetch(dh.row_address(row), cols * T::BYTES);
            }
        }
    }

    #[track_caller]
    fn take_row(&self, row: u32, rounds: &mut u32, sums: &mut [Floats; STEPS]) {
        let args = self.args;
        let (mut x, mut dy, mut dh) = ([[0; 4]; STEPS], [[0; 4]; STEPS], [[0; 4]; STEPS]);
        for step in 0..STEPS {
            x[step] = self.read(args.x, row, step, true);
            dy[step] = self.read(args.dy, row, step, true);
        }
        for step in 0..DH_STEPS {
            dh[step] = self.read(args.dh, row, step, args.has_dh);
        }
        // A lone block's memory would be idle during the round. Several blocks keep it busy, and if they
        // fetched this early too, some would starve and end a third later than the rest.
        // LLVM would compile the round twice, if it saw one test on either side of it.
        let is_alone = || arch::afresh(arch::block_warps()) > MAX_SHARING_WARPS;
        if is_alone() {
            self.prefetch(row + arch::grid_blocks());
        }

        let factors = Factors::of_row(args, rounds, |shift| {
            let (mut energy, mut along) = ([0.0; 4], [0.0; 4]);
            for step in 0..STEPS {
                let (x, dy) = (disguised(x[step], shift), disguised(dy[step], shift));
                let weights = self.weights(step);
                for element in 0..T::ELEMENTS {
                    let (v, chain) = (T::get(&x, element) * shift, element % 4);
                    energy[chain] = fma(v, v, energy[chain]);
                    along[chain] = fma(v, T::get(&dy, element) * weights[element], along[chain]);
                }
            }
            let total = |[a, b, c, d]: [f32; 4]| Sum((a + b) + (c + d));
            (total(energy), total(along))
        });
        if !is_alone() {
            self.prefetch(row + arch::grid_blocks());
        }

        for step in 0..STEPS {
            let (weights, mut dx) = (self.weights(step), [0.0; MAX_ELEMENTS]);
            for element in 0..T::ELEMENTS {
                let [x, dy, dh] =
                    [x[step], dy[step], dh[step]].map(|words| T::get(&words, element));
                let (own, term) = factors.apply::<T>(args, x, dy, weights[element]);
                dx[element] = own + dh;
                sums[step][element] += term;
            }
            if step + DH_STEPS < STEPS {
                dh[step + DH_STEPS] = self.read(args.dh, row, step + DH_STEPS, args.has_dh);
            }
            let address = self.address(args.dx.row_address(row), step);
            vector::write(self.position(step), self.reach, address, T::pack(&dx), VECTOR_BYTES);
        }
    }

    #[track_caller]
    fn add_to_partials(&self, sums: [Floats; STEPS], is_first: bool) {
        if self.args.partials.address() == 0 {
            return;
        }
        let start = self.args.own_partials().skip(arch::afresh(self.col(0)));
        let address = |step, quad| {
            start.skip((step * T::ELEMENTS) as u32 * WARP_LANES + 4 * quad as u32).address()
        };
        let (mut before, reach) = ([[[0; 4]; 2]; STEPS], if is_first { 0 } else { self.reach });
        for step in 0..STEPS {
            for quad in 0..Self::QUADS {
                let (position, address) = (self.position(step), address(step, quad));
                before[step][quad] =
                    vector::read(position, reach, address, VECTOR_BYTES, VECTOR_BYTES);
            }
        }
        for step in 0..STEPS {
            for quad in 0..Self::QUADS {
                let total = core::array::from_fn(|index| {
                    (f32::from_bits(before[step][quad][index]) + sums[step][4 * quad + index])
                        .to_bits()
                });
                vector::write(
                    self.position(step),
                    self.reach,
                    address(step, quad),
                    total,
                    VECTOR_BYTES,
                );
            }
        }
    }
}

/// The same words, which seem to depend on a positive `shift`. Otherwise the compilers would keep
/// the first pass's unpacked and shifted values for the second, and run out of registers.
fn disguised(words: Words, shift: f32) -> Words {
    words.map(|word| word ^ arch::opaque(shift.to_bits()) >> 31)
}
