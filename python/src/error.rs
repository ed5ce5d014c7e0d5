//! The Python exception for each of the library's errors.

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use widerow::Error;

pyo3::create_exception!(
    widerow,
    TimedOutError,
    PyRuntimeError,
    "An earlier kernel gave up waiting and wrote NaN. Calls fail until `widerow.reset`."
);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidArgument(_) => PyValueError::new_err(message),
        Error::OutOfMemory(_) => PyMemoryError::new_err(message),
        Error::TimedOut => TimedOutError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}
