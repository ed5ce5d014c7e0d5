//! A long reduction in two levels, which bounds the rounding error of a sum.

use crate::Reduction;

const TERMS_PER_SUBTOTAL: u32 = 64;

pub struct Subtotals<R> {
    total: R,
    subtotal: R,
    terms: u32,
}

impl<R: Reduction> Subtotals<R> {
    pub fn new() -> Self {
        Self { total: R::EMPTY, subtotal: R::EMPTY, terms: 0 }
    }

    /// `add` adds a term to the subtotal, and `merge` a subtotal to the total.
    pub fn extend(&mut self, add: impl FnOnce(R) -> R, merge: impl FnOnce(R, R) -> R) {
        self.subtotal = add(self.subtotal);
        self.terms += 1;
        if self.terms.is_multiple_of(TERMS_PER_SUBTOTAL) {
            (self.total, self.subtotal) = (merge(self.total, self.subtotal), R::EMPTY);
        }
    }

    pub fn finish(self, merge: impl FnOnce(R, R) -> R) -> R {
        merge(self.total, self.subtotal)
    }
}
