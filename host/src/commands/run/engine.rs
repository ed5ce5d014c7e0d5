//! An operation over a batch of rows, in the precision that they were read in.

use super::double;
use crate::measure::tensor::Real;
use anyhow::Result;
use rayon::prelude::*;
use widerow::{Kind, Layout, Op, cpu};

#[derive(Clone, Copy)]
pub struct Formula<'a, T> {
    pub kind: Kind,
    /// `eps` or the temperature.
    pub scalar: T,
    pub weight: Option<&'a [T]>,
}

/// Applies a formula to batch after batch.
pub trait Engine {
    type Input: Real;

    fn new(gpu: bool) -> Self;

    /// Whether the GPU takes part in that operation.
    fn uses_gpu(&self, kind: Kind) -> bool;

    fn apply(
        &mut self,
        formula: Formula<Self::Input>,
        cols: usize,
        x: &[Self::Input],
        y: &mut [f32],
    ) -> Result<()>;
}

/// Runs the whole operation in `f32`, through the library.
pub struct Single {
    gpu: bool,
}

impl Engine for Single {
    type Input = f32;

    fn new(gpu: bool) -> Self {
        Self { gpu }
    }

    fn uses_gpu(&self, _: Kind) -> bool {
        self.gpu
    }

    fn apply(
        &mut self,
        formula: Formula<f32>,
        cols: usize,
        x: &[f32],
        y: &mut [f32],
    ) -> Result<()> {
        let op = Op::from_parameters(formula.kind, formula.scalar, formula.weight);
        let run = if self.gpu { widerow::run::<f32, f32> } else { cpu::run };
        Ok(run(op, Layout::new(x.len() / cols, cols), x, y)?)
    }
}

/// Computes in `f64` the steps that need its precision or range, then calls the library's softmax.
pub struct Double {
    gpu: bool,
    /// The GPU's input, since it does not work in place.
    arguments: Vec<f32>,
}

impl Engine for Double {
    type Input = f64;

    fn new(gpu: bool) -> Self {
        Self { gpu, arguments: Vec::new() }
    }

    fn uses_gpu(&self, kind: Kind) -> bool {
        self.gpu && kind != Kind::RmsNorm
    }

    fn apply(
        &mut self,
        formula: Formula<f64>,
        cols: usize,
        x: &[f64],
        y: &mut [f32],
    ) -> Result<()> {
        let Formula { kind, scalar, weight } = formula;
        x.par_chunks(cols).zip(y.par_chunks_mut(cols)).for_each(|(x, y)| match kind {
            Kind::RmsNorm => double::rms_norm(x, weight, scalar, y),
            Kind::RmsSoftmax => double::rms_arguments(x, scalar, y),
            Kind::Softmax | Kind::LogSoftmax => double::tempered_arguments(x, scalar, y),
        });
        let rest = match kind {
            Kind::RmsNorm => return Ok(()),
            Kind::RmsSoftmax | Kind::Softmax => Kind::Softmax,
            Kind::LogSoftmax => Kind::LogSoftmax,
        };
        let (op, layout) =
            (Op::from_parameters(rest, 1.0, None), Layout::new(x.len() / cols, cols));
        if !self.gpu {
            return Ok(cpu::run_in_place(op, layout, y)?);
        }
        y.clone_into(&mut self.arguments);
        Ok(widerow::run(op, layout, &self.arguments, y)?)
    }
}
