//! Every operation, type and layout, judged by the oracle, for any way of running them.

use crate::logits;
use bytemuck::Pod;
use oracle::{Operation, RowReference, Storage};
use widerow::cust::memory::DeviceCopy;
use widerow::{DType, Element, Layout, NormOptions, Op, Temperature, bf16, f16};

pub trait Float: Element + Into<f32> {
    /// What a `cust` buffer holds it as.
    type Bits: DeviceCopy + Pod + Default;
    const TYPE: DType;
    const STORAGE: Storage;
    fn round(value: f32) -> Self;
}

macro_rules! floats {
    ($($float:ty, $bits:ty, $name:ident, $round:path;)*) => {$(
        impl Float for $float {
            type Bits = $bits;
            const TYPE: DType = DType::$name;
            const STORAGE: Storage = Storage::$name;
            fn round(value: f32) -> Self {
                $round(value)
            }
        }
    )*};
}
floats! {
    f32, f32, F32, f32::from;
    f16, u16, F16, f16::from_f32;
    bf16, u16, Bf16, bf16::from_f32;
}

/// What lies between rows.
pub const FILLER: f32 = 99.0;

pub trait Runner {
    /// With no `x`, it runs in place, and `X` is `Y`.
    fn run<X: Float, Y: Float>(&self, op: Op<&[f32]>, layout: Layout, x: Option<&[X]>, y: &mut [Y]);
}

/// Of every eight rows, two are masked, three are not finite, and one is greedy.
pub fn check_shape(runner: &impl Runner, rows: usize, cols: usize) {
    let mut values = logits(rows * cols, cols as u64);
    for (index, row) in values.chunks_mut(cols.max(1)).enumerate() {
        match index % 8 {
            1 => row[..cols * 3 / 4].fill(f32::NEG_INFINITY),
            2 => row[cols / 2] = f32::NAN,
            4 => row[cols - 1] = f32::INFINITY,
            5 => row.fill(f32::NEG_INFINITY),
            7 => row.iter_mut().step_by(2).for_each(|x| *x = f32::NEG_INFINITY),
            _ => {}
        }
    }
    let weight = logits(cols, 1);
    let temperatures: Vec<_> = (0..rows).map(|row| [1.0, 0.5, 2.5, 0.0][row % 4]).collect();
    for op in [
        Op::RmsSoftmax { eps: 1e-3 },
        Op::Softmax { temperature: Temperature::All(0.7) },
        Op::Softmax { temperature: Temperature::PerRow(&temperatures[..]) },
        Op::LogSoftmax { temperature: Temperature::PerRow(&temperatures[..]) },
        Op::RmsNorm { weight: None, eps: 0.0 },
        Op::RmsNorm { weight: Some(&weight[..]), eps: 0.5 },
        Op::RmsNormWith { weight: Some(&weight[..]), eps: 0.5, options: NormOptions::GEMMA },
        Op::RmsNormWith { weight: Some(&weight[..]), eps: 0.5, options: NormOptions::LLAMA },
    ] {
        let case = Case { op, rows, cols, values: &values };
        case.check::<f32, f32>(runner, Some(0), 0);
        case.check::<f32, f32>(runner, None, 3);
        case.check::<f16, f16>(runner, Some(5), 2);
        case.check::<bf16, bf16>(runner, None, 1);
        case.check::<f16, f32>(runner, Some(0), 7);
        case.check::<bf16, f32>(runner, Some(1), 0);
    }
}

struct Case<'a> {
    op: Op<&'a [f32]>,
    rows: usize,
    cols: usize,
    values: &'a [f32],
}

impl Case<'_> {
    /// Each row is followed by a gap. With no `x_gap`, it runs in place.
    fn check<X: Float, Y: Float>(&self, runner: &impl Runner, x_gap: Option<usize>, y_gap: usize) {
        let Self { op, rows, cols, values } = *self;
        let (x_stride, y_stride) = (cols + x_gap.unwrap_or(y_gap), cols + y_gap);
        let (x, mut y) = (spread::<X>(values, rows, x_stride), spread::<Y>(values, rows, y_stride));
        let layout = Layout::new(rows, cols).strides(x_stride, y_stride);
        runner.run(op, layout, x_gap.map(|_| &x[..]), &mut y);

        let (x, y) = (widen(&x), widen(&y));
        let label = format!("{:?}, {} to {}, {layout:?}", op.kind(), X::TYPE, Y::TYPE);
        for row in 0..rows {
            let (found, gap) = y[row * y_stride..][..y_stride].split_at(cols);
            assert!(gap.iter().all(|&y| y == FILLER), "{label}: a gap was written");
            let reference = reference_of(op, row, &x[row * x_stride..][..cols], X::STORAGE);
            reference.check(row, found, Y::STORAGE).unwrap_or_else(|why| panic!("{label}: {why}"));
        }
    }
}

/// Dense rows, rounded and moved that far apart.
pub fn spread<T: Float>(values: &[f32], rows: usize, stride: usize) -> Vec<T> {
    let mut spread = vec![T::round(FILLER); rows * stride];
    for (row, values) in values.chunks((values.len() / rows.max(1)).max(1)).enumerate() {
        spread[row * stride..].iter_mut().zip(values).for_each(|(x, &y)| *x = T::round(y));
    }
    spread
}

pub fn widen<T: Float>(values: &[T]) -> Vec<f32> {
    values.iter().map(|&value| value.into()).collect()
}

/// The answer for the row with that index, whose values `x` were stored as `input`.
pub fn reference_of(op: Op<&[f32]>, row: usize, x: &[f32], input: Storage) -> RowReference {
    let Op::RmsNormWith { weight, eps, options } = op else {
        return oracle_of(op, row).reference(x).unwrap();
    };
    let offset = |weight: &[f32]| Vec::from_iter(weight.iter().map(|w| w + options.weight_offset));
    let weight = weight.map(offset);
    let norm = |weight| Operation::RmsNorm { weight, eps: eps.into() }.reference(x).unwrap();
    match weight.as_deref() {
        Some(weight) if options.round_before_weight => {
            norm(None).rounded_then_weighted(input, weight)
        }
        weight => norm(weight),
    }
}

pub fn oracle_of(op: Op<&[f32]>, row: usize) -> Operation<'_> {
    let of_row = |temperature: Temperature<&[f32]>| match temperature {
        Temperature::All(all) => f64::from(all),
        Temperature::PerRow(each) => f64::from(each[row]),
    };
    match op {
        Op::RmsSoftmax { eps } => Operation::RmsSoftmax { eps: eps.into() },
        Op::Softmax { temperature } => Operation::Softmax { temperature: of_row(temperature) },
        Op::LogSoftmax { temperature } => {
            Operation::LogSoftmax { temperature: of_row(temperature) }
        }
        Op::RmsNorm { weight, eps } => Operation::RmsNorm { weight, eps: eps.into() },
        _ => unimplemented!("{op:?}"),
    }
}
