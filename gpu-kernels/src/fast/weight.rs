//! A weight for each column, read in step with a thread's portion.

use super::portion::Portion;
use super::storage::{F32, MAX_LANES, Storage, Stored, Words};
use crate::memory::VECTOR_BYTES;

/// One vector of weights for each of the steps that are read at once.
pub(super) type Bank<const STEPS: usize> = [Words; STEPS];

#[derive(Clone, Copy)]
pub(super) struct Weight {
    /// Zero for a weight of one.
    pub address: u64,
    pub stored: Stored,
}

impl Weight {
    /// Whether a step's weights take two vectors: they are `f32`, and `T` is not.
    #[inline(always)]
    pub fn is_wider_than<T: Storage>(self) -> bool {
        T::STORED != Stored::F32 && self.stored == Stored::F32 && self.address != 0
    }

    /// A weight that is no wider than `T`, as vectors of `T`, for the steps from `first` on.
    #[inline(always)]
    pub fn bank<T: Storage, const STEPS: usize>(
        self,
        portion: Portion<T>,
        first: usize,
    ) -> Bank<STEPS> {
        if self.address == 0 {
            return [T::pack(&[1.0; MAX_LANES]); STEPS];
        }
        portion.read_converted(self.stored, self.at(portion.col(0)), first)
    }

    /// A wider weight, for the earlier and the later lanes of the steps from `first` on.
    #[inline(always)]
    pub fn wide_banks<T: Storage, const STEPS: usize>(
        self,
        portion: Portion<T>,
        first: usize,
    ) -> [Bank<STEPS>; 2] {
        let start = self.at(portion.col(0));
        let read = |start| portion.read_raw(start, first, F32::BYTES, VECTOR_BYTES);
        [read(start), read(start + u64::from(VECTOR_BYTES))]
    }

    #[inline(always)]
    pub fn of_edge<T: Storage>(self, portion: Portion<T>) -> f32 {
        match portion.edge_col() {
            Some(col) if self.address != 0 => self.stored.read_one(self.at(col)),
            _ => 1.0,
        }
    }

    #[inline(always)]
    fn at(self, col: u32) -> u64 {
        self.address + u64::from(col) * u64::from(self.stored.bytes())
    }
}
