//! Slices, copied to the first card and back.

use super::card::Card;
use super::{Plan, Spec, Vector};
use crate::device::driver::{self, PER_THREAD_STREAM};
use crate::device::{Buffer, Device};
use crate::{DType, Element, Layout, Op, Result};

/// As [`crate::run`], but it fails without a GPU.
pub fn run_staged<X: Element, Y: Element>(
    op: Op<&[f32]>,
    layout: Layout,
    x: &[X],
    y: &mut [Y],
) -> Result<()> {
    let (x_span, y_span) = layout.spans(x.len(), y.len())?;
    let (x, y) = (&x[..x_span], &mut y[..y_span]);
    let spec = Spec::new(op.kind(), X::DTYPE, layout).output(Y::DTYPE).batch_invariant(true);
    let plan = Plan::new(0, spec)?;
    let gpu = &Card::open(0)?.gpu;

    let vector = op.vector().map(|vector| Buffer::upload(gpu, vector)).transpose()?;
    let input = Buffer::upload(gpu, x)?;
    // What lies between the rows has to come back as it was.
    let has_gaps = layout.y_stride != layout.cols;
    let output = if has_gaps { Buffer::upload(gpu, y)? } else { gpu.allocate(size_of_val(y))? };

    let _current = gpu.enter()?;
    // SAFETY: the buffers hold what the layout spans and outlive the wait; the stream always exists.
    unsafe {
        let address = vector.as_ref().map_or(0, Buffer::address);
        let op = op.map(|vector| Vector::from_raw(address, vector.len(), DType::F32));
        plan.run_raw(op, input.address(), output.address(), PER_THREAD_STREAM)?;
        driver::cuStreamSynchronize(PER_THREAD_STREAM)?;
    }
    plan.check()?;
    output.read(0, y)
}
