//! An operation from one array to another: from Python's arguments to rows that the library can
//! address, and back.

use crate::arguments::{
    read_eps, read_norm_options, read_out, read_temperature, read_weight, read_x,
};
use crate::array::{Array, Object};
use crate::launch::Call;
use crate::plans::Options;
use crate::slabs::Slabs;
use crate::training::under_autograd;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyFloat;
use widerow::{DType, Kind};

/// Runs the operation of that name. `parameter` is its `eps` or its temperature.
#[pyfunction]
#[pyo3(signature = (
    name, x, parameter, weight, out, out_dtype, batch_invariant, programmatic,
    weight_offset = None, round_before_weight = false, /
))]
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
    weight_offset: Option<&Object<'py>>,
    round_before_weight: bool,
) -> PyResult<Object<'py>> {
    let kind = match name {
        "rms_softmax" => Kind::RmsSoftmax,
        "softmax" => Kind::Softmax,
        "log_softmax" => Kind::LogSoftmax,
        "rms_norm" => Kind::RmsNorm,
        _ => return Err(PyValueError::new_err(format!("there is no operation {name:?}"))),
    };
    if let Some(module) = under_autograd(x, &[weight])? {
        let arguments = (
            name,
            x,
            parameter,
            weight,
            out,
            out_dtype,
            batch_invariant,
            programmatic,
            weight_offset.cloned().unwrap_or_else(|| PyFloat::new(x.py(), 0.0).into_any()),
            round_before_weight,
        );
        return module.call_method1("apply", arguments);
    }
    let (mut x, input) = read_x(x)?;
    let given = out;
    let out = given.map(|out| read_out("out", out, &x)).transpose()?;
    let output = output_type(&x, input, out.as_ref(), out_dtype)?;
    let (scalar, side) = match kind {
        Kind::Softmax | Kind::LogSoftmax => read_temperature(parameter, &x)?,
        _ => {
            let weight = weight.map(|weight| read_weight(weight, &x)).transpose()?;
            (read_eps(parameter)?, weight)
        }
    };
    let norm = read_norm_options(weight_offset, round_before_weight)?;
    let slabs = Slabs::of(&x, &[out.as_ref()]);
    if slabs.span(&x).is_none() {
        x = x.dense_copy(&x.shape, input)?;
    }

    let options = Options { batch_invariant, programmatic };
    let call = Call { kind, scalar, x: &x, slabs, side: side.as_ref(), norm, options };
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

fn output_type(
    x: &Array,
    input: DType,
    out: Option<&Array>,
    out_dtype: Option<&Object>,
) -> PyResult<DType> {
    let of_out = out.map(|out| out.supported_dtype()).transpose()?;
    let output = match out_dtype {
        Some(asked) => x.library.element(asked)?.float().ok_or_else(|| {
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
