//! `y = x / sqrt(mean(x²) + eps) * weight`, with one exchange.
//!
//! Traffic per element: one read and one write, plus cached weights.

use super::exchange::{Exchange, Summary, Total};
use super::share::Share;
use super::weight::Weight;
use super::{Args, Kind, Operation};
use crate::reduce::Sum;
use crate::{arch, math};

pub(super) struct RmsNorm;

impl Operation for RmsNorm {
    const KIND: Kind = Kind::RmsNorm;

    #[inline(always)]
    fn apply<S: Share>(args: &Args, _: u32, share: S, exchange: &mut impl Exchange) {
        let Sum(energy) = share.reduce(|x, _| Sum(x * x));
        let warp = Summary::total(energy).of_warp(Total);
        // Held weights load during the exchange, when L2 is idle. Any earlier, they would delay X.
        share.store_weighted(Weight { address: args.side, stored: args.weight }, || {
            let row = exchange.first(warp, Total);
            arch::admit_next_kernel();
            math::rms_scale(row.sum, args.cols, args.scalar)
        });
    }
}
