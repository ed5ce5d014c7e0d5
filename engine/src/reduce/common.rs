//! The reductions that most operations need.

use super::{Lanes, Reduction};
use crate::{__plain_fields, Plain, arch, plain};

/// The sum. That of integers wraps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sum<T = f32>(pub T);

/// The greatest value. That of `f32` is NaN if any is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Maximum<T = f32>(pub T);

/// The least value. That of `f32` is NaN if any is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Minimum<T = f32>(pub T);

impl<T: Plain> Plain for Sum<T> {
    __plain_fields!([value: T] Self(value));
}

impl<T: Plain> Plain for Maximum<T> {
    __plain_fields!([value: T] Self(value));
}

impl<T: Plain> Plain for Minimum<T> {
    __plain_fields!([value: T] Self(value));
}

macro_rules! reduction {
    ($name:ident<$type:ty>, $empty:expr, $merge:expr) => {
        impl Reduction for $name<$type> {
            const EMPTY: Self = Self($empty);

            #[inline(always)]
            fn merge(self, other: Self) -> Self {
                Self($merge(self.0, other.0))
            }
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        reduction!(Sum<$type>, 0, <$type>::wrapping_add);
        reduction!(Maximum<$type>, <$type>::MIN, Ord::max);
        reduction!(Minimum<$type>, <$type>::MAX, Ord::min);
    )*};
}

integers!(u32, i32, u64, i64);
// Unlike +0, -0 changes no addend, so the compiler drops the addition.
reduction!(Sum<f32>, -0.0, core::ops::Add::add);
reduction!(Sum<f64>, -0.0, core::ops::Add::add);
reduction!(Minimum<f32>, f32::INFINITY, |a: f32, b: f32| -arch::maximum(-a, -b));

impl Reduction for Maximum<f32> {
    const EMPTY: Self = Self(f32::NEG_INFINITY);

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        Self(arch::maximum(self.0, other.0))
    }

    /// One `redux.sync`, which takes integers, in place of five shuffles.
    #[track_caller]
    fn across<L: Lanes>(self, lanes: L) -> Self {
        if !L::SPANS_WARP {
            return lanes.butterfly(self);
        }
        Self(f32::from_bits(reorder(arch::warp_maximum(key(self.0))) as u32))
    }
}

/// An integer in the order of the floats, in which NaN is the greatest.
fn key(value: f32) -> i32 {
    if value.is_nan() { i32::MAX } else { reorder(value.to_bits() as i32) }
}

/// Its own inverse.
fn reorder(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

plain! {
    /// The greatest value and the first column that has it. NaN is the greatest, and zeros are equal.
    #[derive(Debug, PartialEq, Eq)]
    pub struct ArgMax {
        /// The value's key, above the column with its bits inverted.
        rank: i64,
    }
}

impl ArgMax {
    /// That of one element.
    pub fn new(value: f32, col: u32) -> Self {
        // Adding zero turns -0 into +0.
        Self::of_words(key(value + 0.0), !col)
    }

    /// The value.
    pub fn value(self) -> f32 {
        f32::from_bits(reorder((self.rank >> 32) as i32) as u32)
    }

    /// Its column.
    pub fn col(self) -> u32 {
        !(self.rank as u32)
    }

    fn of_words(high: i32, low: u32) -> Self {
        Self { rank: i64::from(high) << 32 | i64::from(low) }
    }
}

impl Reduction for ArgMax {
    const EMPTY: Self = Self { rank: i64::MIN };

    fn merge(self, other: Self) -> Self {
        Self { rank: self.rank.max(other.rank) }
    }

    #[track_caller]
    fn across<L: Lanes>(self, lanes: L) -> Self {
        if !L::SPANS_WARP {
            return lanes.butterfly(self);
        }
        // Columns are below 2³¹, so their inverses keep their order as signed words.
        let (own, low) = ((self.rank >> 32) as i32, self.rank as i32);
        let high = arch::warp_maximum(own);
        Self::of_words(high, arch::warp_maximum(if own == high { low } else { i32::MIN }) as u32)
    }
}

impl<R: Reduction, const COUNT: usize> Reduction for [R; COUNT] {
    const EMPTY: Self = [R::EMPTY; COUNT];

    fn merge(self, other: Self) -> Self {
        core::array::from_fn(|index| self[index].merge(other[index]))
    }
}

macro_rules! tuples {
    ($(($($index:tt: $type:ident),*))*) => {$(
        #[allow(unused_variables, clippy::unused_unit)]
        impl<$($type: Reduction),*> Reduction for ($($type,)*) {
            const EMPTY: Self = ($($type::EMPTY,)*);

            #[inline(always)]
            fn merge(self, other: Self) -> Self {
                ($(self.$index.merge(other.$index),)*)
            }

            #[track_caller]
            fn across<L: Lanes>(self, lanes: L) -> Self {
                ($(self.$index.across(lanes),)*)
            }
        }
    )*};
}

tuples!(() (0: A, 1: B) (0: A, 1: B, 2: C) (0: A, 1: B, 2: C, 3: D));
