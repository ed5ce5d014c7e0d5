//! The passes of training. Autograd is Python's concern, so these read only values.

mod divergence;
mod matrix;
mod rows;
mod scores;

pub use rows::under_autograd;

use crate::array::{Array, Object};
use crate::element::Element;
use crate::error::exception;
use crate::extract;
use crate::operand::{Operand, require_numbers};
use pyo3::prelude::*;
use std::ptr;
use widerow::training::{Pass, SAVED_WORDS};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("SAVED_WORDS", SAVED_WORDS)?;
    module.add_function(wrap_pyfunction!(divergence::divergence, module)?)?;
    module.add_function(wrap_pyfunction!(divergence::divergence_backward, module)?)?;
    module.add_function(wrap_pyfunction!(divergence::divergence_with_gradient, module)?)?;
    module.add_function(wrap_pyfunction!(divergence::merge_divergence, module)?)?;
    module.add_function(wrap_pyfunction!(divergence::tally_divergence, module)?)?;
    module.add_function(wrap_pyfunction!(rows::norm_backward, module)?)?;
    module.add_function(wrap_pyfunction!(rows::softmax_backward, module)?)?;
    module.add_function(wrap_pyfunction!(scores::filtered_scores, module)?)?;
    module.add_function(wrap_pyfunction!(scores::loss_with_gradient, module)?)?;
    module.add_function(wrap_pyfunction!(scores::mean_loss, module)?)?;
    module.add_function(wrap_pyfunction!(scores::merge_scores, module)?)?;
    module.add_function(wrap_pyfunction!(scores::rescale, module)?)?;
    module.add_function(wrap_pyfunction!(scores::scores, module)?)?;
    module.add_function(wrap_pyfunction!(scores::tally_scores, module)?)?;
    module.add_function(wrap_pyfunction!(scores::scores_backward, module)?)
}

/// Where a pass runs.
struct Device<'py> {
    py: Python<'py>,
    /// A card and its current stream, or None for the CPU.
    stream: Option<(u32, usize)>,
}

impl<'py> Device<'py> {
    fn of(x: &Array<'py>) -> PyResult<Self> {
        let py = x.object.py();
        let stream = x.card.map(|card| x.library.stream(py, card).map(|stream| (card, stream)));
        Ok(Self { py, stream: stream.transpose()? })
    }

    /// Runs or queues a pass whose arrays are here.
    fn execute(&self, pass: widerow::Result<Pass>) -> PyResult<()> {
        let stream = self.stream;
        let work = move || match stream {
            None => pass?.run(),
            // SAFETY: the arrays own their memory on that card, and their library reuses memory only
            // in the order of its current stream, which is this one.
            Some((card, stream)) => unsafe {
                pass?.queue(card, ptr::without_provenance_mut(stream))
            },
        };
        self.py.detach(work).map_err(exception)
    }
}

/// A float32 for each row of `x`, or for all.
fn read_each<'py>(
    name: &'static str,
    object: &Object<'py>,
    x: &Array<'py>,
) -> PyResult<Operand<'py>> {
    let array = extract::values(name, object)?.beside(x)?;
    require_numbers(&array)?;
    Operand::per_row(array, x, Element::F32)
}

/// The same, unless it is None.
fn read_optional<'py>(
    name: &'static str,
    object: &Object<'py>,
    x: &Array<'py>,
) -> PyResult<Option<Operand<'py>>> {
    (!object.is_none()).then(|| read_each(name, object, x)).transpose()
}

fn read_saved<'py>(saved: &Object<'py>, x: &Array<'py>) -> PyResult<Operand<'py>> {
    Operand::vectors(extract::values("saved", saved)?.beside(x)?, x, Element::F32)
}

fn new_saved<'py>(x: &Array<'py>) -> PyResult<Array<'py>> {
    x.empty(&[x.leading(), &[SAVED_WORDS]].concat(), Element::F32)
}
