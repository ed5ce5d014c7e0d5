//! A share that is read again for each pass, for rows beyond what the chip can hold.

use super::Form;
use super::held::Held;
use super::portion::Portion;
use super::share::Share;
use super::storage::Storage;
use super::weight::Weight;
use crate::reduce::{Partial, Sum};

/// Pieces in a subtotal, which bounds the rounding error of a long sum.
const PIECES_PER_SUBTOTAL: u32 = 64;

/// Any number of vectors, in pieces of `STEPS`.
pub(super) struct Streamed<T, const STEPS: usize>(Portion<T>);

impl<T: Storage, const STEPS: usize> Streamed<T, STEPS> {
    #[inline(always)]
    fn for_each_piece(&self, mut visit: impl FnMut(Held<T, STEPS>)) {
        let mut rest = self.0;
        loop {
            visit(Held::load(rest));
            rest = rest.after(STEPS);
            if !rest.has(0) {
                break;
            }
        }
    }
}

impl<T: Storage, const STEPS: usize> Share for Streamed<T, STEPS> {
    type Output = T;
    const FORM: Form = Form::Streamed;

    #[inline(always)]
    fn load(portion: Portion<T>) -> Self {
        Self(portion)
    }

    #[inline(always)]
    fn reread(&self) -> Streamed<T, 1> {
        Streamed(self.0)
    }

    #[inline(always)]
    fn reduce<P: Partial>(&self, term: impl Fn(f32, u32) -> P) -> P {
        let (mut total, mut subtotal, mut pieces) = (P::EMPTY, P::EMPTY, 0u32);
        self.for_each_piece(|piece| {
            subtotal = subtotal.combine(piece.reduce(&term));
            pieces += 1;
            if pieces.is_multiple_of(PIECES_PER_SUBTOTAL) {
                (total, subtotal) = (total.combine(subtotal), P::EMPTY);
            }
        });
        total.combine(subtotal)
    }

    #[inline(always)]
    fn sum_and_keep(&mut self, map: impl Fn(f32) -> f32) -> f32 {
        self.reduce(|x, _| Sum(map(x))).0
    }

    #[inline(always)]
    fn store(self, map: impl Fn(f32, u32) -> f32) {
        self.for_each_piece(|piece| piece.store(&map));
    }

    #[inline(always)]
    fn store_kept(self, _: impl Fn(f32) -> f32, from_x: impl Fn(f32) -> f32) {
        self.store(|x, _| from_x(x));
    }

    #[inline(always)]
    fn store_weighted(self, weight: Weight, scale: impl FnOnce() -> f32) {
        let scale = scale();
        self.for_each_piece(|piece| piece.store_weighted(weight, || scale));
    }
}
