//! A float for each column, loaded in step with a held fragment.
//!
//! The first vectors load while the row is being reduced across threads, when L2 is idle. Any
//! earlier they would delay the row itself. Later ones take the registers of steps that have been
//! stored.

use super::tile::{Batch, MAX_EDGES, MAX_VECTORS};
use super::{Tile, Variant};
use crate::signature::Binding;
use crate::storage::{F32, Floats, MAX_ELEMENTS, Storage, Words};
use crate::{DType, PerColumn};
use core::marker::PhantomData;

const MAX_BATCH_VECTORS: usize = 4;

pub struct Weights<K> {
    binding: Binding,
    /// What every weight is, if the operand is left out.
    absent: f32,
    /// One vector for each step, or two if they are [doubled](Self::are_doubled).
    batches: [[Words; MAX_BATCH_VECTORS]; MAX_VECTORS],
    pub edges: [f32; MAX_EDGES],
    variant: PhantomData<K>,
}

impl<K: Variant> Batch for Weights<K> {
    const VECTORS: usize = if Self::SPARING || K::STEPS <= 2 { 2 } else { MAX_BATCH_VECTORS };
}

impl<K: Variant> Weights<K> {
    /// The largest form has few registers to spare.
    const SPARING: bool = K::STEPS * K::INPUTS > 8;

    /// Loads the first batch, and the edges.
    #[track_caller]
    pub fn start(tile: Tile<K>, operand: PerColumn, absent: f32) -> Self {
        let mut binding = operand.0;
        if K::ALIGNED {
            binding.dtype = K::Storage::DTYPE;
        }
        let (batches, edges) = ([[[0; 4]; MAX_BATCH_VECTORS]; MAX_VECTORS], [absent; MAX_EDGES]);
        let mut weights = Self { binding, absent, batches, edges, variant: PhantomData };
        if weights.are_doubled() {
            weights.load_doubled(tile, 0);
        } else {
            weights.load(tile, 0);
        }
        if binding.address != 0 {
            weights.edges = tile.read_edges(&binding);
        }
        weights
    }

    /// The weights of a step, once the steps before it are stored. It loads what has fallen due.
    #[track_caller]
    pub fn take(&mut self, tile: Tile<K>, step: usize) -> Floats {
        let vector =
            |own: &Self, index: usize| own.batches[index / Self::VECTORS][index % Self::VECTORS];
        let fresh = |per_step| {
            let batch = Self::due(per_step, step.saturating_sub(1));
            (batch < Self::due(per_step, step)).then_some(batch)
        };
        let mut floats = [0.0; MAX_ELEMENTS];
        if self.are_doubled() {
            if let Some(batch) = fresh(2) {
                self.load_doubled(tile, batch);
            }
            for element in 0..K::Storage::ELEMENTS {
                let words = vector(self, 2 * step + element / F32::ELEMENTS);
                floats[element] = F32::get(&words, element % F32::ELEMENTS);
            }
        } else {
            if let Some(batch) = fresh(1) {
                self.load(tile, batch);
            }
            for element in 0..K::Storage::ELEMENTS {
                floats[element] = K::Storage::get(&vector(self, step), element);
            }
        }
        floats
    }

    /// Whether they are `f32` in a 16-bit kernel.
    fn are_doubled(&self) -> bool {
        K::PACKED && self.binding.dtype == DType::F32 && self.binding.address != 0
    }

    /// How many batches have been asked for once that many steps are stored. Each of those makes
    /// room for two vectors: its input's and its weights'.
    const fn due(per_step: usize, stored: usize) -> usize {
        let wanted = 1 + stored * 2 / Self::VECTORS;
        let all = (K::STEPS * per_step).div_ceil(Self::VECTORS);
        if wanted < all { wanted } else { all }
    }

    #[track_caller]
    fn load(&mut self, tile: Tile<K>, batch: usize) {
        let vectors = if self.binding.address == 0 {
            [[K::Storage::splat(self.absent); 4]; MAX_VECTORS]
        } else {
            tile.read::<Self>(&self.binding, batch * Self::VECTORS)
        };
        self.batches[batch] = [vectors[0], vectors[1], vectors[2], vectors[3]];
    }

    #[track_caller]
    fn load_doubled(&mut self, tile: Tile<K>, batch: usize) {
        let vectors = tile.read_doubled::<Self>(&self.binding, batch * Self::VECTORS / 2);
        self.batches[batch] = [vectors[0], vectors[1], vectors[2], vectors[3]];
    }
}
