//! `widerow._native`. A whole eager call runs here, since each line of Python would show in its
//! few microseconds.

mod array;
mod call;
mod copy;
mod launch;
mod ndarray;
mod torch;
mod window;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use widerow::Error;

pyo3::create_exception!(
    widerow,
    TimedOutError,
    PyRuntimeError,
    "An earlier kernel gave up waiting and wrote NaN. Calls fail until `widerow.reset`."
);

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidArgument(_) => PyValueError::new_err(message),
        Error::TimedOut => TimedOutError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

#[pyfunction]
fn reset(py: Python, card: u32) -> PyResult<()> {
    py.detach(|| widerow::gpu::reset(card)).map_err(exception)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("NO_GRADIENTS", torch::NO_GRADIENTS)?;
    module.add("NO_TANGENTS", torch::NO_TANGENTS)?;
    module.add("TimedOutError", module.py().get_type::<TimedOutError>())?;
    module.add_function(wrap_pyfunction!(call::apply, module)?)?;
    module.add_function(wrap_pyfunction!(copy::copy, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_encode, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_tables, module)?)?;
    module.add_function(wrap_pyfunction!(window::window_weights, module)?)?;
    module.add_function(wrap_pyfunction!(reset, module)?)
}
