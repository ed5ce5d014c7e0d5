//! Token scores, losses and their gradients, and those of the softmaxes and the norms.
//! `docs/training.md` has the rules.
//!
//! A call checks its arguments and gives a [`Pass`], which runs on the CPU if they are slices, and is
//! queued on a stream if they are on a card.
//!
//! ```
//! use widerow::training::{Gradient, Matrix, MatrixMut, SAVED_WORDS, Scorer, Scores, Upstream};
//!
//! let logits = Matrix::new(&[0.0f32, 0.0, 5.0, 1.0], 2, 2);
//! let scorer = Scorer::new(&[1, -100]);
//! let (mut losses, mut saved) = ([0.0f32; 2], [0.0f32; 2 * SAVED_WORDS]);
//! scorer.forward(logits, Scores::default().losses(&mut losses).saved(&mut saved))?.run()?;
//! assert_eq!(losses, [2f32.ln(), 0.0]);
//!
//! let mut gradient = [0.0f32; 4];
//! let into = Gradient::new(logits, MatrixMut::new(&mut gradient, 2, 2));
//! scorer.backward(into, &saved, Upstream::default().losses(&[1.0f32]))?.run()?;
//! assert_eq!(gradient.map(|it| (it * 1e6).round() / 1e6), [0.5, -0.5, 0.0, 0.0]);
//! # Ok::<(), widerow::Error>(())
//! ```

mod divergence;
mod gradient;
mod matrix;
mod mean;
mod norm;
mod output;
mod pass;
mod rescale;
mod scorer;
mod scores;
mod softmaxes;
mod spacing;
mod tallies;

pub use divergence::Divergence;
pub use gpu_kernels::training::SAVED_WORDS;
pub use gradient::Gradient;
pub use matrix::Matrix;
pub use norm::NormBackward;
pub use output::{ArrayMut, MatrixMut};
pub use pass::{Pass, Step};
pub use rescale::rescale;
pub use scorer::{Scorer, Scores, Upstream};
pub use softmaxes::{log_softmax_backward, rms_softmax_backward, softmax_backward};

use gpu_kernels::training::scores::{backward, filtered, forward, fused, merge, rescale::RESCALE};
use gpu_kernels::training::{kl, rows};
use widerow_engine::Compiled;

/// The kernels of each function, by its name in Python.
pub static FUNCTIONS: &[(&str, &[&Compiled])] = &[
    ("token_logprobs", SCORES.split_at(7).0),
    ("cross_entropy", LOSSES),
    ("linear_cross_entropy", LOSSES),
    ("kl_divergence", DIVERGENCE),
];

static LOSSES: &[&Compiled] = SCORES.split_at(2).1;

static SCORES: &[&Compiled] = &[
    filtered::forward::SCORE_FILTERED.compiled(),
    filtered::backward::SCORE_BACKWARD_FILTERED.compiled(),
    forward::SCORE_FORWARD.compiled(),
    forward::SCORE_FORWARD_SHAPED.compiled(),
    backward::SCORE_BACKWARD.compiled(),
    backward::SCORE_BACKWARD_SHAPED.compiled(),
    merge::SCORE_MERGE.compiled(),
    fused::SCORE_FUSED.compiled(),
    RESCALE.compiled(),
];

static DIVERGENCE: &[&Compiled] = &[
    kl::forward::KL_FORWARD.compiled(),
    kl::backward::KL_BACKWARD.compiled(),
    kl::fused::KL_FUSED.compiled(),
    kl::merge::KL_MERGE.compiled(),
];

/// The row kernels of all [`FUNCTIONS`], and of the softmaxes' gradients. Some come several times.
pub fn kernels() -> impl Iterator<Item = &'static Compiled> {
    let softmaxes = [
        rows::softmax::BACKWARD_SOFTMAX.compiled(),
        rows::rms_softmax::BACKWARD_RMS_SOFTMAX.compiled(),
    ];
    FUNCTIONS.iter().flat_map(|(_, kernels)| kernels.iter().copied()).chain(softmaxes)
}

/// The kernel that does its own indexing, and runs beside a row kernel.
#[cfg(feature = "gpu")]
pub(crate) fn companion(op: &Compiled) -> Option<&'static str> {
    (op == fused::SCORE_FUSED.compiled())
        .then_some(gpu_kernels::training::scores::mean::SCORE_MEAN.name)
}

fn refuse<T>(message: String) -> crate::Result<T> {
    Err(crate::Error::InvalidArgument(message))
}
