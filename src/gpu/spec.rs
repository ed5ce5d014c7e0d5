//! What a plan is for, and the checks of a call against it. None of this needs a card.

use super::Vector;
use crate::planner::{MAX_COLS, Operands, Problem};
use crate::{DType, Error, Kind, Layout, Op, Result};
use std::ops::Range;

/// Everything that a [`Plan`](super::Plan) fixes. Addresses and parameters come with each call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Spec {
    kind: Kind,
    pub(super) input: DType,
    pub(super) output: DType,
    pub(super) layout: Layout,
    batch_invariant: bool,
    pub(super) programmatic: bool,
}

impl Spec {
    /// An operation whose input and output are both of type `dtype`.
    pub const fn new(kind: Kind, dtype: DType, layout: Layout) -> Self {
        Self {
            kind,
            input: dtype,
            output: dtype,
            layout,
            batch_invariant: false,
            programmatic: true,
        }
    }

    /// The output's type: the input's, or `F32`. Most probabilities of a wide row are subnormal
    /// in `f16`.
    pub const fn output(self, output: DType) -> Self {
        Self { output, ..self }
    }

    /// Whether a row's bits must be the same in a batch of any size, at some cost in speed. Off by
    /// default.
    pub const fn batch_invariant(self, batch_invariant: bool) -> Self {
        Self { batch_invariant, ..self }
    }

    /// Whether, from sm_90 on, the kernel may start while the one before it in the stream ends.
    /// It waits for that one before it reads or writes, so results are the same. On by default.
    pub const fn programmatic(self, programmatic: bool) -> Self {
        Self { programmatic, ..self }
    }

    /// What the planner is to solve, unless there are no elements.
    pub(super) fn problem(self) -> Result<Option<Problem>> {
        let Self { kind, input, output, layout, batch_invariant, .. } = self;
        input.check_output(output)?;
        self.spans()?;
        if layout.is_empty() {
            return Ok(None);
        }
        let Layout { rows, cols, .. } = layout;
        let cols = u32::try_from(cols).ok().filter(|&cols| cols <= MAX_COLS).ok_or_else(|| {
            invalid(format!("a row on a GPU has at most {MAX_COLS} elements, not {cols}"))
        })?;
        Ok(Some(Problem { kind, input, output, rows: rows as u64, cols, batch_invariant }))
    }

    /// Checks everything about a call that its addresses reveal.
    pub(super) fn operands(self, op: Op<Vector>, x: u64, y: u64) -> Result<Operands> {
        let Self { input, output, layout, .. } = self;
        let kind = op.kind();
        if kind != self.kind {
            return Err(invalid(format!("the plan is for {:?}, not {kind:?}", self.kind)));
        }
        op.check(layout, |vector| vector.len)?;

        let (x_span, y_span) = self.spans()?;
        let x_bytes = bytes("input", x, x_span, input)?;
        let y_bytes = bytes("output", y, y_span, output)?;
        if x == y && input == output {
            layout.check_in_place()?;
        } else if overlap(&x_bytes, &y_bytes) {
            return Err(invalid("the output overlaps the input without coinciding with it".into()));
        }

        let (scalar, side) = op.parameters();
        if let Some(&Vector { address, len, dtype, .. }) = side {
            let (name, other_type) = match kind {
                Kind::RmsNorm => ("weight", input),
                _ => ("temperature vector", DType::F32),
            };
            if dtype != DType::F32 && dtype != other_type {
                return Err(invalid(format!("the {name} cannot be {dtype} with {input} input")));
            }
            if overlap(&bytes(name, address, len, dtype)?, &y_bytes) {
                return Err(invalid(format!("the output overlaps the {name}")));
            }
        }
        Ok(Operands {
            x,
            y,
            x_stride: layout.x_stride as u64,
            y_stride: layout.y_stride as u64,
            // A temperature of -0 passes the check, and its reciprocal has the wrong sign.
            scalar: scalar.abs(),
            side: side.map_or(0, |vector| vector.address),
            side_dtype: side.map_or(DType::F32, |vector| vector.dtype),
        })
    }

    fn spans(self) -> Result<(usize, usize)> {
        self.layout.spans(usize::MAX, usize::MAX)
    }
}

/// The addresses of `len` elements.
fn bytes(name: &str, address: u64, len: usize, dtype: DType) -> Result<Range<u64>> {
    let size = dtype.bytes() as u64;
    match (len as u64).checked_mul(size).and_then(|bytes| bytes.checked_add(address)) {
        _ if len == 0 => Ok(0..0),
        Some(end) if address != 0 && address.is_multiple_of(size) => Ok(address..end),
        _ => Err(invalid(format!("the {name}, {len} of {dtype}, cannot be at {address:#x}"))),
    }
}

fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start < second.end && second.start < first.end
}

fn invalid(message: String) -> Error {
    Error::InvalidArgument(message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Temperature;

    /// Spans 56 bytes of input and of output.
    const NORM: Spec = Spec::new(Kind::RmsNorm, DType::F16, Layout::new(3, 8).strides(10, 10));

    fn norm(weight: Option<(u64, DType)>) -> Op<Vector<'static>> {
        // SAFETY: nothing is launched.
        let weight = weight.map(|(address, dtype)| unsafe { Vector::from_raw(address, 8, dtype) });
        Op::RmsNorm { weight, eps: 0.0 }
    }

    #[track_caller]
    fn assert_refused<T>(result: Result<T>, words: &str) {
        let message = result.err().expect("a refusal").to_string();
        assert!(message.contains(words), "{message}");
    }

    #[test]
    fn the_output_coincides_with_the_input_or_is_clear_of_it() {
        for y in [944, 1000, 1056] {
            assert!(NORM.operands(norm(None), 1000, y).is_ok());
        }
        for y in [946, 1002, 1054] {
            assert_refused(NORM.operands(norm(None), 1000, y), "overlaps the input");
        }
        assert_refused(NORM.output(DType::F32).operands(norm(None), 1000, 1000), "overlaps");
        let uneven = Spec { layout: NORM.layout.strides(10, 8), ..NORM };
        assert_refused(uneven.operands(norm(None), 1000, 1000), "strides must be equal");
    }

    #[test]
    fn addresses_are_aligned_and_in_range() {
        for x in [0, 1001, u64::MAX - 1] {
            assert_refused(NORM.operands(norm(None), x, 2000), "the input");
        }
        let empty = Spec { layout: Layout::new(0, 8), ..NORM };
        assert!(empty.operands(norm(None), 0, 0).is_ok());
        assert!(empty.problem().unwrap().is_none());
    }

    #[test]
    fn a_weight_has_a_fitting_type_and_is_not_overwritten() {
        let with = |address, dtype| NORM.operands(norm(Some((address, dtype))), 1000, 2000);
        assert_eq!(with(1984, DType::F16).unwrap().side, 1984);
        assert_refused(with(1984, DType::F32), "overlaps the weight");
        assert_refused(with(3000, DType::Bf16), "cannot be bf16");
    }

    #[test]
    fn a_plan_serves_one_kind_and_possible_shapes() {
        let softmax = Op::Softmax { temperature: Temperature::All(1.0) };
        assert_refused(NORM.operands(softmax, 1000, 2000), "is for RmsNorm, not Softmax");
        assert_refused(NORM.output(DType::Bf16).problem(), "cannot give bf16");
        let wide = Spec { layout: Layout::new(1, MAX_COLS as usize + 1), ..NORM };
        assert_refused(wide.problem(), "at most");
    }
}
