//! A `DeviceSlice` can outlive its buffer, and the safe calls refuse one that has.

use crate::{Card, new_stream, settle};
use widerow::cust::memory::DeviceSlice;
use widerow::cust::prelude::*;
use widerow::gpu::{Plan, Spec, Vector};
use widerow::window::{self, Buffers, Shape};
use widerow::{AddRmsNorm, DType, Error, Kind, Layout, Op};

/// It stays stale only until the next allocation.
fn stale<T: widerow::cust::memory::DeviceCopy>(values: &[T]) -> DeviceSlice<T> {
    let buffer = DeviceBuffer::from_slice(values).unwrap();
    *buffer
}

#[track_caller]
fn assert_refused(outcome: widerow::Result<()>, name: &str) {
    let words = format!("the {name} is not within a live buffer");
    let refused = matches!(&outcome, Err(Error::InvalidArgument(why)) if why.contains(&words));
    assert!(refused, "{name}: {outcome:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_plan_refuses_a_slice_of_a_freed_buffer() {
    let (_card, stream) = (Card::take(), new_stream());
    // A small buffer is part of a page that stays mapped, and a large one has its own.
    for cols in [8, 1 << 21] {
        let (layout, ones) = (Layout::new(1, cols), vec![1.0f32; cols]);
        let plan = Plan::new(0, Spec::new(Kind::RmsNorm, DType::F32, layout)).unwrap();
        let adding = Plan::new(0, Spec::add_rms_norm(DType::F32, layout)).unwrap();
        let [x, mut y] = [(); 2].map(|()| DeviceBuffer::from_slice(&ones).unwrap());
        settle();
        let norm = |weight| Op::RmsNorm { weight, eps: 0.0 };
        plan.run(norm(Some(Vector::f32(&x))), &x, &mut y, &stream).unwrap();
        settle();

        let freed = stale(&ones);
        assert_refused(plan.run(norm(None), &freed, &mut y, &stream), "input");
        assert_refused(plan.run(norm(None), &x, &mut { freed }, &stream), "output");
        assert_refused(plan.run(norm(Some(Vector::f32(&freed))), &x, &mut y, &stream), "vector");
        let op = AddRmsNorm::new(None, 0.0);
        let outcome = adding.add_rms_norm_in_place(op, [&mut y, &mut { freed }], &stream);
        assert_refused(outcome, "residual");
    }
}

#[test]
#[ignore = "needs a GPU with sm_90"]
fn a_window_plan_refuses_a_slice_of_a_freed_buffer() {
    let (_card, stream, shape) = (Card::take(), new_stream(), Shape::new(16, 16, [0, 0]).unwrap());
    let plan = window::Plan::new(0, shape).unwrap();
    let buffers = shape.bytes().map(|&bytes| DeviceBuffer::<u8>::zeroed(bytes).unwrap());
    let live = buffers.map(|buffer| **buffer);
    settle();
    plan.run(live, &stream).unwrap();
    settle();

    let freed = stale(&vec![0; live.arena.len()]);
    assert_refused(plan.run(Buffers { features: freed, ..live }, &stream), "features");
    assert_refused(plan.run(Buffers { arena: freed, ..live }, &stream), "arena");
}
