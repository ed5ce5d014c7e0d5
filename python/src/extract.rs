//! Finds the library that a Python object belongs to, and reads the object as an [`Array`].

use crate::array::{Array, Object};
use crate::ndarray::Ndarrays;
use crate::torch::Torch;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyFloat;

/// None if the object is not an array.
pub fn try_array<'py>(name: &str, object: &Object<'py>) -> PyResult<Option<Array<'py>>> {
    // The usual temperature or `eps`, which is spared a call into Python.
    if object.is_instance_of::<PyFloat>() {
        return Ok(None);
    }
    match Torch::owner_of(object)? {
        Some(torch) => torch.read(name, object).map(Some),
        None => Ndarrays::get(object.py())?.read(name, object),
    }
}

/// Raises `TypeError` if the object is not an array.
pub fn array<'py>(name: &str, object: &Object<'py>) -> PyResult<Array<'py>> {
    try_array(name, object)?.ok_or_else(|| {
        let found = object.get_type();
        PyTypeError::new_err(format!("{name} must be a PyTorch, CuPy or NumPy array, not {found}"))
    })
}
