//! From Python's arguments to rows that the library can address, and back.

use crate::array::{Array, Object};
use crate::extract;
use crate::launch::{Call, Options};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use widerow::{DType, Kind};

/// Runs the operation of that name. `parameter` is its `eps` or its temperature.
#[pyfunction]
#[pyo3(signature = (name, x, parameter, weight, out, out_dtype, batch_invariant, programmatic, /))]
#[expect(clippy::too_many_arguments, reason = "keywords or a struct would cost time in each call")]
pub fn apply<'py>(
    name: &str,
    x: &Object<'py>,
    parameter: &Object<'py>,
    weight: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
    out_dtype: Option<&Object<'py>>,
    batch_invariant: bool,
    programmatic: bool,
) -> PyResult<Object<'py>> {
    let kind = match name {
        "rms_softmax" => Kind::RmsSoftmax,
        "softmax" => Kind::Softmax,
        "log_softmax" => Kind::LogSoftmax,
        "rms_norm" => Kind::RmsNorm,
        _ => return Err(PyValueError::new_err(format!("there is no operation {name:?}"))),
    };
    let mut x = extract::array("x", x)?;
    let input = x.supported_dtype("x")?;
    if x.shape.is_empty() {
        return Err(PyValueError::new_err("x must have at least one axis"));
    }
    let given = out;
    let out = given.map(|out| read_out(out, &x)).transpose()?;
    let output = output_type(&x, input, out.as_ref(), out_dtype)?;
    let (scalar, side) = match kind {
        Kind::Softmax | Kind::LogSoftmax => read_temperature(parameter, &x)?,
        _ => {
            let weight = weight.map(|weight| read_weight(weight, &x)).transpose()?;
            (read_eps(parameter)?, weight)
        }
    };
    if x.row_stride.is_none() {
        x = x.dense_copy(&x.shape, input)?;
    }

    let options = Options { batch_invariant, programmatic };
    let call = Call { kind, scalar, x: &x, side: side.as_ref(), options };
    let Some((out, given)) = out.zip(given) else {
        let y = x.empty(&x.shape, output)?;
        call.write(&y)?;
        return Ok(y.object);
    };
    // `given` may be a wrapper around `out.object`, and is the one that autograd knows.
    if call.can_write(&out) {
        call.write(&out)?;
        out.library.note_written(given)?;
    } else {
        let y = x.empty(&x.shape, output)?;
        call.write(&y)?;
        out.library.assign(given, &y.object)?;
    }
    Ok(given.clone())
}

fn read_out<'py>(out: &Object<'py>, x: &Array<'py>) -> PyResult<Array<'py>> {
    let out = extract::array("out", out)?.beside("out", x)?;
    if out.shape != x.shape {
        return Err(wrong_shape("out", &out, &x.shape));
    }
    if !out.writable {
        return Err(PyValueError::new_err("out is read-only"));
    }
    out.require_distinct_elements()?;
    Ok(out)
}

fn output_type(
    x: &Array,
    input: DType,
    out: Option<&Array>,
    out_dtype: Option<&Object>,
) -> PyResult<DType> {
    let of_out = out.map(|out| out.supported_dtype("out")).transpose()?;
    let output = match out_dtype {
        Some(asked) => x.library.dtype(asked)?.ok_or_else(|| {
            PyTypeError::new_err(format!("out_dtype must be x's type or float32, not {asked:?}"))
        })?,
        None => of_out.unwrap_or(input),
    };
    match of_out {
        Some(found) if found != output => {
            Err(PyTypeError::new_err(format!("out is {found}, but out_dtype is {output}")))
        }
        _ if output != input && output != DType::F32 => {
            Err(PyTypeError::new_err(format!("{input} input cannot give {output} output")))
        }
        _ => Ok(output),
    }
}

fn read_temperature<'py>(
    temperature: &Object<'py>,
    x: &Array<'py>,
) -> PyResult<(f32, Option<Array<'py>>)> {
    let Some(array) = extract::try_array("temperature", temperature)? else {
        return Ok((read_number("temperature must be a number or an array", temperature)?, None));
    };
    let array = array.beside("temperature", x)?;
    let rows = &x.shape[..x.shape.len() - 1];
    let per_row = *array.shape == *rows || array.shape.split_last() == Some((&1, rows));
    let dense = match array.dtype {
        Some(DType::F32) if per_row && array.is_dense() => array,
        _ if per_row => array.dense_copy(&array.shape, DType::F32)?,
        // Spread where it is, because reading a value from a GPU would wait for the GPU.
        _ if array.shape.iter().all(|&size| size == 1) && array.shape.len() <= x.shape.len() => {
            array.dense_copy(&[rows, &[1]].concat(), DType::F32)?
        }
        _ => return Err(wrong_shape("temperature", &array, rows)),
    };
    Ok((1.0, Some(dense)))
}

fn read_eps(eps: &Object) -> PyResult<f32> {
    // A tensor of one element passes for a number, but not if it needs gradients or has no memory.
    extract::try_array("eps", eps)?;
    read_number("eps must be a number", eps)
}

fn read_weight<'py>(weight: &Object<'py>, x: &Array<'py>) -> PyResult<Array<'py>> {
    let weight = extract::array("weight", weight)?.beside("weight", x)?;
    if *weight.shape != [x.cols()] {
        return Err(wrong_shape("weight", &weight, &[x.cols()]));
    }
    let usable = weight.dtype == Some(DType::F32) || (x.card.is_some() && weight.dtype == x.dtype);
    if usable && weight.is_dense() {
        Ok(weight)
    } else {
        weight.dense_copy(&weight.shape, DType::F32)
    }
}

fn read_number(rule: &str, number: &Object) -> PyResult<f32> {
    number.extract().map_err(|_| PyTypeError::new_err(format!("{rule}, not {}", number.get_type())))
}

fn wrong_shape(name: &str, array: &Array, wanted: &[usize]) -> PyErr {
    let found = &array.shape;
    PyValueError::new_err(format!("{name} has shape {found:?}, but x calls for {wanted:?}"))
}
