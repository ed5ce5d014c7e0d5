//! Scores, losses and their gradients against float64: on the CPU, on the emulator and on a GPU.

mod arguments;
mod backward;
mod divergence;
mod filtered;
mod mean;
mod planned;
mod rows;
mod runner;
mod scores;
mod shards;

use runner::Runner;
use widerow::device::{Emulated, Gpu};

/// Defines each scenario as a test on the CPU and on the emulator, and as an ignored one on a GPU.
macro_rules! everywhere {
    ($($name:ident: $scenario:path, $small:expr, $large:expr;)*) => {
        mod cpu {
            use super::*;
            $(#[test]
            fn $name() {
                $scenario(Runner::CPU, $small);
            })*
        }
        mod emulated {
            use super::*;
            $(#[test]
            fn $name() {
                $scenario(Runner::on(&Emulated::default()), $small);
            })*
        }
        mod gpu {
            use super::*;
            $(#[test]
            #[ignore = "needs a GPU"]
            fn $name() {
                $scenario(Runner::on(&Gpu::new(0).unwrap()), $large);
            })*
        }
    };
}

everywhere! {
    scores_of_narrow_rows: scores::planned, (40, [7, 70]), (200, [300, 300]);
    scores_of_wide_rows: scores::planned, (6, [3, 20_000]), (40, [40, 270_000]);
    scores_on_every_route: scores::every_route, 3, 9;
    scores_of_odd_rows: scores::odd_rows, 300, 50_257;
    scores_near_certainty: scores::near_certainty, 3000, 151_936;
    a_gradient_written_ahead_is_corrected: scores::written_ahead, 500, 50_257;
    means: mean::against_float64, &[0, 1, 513, 4097], &[0, 1, 513, 4096, 4097, 3_000_001];
    filtered_scores_have_the_samplers_bits: filtered::planned, (8, [6, 3000]), (14, [40, 160_000]);
    filtered_scores_on_every_route: filtered::every_route, 5, 40;
    filtered_scores_of_odd_rows: filtered::odd_rows, 300, 50_257;
    divergences_of_narrow_rows: divergence::planned, (15, [7, 70]), (100, [300, 300]);
    divergences_of_wide_rows: divergence::planned, (4, [3, 20_000]), (30, [30, 270_000]);
    divergences_on_every_route: divergence::every_route, 3, 9;
    divergences_of_odd_rows: divergence::odd_rows, 300, 50_257;
    sharded_scores: shards::scores, (32, [5, 300]), (64, [100, 160_000]);
    sharded_scores_of_odd_rows: shards::odd_scores, 40, 50_257;
    sharded_divergences: shards::divergences, (9, [5, 300]), (24, [100, 160_000]);
    sharded_divergences_of_odd_rows: shards::odd_divergences, 40, 50_257;
    softmaxes_backward: backward::softmaxes, (8, [6, 12_000]), (48, [50, 200_000]);
    softmaxes_backward_on_every_route: backward::softmaxes_on_every_route, 5, 9;
    norms_backward: backward::norms, &[[5, 1], [7, 72], [3, 1001], [3, 4104]],
        &[[40_000, 128], [3000, 1001], [2000, 4096], [700, 8192], [300, 16_384], [200, 16_392]];
}
