//! What happens between the matrix products. Functions of tiles are called by the whole warp.

use super::fragment::{Strip, Tile, each, map};
use super::pair::Pair;
use core::f32::consts::LOG2_E;
use widerow_engine::arch::{self, matrix};

const MINUS_SCALE: Pair = Pair::splat(0xA466);
const LIMIT: Pair = Pair::splat(0x3873);
const C1: Pair = Pair::splat(0x3B6B);
const C0: Pair = Pair::splat(0x3D80);
const EPSILON: Pair = Pair::splat(0x0800);
const A1: Pair = Pair::splat(0x3698);
const A2: Pair = Pair::splat(0x2D30);
const HALF: Pair = Pair::splat(0x3800);
const TWO: Pair = Pair::splat(0x4000);

/// `q`: the nearest e4m3 values, still as f16.
#[inline(always)]
pub(super) fn quantise(x: Pair) -> Pair {
    Pair(matrix::from_e4m3(matrix::to_e4m3(x.0)))
}

/// `cexp`.
#[inline(always)]
pub(super) fn cubic_exp(x: Pair) -> Pair {
    // Negated, so that a NaN ends at the lower limit.
    let minus_m = (x * MINUS_SCALE).within(LIMIT);
    let u = (-minus_m).fma(minus_m.fma(-minus_m, C1), C0);
    // Both values are in [1, 2), so the bits to be masked off are known, and a subtraction that
    // merges with the shift removes them.
    Pair((u.0 << 5).wrapping_sub(Pair::splat(0x3C00).0 << 5))
}

/// `act`.
#[inline(always)]
pub(super) fn activate(x: Pair) -> Pair {
    let y = x.within(TWO);
    x * (HALF + y * (A1 - A2 * y.abs()))
}

/// `fold` of two rows' partial sums, which the four lanes of each row all receive as one pair.
#[inline(always)]
fn fold(partials: [Pair; 2]) -> Pair {
    let [top, bottom] = each(|half| {
        let near = partials[half] + partials[half].shuffle_xor(1);
        near + near.shuffle_xor(2)
    });
    let [even, odd] = top.transpose(bottom);
    even + odd
}

/// `norm` of each row.
#[inline(always)]
pub(super) fn normalise(x: Tile, gain: Strip) -> Tile {
    let z = map(x, |x| x * x);
    let energy = fold(each(|half| (z[half][0] + z[half][2]) + (z[half][1] + z[half][3])));
    let scales = (energy + EPSILON).map(matrix::reciprocal_root).spread();
    each(|half| each(|group| x[half][group] * (scales[half] * gain[group])))
}

/// `soft` of each row of 96 scores.
#[inline(always)]
pub(super) fn softmax(scores: [Tile; 3]) -> [Tile; 3] {
    let e: [Tile; 3] = each(|slice| map(scores[slice], cubic_exp));
    let mass = fold(each(|half| {
        let [left, right] = each(|group| {
            let [a, b, c] = each(|slice| e[slice][half][group] + e[slice][half][group + 2]);
            (a + b) + c
        });
        left + right
    }));
    let scales = mass.map(matrix::reciprocal).spread();
    each(|slice| each(|half| each(|group| e[slice][half][group] * scales[half])))
}

/// `e^x`.
#[inline(always)]
pub(super) fn tap_exp(x: f32) -> f32 {
    arch::exp2_approximate(x * LOG2_E)
}

/// The logistic function.
#[inline(always)]
pub(super) fn gate(logit: f32) -> f32 {
    matrix::reciprocal(arch::exp2_approximate(logit * -LOG2_E) + 1.0)
}

/// Red and green, then blue and a fourth channel.
pub(super) type Colour = [Pair; 2];

/// The softmax of nine tap logits, each weight twice.
#[inline(always)]
fn tap_weights(l: [Pair; 6]) -> [Pair; 9] {
    let [even, odd] = l[0].max(l[1]).max(l[2].max(l[3])).spread();
    let peak = even.max(odd).max(l[4].spread()[0]);
    let e: [f32; 9] = each(|tap| tap_exp((l[tap / 2] - peak).widen()[tap % 2]));
    let sum = ((((e[0] + e[1]) + (e[2] + e[3])) + (e[4] + e[5])) + (e[6] + e[7])) + e[8];
    let scale = Pair::narrow([matrix::reciprocal(sum); 2]);
    each(|tap| (Pair::narrow([e[tap & !1], e[(tap | 1).min(8)]]) * scale).spread()[tap % 2])
}

/// One pixel's remainder and gated colour, from its 12 logits and its 3 × 3 neighbourhood.
#[inline(always)]
pub(super) fn filter(logits: [Pair; 6], taps: [Colour; 9]) -> [Colour; 2] {
    let w = tap_weights(logits);
    let filtered: Colour = each(|channels| {
        let mut sums = [Pair::ZERO; 2];
        for tap in 0..8 {
            sums[tap % 2] = taps[tap][channels].fma(w[tap], sums[tap % 2]);
        }
        taps[8][channels].fma(w[8], sums[0] + sums[1])
    });
    let ([_, red], [green, blue]) = (logits[4].widen(), logits[5].widen());
    let gates = [Pair::narrow([gate(red), gate(green)]), Pair::narrow([gate(blue), 0.0])];
    let filtered = [filtered[0], filtered[1].first_only()];
    let gated: Colour = each(|channels| gates[channels] * filtered[channels]);
    [each(|channels| filtered[channels] - gated[channels]), gated]
}
