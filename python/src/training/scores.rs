//! Token scores and the cross-entropy.

use super::matrix::{Slabbed, output};
use super::{Device, new_saved, read_each, read_optional, read_saved};
use crate::arguments::read_scalar;
use crate::array::{Array, Object};
use crate::element::Element;
use crate::extract;
use crate::operand::{Operand, Setting, borrow, integer, require_numbers};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use widerow::training::{self, Scorer, Scores, Upstream};

/// `(targets, temperature, softcap, ignore_index, weight, label_smoothing, z_loss)`
type Given<'py> = [Object<'py>; 7];

/// `(top_k, top_p, min_p)`, for a scorer that is batch-invariant.
type GivenFilters<'py> = [Object<'py>; 3];

/// A shard's first class, and the number of all.
type Shard = (usize, usize);

/// Gives `[logprobs, entropy, logsumexp, losses, saved]`.
#[pyfunction]
#[pyo3(signature = (logits, settings, /))]
pub fn scores<'py>(logits: &Object<'py>, settings: Given<'py>) -> PyResult<[Object<'py>; 5]> {
    let logits = Slabbed::read("logits", logits)?;
    let settings = Settings::read(settings, &logits.array, None)?;
    all_scores(&logits, &settings)
}

/// Gives the tally of each row of a shard.
#[pyfunction]
#[pyo3(signature = (logits, settings, shard, /))]
pub fn tally_scores<'py>(
    logits: &Object<'py>,
    settings: Given<'py>,
    shard: Shard,
) -> PyResult<Object<'py>> {
    let logits = Slabbed::read("logits", logits)?;
    let x = &logits.array;
    let (settings, mut tallies) = (Settings::read(settings, x, Some(shard))?, new_saved(x)?);
    Device::of(x)?.execute(settings.scorer().tally(logits.matrix(), output(&mut tallies)))?;
    Ok(tallies.object)
}

/// Gives what [`scores`] does, from all shards' tallies joined along the last axis.
#[pyfunction]
#[pyo3(signature = (tallies, settings, shard, /))]
pub fn merge_scores<'py>(
    tallies: &Object<'py>,
    settings: Given<'py>,
    shard: Shard,
) -> PyResult<[Object<'py>; 5]> {
    let tallies = Slabbed::read("tallies", tallies)?;
    let settings = Settings::read(settings, &tallies.array, Some(shard))?;
    all_scores(&tallies, &settings)
}

/// From logits, or from tallies if the settings are a shard's.
fn all_scores<'py>(input: &Slabbed<'py>, settings: &Settings<'py>) -> PyResult<[Object<'py>; 5]> {
    let x = &input.array;
    let each = || x.empty(x.leading(), Element::F32);
    let mut results = [each()?, each()?, each()?, each()?, new_saved(x)?];
    let [logprobs, entropy, logsumexp, losses, saved] = results.each_mut().map(output);
    let scores = Scores::default().logprobs(logprobs).entropy(entropy).logsumexp(logsumexp);
    let call = if settings.shard.is_some() { Scorer::merge } else { Scorer::forward };
    let pass = call(&settings.scorer(), input.matrix(), scores.losses(losses).saved(saved));
    Device::of(x)?.execute(pass)?;
    Ok(results.map(|result| result.object))
}

/// Gives `[logprobs, entropy, logsumexp, saved]`, with the sampler's bits.
#[pyfunction]
#[pyo3(signature = (logits, settings, filters, /))]
pub fn filtered_scores<'py>(
    logits: &Object<'py>,
    settings: Given<'py>,
    filters: GivenFilters<'py>,
) -> PyResult<[Object<'py>; 4]> {
    let logits = Slabbed::read("logits", logits)?;
    let (x, rows, [top_k, top_p, min_p]) = (&logits.array, logits.array.rows(), filters);
    let (settings, top_k) =
        (Settings::read(settings, x, None)?, Setting::integer("top_k", &top_k, x)?);
    let (top_p, min_p) = (Setting::float("top_p", &top_p, x)?, Setting::float("min_p", &min_p, x)?);
    let scorer = settings.scorer().batch_invariant(true).top_k(top_k.view(rows));
    let scorer = scorer.top_p(top_p.view(rows)).min_p(min_p.view(rows));
    let each = || x.empty(x.leading(), Element::F32);
    let mut results = [each()?, each()?, each()?, new_saved(x)?];
    let [logprobs, entropy, logsumexp, saved] = results.each_mut().map(output);
    let scores = Scores::default().logprobs(logprobs).entropy(entropy).logsumexp(logsumexp);
    Device::of(x)?.execute(scorer.forward(logits.matrix(), scores.saved(saved)))?;
    Ok(results.map(|result| result.object))
}

/// `upstream` has the gradients of the four scores and then the assumed one, of which any may be None.
/// See [`Slabbed::destination`] for `into`. `is_filtered` says that [`filtered_scores`] gave `saved`.
#[pyfunction]
#[pyo3(signature = (given, settings, saved, upstream, into, /, *, is_filtered = false, shard = None))]
pub fn scores_backward<'py>(
    given: &Object<'py>,
    settings: Given<'py>,
    saved: &Object<'py>,
    upstream: [Object<'py>; 5],
    into: &Object<'py>,
    is_filtered: bool,
    shard: Option<Shard>,
) -> PyResult<Object<'py>> {
    let mut logits = Slabbed::read("logits", given)?;
    let (x, rows) = (&logits.array, logits.array.rows());
    let (settings, saved, device) =
        (Settings::read(settings, x, shard)?, read_saved(saved, x)?, Device::of(x)?);
    let operands = upstream.iter().map(|each| read_optional("a gradient", each, x));
    let operands = operands.collect::<PyResult<Vec<_>>>()?;
    let setters = [
        Upstream::logprobs,
        Upstream::entropy,
        Upstream::logsumexp,
        Upstream::losses,
        Upstream::assumed,
    ];
    let upstream =
        operands.iter().zip(setters).fold(Upstream::default(), |all, (each, set)| match each {
            Some(each) => set(all, each.view(rows)),
            None => all,
        });
    let mut into = logits.destination(given, into)?;
    device.execute(settings.scorer().batch_invariant(is_filtered).backward(
        into.gradient(&mut logits),
        saved.view(rows),
        upstream,
    ))?;
    Ok(into.into_object(logits))
}

/// Gives `[losses, saved, gradient]`.
#[pyfunction]
#[pyo3(signature = (given, settings, upstream, into, /))]
pub fn loss_with_gradient<'py>(
    given: &Object<'py>,
    settings: Given<'py>,
    upstream: &Object<'py>,
    into: &Object<'py>,
) -> PyResult<[Object<'py>; 3]> {
    let mut logits = Slabbed::read("logits", given)?;
    let (x, rows) = (&logits.array, logits.array.rows());
    let (settings, upstream) =
        (Settings::read(settings, x, None)?, read_each("a gradient", upstream, x)?);
    let (mut losses, mut saved) = (x.empty(x.leading(), Element::F32)?, new_saved(x)?);
    let (device, mut into) = (Device::of(x)?, logits.destination(given, into)?);
    device.execute(settings.scorer().loss_with_gradient(
        into.gradient(&mut logits),
        upstream.view(rows),
        output(&mut losses),
        output(&mut saved),
    ))?;
    Ok([losses.object, saved.object, into.into_object(logits)])
}

/// Gives the mean of the losses, or without those what multiplies their sum in it.
#[pyfunction]
#[pyo3(signature = (targets, ignore_index, weight, losses, /))]
pub fn mean_loss<'py>(
    targets: &Object<'py>,
    ignore_index: &Object<'py>,
    weight: Option<&Object<'py>>,
    losses: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let dense = |array: Array<'py>, element| match array.is_dense() && array.element == element {
        true => Ok(array),
        false => array.dense_copy(&array.shape, element),
    };
    let targets = extract::values("targets", targets)?;
    let element = target_type(&targets)?;
    let targets = dense(targets, element)?;
    let floats = |name, object| {
        let array = extract::values(name, object)?.beside(&targets)?;
        require_numbers(&array).and_then(|()| dense(array, Element::F32))
    };
    let weight = weight.map(|weight| floats("weight", weight)).transpose()?;
    let losses = losses.map(|losses| floats("losses", losses)).transpose()?;

    let (rows, mut mean) = (targets.span(), targets.empty(&[], Element::F32)?);
    let scorer = Scorer::new(borrow(&targets, rows)).ignore_index(read_ignore_index(ignore_index)?);
    let scorer = weight.as_ref().map_or(scorer, |it| scorer.weight(borrow(it, it.span())));
    Device::of(&targets)?.execute(match &losses {
        Some(losses) => scorer.mean(rows, borrow(losses, losses.span()), output(&mut mean)),
        None => scorer.mean_scale(rows, output(&mut mean)),
    })?;
    Ok(mean.object)
}

/// Gives the gradient, which is changed in place unless kernels cannot address it.
#[pyfunction]
#[pyo3(signature = (gradient, upstream, assumed, /))]
pub fn rescale<'py>(
    gradient: &Object<'py>,
    upstream: &Object<'py>,
    assumed: &Object<'py>,
) -> PyResult<Object<'py>> {
    let mut gradient = Slabbed::read("the gradient", gradient)?;
    let (x, rows) = (&gradient.array, gradient.array.rows());
    let (upstream, assumed) =
        (read_each("upstream", upstream, x)?, read_each("assumed", assumed, x)?);
    let device = Device::of(x)?;
    device.execute(training::rescale(
        gradient.matrix_mut(),
        upstream.view(rows),
        assumed.view(rows),
    ))?;
    Ok(gradient.array.object)
}

/// Holds every array until the pass has been queued.
struct Settings<'py> {
    rows: usize,
    targets: Operand<'py>,
    temperature: Setting<'py, f32>,
    softcap: Option<f32>,
    ignore_index: i64,
    weight: Option<Operand<'py>>,
    label_smoothing: f32,
    z_loss: f32,
    shard: Option<Shard>,
}

impl<'py> Settings<'py> {
    fn read(given: Given<'py>, x: &Array<'py>, shard: Option<Shard>) -> PyResult<Self> {
        let [targets, temperature, softcap, ignore_index, weight, label_smoothing, z_loss] = given;
        let classes = shard.map_or(x.cols(), |(_, classes)| classes);
        Ok(Self {
            rows: x.rows(),
            targets: read_targets(&targets, x)?,
            temperature: Setting::float("temperature", &temperature, x)?,
            softcap: (!softcap.is_none()).then(|| read_scalar("softcap", &softcap)).transpose()?,
            ignore_index: read_ignore_index(&ignore_index)?,
            weight: (!weight.is_none()).then(|| read_weight(&weight, x, classes)).transpose()?,
            label_smoothing: read_scalar("label_smoothing", &label_smoothing)?,
            z_loss: read_scalar("z_loss", &z_loss)?,
            shard,
        })
    }

    fn scorer(&self) -> Scorer<'_> {
        let mut scorer = Scorer::new(self.targets.view(self.rows))
            .temperature(self.temperature.view(self.rows))
            .ignore_index(self.ignore_index)
            .label_smoothing(self.label_smoothing)
            .z_loss(self.z_loss);
        scorer = self.softcap.map_or(scorer, |cap| scorer.softcap(cap));
        scorer = self.shard.map_or(scorer, |(first, classes)| scorer.shard(first, classes));
        self.weight.as_ref().map_or(scorer, |weight| scorer.weight(weight.view(1)))
    }
}

fn read_ignore_index(given: &Object) -> PyResult<i64> {
    // A tensor would pass for an integer, by waiting for its card.
    extract::try_values("ignore_index", given)?
        .map_or_else(|| i64::try_from(integer(given)?).ok(), |_| None)
        .ok_or_else(|| {
            PyTypeError::new_err(format!("ignore_index must be an int64, not {given:?}"))
        })
}

fn target_type(targets: &Array) -> PyResult<Element> {
    match targets.element {
        element @ (Element::I32 | Element::I64) => Ok(element),
        _ => Err(targets.wrong_type("int32 or int64")),
    }
}

fn read_targets<'py>(targets: &Object<'py>, x: &Array<'py>) -> PyResult<Operand<'py>> {
    let targets = extract::values("targets", targets)?.beside(x)?;
    let element = target_type(&targets)?;
    if *targets.shape != *x.leading() {
        return Err(targets.wrong_shape(x, x.leading()));
    }
    Operand::per_row(targets, x, element)
}

fn read_weight<'py>(
    weight: &Object<'py>,
    x: &Array<'py>,
    classes: usize,
) -> PyResult<Operand<'py>> {
    let weight = extract::values("weight", weight)?.beside(x)?;
    require_numbers(&weight)?;
    if *weight.shape != [classes] {
        return Err(weight.wrong_shape(x, &[classes]));
    }
    Operand::vectors(weight, x, Element::F32)
}
