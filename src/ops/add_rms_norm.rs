//! `add_rms_norm`.

use super::rms_norm::{self, NormOptions};
use crate::element::round_to;
use crate::{Call, DType, Result, Rows, Vector};
use gpu_kernels::ops::add_rms_norm::{ADD_RMS_NORM, Inputs, Outputs};
use widerow_engine::Compiled;

/// `h = x + residual`, rounded to their type, and `y`, the [RMS norm](crate::Op::RmsNorm) of `h`.
///
/// `V` is the weight: `&[f32]` on the CPU, and a [`Vector`] on a card.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct AddRmsNorm<V> {
    pub(crate) weight: Option<V>,
    eps: f32,
    options: NormOptions,
}

impl<V> AddRmsNorm<V> {
    /// With one factor for each column, if any, and an `eps` that is finite and not negative.
    pub const fn new(weight: Option<V>, eps: f32) -> Self {
        Self { weight, eps, options: NormOptions::PLAIN }
    }

    /// Applies the weight as some family of models does it.
    pub fn options(self, options: NormOptions) -> Self {
        Self { options, ..self }
    }

    pub(crate) fn check(&self, cols: usize, len: impl FnOnce(&V) -> usize) -> Result<()> {
        self.options.check(self.weight.as_ref().map(len), self.eps, cols)
    }
}

impl AddRmsNorm<Vector<'_>> {
    /// Its kernels, for the planner.
    pub const COMPILED: &'static Compiled = ADD_RMS_NORM.compiled();

    /// The call from `x` and `residual` to `y` and `h`. An output may be either input.
    pub fn call(self, [x, residual]: [Rows; 2], [y, h]: [Rows; 2]) -> Call {
        let (params, weight) = self.options.with(self.weight, self.eps);
        Call::new(&ADD_RMS_NORM, params, Inputs { x, residual, weight }, Outputs { y, h })
    }
}

impl AddRmsNorm<&[f32]> {
    /// Replaces a row of `x` with `y`, and one of `residual` with `h`.
    #[inline(always)]
    pub(crate) fn apply(self, dtype: DType, x: &mut [f32], residual: &mut [f32]) {
        residual.iter_mut().zip(&*x).for_each(|(residual, x)| *residual += x);
        round_to(dtype, residual);
        x.copy_from_slice(residual);
        rms_norm::apply(self.weight, self.eps, self.options, dtype, x);
    }
}
