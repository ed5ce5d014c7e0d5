//! Matrices spread over a warp's registers, and their products. The whole warp calls each function.
//!
//! Lane `4g + t` holds, of row `g`, columns `2t` and `2t + 1` of each group of eight. Accumulators
//! and left operands have that form, and so has the transpose of a right operand. So one product
//! feeds the next with no exchange between lanes.

use super::pair::Pair;
use widerow_engine::arch::{self, matrix};

/// 8 rows × 32 columns.
pub(super) type Strip = [Pair; 4];
/// 16 rows × 32 columns.
pub(super) type Tile = [Strip; 2];
/// The transpose of a 32 × 32 right operand.
pub(super) type Square = [Strip; 4];
/// A strip in e4m3: words `t` and `t + 4` of a pixel.
pub(super) type Packed = [u32; 2];

/// `array::from_fn`, in a form that always ends in registers.
#[inline(always)]
pub(super) fn each<T: Copy + Default, const N: usize>(mut item: impl FnMut(usize) -> T) -> [T; N] {
    let mut items = [T::default(); N];
    for (index, place) in items.iter_mut().enumerate() {
        *place = item(index);
    }
    items
}

/// This lane's row of a strip: `g`.
#[inline(always)]
pub(super) fn lane_row() -> u32 {
    arch::lane() / 4
}

/// This lane's pair of columns in a group: `t`.
#[inline(always)]
pub(super) fn lane_pair() -> u32 {
    arch::lane() % 4
}

#[inline(always)]
pub(super) fn map(tile: Tile, function: impl Fn(Pair) -> Pair) -> Tile {
    each(|half| each(|group| function(tile[half][group])))
}

#[inline(always)]
pub(super) fn add(left: Tile, right: Tile) -> Tile {
    each(|half| each(|group| left[half][group] + right[half][group]))
}

/// `left · rightᵀ`, 16 × 8, as its top and bottom halves.
///
/// On e4m3 values this gives the bits of Hopper's e4m3 `mma.sync` with a zero addend, which is these
/// two f16 instructions after twelve conversions. The result is never -0, so adding zero is idle.
#[inline(always)]
pub(super) fn multiply_strip(left: Tile, right: Strip) -> [Pair; 2] {
    let mut sums = [0; 2];
    for side in 0..2 {
        let k = 2 * side;
        let a = [left[0][k].0, left[1][k].0, left[0][k + 1].0, left[1][k + 1].0];
        sums = matrix::multiply_add(a, [right[k].0, right[k + 1].0], sums);
    }
    each(|half| Pair(sums[half]))
}

/// `left · rightᵀ`, 16 × 32.
#[inline(always)]
pub(super) fn multiply(left: Tile, right: Square) -> Tile {
    let groups: [_; 4] = each(|group| multiply_strip(left, right[group]));
    each(|half| each(|group| groups[group][half]))
}

/// Rounds to e4m3.
#[inline(always)]
pub(super) fn pack(strip: Strip) -> Packed {
    each(|word| matrix::join(matrix::to_e4m3(strip[word].0), matrix::to_e4m3(strip[word + 2].0)))
}

#[inline(always)]
pub(super) fn unpack(words: Packed) -> Strip {
    let halves = [matrix::low(words[0]), matrix::low(words[1])];
    let halves = [halves[0], halves[1], matrix::high(words[0]), matrix::high(words[1])];
    each(|group| Pair(matrix::from_e4m3(halves[group])))
}

#[inline(always)]
pub(super) fn to_words(strip: Strip) -> [u32; 4] {
    each(|group| strip[group].0)
}

#[inline(always)]
pub(super) fn from_words(words: [u32; 4]) -> Strip {
    each(|group| Pair(words[group]))
}

/// An array of strips in shared memory, at that offset, each as four 8 × 8 matrices.
#[derive(Clone, Copy)]
pub(super) struct SharedStrips(pub u32);

impl SharedStrips {
    pub const STRIP_BYTES: u32 = 512;

    #[inline(always)]
    pub fn skip(self, strips: u32) -> Self {
        Self(self.0 + strips * Self::STRIP_BYTES)
    }

    #[inline(always)]
    pub fn write(self, index: usize, strip: Strip) {
        matrix::store(self.skip(index as u32).0 + 16 * arch::lane(), to_words(strip));
    }

    /// A strip, in the registers that a right operand needs.
    #[inline(always)]
    pub fn strip(self, index: usize) -> Strip {
        from_words(matrix::load(self.skip(index as u32).0 + 16 * arch::lane()))
    }

    #[inline(always)]
    pub fn square(self, index: usize) -> Square {
        each(|strip| self.strip(4 * index + strip))
    }

    /// Two strips, in the registers that a left operand needs.
    #[inline(always)]
    pub fn tile(self, index: usize) -> Tile {
        let lane = arch::lane();
        let row =
            self.skip(2 * index as u32 + lane / 8 % 2).0 + 128 * (lane / 16) + 16 * (lane % 8);
        let sides = [matrix::load(row), matrix::load(row + 256)];
        each(|half| each(|group| Pair(sides[group / 2][2 * (group % 2) + half])))
    }
}
