//! Arrays of any other library, through DLPack and `widerow._dlpack`.
//!
//! The protocol can make our stream wait for the library's, but not the library's for ours. So on a
//! card a call waits for its kernel, before the library may reuse an argument or read a result.

mod owned;

pub use owned::Owned;

use crate::array::{Array, Library, Object, Shape, dense_steps, row_stride, steps};
use crate::element::Element;
use crate::span::Span;
use dlpark::DlpackFlags;
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDeviceType};
use dlpark::python::{ImportedDlpack, from_dlpack};
use half::slice::HalfFloatSliceExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use widerow::{DType, bf16, f16};

/// Each of [`Element::NAMED`].
const DATA_TYPES: [DLDataType; Element::NAMED.len()] = [
    DLDataType::F32,
    DLDataType::scalar(DLDataTypeCode::BFLOAT, 16),
    DLDataType::scalar(DLDataTypeCode::FLOAT, 16),
    DLDataType::I64,
    DLDataType::I32,
    DLDataType::U64,
    DLDataType::U32,
    DLDataType::F64,
    DLDataType::BOOL,
    DLDataType::I16,
    DLDataType::U16,
    DLDataType::I8,
    DLDataType::U8,
];

pub fn element_of(dtype: DLDataType) -> Element {
    let index = DATA_TYPES.iter().position(|known| known.matches(dtype));
    index.map_or(Element::Other, |index| Element::NAMED[index].1)
}

pub struct Dlpack(Py<PyModule>);

/// An array's memory, which its library keeps as it is until this is dropped.
pub struct Loan<'py> {
    py: Python<'py>,
    card: Option<u32>,
    _tensor: ImportedDlpack,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(card) = self.card {
            // A failure lasts, so `widerow._dlpack` reports it when it waits in its turn.
            let _ = self.py.detach(|| widerow::gpu::wait_for_default_stream(card));
        }
    }
}

impl Dlpack {
    fn get(py: Python) -> PyResult<&'static Self> {
        static DLPACK: PyOnceLock<Dlpack> = PyOnceLock::new();
        DLPACK.get_or_try_init(py, || Ok(Self(py.import("widerow._dlpack")?.unbind())))
    }

    /// None if the object does not speak the protocol.
    pub fn read<'py>(name: &'static str, object: &Object<'py>) -> PyResult<Option<Array<'py>>> {
        let py = object.py();
        if !object.get_type().hasattr(intern!(py, "__dlpack__"))? {
            return Ok(None);
        }
        Self::get(py)?.borrow(name, object).map(Some)
    }

    fn borrow<'py>(
        &'static self,
        name: &'static str,
        object: &Object<'py>,
    ) -> PyResult<Array<'py>> {
        let py = object.py();
        let capsule = self.0.bind(py).call_method1(intern!(py, "capsule"), (name, object))?;
        let imported = from_dlpack(capsule.as_borrowed(), None, None)?;
        let malformed = |error| PyValueError::new_err(format!("{name} is malformed: {error}"));
        let tensor = imported.validate().map_err(malformed)?;

        let device = tensor.device();
        let is_on_card =
            matches!(device.device_type, DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED);
        let card = is_on_card.then_some(device.device_id as u32);
        let element = element_of(tensor.dtype());
        let shape: Shape = tensor.shape().iter().map(|&size| size as usize).collect();
        let strides = tensor.strides_or_compact().map_err(malformed)?;
        let strides: Vec<_> = strides.iter().map(|&stride| stride as isize).collect();
        let address = tensor.data_ptr() as u64 + tensor.byte_offset();
        let is_aligned = element.bytes().is_some_and(|bytes| address.is_multiple_of(bytes as u64));
        let steps = steps(&shape, &strides, 1).filter(|_| is_aligned);
        // Before version 1 the protocol could not say that an array is immutable.
        let writable = matches!(imported, ImportedDlpack::Versioned(_))
            && !imported.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED);
        Ok(Array {
            name,
            object: object.clone(),
            library: self,
            card,
            address,
            row_stride: steps.as_ref().and_then(|steps| row_stride(&shape, steps)),
            shape,
            element,
            steps,
            writable,
            _loan: Some(Box::new(Loan { py, card, _tensor: imported })),
        })
    }
}

/// The CPU's loops take a weight as `f32`, and a producer need not be able to convert one.
fn widened_on_cpu<'py>(
    array: &Array<'py>,
    shape: &[usize],
    element: Element,
) -> PyResult<Option<Array<'py>>> {
    let applies = array.card.is_none()
        && array.is_dense()
        && (shape, element) == (&array.shape, Element::F32);
    let Some(dtype @ (DType::F16 | DType::Bf16)) = array.element.float().filter(|_| applies) else {
        return Ok(None);
    };
    let copy = array.empty(shape, element)?;
    let (from, to) = (Span::of(array), Span::of(&copy));
    // SAFETY: both arrays are dense, aligned and of these types, and the copy is new.
    unsafe {
        match dtype {
            DType::F16 => (*from.elements::<f16>()).convert_to_f32_slice(&mut *to.elements()),
            _ => (*from.elements::<bf16>()).convert_to_f32_slice(&mut *to.elements()),
        }
    }
    Ok(Some(copy))
}

impl Library for Dlpack {
    /// `widerow._dlpack` has turned the type into its name.
    fn element(&self, dtype: &Object) -> PyResult<Element> {
        Ok(dtype.extract().map_or(Element::Other, Element::named))
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        shape: &[usize],
        element: Element,
    ) -> PyResult<(Object<'py>, u64)> {
        let py = like.object.py();
        let owned = py.detach({
            let card = like.card;
            move || Owned::new(card, shape, element)
        })?;
        let address = owned.address();
        Ok((Bound::new(py, owned)?.into_any(), address))
    }

    fn dense_copy<'py>(
        &'static self,
        array: &Array<'py>,
        shape: &[usize],
        element: Element,
    ) -> PyResult<Array<'py>> {
        if let Some(widened) = widened_on_cpu(array, shape, element)? {
            return Ok(widened);
        }
        let (name, (dtype, _)) = (array.name, Element::NAMED[element.index()]);
        let module = self.0.bind(array.object.py());
        let copy = module.call_method1("dense_copy", (&array.object, shape, dtype))?;
        let mut copy = self.borrow(name, &copy)?;
        let is_in_halves = (element, copy.element) == (Element::I64, Element::U32)
            && copy.shape.split_last() == Some((&2, shape));
        if is_in_halves && copy.is_dense() && copy.address.is_multiple_of(8) {
            let steps = dense_steps(shape);
            copy.row_stride = row_stride(shape, &steps);
            (copy.shape, copy.element, copy.steps) = (shape.into(), element, Some(steps));
        }
        if (&*copy.shape, copy.element, copy.card) != (shape, element, array.card)
            || !copy.is_dense()
        {
            let message = format!("{name} must be a dense array of {dtype}, of shape {shape:?}");
            return Err(PyTypeError::new_err(message));
        }
        Ok(copy)
    }

    fn assign(&self, _target: &Object, _source: &Object) -> PyResult<()> {
        Err(PyValueError::new_err(
            "through DLPack, out must have evenly spaced rows of adjacent elements, and be the \
            input itself or clear of every input",
        ))
    }

    fn strides<'py>(&self, array: &Object<'py>) -> PyResult<(Object<'py>, usize)> {
        let steps = Self::get(array.py())?.borrow("out", array)?.steps;
        let backwards = || PyValueError::new_err("through DLPack, out cannot run backwards");
        Ok((steps.ok_or_else(backwards)?.as_slice().into_pyobject(array.py())?, 1))
    }

    fn stream(&self, _: Python, _card: u32) -> PyResult<usize> {
        Ok(0)
    }

    fn new_seed<'py>(&self, like: &Array<'py>) -> PyResult<Object<'py>> {
        like.object.py().import("random")?.call_method1("getrandbits", (64,))
    }
}
