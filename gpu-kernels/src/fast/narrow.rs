//! RMS scaling of rows that one block holds in whole, aligned vectors: a model's hidden states.
//!
//! Such a call takes little more than a microsecond, of which the general kernel would spend a
//! fifth on deciding that there is no edge, no other block and no other type.

use super::exchange::{self, Summary, Total};
use super::storage::{MAX_LANES, Storage, Words};
use super::{Args, Form, Kind};
use crate::WARP_LANES;
use crate::arch::{self, vector};
use crate::memory::{Shared, VECTOR_BYTES};
use crate::reduce::{self, Sum};

/// X, Y and the weight have type `T`, and their rows start and end on 16-byte boundaries.
#[inline(always)]
pub(super) fn rms_norm<T: Storage, const STEPS: usize>(args: &Args) {
    arch::limit_registers(const { Form::Narrow(STEPS as u32).registers(Kind::RmsNorm, T::STORED) });
    args.admit_if_early();
    let (row, thread) = (arch::block_index(), arch::thread_index());
    let first = arch::warp() * WARP_LANES * STEPS as u32 + arch::lane();
    let reach = (args.cols / T::LANES as u32) as i32 - first as i32;
    let start = |array: u64, stride: u64| {
        array + u64::from(row) * stride * u64::from(T::BYTES) + u64::from(first * VECTOR_BYTES)
    };
    let position = |step: usize| step as u32 * WARP_LANES;
    let at = |start: u64, step| start + u64::from(position(step) * VECTOR_BYTES);
    let read = |start, step| {
        vector::read(position(step) as i32, reach, at(start, step), VECTOR_BYTES, VECTOR_BYTES)
    };
    let (x, y) = (start(args.x, args.x_stride), start(args.y, args.y_stride));
    let reciprocal_cols = 1.0 / args.cols as f32;
    args.prefetch.issue(row, x, reach.min(position(STEPS) as i32) * VECTOR_BYTES as i32);
    args.wait_for_turn(x ^ u64::from(reciprocal_cols.to_bits()), row * args.ramp_cycles);

    // With this many steps, early weights delay the X of a large batch, and gain a small one nothing.
    let weights_wait = STEPS > 2;
    let (mut vectors, mut weights): ([Words; STEPS], _) = ([[0; 4]; STEPS], [[0; 4]; STEPS]);
    for step in 0..STEPS {
        vectors[step] = read(x, step);
        if !weights_wait {
            weights[step] = read(start(args.side, 0), step);
        }
    }
    // Absent vectors are zero, which adds no energy.
    let mut energies = [Sum(0.0); STEPS];
    for step in 0..STEPS {
        let mut squares = [Sum(-0.0); MAX_LANES];
        for lane in 0..T::LANES {
            let x = T::get(&vectors[step], lane);
            squares[lane] = Sum(x * x);
        }
        energies[step] = reduce::tree(squares);
    }
    let warp = Summary::total(reduce::tree(energies).0).of_warp(Total);
    if weights_wait {
        for step in 0..STEPS {
            weights[step] = read(start(args.side, 0), step);
        }
    }
    let energy = exchange::block::round(Shared::new(0), thread, warp, Total).sum;
    arch::admit_next_kernel();

    let scale = 1.0 / arch::sqrt(energy * reciprocal_cols + args.scalar);
    for step in 0..STEPS {
        if weights_wait && T::BYTES < 4 {
            // This zero makes X wait packed, which leaves registers for all the weights at once.
            for word in 0..4 {
                vectors[step][word] ^= scale.to_bits() & args.rows >> 31;
            }
        }
        let mut results = [0.0; MAX_LANES];
        for lane in 0..T::LANES {
            results[lane] = T::get(&vectors[step], lane) * scale * T::get(&weights[step], lane);
        }
        let (words, evicts) = (T::pack(&results), args.evicts_output != 0);
        vector::write_evicting(position(step) as i32, reach, at(y, step), words, evicts);
    }
}
