//! PyTorch, through its Python interface alone, so that one wheel serves its many versions.

use crate::array::{Array, Library, Object, Shape, row_stride};
use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};
use widerow::DType;

pub const NO_GRADIENTS: &str = "widerow computes no gradients, but a tensor requires them; \
    call it under torch.no_grad(), or detach the tensor";
pub const NO_TANGENTS: &str = "widerow computes no gradients, but a tensor has a forward-mode tangent; \
    detach the tensor";

pub struct Torch {
    module: Py<PyAny>,
    tensor: Py<PyAny>,
    dtypes: [(Py<PyAny>, DType); 3],
    empty_like: Py<PyAny>,
    increment_version: Py<PyAny>,
    unpack_dual: Py<PyAny>,
    /// `{"dtype": torch.float32}`
    as_f32: Py<PyDict>,
    /// Looked up on first use, since builds without CUDA lack it.
    current_stream: PyOnceLock<Py<PyAny>>,
}

impl Torch {
    /// PyTorch, if the object is one of its tensors. This never imports it.
    pub fn owner_of(object: &Object) -> PyResult<Option<&'static Self>> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        let py = object.py();
        let torch = match TORCH.get(py) {
            Some(torch) => torch,
            None => match MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch"))? {
                Some(module) if !module.is_none() => {
                    TORCH.get_or_try_init(py, || Self::new(module))?
                }
                _ => return Ok(None),
            },
        };
        Ok(object.is_instance(torch.tensor.bind(py))?.then_some(torch))
    }

    fn new(module: Object) -> PyResult<Self> {
        let get = |name| module.getattr(name).map(Bound::unbind);
        let as_f32 = PyDict::new(module.py());
        as_f32.set_item("dtype", get("float32")?)?;
        let graph = module.py().import("torch.autograd.graph")?;
        let forward_mode = module.py().import("torch.autograd.forward_ad")?;
        Ok(Self {
            tensor: get("Tensor")?,
            dtypes: [
                (get("float32")?, DType::F32),
                (get("float16")?, DType::F16),
                (get("bfloat16")?, DType::Bf16),
            ],
            empty_like: get("empty_like")?,
            increment_version: graph.getattr("increment_version")?.unbind(),
            unpack_dual: forward_mode.getattr("unpack_dual")?.unbind(),
            as_f32: as_f32.unbind(),
            current_stream: PyOnceLock::new(),
            module: module.unbind(),
        })
    }

    pub fn read<'py>(&'static self, tensor: &Object<'py>) -> PyResult<Array<'py>> {
        // The layout is looked at only after a failure, which saves other calls the time.
        self.read_dense(tensor).or_else(|error| {
            let strided = self.module.getattr(tensor.py(), "strided")?;
            if tensor.getattr("layout")?.is(strided) && !tensor.getattr("is_nested")?.is_truthy()? {
                return Err(error);
            }
            Err(PyTypeError::new_err("widerow takes dense tensors, not sparse or nested ones"))
        })
    }

    fn read_dense<'py>(&'static self, tensor: &Object<'py>) -> PyResult<Array<'py>> {
        let py = tensor.py();
        let flag = |name| tensor.getattr(name)?.is_truthy();
        if flag(intern!(py, "requires_grad"))?
            && self.module.call_method0(py, intern!(py, "is_grad_enabled"))?.is_truthy(py)?
        {
            return Err(PyRuntimeError::new_err(NO_GRADIENTS));
        }
        if !self.unpack_dual.bind(py).call1((tensor,))?.get_item(1)?.is_none() {
            return Err(PyRuntimeError::new_err(NO_TANGENTS));
        }
        let card = if flag(intern!(py, "is_cuda"))? {
            Some(tensor.call_method0(intern!(py, "get_device"))?.extract()?)
        } else if flag(intern!(py, "is_cpu"))? {
            None
        } else {
            let device = tensor.getattr("device")?;
            return Err(PyTypeError::new_err(format!(
                "widerow runs on cuda and cpu, not {device}"
            )));
        };
        let sizes = tensor.getattr(intern!(py, "shape"))?.cast_into::<PyTuple>()?;
        let shape =
            sizes.iter_borrowed().map(|size| size.extract()).collect::<PyResult<Shape>>()?;
        let address = address(tensor, &shape)?;
        let dtype = self.dtype(&tensor.getattr(intern!(py, "dtype"))?)?;
        // A lazily negated view's memory has the other sign, so it too must be copied.
        let row_stride = if dtype.is_none_or(|it| !address.is_multiple_of(it.bytes() as u64))
            || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
        {
            None
        } else if tensor.call_method0(intern!(py, "is_contiguous"))?.is_truthy()? {
            Some(shape.last().copied().unwrap_or(1))
        } else {
            let strides: Vec<isize> = tensor.call_method0(intern!(py, "stride"))?.extract()?;
            row_stride(&shape, &strides, 1)
        };
        let object = tensor.clone();
        Ok(Array { object, library: self, card, address, shape, dtype, row_stride, writable: true })
    }
}

fn address(tensor: &Object, shape: &[usize]) -> PyResult<u64> {
    let address = tensor.call_method0(intern!(tensor.py(), "data_ptr"))?.extract()?;
    if address == 0 && !shape.contains(&0) {
        let found = tensor.get_type();
        return Err(PyTypeError::new_err(format!("this {found} has no memory of its own")));
    }
    Ok(address)
}

impl Library for Torch {
    fn dtype(&self, dtype: &Object) -> PyResult<Option<DType>> {
        Ok(self.dtypes.iter().find(|(known, _)| dtype.is(known)).map(|&(_, dtype)| dtype))
    }

    fn empty<'py>(
        &self,
        like: &Array<'py>,
        shape: &[usize],
        as_f32: bool,
    ) -> PyResult<(Object<'py>, u64)> {
        let py = like.object.py();
        let keywords = as_f32.then(|| self.as_f32.bind(py));
        // `empty_like` is the quicker, but it keeps a transposed tensor's order.
        let tensor = if like.is_dense() && *like.shape == *shape {
            self.empty_like.bind(py).call((&like.object,), keywords)?
        } else {
            like.object.call_method(intern!(py, "new_empty"), (shape,), keywords)?
        };
        let address = address(&tensor, shape)?;
        Ok((tensor, address))
    }

    fn assign(&self, target: &Object, source: &Object) -> PyResult<()> {
        // `copy_` would only warn, and drop the imaginary part.
        if source.call_method0(intern!(source.py(), "is_complex"))?.is_truthy()? {
            return Err(PyTypeError::new_err("widerow takes real tensors, not complex ones"));
        }
        target.call_method1(intern!(target.py(), "copy_"), (source,)).map(drop)
    }

    /// Lets autograd notice if the tensor was saved for another operation's gradient.
    fn note_written(&self, tensor: &Object) -> PyResult<()> {
        self.increment_version.call1(tensor.py(), (tensor,)).map(drop)
    }

    fn stream(&self, py: Python, card: u32) -> PyResult<usize> {
        let current = self.current_stream.import(py, "torch._C", "_cuda_getCurrentRawStream")?;
        current.call1((card,))?.extract()
    }
}
