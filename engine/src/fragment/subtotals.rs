//! A long reduction in levels, which bounds the rounding error of a sum.

use crate::Reduction;

const TERMS_PER_SUBTOTAL: u32 = 64;

pub struct Subtotals<R, const LEVELS: usize> {
    /// The first takes the terms, and each of the others the one before it when that is full.
    levels: [R; LEVELS],
    terms: u32,
}

impl<R: Reduction, const LEVELS: usize> Subtotals<R, LEVELS> {
    pub fn new() -> Self {
        Self { levels: [R::EMPTY; LEVELS], terms: 0 }
    }

    /// `add` adds a term to a subtotal, and `merge` one subtotal to another.
    pub fn extend(&mut self, add: impl FnOnce(R) -> R, merge: impl Fn(R, R) -> R) {
        self.levels[0] = add(self.levels[0]);
        self.terms += 1;
        for level in 1..LEVELS {
            if self.terms.is_multiple_of(TERMS_PER_SUBTOTAL.pow(level as u32)) {
                self.levels[level] = merge(self.levels[level], self.levels[level - 1]);
                self.levels[level - 1] = R::EMPTY;
            }
        }
    }

    pub fn finish(self, merge: impl Fn(R, R) -> R) -> R {
        let mut total = self.levels[0];
        for level in 1..LEVELS {
            total = merge(self.levels[level], total);
        }
        total
    }
}
