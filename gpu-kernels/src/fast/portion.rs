//! Which elements of a row a thread has.
//!
//! The aligned middle of the row is cut into vectors, and each warp takes a run of them: in step
//! `s`, lane `l` has vector `32·s + l` of the run. So every address is a constant away from the
//! first, whatever the block size. The elements before and after the vectors are the *edge*; the
//! row's first threads take one each.

use super::exchange::Member;
use super::storage::{Bf16, F16, F32, Storage, Stored, Words};
use super::{Args, Prefetch};
use crate::WARP_LANES;
use crate::arch::{self, vector};
use crate::memory::VECTOR_BYTES;
use core::marker::PhantomData;

/// A thread's part of a row whose output has type `T`.
#[derive(Clone, Copy)]
pub(super) struct Portion<T> {
    /// Where the row starts. A warp's lanes agree on these, so they take no ordinary registers.
    x_row: u64,
    y_row: u64,
    /// The address in X, and the column, of the thread's first vector.
    x_first: u64,
    col: u32,
    /// Vectors from the thread's first to the end of the warp's run; negative past that.
    reach: i32,
    /// The column of the thread's edge element, or `NO_EDGE`.
    edge: u32,
    input: Stored,
    pub pace_cycles: u32,
    zero: u32,
    output: PhantomData<T>,
}

const NO_EDGE: u32 = u32::MAX;

impl<T: Storage> Portion<T> {
    const LANES: u32 = T::LANES as u32;

    /// The whole warp calls.
    #[inline(always)]
    pub fn of(args: &Args, row: u32, member: Member) -> Self {
        let input = if T::STORED == Stored::F32 { args.input } else { T::STORED };
        let x_row = args.x + u64::from(row) * args.x_stride * u64::from(input.bytes());
        let y_row = args.y + u64::from(row) * args.y_stride * u64::from(T::BYTES);
        let head =
            (((y_row as u32).wrapping_neg() & args.alignment_mask) / T::BYTES).min(args.cols);
        let vectors = (args.cols - head) / Self::LANES;

        let thread = member.rank * arch::block_threads() + member.thread;
        let run = thread / WARP_LANES * args.warp_vectors;
        let first = run + thread % WARP_LANES;
        let edge = if thread < head { thread } else { thread + vectors * Self::LANES };
        let reach = (run + args.warp_vectors).min(vectors) as i32 - first as i32;
        let col = arch::pin(head + first * Self::LANES);
        Self {
            x_row,
            y_row,
            x_first: x_row + u64::from(col) * u64::from(input.bytes()),
            col,
            reach: arch::pin(reach as u32) as i32,
            edge: arch::pin(if edge < args.cols { edge } else { NO_EDGE }),
            input,
            pace_cycles: args.pace_cycles,
            zero: args.rows >> 31,
            output: PhantomData,
        }
    }

    /// What is left after that many steps and the edge.
    #[inline(always)]
    pub fn after(self, steps: usize) -> Self {
        Self {
            x_first: self.x(self.col(steps)),
            col: self.col(steps),
            reach: self.reach - Self::position(steps),
            edge: NO_EDGE,
            ..self
        }
    }

    /// A zero that the compiler cannot see through.
    #[inline(always)]
    pub fn opaque_zero(self) -> u32 {
        self.zero
    }

    /// The same portion, for a new pass. The compiler must work out addresses and test steps again,
    /// which is cheaper than keeping the answers in registers that the row needs.
    #[inline(always)]
    pub fn afresh(self) -> Self {
        let (col, edge) = (self.col + self.zero, self.edge + self.zero);
        Self { x_first: self.x(col), col, edge, reach: self.reach + self.zero as i32, ..self }
    }

    /// A value that depends on all that the first load needs.
    #[inline(always)]
    pub fn witness(self) -> u64 {
        self.x_first ^ u64::from(self.reach as u32)
    }

    /// Whether the thread has a vector in that step.
    #[inline(always)]
    pub fn has(self, step: usize) -> bool {
        Self::position(step) < self.reach
    }

    /// The column at which a step's vector starts.
    #[inline(always)]
    pub fn col(self, step: usize) -> u32 {
        self.col + Self::position(step) as u32 * Self::LANES
    }

    #[inline(always)]
    pub fn edge_col(self) -> Option<u32> {
        (self.edge != NO_EDGE).then_some(self.edge)
    }

    /// The whole warp calls.
    #[inline(always)]
    pub fn prefetch(self, prefetch: Prefetch, row: u32) {
        prefetch.issue(row, self.x_first, self.reach * (Self::LANES * self.input.bytes()) as i32);
    }

    /// The first steps of X, as vectors of `T`. Absent ones are zero.
    #[inline(always)]
    pub fn read_x<const STEPS: usize>(self) -> [Words; STEPS] {
        self.read_converted(self.input, self.x_first, 0)
    }

    /// The edge element of X, or zero.
    #[inline(always)]
    pub fn read_edge(self) -> f32 {
        self.edge_col().map_or(0.0, |col| self.input.read_one(self.x(col)))
    }

    /// Steps from `first` on, as vectors of `T`, of an array whose step 0 is at `start`. Unless
    /// `T` is `F32`, it is the array's type.
    #[inline(always)]
    pub fn read_converted<const STEPS: usize>(
        self,
        stored: Stored,
        start: u64,
        first: usize,
    ) -> [Words; STEPS] {
        if T::STORED != Stored::F32 || stored == Stored::F32 {
            return self.read_raw(start, first, T::BYTES, VECTOR_BYTES);
        }
        let narrow = self.read_raw(start, first, 2, VECTOR_BYTES / 2);
        if stored == Stored::F16 {
            widen::<F16, STEPS>(narrow)
        } else {
            widen::<Bf16, STEPS>(narrow)
        }
    }

    /// The first `bytes` of each step's vector, in an array of `element_bytes` to an element.
    #[inline(always)]
    pub fn read_raw<const STEPS: usize>(
        self,
        start: u64,
        first: usize,
        element_bytes: u32,
        bytes: u32,
    ) -> [Words; STEPS] {
        // A single step serves rare paths, where size matters more than speed.
        if STEPS > 1 && (start as u32).is_multiple_of(bytes) {
            self.read_pieces(start, first, element_bytes, bytes, bytes)
        } else {
            self.read_pieces(start, first, element_bytes, bytes, element_bytes)
        }
    }

    #[inline(always)]
    fn read_pieces<const STEPS: usize>(
        self,
        start: u64,
        first: usize,
        element_bytes: u32,
        bytes: u32,
        piece_bytes: u32,
    ) -> [Words; STEPS] {
        let mut vectors = [[0; 4]; STEPS];
        for index in 0..STEPS {
            let address = start + Self::offset(first + index, element_bytes);
            vectors[index] = vector::read(
                Self::position(first + index),
                self.reach,
                address,
                bytes,
                piece_bytes,
            );
        }
        vectors
    }

    #[inline(always)]
    pub fn y_is_aligned(self) -> bool {
        (self.y(self.col) as u32).is_multiple_of(VECTOR_BYTES)
    }

    /// Writes a step of Y, if the thread has it and `aligned` says how Y is.
    #[inline(always)]
    pub fn write(self, step: usize, words: Words, aligned: bool) {
        let reach = if aligned == self.y_is_aligned() { self.reach } else { 0 };
        let piece_bytes = if aligned { VECTOR_BYTES } else { T::BYTES };
        let address = self.y(self.col) + Self::offset(step, T::BYTES);
        vector::write(Self::position(step), reach, address, words, piece_bytes);
    }

    /// Writes the edge element of Y, if the thread has one.
    #[inline(always)]
    pub fn write_edge(self, value: f32) {
        if let Some(col) = self.edge_col() {
            T::write_one(self.y(col), value);
        }
    }

    #[inline(always)]
    fn x(self, col: u32) -> u64 {
        self.x_row + u64::from(col) * u64::from(self.input.bytes())
    }

    #[inline(always)]
    fn y(self, col: u32) -> u64 {
        self.y_row + u64::from(col) * u64::from(T::BYTES)
    }

    #[inline(always)]
    fn position(step: usize) -> i32 {
        step as i32 * WARP_LANES as i32
    }

    #[inline(always)]
    fn offset(step: usize, element_bytes: u32) -> u64 {
        Self::position(step) as u64 * u64::from(Self::LANES * element_bytes)
    }
}

#[inline(always)]
fn widen<Narrow: Storage, const STEPS: usize>(narrow: [Words; STEPS]) -> [Words; STEPS] {
    let mut wide = narrow;
    for step in 0..STEPS {
        for lane in 0..F32::LANES {
            wide[step][lane] = Narrow::get(&narrow[step], lane).to_bits();
        }
    }
    wide
}
