//! Where a tensor's elements lie, by either of PyTorch's ways to say so.

use crate::array::{Library, Object, Shape};
use crate::dlpack::element_of;
use crate::element::Element;
use dlpark::ffi::{DLDeviceType, DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLTensor};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use smallvec::SmallVec;
use std::ffi::{c_int, c_void};

/// Nothing says yet that there is memory at the address.
pub struct Layout {
    /// None for the CPU.
    pub card: Option<u32>,
    pub address: u64,
    pub shape: Shape,
    /// In elements. PyTorch has no negative ones.
    pub strides: SmallVec<[isize; 6]>,
    pub element: Element,
}

/// The function of DLPack's C interface that describes a tensor. It takes a tenth of the time that the
/// attributes do.
#[derive(Clone, Copy)]
pub struct Describer(unsafe extern "C" fn(*mut c_void, *mut DLTensor) -> c_int);

impl Describer {
    /// None before PyTorch 2.10.
    pub fn of(class: &Object) -> Option<Self> {
        let capsule =
            class.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        // SAFETY: the protocol has a capsule of that name hold this table, for the life of the process.
        let table = unsafe { table.cast::<DLPackExchangeAPI>().as_ref() };
        (table.header.version.major == DLPACK_MAJOR_VERSION).then_some(())?;
        table.dltensor_from_py_object_no_sync.map(Self)
    }

    /// None unless it is of a type that kernels address, on the CPU or on CUDA.
    pub fn describe(self, tensor: &Object) -> Option<Layout> {
        let mut view = DLTensor::default();
        // SAFETY: the thread is attached, and the function only writes the view.
        if unsafe { self.0(tensor.as_ptr().cast(), &mut view) } != 0 {
            drop(PyErr::take(tensor.py()));
            return None;
        }
        let card = match view.device.device_type {
            DLDeviceType::CUDA => Some(view.device.device_id as u32),
            DLDeviceType::CPU => None,
            _ => return None,
        };
        let axes = 0..view.ndim as usize;
        // SAFETY: both lists have an entry for each axis, until Python next runs.
        let at = |list: *mut i64, axis| unsafe { list.add(axis).read() };
        Some(Layout {
            card,
            address: view.data as u64 + view.byte_offset,
            shape: axes.clone().map(|axis| at(view.shape, axis) as usize).collect(),
            strides: axes.map(|axis| at(view.strides, axis) as isize).collect(),
            element: Some(element_of(view.dtype)).filter(|element| element.bytes().is_some())?,
        })
    }
}

impl Layout {
    /// None if the tensor is on another kind of device.
    pub fn from_attributes(torch: &impl Library, tensor: &Object) -> PyResult<Option<Self>> {
        let py = tensor.py();
        let flag = |name| tensor.getattr(name)?.is_truthy();
        let card = if flag(intern!(py, "is_cuda"))? {
            Some(tensor.call_method0(intern!(py, "get_device"))?.extract()?)
        } else if flag(intern!(py, "is_cpu"))? {
            None
        } else {
            return Ok(None);
        };
        let sizes = tensor.getattr(intern!(py, "shape"))?.cast_into::<PyTuple>()?;
        let strides = tensor.call_method0(intern!(py, "stride"))?.cast_into::<PyTuple>()?;
        Ok(Some(Self {
            card,
            address: address(tensor)?,
            shape: sizes.iter_borrowed().map(|size| size.extract()).collect::<PyResult<_>>()?,
            strides: strides.iter_borrowed().map(|it| it.extract()).collect::<PyResult<_>>()?,
            element: torch.element(&tensor.getattr(intern!(py, "dtype"))?)?,
        }))
    }

    /// Elements from the first to just past the last.
    pub fn reach(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        let axes = self.shape.iter().zip(&self.strides);
        axes.map(|(size, &stride)| (size - 1).saturating_mul(stride as usize))
            .fold(1, usize::saturating_add)
    }
}

pub fn address(tensor_or_storage: &Object) -> PyResult<u64> {
    tensor_or_storage.call_method0(intern!(tensor_or_storage.py(), "data_ptr"))?.extract()
}
