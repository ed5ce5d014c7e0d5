//! `widerow._native`. A whole eager call runs here, since each line of Python would show in its
//! few microseconds.

mod add_rms_norm;
mod arguments;
mod array;
mod call;
mod copy;
mod dlpack;
mod element;
mod error;
mod extract;
mod launch;
mod ndarray;
mod operand;
mod plans;
mod preload;
mod sample;
mod seed;
mod slabs;
mod span;
mod torch;
mod training;
mod window;

use error::{TimedOutError, exception};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

#[pyfunction]
fn reset(py: Python, card: u32) -> PyResult<()> {
    py.detach(|| widerow::gpu::reset(card)).map_err(exception)
}

#[pyfunction]
fn wait(py: Python, card: u32) -> PyResult<()> {
    py.detach(|| widerow::gpu::wait_for_default_stream(card)).map_err(exception)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("NO_GRADIENTS", torch::NO_GRADIENTS)?;
    module.add("NO_TANGENTS", torch::NO_TANGENTS)?;
    module.add("OPERATIONS", PyTuple::new(module.py(), preload::names())?)?;
    module.add("TimedOutError", module.py().get_type::<TimedOutError>())?;
    module.add_function(wrap_pyfunction!(add_rms_norm::add_rms_norm, module)?)?;
    module.add_function(wrap_pyfunction!(call::apply, module)?)?;
    module.add_function(wrap_pyfunction!(copy::copy, module)?)?;
    module.add_function(wrap_pyfunction!(preload::preload, module)?)?;
    module.add_function(wrap_pyfunction!(sample::sample, module)?)?;
    module.add_function(wrap_pyfunction!(torch::is_unwatched_tensor, module)?)?;
    module.add_function(wrap_pyfunction!(torch::is_watched, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_check_tensors, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_encode, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_tables, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_weights, module)?)?;
    module.add_class::<dlpack::Owned>()?;
    module.add_function(wrap_pyfunction!(wait, module)?)?;
    training::register(module)?;
    module.add_function(wrap_pyfunction!(reset, module)?)
}
