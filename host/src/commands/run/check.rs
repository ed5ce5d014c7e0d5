//! `--check`: the rows as they were written, against the oracle's answer for the file's values.

use super::engine::Formula;
use crate::measure::oracle_types;
use crate::measure::tensor::Real;
use anyhow::{Context, Result};
use oracle::{Errors, Operation, Storage};
use rayon::prelude::*;
use std::fmt;
use widerow::DType;

pub struct Check<'a, T> {
    operation: Operation<'a, T>,
    storage: Storage,
    rows: usize,
    rows_with_nan: usize,
    worst: Errors,
}

impl<'a, T: Real> Check<'a, T> {
    pub fn new(Formula { kind, scalar, weight }: Formula<'a, T>, output: DType) -> Self {
        let operation = oracle_types::operation(kind, scalar.into(), weight);
        let storage = oracle_types::storage(output);
        Self { operation, storage, rows: 0, rows_with_nan: 0, worst: Errors::default() }
    }

    /// Judges the next rows.
    pub fn add(&mut self, cols: usize, x: &[T], y: &[f32]) -> Result<()> {
        let judge = |(row, (x, y))| -> Result<Errors> {
            Ok(self.operation.reference(x)?.check(self.rows + row, y, self.storage)?)
        };
        let worst = (x.par_chunks(cols).zip(y.par_chunks(cols)).enumerate().map(judge))
            .reduce(|| Ok(self.worst), |earlier, later| Ok(earlier?.worst(later?)));
        self.worst = worst.context("the check failed, so nothing was written")?;
        self.rows += x.len() / cols;
        self.rows_with_nan += y.par_chunks(cols).filter(|y| y.iter().any(|y| y.is_nan())).count();
        Ok(())
    }
}

impl<T> fmt::Display for Check<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Errors { absolute, relative, row_sum, row_l1 } = self.worst;
        write!(formatter, "check passed; worst errors against float64: ")?;
        write!(formatter, "absolute {absolute:.2e}, relative {relative:.2e}")?;
        if row_l1 > 0.0 {
            write!(formatter, ", row sum {row_sum:.2e}, row L1 {row_l1:.2e}")?;
        }
        if self.rows_with_nan > 0 {
            let Self { rows_with_nan, rows, .. } = self;
            write!(formatter, "; the formula gives NaN in {rows_with_nan} of {rows} rows")?;
        }
        Ok(())
    }
}
