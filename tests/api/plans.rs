//! What a plan computes.

use crate::rows::{Float, Runner, check_shape, oracle_of, widen};
use crate::{Card, logits, new_stream, settle};
use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use oracle::Storage;
use widerow::cust::memory::mem_get_info;
use widerow::cust::prelude::*;
use widerow::gpu::{Plan, Spec, Vector};
use widerow::{DType, Error, Kind, Layout, Op, Temperature, bf16};

/// Runs on buffers that start this many elements past an allocation's start.
struct Planned(usize);

impl Planned {
    fn upload<T: Float>(&self, values: &[T]) -> DeviceBuffer<T::Bits> {
        let margin = vec![T::Bits::zeroed(); self.0];
        DeviceBuffer::from_slice(&[&margin, cast_slice(values), &margin].concat()).unwrap()
    }
}

impl Runner for Planned {
    fn run<X: Float, Y: Float>(&self, op: Op<&[f32]>, rows: Layout, x: Option<&[X]>, y: &mut [Y]) {
        let vector = op.vector().map(|vector| DeviceBuffer::from_slice(vector).unwrap());
        let op = op.map(|_| Vector::f32(vector.as_ref().unwrap()));
        let plan = Plan::new(0, Spec::new(op.kind(), X::TYPE, rows).output(Y::TYPE)).unwrap();
        let (input, output, stream) = (x.map(|x| self.upload(x)), self.upload(y), new_stream());
        settle();
        match &input {
            Some(x) => plan.run(op, &x.index(self.0..), &mut output.index(self.0..), &stream),
            None => plan.run_in_place(op, &mut output.index(self.0..), &stream),
        }
        .unwrap();
        stream.synchronize().unwrap();
        plan.check().unwrap();
        let whole = output.as_host_vec().unwrap();
        cast_slice_mut(y).copy_from_slice(&whole[self.0..whole.len() - self.0]);
        let margins = [&whole[..self.0], &whole[whole.len() - self.0..]].concat();
        assert!(cast_slice::<_, u8>(&margins).iter().all(|&byte| byte == 0));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn plans_match_the_oracle_with_strides_at_any_address_and_in_place() {
    let _card = Card::take();
    for (rows, cols) in [(0, 5), (3, 0), (300, 1), (67, 7), (33, 4096), (8, 50257), (2, 600_001)] {
        check_shape(&Planned(3), rows, cols);
    }
    check_shape(&Planned(64), 8, 131072);
}

#[test]
#[ignore = "needs a GPU with 10 GiB free"]
fn more_than_2_to_the_32_elements() {
    let (_card, stream) = (Card::take(), new_stream());
    assert!(mem_get_info().unwrap().0 > 10 << 30, "this test needs 10 GiB");
    for cols in [4096, 131072, 1 << 21] {
        // A period of seven rows shows up an offset that wraps at a power of two.
        let period: Vec<_> = logits(7 * cols, 1).into_iter().map(bf16::from_f32).collect();
        let count = ((1usize << 32) + period.len()).next_multiple_of(period.len());
        let mut x = DeviceBuffer::<u16>::zeroed(count).unwrap();
        x.index(..period.len()).copy_from(cast_slice::<_, u16>(&period)).unwrap();
        let mut filled = period.len();
        while filled < count {
            let more = filled.min(count - filled);
            x.index(filled..filled + more).copy_from(&x.index(..more)).unwrap();
            filled += more;
        }
        settle();

        let (rows, temperature) = (count / cols, 0.7);
        let spec = Spec::new(Kind::LogSoftmax, DType::Bf16, Layout::new(rows, cols));
        let op = Op::LogSoftmax { temperature: Temperature::All(temperature) };
        Plan::new(0, spec).unwrap().run_in_place(op, &mut x, &stream).unwrap();
        stream.synchronize().unwrap();
        let oracle = oracle_of(Op::LogSoftmax { temperature: Temperature::All(temperature) }, 0);
        for row in [0, (1 << 31) / cols, (1 << 32) / cols - 1, (1 << 32) / cols, rows - 1] {
            let found = x.index(row * cols..(row + 1) * cols).as_host_vec().unwrap();
            let reference = oracle.reference(&widen(&period[row % 7 * cols..][..cols])).unwrap();
            reference.check(row, &widen::<bf16>(cast_slice(&found)), Storage::Bf16).unwrap();
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn buffers_that_do_not_fit_the_plan_are_refused() {
    let (_card, stream, op) = (Card::take(), new_stream(), Op::RmsSoftmax { eps: 0.0 });
    let plan = Plan::new(0, Spec::new(op.kind(), DType::F32, Layout::new(2, 8))).unwrap();
    let mut short = DeviceBuffer::<f32>::zeroed(15).unwrap();
    let mut narrow = DeviceBuffer::<u16>::zeroed(32).unwrap();
    let refusal = |outcome: widerow::Result<()>| outcome.unwrap_err().to_string();
    assert!(refusal(plan.run_in_place(op, &mut short, &stream)).contains("too few"));
    assert!(refusal(plan.run_in_place(op, &mut narrow, &stream)).contains("have 2 bytes"));
}

#[test]
fn a_missing_card_is_a_typed_error() {
    let spec = Spec::new(Kind::Softmax, DType::F32, Layout::new(1, 8));
    assert!(matches!(Plan::new(999, spec), Err(Error::NoGpu(_))));
}
