//! `add_rms_norm`, on the CPU and through the safe calls.

use crate::rows::{FILLER, Float, reference_of, spread, widen};
use crate::{Card, logits, new_stream, settle};
use bytemuck::{cast_slice, cast_slice_mut};
use widerow::cust::prelude::*;
use widerow::gpu::{Plan, Spec, Vector};
use widerow::{AddRmsNorm, Error, Layout, NormOptions, Op, bf16, cpu, f16};

const EPS: f32 = 0.25;

#[derive(Clone, Copy, Debug)]
struct Case {
    on_card: bool,
    in_place: bool,
    shape: [usize; 2],
    /// Those of the inputs and of the outputs.
    strides: [usize; 2],
    options: NormOptions,
    weighted: bool,
}

impl Case {
    fn layout(self) -> Layout {
        Layout::new(self.shape[0], self.shape[1]).strides(self.strides[0], self.strides[1])
    }

    fn on_cpu<T: Float>(self, weight: Option<&[f32]>, inputs: [&[T]; 2], outputs: [&mut [T]; 2]) {
        let op = AddRmsNorm::new(weight, EPS).options(self.options);
        match self.in_place {
            true => cpu::add_rms_norm_in_place(op, self.layout(), outputs).unwrap(),
            false => cpu::add_rms_norm(op, self.layout(), inputs, outputs).unwrap(),
        }
    }

    fn on_card<T: Float>(self, weight: Option<&[f32]>, inputs: [&[T]; 2], outputs: [&mut [T]; 2]) {
        let upload =
            |values: &[T]| DeviceBuffer::<T::Bits>::from_slice(cast_slice(values)).unwrap();
        let [x, residual] = inputs.map(upload);
        let [mut y, mut h] = outputs.each_ref().map(|output| upload(output));
        let weight = weight.map(|weight| DeviceBuffer::from_slice(weight).unwrap());
        let op = AddRmsNorm::new(weight.as_deref().map(Vector::f32), EPS).options(self.options);
        let plan = Plan::new(0, Spec::add_rms_norm(T::TYPE, self.layout())).unwrap();
        let stream = new_stream();
        settle();
        match self.in_place {
            true => plan.add_rms_norm_in_place(op, [&mut y, &mut h], &stream).unwrap(),
            false => plan.add_rms_norm(op, [&x, &residual], [&mut y, &mut h], &stream).unwrap(),
        }
        stream.synchronize().unwrap();
        plan.check().unwrap();
        for (output, buffer) in outputs.into_iter().zip([y, h]) {
            buffer.copy_to(cast_slice_mut::<_, T::Bits>(output)).unwrap();
        }
    }

    fn check<T: Float>(self) {
        let Self { shape: [rows, cols], strides: [x_stride, y_stride], .. } = self;
        let [x, residual] = [1, 2].map(|seed| spread(&logits(rows * cols, seed), rows, x_stride));
        let [mut y, mut h] = [&x, &residual].map(|input| match self.in_place {
            true => input.clone(),
            false => vec![T::round(FILLER); rows * y_stride],
        });
        let weight = self.weighted.then(|| logits(cols, 3));
        let run = if self.on_card { Self::on_card } else { Self::on_cpu };
        run(self, weight.as_deref(), [&x, &residual], [&mut y, &mut h]);

        let label = format!("{}, {self:?}", T::TYPE);
        let norm = Op::RmsNormWith { weight: weight.as_deref(), eps: EPS, options: self.options };
        for row in 0..rows {
            let [x, residual] = [&x, &residual].map(|it| widen(&it[row * x_stride..][..cols]));
            let [y, h] = [&y, &h].map(|it| widen(&it[row * y_stride..][..y_stride]));
            let sum = oracle::residual_sum(&x, &residual, T::STORAGE);
            assert!(h[..cols] == sum, "{label}: row {row} of the sum");
            reference_of(norm, row, &sum, T::STORAGE)
                .check(row, &y[..cols], T::STORAGE)
                .expect(&label);
            let mut gaps = y[cols..].iter().chain(&h[cols..]);
            assert!(gaps.all(|&it| it == FILLER), "{label}: a gap was written");
        }
    }
}

fn check_shape(on_card: bool, rows: usize, cols: usize) {
    let both = NormOptions { weight_offset: -0.5, round_before_weight: true };
    let weights =
        [NormOptions::PLAIN, NormOptions::GEMMA, NormOptions::LLAMA, both].map(|it| (it, true));
    for (options, weighted) in weights.into_iter().chain([(both, false)]) {
        for (in_place, x_gap, y_gap) in [(false, 0, 0), (false, 5, 2), (true, 0, 0), (true, 3, 3)] {
            let (shape, strides) = ([rows, cols], [cols + x_gap, cols + y_gap]);
            let case = Case { on_card, in_place, shape, strides, options, weighted };
            case.check::<f32>();
            case.check::<f16>();
            case.check::<bf16>();
        }
    }
}

#[test]
fn the_cpu_matches_the_oracle() {
    for (rows, cols) in [(0, 5), (3, 0), (4, 1), (4, 17), (3, 1024)] {
        check_shape(false, rows, cols);
    }
    // These rows are shared among threads.
    let (shape, strides, options) = ([9, 32003], [32004, 32005], NormOptions::LLAMA);
    Case { on_card: false, in_place: false, shape, strides, options, weighted: true }
        .check::<bf16>();
}

#[test]
#[ignore = "needs a GPU"]
fn plans_match_the_oracle() {
    let _card = Card::take();
    for (rows, cols) in [(67, 7), (40, 128), (9, 4096), (3, 50257), (1, 262_144)] {
        check_shape(true, rows, cols);
    }
}

#[test]
fn bad_arguments_are_refused_and_nothing_is_written() {
    let (x, mut y, mut h, rows) = ([1.0f32; 6], [0.0f32; 6], [0.0f32; 6], Layout::new(2, 3));
    let op = AddRmsNorm::new(Some(&x[..3]), 0.0);
    let infinite = NormOptions { weight_offset: f32::INFINITY, ..NormOptions::PLAIN };
    let mut run = |op, residual, sums| {
        cpu::add_rms_norm(op, rows, [&x, &x[..residual]], [&mut y, &mut h[..sums]])
    };
    for (outcome, words) in [
        (run(op, 5, 6), "the input has 5 elements"),
        (run(op, 6, 5), "the output has 5 elements"),
        (run(op.options(infinite), 6, 6), "offset must be finite"),
        (run(AddRmsNorm::new(None, -1.0), 6, 6), "eps must be"),
        (run(AddRmsNorm::new(Some(&x[..2]), 0.0), 6, 6), "2 weights for 3 columns"),
    ] {
        let refused = matches!(&outcome, Err(Error::InvalidArgument(why)) if why.contains(words));
        assert!(refused, "{words}: {outcome:?}");
    }
    assert_eq!([y, h], [[0.0; 6]; 2]);
}
