//! Hands addressable rows to the library, on a card or on the CPU.

use crate::array::Array;
use crate::error::exception;
use pyo3::prelude::*;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ptr;
use widerow::gpu::{Plan, Spec, Vector};
use widerow::{DType, Element, Kind, Layout, Op, Result, bf16, cpu, f16};

/// A thread's plans are forgotten at this count, so that ever new shapes use no more memory.
const MAX_PLANS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Options {
    pub batch_invariant: bool,
    pub programmatic: bool,
}

/// Everything but the output. `x` is addressable, and `side` is dense, on the same device, and of
/// a type that the device takes.
pub struct Call<'a, 'py> {
    pub kind: Kind,
    pub scalar: f32,
    pub x: &'a Array<'py>,
    pub side: Option<&'a Array<'py>>,
    pub options: Options,
}

/// An array's memory, which unlike the array may be used without Python's lock.
#[derive(Clone, Copy)]
struct Span {
    address: u64,
    len: usize,
    dtype: DType,
}

impl Span {
    fn of(array: &Array) -> Self {
        let dtype = array.dtype.expect("an addressable array has a supported type");
        Self { address: array.address, len: array.span(), dtype }
    }

    fn elements<T>(self) -> *mut [T] {
        let start = match self.len {
            0 => ptr::dangling_mut(),
            _ => ptr::with_exposed_provenance_mut(self.address as usize),
        };
        ptr::slice_from_raw_parts_mut(start, self.len)
    }
}

impl Call<'_, '_> {
    /// Whether the result can go straight into `y`.
    pub fn can_write(&self, y: &Array) -> bool {
        y.row_stride.is_some()
            && (y.coincides(self.x) || !y.overlaps(self.x))
            && self.side.is_none_or(|side| !y.overlaps(side))
    }

    /// `y` has the shape and the device of `x`, and its type or float32.
    pub fn write(&self, y: &Array) -> PyResult<()> {
        assert!(self.can_write(y));
        let Self { kind, scalar, x, side, options } = *self;
        let (py, card, library) = (x.object.py(), x.card, x.library);
        let stride = |array: &Array| array.row_stride.expect("the array is addressable");
        let layout = Layout::new(x.rows(), x.cols()).strides(stride(x), stride(y));
        let (x, y, side) = (Span::of(x), Span::of(y), side.map(Span::of));

        let Some(card) = card else {
            // SAFETY: the arrays, which outlive this call, own these aligned spans. The output
            // coincides with the input or overlaps nothing.
            let run = || unsafe {
                let op = Op::from_parameters(kind, scalar, side.map(|side| &*side.elements()));
                match x.dtype {
                    DType::F16 => run_on_cpu::<f16>(op, layout, x, y),
                    DType::Bf16 => run_on_cpu::<bf16>(op, layout, x, y),
                    _ => run_on_cpu::<f32>(op, layout, x, y),
                }
            };
            return py.detach(run).map_err(exception);
        };
        let spec = (Spec::new(kind, x.dtype, layout).output(y.dtype))
            .batch_invariant(options.batch_invariant)
            .programmatic(options.programmatic);
        let stream = library.stream(py, card)?;
        // SAFETY: the arrays own these spans on that card, and their library reuses memory only
        // in the order of its current stream, which is this one.
        let run = || unsafe {
            let side = side.map(|side| Vector::from_raw(side.address, side.len, side.dtype));
            let stream = ptr::without_provenance_mut(stream);
            plan(card, spec)?.run_raw(
                Op::from_parameters(kind, scalar, side),
                x.address,
                y.address,
                stream,
            )
        };
        // A launch blocks when the driver's queue is full.
        py.detach(run).map_err(exception)
    }
}

fn plan(card: u32, spec: Spec) -> Result<Plan> {
    thread_local!(static PLANS: RefCell<HashMap<(u32, Spec), Plan>> = RefCell::default());
    PLANS.with_borrow_mut(|plans| {
        if let Some(&plan) = plans.get(&(card, spec)) {
            return Ok(plan);
        }
        if plans.len() == MAX_PLANS {
            plans.clear();
        }
        let plan = Plan::new(card, spec)?;
        plans.insert((card, spec), plan);
        Ok(plan)
    })
}

/// # Safety
/// The spans are live and aligned, `x` holds `X`, `y` holds `X` or `f32`, and they are the same or
/// apart.
unsafe fn run_on_cpu<X: Element>(op: Op<&[f32]>, layout: Layout, x: Span, y: Span) -> Result<()> {
    unsafe {
        if y.dtype != x.dtype {
            cpu::run::<X, f32>(op, layout, &*x.elements(), &mut *y.elements())
        } else if y.address == x.address && y.len > 0 {
            cpu::run_in_place::<X>(op, layout, &mut *y.elements())
        } else {
            cpu::run::<X, X>(op, layout, &*x.elements(), &mut *y.elements())
        }
    }
}
