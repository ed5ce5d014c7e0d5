//! The gradient of a row's scores and loss, from what their forward pass saved: one read, no round
//! and one write.

use super::{Params, Saved, Slopes, Softcap, Upstream};
use crate::training::{is_written, read_words};
use widerow_engine::math::exp_quick;
use widerow_engine::{Integer, List, PerRow, Row, RowOp, Rows, operands, row_kernel};

operands! {
    /// The inputs of [`ScoreBackward`]: those of the forward pass, and upstream gradients, which are
    /// zero if they are left out.
    pub struct Inputs {
        /// See [`forward::Inputs`](super::forward::Inputs).
        logits: Rows,
        /// Likewise.
        targets: PerRow<Integer>,
        /// Likewise.
        temperature: PerRow<f32>,
        /// Likewise.
        weight: List<f32>,
        /// Each row's [`Saved`].
        saved: List<f32>,
        /// See [`Upstream`].
        of_logprobs: PerRow<f32>,
        /// See [`Upstream`].
        of_entropy: PerRow<f32>,
        /// See [`Upstream`].
        of_logsumexp: PerRow<f32>,
        /// See [`Upstream`].
        of_losses: PerRow<f32>,
        /// A row is left as it is if this equals the upstream gradient of its loss.
        assumed: PerRow<f32>,
    }
}

/// The operation, for options that [are shaped](super::Options::are_shaped) or are not.
pub struct ScoreBackward<const IS_SHAPED: bool>;

impl<const IS_SHAPED: bool> RowOp for ScoreBackward<IS_SHAPED> {
    type Params = Params;
    type Inputs = Inputs;
    type Outputs = Rows;
    const ROUNDS: u32 = 0;
    const EXTRA_REGISTERS: u32 = if IS_SHAPED { 16 } else { 0 };
    const EXTRA_F32_REGISTERS: u32 = 16;
    const TAKES_FURTHER_ROWS: bool = false;

    fn apply(Params { options, .. }: &Params, row: impl Row<Self>) {
        let (inputs, index) = (row.inputs(), row.index());
        if is_written(inputs.of_losses, inputs.assumed, index) {
            return;
        }
        let Some(label) = options.label(inputs.targets, inputs.weight, index, row.cols()) else {
            return row.store(|_, _| 0.0);
        };
        let of = |input: PerRow<f32>| input.of_row(index).unwrap_or(0.0);
        let upstream = Upstream {
            logprob: of(inputs.of_logprobs),
            entropy: of(inputs.of_entropy),
            logsumexp: of(inputs.of_logsumexp),
            loss: of(inputs.of_losses),
        };
        let saved = Saved::from_words(read_words(inputs.saved, index));
        let temperature = row.get(inputs.temperature).unwrap_or(options.temperature);
        let slopes = Slopes::new(options, label, temperature, saved, upstream);

        let gradient = |x, col, softcap: Option<Softcap>, class_weight| {
            let capped = softcap.map_or(x, |softcap| softcap.of(x, exp_quick));
            slopes.at(capped, col, softcap, class_weight, |it| slopes.tempered.weight(it))
        };
        let softcap = Softcap::new(options.softcap);
        if IS_SHAPED && options.label_smoothing > 0.0 && inputs.weight.is_given() {
            let weight = |col| inputs.weight.get(0, options.first_class + col).unwrap_or(0.0);
            row.reread().store(|x, col| gradient(x, col, softcap, weight(col)));
        } else if IS_SHAPED && let Some(softcap) = softcap {
            row.store(|x, col| gradient(x, col, Some(softcap), 1.0));
        } else {
            row.store(|x, col| gradient(x, col, None, 1.0));
        }
    }

    fn reads(params: &Params, inputs: &Inputs, row: u32) -> bool {
        !is_written(inputs.of_losses, inputs.assumed, row)
            && params.options.reads(inputs.targets, row)
    }

    fn displacement(params: &Params, matrix: usize, row: u32) -> u64 {
        params.slabs[matrix].displacement(row)
    }
}

row_kernel!(
    /// The plain kernels.
    pub SCORE_BACKWARD = ScoreBackward<false>, [F32, F16, Bf16], [Streamed]
);

row_kernel!(
    /// The shaped ones.
    pub SCORE_BACKWARD_SHAPED = ScoreBackward<true>, [F32, F16, Bf16], [Streamed]
);
