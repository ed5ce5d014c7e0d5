//! The oracle's answer for one input, kept by row so that rows are judged in parallel.

use crate::study::record::Input;
use anyhow::Result;
use oracle::{Errors, Matrix, Mismatch, PROTOCOL_EPS, Quantity, Reference, TileReference};
use rayon::prelude::*;
use std::fmt;

/// It holds 16 bytes for each element.
pub struct Answer {
    source: Input,
    matrix: Matrix,
    rows: Vec<Reference>,
    /// The tile width last asked for, and each row's tiles at that width.
    tiles: (u32, Vec<TileReference>),
}

impl Answer {
    /// `matrix` holds the values of `source`.
    pub fn new(source: Input, matrix: Matrix) -> Result<Self> {
        let cols = matrix.cols();
        let rows = (matrix.values().par_chunks(cols))
            .map(|row| Reference::new(Matrix::new(1, cols, row.to_vec())?, PROTOCOL_EPS))
            .collect::<Result<_, _>>()?;
        Ok(Self { source, matrix, rows, tiles: (0, Vec::new()) })
    }

    pub fn input(&self) -> &[f32] {
        self.matrix.values()
    }

    /// How many values of `quantity` the matrix has.
    pub(super) fn count(&self, quantity: Quantity, tile: u32) -> usize {
        let per_row = match quantity {
            Quantity::Output | Quantity::Exponential => self.matrix.cols(),
            _ if is_per_tile(quantity) => self.matrix.cols().div_ceil(tile as usize),
            _ => 1,
        };
        self.rows.len() * per_row
    }

    /// Judges every row's values of `quantity`, and reports the first row that is wrong.
    pub(super) fn judge(&mut self, quantity: Quantity, tile: u32, got: &[f32]) -> Result<Errors> {
        if is_per_tile(quantity) && self.tiles.0 != tile {
            let tiles = self.rows.par_iter().map(|row| row.tiles(tile as usize));
            self.tiles = (tile, tiles.collect::<Result<_, _>>()?);
        }
        let judge_row = |(row, got): (usize, &[f32])| match quantity {
            Quantity::Output | Quantity::RowSum | Quantity::RowL1 => {
                self.rows[row].check_output(got)
            }
            Quantity::Exponential => self.rows[row].check_exponentials(got),
            Quantity::RowScale => self.rows[row].check_row_scale(got),
            Quantity::RowMaximum => self.rows[row].check_row_maximum(got),
            Quantity::RowMass => self.rows[row].check_row_mass(got),
            Quantity::TileEnergy => self.tiles.1[row].check_energy(got),
            Quantity::TileMaximum => self.tiles.1[row].check_maximum(got),
            Quantity::TileMass => self.tiles.1[row].check_mass(got),
        };
        // Waking threads costs more than judging a few thousand values.
        const VALUES_PER_TASK: usize = 1 << 14;
        let per_row = got.len() / self.rows.len();
        let rows = got.par_chunks(per_row).with_min_len(VALUES_PER_TASK.div_ceil(per_row));
        let verdicts: Vec<_> = rows.enumerate().map(judge_row).collect();

        let mut worst = Errors::default();
        for (index, mut verdict) in verdicts.into_iter().enumerate() {
            if let Err(Mismatch::Value { row, .. }) = &mut verdict {
                *row = index;
            }
            worst = worst.worst(verdict?);
        }
        Ok(worst)
    }
}

fn is_per_tile(quantity: Quantity) -> bool {
    matches!(quantity, Quantity::TileEnergy | Quantity::TileMaximum | Quantity::TileMass)
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "fixture {} at {}", self.source.name(), self.source.shape())
    }
}
