//! Hands `add_rms_norm`'s addressable rows to the library, on a card or on the CPU.

use crate::array::Array;
use crate::error::exception;
use crate::plans::{Options, plan};
use crate::span::Span;
use pyo3::prelude::*;
use std::ptr;
use widerow::gpu::Spec;
use widerow::{AddRmsNorm, DType, Element, Layout, NormOptions, Result, bf16, cpu, f16};

/// Everything but the outputs. The inputs are addressable and alike, and on the CPU they have one
/// stride. `weight` is dense, on the same device, and of a type that the device takes.
pub struct Call<'a, 'py> {
    pub inputs: [&'a Array<'py>; 2],
    pub weight: Option<&'a Array<'py>>,
    pub eps: f32,
    pub norm: NormOptions,
    pub options: Options,
}

impl Call<'_, '_> {
    /// Whether each result can go straight into its output, if the rest go into new arrays.
    pub fn can_write(&self, outputs: [Option<&Array>; 2]) -> [bool; 2] {
        let [x, residual] = self.inputs;
        let [y, h] = outputs.map(|output| {
            output.filter(|output| {
                output.row_stride.is_some()
                    && self.inputs.iter().all(|input| output.replaces_or_avoids(input))
                    && self.weight.is_none_or(|weight| !output.overlaps(weight))
            })
        });
        let h = h.filter(|h| y.is_none_or(|y| !y.overlaps(h)));
        let in_place = y.zip(h).is_some_and(|(y, h)| y.coincides(x) && h.coincides(residual));
        if x.card.is_some() || in_place {
            return [y.is_some(), h.is_some()];
        }
        // The CPU replaces both inputs or neither, and takes one stride for both outputs.
        let [y, h] =
            [y, h].map(|output| output.filter(|it| !it.overlaps(x) && !it.overlaps(residual)));
        let one_stride = y.zip(h).is_some_and(|(y, h)| y.row_stride == h.row_stride);
        [y, h].map(|output| output.is_some_and(|output| one_stride || output.is_dense()))
    }

    /// `[y, h]` have the shape, the device and the type of the inputs.
    pub fn write(&self, outputs: [&Array; 2]) -> PyResult<()> {
        assert_eq!(self.can_write(outputs.map(Some)), [true; 2]);
        let Self { inputs: inputs @ [x, _], weight, eps, norm, options } = *self;
        let (py, layout) = (x.object.py(), Layout::new(x.rows(), x.cols()));
        let (inputs, outputs) = (inputs.map(Span::of), outputs.map(Span::of));
        let (weight, dtype) = (weight.map(Span::of), inputs[0].dtype);

        let Some(card) = x.card else {
            assert_eq!(inputs[0].stride, inputs[1].stride);
            let layout = layout.strides(inputs[0].stride, outputs[0].stride);
            // SAFETY: the arrays, which outlive this call, own these aligned spans, and
            // `can_write` has checked how they lie.
            let run = || unsafe {
                let op = AddRmsNorm::new(weight.map(|it| &*it.elements()), eps).options(norm);
                match dtype {
                    DType::F16 => run_on_cpu::<f16>(op, layout, inputs, outputs),
                    DType::Bf16 => run_on_cpu::<bf16>(op, layout, inputs, outputs),
                    _ => run_on_cpu::<f32>(op, layout, inputs, outputs),
                }
            };
            return py.detach(run).map_err(exception);
        };
        let stream = x.library.stream(py, card)?;
        // SAFETY: the arrays own these spans on that card, and their library reuses memory only
        // in the order of its current stream, which is this one.
        let run = || unsafe {
            plan(card, Spec::add_rms_norm(dtype, layout), options)?.add_rms_norm_raw(
                AddRmsNorm::new(weight.map(|weight| weight.vector()), eps).options(norm),
                inputs.map(Span::rows),
                outputs.map(Span::rows),
                ptr::without_provenance_mut(stream),
            )
        };
        // A launch blocks when the driver's queue is full.
        py.detach(run).map_err(exception)
    }
}

/// # Safety
/// The spans are live and aligned, and hold `X`. The outputs are apart from each other, and are
/// either the inputs, in order, or apart from both.
unsafe fn run_on_cpu<X: Element>(
    op: AddRmsNorm<&[f32]>,
    layout: Layout,
    inputs: [Span; 2],
    outputs: [Span; 2],
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let in_place = outputs[0].address == inputs[0].address && outputs[0].len > 0;
        let outputs = outputs.map(|output| &mut *output.elements());
        if in_place {
            cpu::add_rms_norm_in_place::<X>(op, layout, outputs)
        } else {
            cpu::add_rms_norm::<X>(op, layout, inputs.map(|input| &*input.elements()), outputs)
        }
    }
}
