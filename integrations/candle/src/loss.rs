//! The cross-entropy.

use crate::autograd::{attach, check_constant};
use crate::backend::{self, Call};
use crate::view::{Input, Spacing, View, check_dtype};
use candle_core::{DType, Error, Result, Tensor};
use widerow::training::{Gradient, SAVED_WORDS, Scorer, Scores, Upstream};

/// What is made of the rows' losses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Their sum over that of the targets' weights, without the ignored rows. With no other row it is NaN.
    Mean,
    /// Their sum.
    Sum,
    /// They are the result, which has the targets' shape.
    None,
}

/// The options of [`cross_entropy_with`]. `docs/training.md` has their rules.
#[derive(Clone, Debug)]
pub struct CrossEntropy {
    /// An `f32` for each class, which multiplies its part of a loss. It gets no gradient.
    pub weight: Option<Tensor>,
    /// A row with this target is not read, and its loss and gradient are zero. By default it is -100.
    pub ignore_index: i64,
    /// By default it is the mean.
    pub reduction: Reduction,
    /// The share, from 0 to 1, of the target's probability that is spread over all classes.
    pub label_smoothing: f32,
    /// Adds this times the target's weight and the square of the logsumexp to a loss.
    pub z_loss: f32,
    /// Each finite logit first becomes `softcap * tanh(logit / softcap)`.
    pub softcap: Option<f32>,
}

impl Default for CrossEntropy {
    fn default() -> Self {
        Self {
            weight: None,
            ignore_index: -100,
            reduction: Reduction::Mean,
            label_smoothing: 0.0,
            z_loss: 0.0,
            softcap: None,
        }
    }
}

/// The mean of `-log_softmax(logits)[target]` over the last axis, in `f32`.
///
/// The targets are `u8`, `u32` or `i64`, and have the logits' shape without its last axis. One of -100
/// is ignored, and any other out of range gives NaN.
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    cross_entropy_with(logits, targets, &CrossEntropy::default())
}

/// [`cross_entropy`] with options.
pub fn cross_entropy_with(
    logits: &Tensor,
    targets: &Tensor,
    options: &CrossEntropy,
) -> Result<Tensor> {
    let loss = Loss::new(logits, targets, options)?;
    let (losses, saved) = loss.forward(logits.track_op())?;
    let total_weight = match options.reduction {
        Reduction::Mean => Some(loss.total_weight()?),
        Reduction::Sum | Reduction::None => None,
    };
    let losses = match saved {
        Some(saved) => attach("cross_entropy", losses, (logits, None), move |upstream| {
            Ok((Some(loss.backward(&saved, upstream)?), None))
        })?,
        None => losses.into(),
    };
    match total_weight {
        Some(total_weight) => losses.sum_all()? / total_weight,
        None if options.reduction == Reduction::Sum => losses.sum_all(),
        None => Ok(losses),
    }
}

/// Arguments that fit one another.
struct Loss {
    logits: View,
    targets: View,
    weight: Option<View>,
    options: CrossEntropy,
}

impl Loss {
    fn new(logits: &Tensor, targets: &Tensor, options: &CrossEntropy) -> Result<Self> {
        let logits = View::floats("logits", logits, Spacing::Slabs)?;
        check_dtype("targets", targets, &[DType::U8, DType::U32, DType::I64])?;
        let targets = logits.vector("targets", &targets.to_dtype(DType::I64)?, logits.leading())?;
        let weight = options.weight.as_ref().map(|weight| {
            check_constant("weight", weight)?;
            check_dtype("weight", weight, &[DType::F32])?;
            logits.vector("weight", weight, &[logits.rows.cols])
        });
        Ok(Self { weight: weight.transpose()?, logits, targets, options: options.clone() })
    }

    fn scorer<'a>(
        &self,
        call: &mut dyn Call<'a>,
        targets: &'a Input,
        weight: Option<&'a Input>,
    ) -> Result<Scorer<'a>> {
        let CrossEntropy { ignore_index, label_smoothing, z_loss, softcap, .. } = self.options;
        let mut scorer = Scorer::new(call.array(targets)?)
            .ignore_index(ignore_index)
            .label_smoothing(label_smoothing)
            .z_loss(z_loss);
        if let Some(weight) = weight {
            scorer = scorer.weight(call.array(weight)?);
        }
        Ok(softcap.map_or(scorer, |cap| scorer.softcap(cap)))
    }

    /// The rows' losses, and if asked what their backward pass needs.
    fn forward(&self, saves: bool) -> Result<(backend::Output, Option<View>)> {
        let backend = backend::of(&self.logits)?;
        let mut losses = backend.allocate(DType::F32, self.logits.leading())?;
        let saved_dims = [self.logits.rows.count, SAVED_WORDS];
        let mut saved = saves.then(|| backend.allocate(DType::F32, &saved_dims)).transpose()?;

        let (logits, targets) = (self.logits.lock(), self.targets.lock());
        let weight = self.weight.as_ref().map(View::lock);
        let mut call = backend.call();
        let scorer = self.scorer(&mut *call, &targets, weight.as_ref())?;
        let mut scores = Scores::default().losses(call.array_mut(&mut losses)?);
        if let Some(saved) = &mut saved {
            scores = scores.saved(call.array_mut(saved)?);
        }
        let pass = scorer.forward(call.matrix(&logits)?, scores).map_err(Error::wrap)?;
        call.pass(pass)?;
        let saved = saved.map(|saved| View::new("saved", &saved.into(), Spacing::Dense));
        Ok((losses, saved.transpose()?))
    }

    fn backward(&self, saved: &View, upstream: &Tensor) -> Result<Tensor> {
        let backend = backend::of(&self.logits)?;
        let upstream = self.logits.vector("the gradient", upstream, self.logits.leading())?;
        let mut gradient = backend.allocate_like(&self.logits)?;

        let [logits, targets, saved, upstream] =
            [&self.logits, &self.targets, saved, &upstream].map(View::lock);
        let weight = self.weight.as_ref().map(View::lock);
        let mut call = backend.call();
        let scorer = self.scorer(&mut *call, &targets, weight.as_ref())?;
        let into = Gradient::new(call.matrix(&logits)?, call.matrix_mut(&mut gradient, &logits)?);
        let upstream = Upstream::default().losses(call.array(&upstream)?);
        let pass = scorer.backward(into, call.array(&saved)?, upstream).map_err(Error::wrap)?;
        call.pass(pass)?;
        Ok(gradient.into())
    }

    /// What a mean divides by. It stays on the device.
    fn total_weight(&self) -> Result<Tensor> {
        let targets = &self.targets.tensor;
        if targets.elem_count() == 0 {
            return Tensor::zeros((), DType::F32, targets.device());
        }
        let counted = targets.ne(self.options.ignore_index)?.to_dtype(DType::F32)?;
        let Some(weight) = &self.weight else { return counted.sum_all() };
        // An ignored target need not be a class. Any other that is not has already given NaN.
        let classes = targets.clamp(0i64, self.logits.rows.cols as i64 - 1)?;
        (weight.tensor.index_select(&classes, 0)? * counted)?.sum_all()
    }
}
