//! A scorer that fits its rows, and its passes.

mod filtered;
mod on_cpu;

pub use filtered::Filtering;

use super::gradient::Logits;
use super::matrix::{Frame, Source, list, per_row};
use super::output::Sink;
use super::{Pass, Scorer, Upstream, refuse};
use crate::ArrayType::{I32, I64};
use crate::array::{Needs, Side};
use crate::error::check_scalar;
use crate::{Array, Call, DType, Result, Rows};
use gpu_kernels::training::scores::{Options, Params, backward, forward, fused, merge};
use gpu_kernels::training::{Slabs, TEMPERATURES};
use widerow_engine::launch::MAX_COLS;

/// A scorer whose numbers are in range, and whose arrays have been fitted.
pub struct Checked<'a> {
    frame: Frame,
    options: Options,
    targets: Array<'a>,
    temperatures: Option<Array<'a>>,
    weight: Option<Array<'a>>,
    /// Unless it is off.
    filtering: Option<filtered::Fitted<'a>>,
}

/// Refuses a temperature or a softcap out of range.
pub fn check_scale(name: &str, value: f32) -> Result<()> {
    if TEMPERATURES.contains(&value) {
        return Ok(());
    }
    let (least, greatest) = TEMPERATURES.into_inner();
    refuse(format!("{name} must be from {least:e} to {greatest:e}, not {value:?}"))
}

pub fn fitted_targets(targets: Array, frame: Frame) -> Result<Array> {
    let needs = Needs { name: "targets", types: &[I32, I64], width: 1, is_width_free: false };
    targets.fitted(needs, frame.rows, frame.side)
}

fn check_shard((first, classes): (usize, usize), frame: Frame) -> Result<(u32, u32)> {
    if !(1..=MAX_COLS as usize).contains(&classes) {
        return refuse(format!("a vocabulary must have 1 to {MAX_COLS} classes, not {classes}"));
    }
    if first.saturating_add(frame.cols) > classes {
        let shard = format!("a shard of {} columns from class {first}", frame.cols);
        return refuse(format!("{shard} does not fit {classes} classes"));
    }
    Ok((first as u32, classes as u32))
}

impl<'a> Checked<'a> {
    pub fn new(scorer: &Scorer<'a>, frame: Frame) -> Result<Self> {
        let Options { temperature, label_smoothing, z_loss, .. } = scorer.options;
        check_scale("temperature", temperature)?;
        scorer.softcap.map_or(Ok(()), |cap| check_scale("softcap", cap))?;
        check_scalar("z_loss", z_loss)?;
        if !(0.0..=1.0).contains(&label_smoothing) {
            return refuse(format!("label_smoothing must be from 0 to 1, not {label_smoothing}"));
        }
        scorer.filtering.exclude("softcap", scorer.softcap.is_some())?;
        scorer.filtering.exclude("weight", scorer.weight.is_some())?;
        scorer.filtering.exclude("label_smoothing", label_smoothing > 0.0)?;
        scorer.filtering.exclude("z_loss", z_loss > 0.0)?;
        scorer.filtering.exclude("a shard", scorer.shard.is_some())?;
        let (first_class, classes) =
            scorer.shard.map_or(Ok((0, 0)), |it| check_shard(it, frame))?;
        let softcap = scorer.softcap.unwrap_or(0.0);
        let width = frame.cols.max(classes as usize);
        let weight = |weight| Frame { rows: 1, ..frame }.floats("weight", weight, width);
        Ok(Self {
            frame,
            options: Options { softcap, first_class, classes, ..scorer.options },
            targets: fitted_targets(scorer.targets, frame)?,
            temperatures: frame.each("temperature", scorer.temperatures)?,
            weight: scorer.weight.map(weight).transpose()?,
            filtering: scorer.filtering.fitted(frame, temperature)?,
        })
    }

    /// The outputs are in the order of [`forward::Outputs`].
    pub fn forward(self, logits: Source<'a>, outputs: [Sink<'a>; 5]) -> Result<Pass<'a>> {
        if let Some(filtering) = self.filtering {
            return self.filtered_forward(filtering, logits, outputs);
        }
        if self.frame.side == Side::Host {
            return Pass::on_host(move || self.forward_on_cpu(logits, outputs));
        }
        let ((logits, slabs), outputs) = (logits.on_card(), outputs.each_ref().map(Sink::array));
        Pass::on_card(self.frame, &[self.forward_call(logits, slabs, outputs)])
    }

    /// For the frame of the whole vocabulary, and the outputs of a forward pass.
    pub fn merge(self, tallies: Source<'a>, outputs: [Sink<'a>; 5]) -> Result<Pass<'a>> {
        if self.frame.side == Side::Host {
            return Pass::on_host(move || self.merge_on_cpu(tallies, outputs));
        }
        let ((rows, slabs), outputs) = (tallies.on_card(), outputs.each_ref().map(Sink::array));
        let (params, inputs, outputs) = self.forward_arguments(rows, slabs, outputs);
        Pass::on_card(tallies.frame(), &[Call::new(&merge::SCORE_MERGE, params, inputs, outputs)])
    }

    pub fn backward(
        self,
        logits: Logits<'a>,
        gradient: Sink<'a>,
        saved: Array<'a>,
        upstream: Upstream<'a>,
    ) -> Result<Pass<'a>> {
        if self.filtering.is_some() {
            return self.filtered_backward(logits, gradient, saved, upstream);
        }
        if self.frame.side == Side::Host {
            return Pass::on_host(move || self.backward_on_cpu(logits, gradient, saved, &upstream));
        }
        let (matrices, slabs) = logits.on_card(&gradient);
        Pass::on_card(self.frame, &[self.backward_call(matrices, slabs, Some(saved), &upstream)])
    }

    /// The outputs are in the order of [`fused::Outputs`].
    pub fn both(
        self,
        logits: Logits<'a>,
        upstream: Array<'a>,
        outputs: [Sink<'a>; 3],
    ) -> Result<Pass<'a>> {
        let Self { frame, options, targets, temperatures, weight, .. } = self;
        if frame.side == Side::Host {
            return Pass::on_host(move || self.both_on_cpu(logits, upstream, outputs));
        }
        let ([logits, gradient], slabs) = logits.on_card(&outputs[0]);
        let (losses, saved) = (outputs[1].array(), outputs[2].array());
        let is_tempered = options.temperature != 1.0 || temperatures.is_some();
        if options.are_shaped() || is_tempered || frame.dtype == DType::F16 {
            let forward = self.forward_call(logits, slabs[0], [None, None, None, losses, saved]);
            let upstream = Upstream::default().losses(upstream);
            let backward = self.backward_call([logits, gradient], slabs, saved, &upstream);
            return Pass::on_card(frame, &[forward, backward]);
        }
        let (targets, upstream) = (per_row(Some(targets)), per_row(Some(upstream)));
        let inputs = fused::Inputs { logits, targets, weight: list(weight), upstream };
        let outputs = fused::Outputs { gradient, losses: per_row(losses), saved: list(saved) };
        let call = Call::new(&fused::SCORE_FUSED, Params { options, slabs }, inputs, outputs);
        Pass::on_card(frame, &[call])
    }

    fn forward_call(&self, logits: Rows, slabs: Slabs, outputs: [Option<Array>; 5]) -> Call {
        let (params, inputs, outputs) = self.forward_arguments(logits, slabs, outputs);
        match self.options.are_shaped() {
            true => Call::new(&forward::SCORE_FORWARD_SHAPED, params, inputs, outputs),
            false => Call::new(&forward::SCORE_FORWARD, params, inputs, outputs),
        }
    }

    fn forward_arguments(
        &self,
        logits: Rows,
        slabs: Slabs,
        outputs: [Option<Array>; 5],
    ) -> (Params, forward::Inputs, forward::Outputs) {
        let [logprobs, entropy, logsumexp, losses, saved] = outputs;
        let inputs = forward::Inputs {
            logits,
            targets: per_row(Some(self.targets)),
            temperature: per_row(self.temperatures),
            weight: list(self.weight),
        };
        let outputs = forward::Outputs {
            logprobs: per_row(logprobs),
            entropy: per_row(entropy),
            logsumexp: per_row(logsumexp),
            losses: per_row(losses),
            saved: list(saved),
        };
        (Params { options: self.options, slabs: [slabs, Slabs::NONE] }, inputs, outputs)
    }

    fn backward_call(
        &self,
        [logits, gradient]: [Rows; 2],
        slabs: [Slabs; 2],
        saved: Option<Array>,
        upstream: &Upstream,
    ) -> Call {
        let inputs = backward::Inputs {
            logits,
            targets: per_row(Some(self.targets)),
            temperature: per_row(self.temperatures),
            weight: list(self.weight),
            saved: list(saved),
            of_logprobs: per_row(upstream.logprobs),
            of_entropy: per_row(upstream.entropy),
            of_logsumexp: per_row(upstream.logsumexp),
            of_losses: per_row(upstream.losses),
            assumed: per_row(upstream.assumed),
        };
        let params = Params { options: self.options, slabs };
        match self.options.are_shaped() {
            true => Call::new(&backward::SCORE_BACKWARD_SHAPED, params, inputs, gradient),
            false => Call::new(&backward::SCORE_BACKWARD, params, inputs, gradient),
        }
    }
}
