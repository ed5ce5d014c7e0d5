//! The mean of the losses, which counts each row by its target's weight.

use super::matrix::{Frame, list, per_row, value_of};
use super::output::{Sink, for_each_row, put};
use super::scores::fitted_targets;
use super::{ArrayMut, MatrixMut, Pass, Scorer, refuse};
use crate::array::Side;
use crate::device::{Geometry, Launch};
use crate::{Array, DType, Result};
use gpu_kernels::training::scores::mean::{Args, SCORE_MEAN, SHARED_BYTES, THREADS, share};
use widerow_engine::launch::MAX_ROWS;

impl<'a> Scorer<'a> {
    /// Writes one `f32`: the sum of that many rows' losses, over the sum of their targets' weights. It is
    /// NaN if every row is ignored.
    ///
    /// ```
    /// use widerow::training::Scorer;
    ///
    /// let (scorer, mut mean, mut scale) = (Scorer::new(&[7, -100, 2]), [0.0f32], [0.0f32]);
    /// scorer.mean(3, &[1.0f32, 0.0, 4.0], &mut mean)?.run()?;
    /// scorer.mean_scale(3, &mut scale)?.run()?;
    /// assert_eq!((mean, scale), ([2.5], [0.5]));
    /// # Ok::<(), widerow::Error>(())
    /// ```
    pub fn mean(
        &self,
        rows: usize,
        losses: impl Into<Array<'a>>,
        mean: impl Into<ArrayMut<'a>>,
    ) -> Result<Pass<'a>> {
        self.over_weights(rows, Some(losses.into()), mean.into())
    }

    /// Writes one over that sum of weights, which is the upstream gradient of each loss in a
    /// [`mean`](Self::mean).
    pub fn mean_scale(&self, rows: usize, scale: impl Into<ArrayMut<'a>>) -> Result<Pass<'a>> {
        self.over_weights(rows, None, scale.into())
    }

    fn over_weights(
        &self,
        rows: usize,
        losses: Option<Array<'a>>,
        into: ArrayMut<'a>,
    ) -> Result<Pass<'a>> {
        const NAME: &str = "the mean";
        if rows > MAX_ROWS as usize {
            return refuse(format!("a mean takes at most {MAX_ROWS} rows, not {rows}"));
        }
        let into: Sink = MatrixMut::new(into, 1, 1).checked(NAME)?;
        let one = Frame { dtype: DType::F32, ..into.source().frame() };
        one.admit(NAME, into.source().frame())?;
        let (frame, ignore_index) = (Frame { rows, ..one }, self.options.ignore_index);
        let (targets, losses) =
            (fitted_targets(self.targets, frame)?, frame.each("losses", losses)?);
        let weight = self.weight.map(|it| one.floats("weight", it, it.len)).transpose()?;

        if frame.side == Side::Host {
            return Pass::on_host(move || {
                let weights: &[f32] = weight.map_or(&[], |weight| weight.row(0));
                let (classes, weight) =
                    (weights.len() as u32, |it| weights.get(it as usize).copied());
                let share =
                    |row| f64::from(share(targets.integer(row), ignore_index, classes, weight));
                let loss = |row| value_of(losses, row).map_or(0.0, f64::from);
                let sum = losses.map_or(1.0, |_| (0..rows).map(loss).sum());
                let mean = sum / (0..rows).map(share).fold(0.0, |sum, share| sum + share);
                for_each_row(one, [into], 1, |_, [stored], _| put(stored, &[mean as f32]))
            });
        }
        let (targets, weight, mean) = (per_row(Some(targets)), list(weight), per_row(into.array()));
        let args = Args {
            ignore_index,
            targets,
            weight,
            losses: per_row(losses),
            mean,
            rows: rows as u32,
        };
        let mut geometry = Geometry::new(1, THREADS);
        (geometry.shared_bytes, geometry.programmatic) = (SHARED_BYTES, true);
        Ok(Pass::of_launch(Launch::new(SCORE_MEAN, geometry, args)))
    }
}
