//! PyTorch, through its Python interface and DLPack alone, so that one wheel serves its many versions.

mod layout;
mod watchers;

use crate::array::{Array, Library, Object, Shape, dense_steps, row_stride, steps};
use crate::element::Element;
use crate::seed;
use layout::{Describer, Layout, address};
use pyo3::exceptions::{PyException, PyRuntimeError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use watchers::Watchers;

pub const NO_GRADIENTS: &str = "this call computes no gradients for a tensor that requires them; \
    call it under torch.no_grad(), or detach the tensor";
pub const NO_TANGENTS: &str = "a tensor has a forward-mode tangent, which widerow cannot carry; \
    detach the tensor";

pub struct Torch {
    module: Py<PyAny>,
    tensor: Py<PyAny>,
    describer: Option<Describer>,
    /// Each of [`Element::NAMED`], and `{"dtype": it}`.
    dtypes: Vec<(Py<PyAny>, Py<PyDict>)>,
    empty_like: Py<PyAny>,
    /// What Inductor's code allocates with, on the CPU and on the current card. They go round the
    /// dispatcher, and take half the time of `empty_like`.
    empty_strided: [Py<PyAny>; 2],
    increment_version: Py<PyAny>,
    forward_mode: Py<PyModule>,
    watchers: Watchers,
    /// The `__torch_dispatch__` of a class that does not define one.
    no_dispatch: Py<PyAny>,
    /// `widerow._tensors.in_memory`
    in_memory: Py<PyAny>,
    /// These are looked up on first use, since builds without CUDA lack them.
    current_card: PyOnceLock<Py<PyAny>>,
    current_stream: PyOnceLock<Py<PyAny>>,
}

/// Whether a tracer or a mode has to see this thread's calls as operators.
#[pyfunction]
pub fn is_watched(py: Python) -> PyResult<bool> {
    Torch::imported(py)?.map_or(Ok(false), |torch| torch.watchers.are_active(py))
}

/// Whether the object is a tensor, and that is not so. One call is quicker than two.
#[pyfunction]
#[pyo3(signature = (object, /))]
pub fn is_unwatched_tensor(object: &Object) -> PyResult<bool> {
    Torch::owner_of(object)?
        .map_or(Ok(false), |torch| Ok(!torch.watchers.are_active(object.py())?))
}

impl Torch {
    /// PyTorch, if the object is one of its tensors.
    pub fn owner_of(object: &Object) -> PyResult<Option<&'static Self>> {
        let Some(torch) = Self::imported(object.py())? else { return Ok(None) };
        Ok(object.is_instance(torch.tensor.bind(object.py()))?.then_some(torch))
    }

    /// PyTorch, if the program has imported it. This never does.
    fn imported(py: Python) -> PyResult<Option<&'static Self>> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        if let Some(torch) = TORCH.get(py) {
            return Ok(Some(torch));
        }
        let module = MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch"))?;
        let module = module.filter(|module| !module.is_none());
        module.map(|module| TORCH.get_or_try_init(py, || Self::new(module))).transpose()
    }

    fn new(module: Object) -> PyResult<Self> {
        let get = |name| module.getattr(name).map(Bound::unbind);
        let dtype = |(name, _)| {
            let keywords = [("dtype", get(name)?)].into_py_dict(module.py())?;
            Ok((get(name)?, keywords.unbind()))
        };
        let graph = module.py().import("torch.autograd.graph")?;
        let forward_mode = module.py().import("torch.autograd.forward_ad")?;
        let guards = module.getattr("_C")?.getattr("_dynamo")?.getattr("guards")?;
        let allocator = |name| guards.getattr(name).map(Bound::unbind);
        Ok(Self {
            tensor: get("Tensor")?,
            describer: Describer::of(&module.getattr("Tensor")?),
            dtypes: Element::NAMED.into_iter().map(dtype).collect::<PyResult<_>>()?,
            empty_like: get("empty_like")?,
            empty_strided: [allocator("_empty_strided_cpu")?, allocator("_empty_strided_cuda")?],
            increment_version: graph.getattr("increment_version")?.unbind(),
            forward_mode: forward_mode.unbind(),
            watchers: Watchers::new(&module)?,
            no_dispatch: module.getattr("Tensor")?.getattr("__torch_dispatch__")?.unbind(),
            in_memory: module.py().import("widerow._tensors")?.getattr("in_memory")?.unbind(),
            current_card: PyOnceLock::new(),
            current_stream: PyOnceLock::new(),
            module: module.unbind(),
        })
    }

    /// An array's address is always that of memory which holds all of its elements.
    pub fn read<'py>(
        &'static self,
        name: &'static str,
        tensor: &Object<'py>,
    ) -> PyResult<Array<'py>> {
        let py = tensor.py();
        if !self.may_be_wrapper(tensor)? {
            match self.read_dense(name, tensor) {
                Ok(Some(array)) => return Ok(array),
                Err(error) if !error.is_instance_of::<PyException>(py) => return Err(error),
                // The cause is looked for only after a failure, which saves other calls the time.
                _ => {}
            }
        }
        let plain = self.in_memory.bind(py).call1((name, tensor))?;
        self.read_dense(name, &plain)?.ok_or_else(|| no_memory(name, tensor))
    }

    pub fn needs_gradient(&self, tensor: &Object) -> PyResult<bool> {
        let py = tensor.py();
        Ok(tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            && self.module.call_method0(py, intern!(py, "is_grad_enabled"))?.is_truthy(py)?)
    }

    pub fn refuse_gradients(&self, tensor: &Object) -> PyResult<()> {
        let py = tensor.py();
        if self.needs_gradient(tensor)? {
            return Err(PyRuntimeError::new_err(NO_GRADIENTS));
        }
        // `unpack_dual` starts with the same test of the level, but is slow even then.
        let forward_mode = self.forward_mode.bind(py);
        if forward_mode.getattr(intern!(py, "_current_level"))?.extract::<i64>()? >= 0
            && !forward_mode.call_method1("unpack_dual", (tensor,))?.get_item(1)?.is_none()
        {
            return Err(PyRuntimeError::new_err(NO_TANGENTS));
        }
        Ok(())
    }

    /// Whether that is the CPU, or the card on which PyTorch allocates by default.
    fn is_current(&self, py: Python, card: Option<u32>) -> PyResult<bool> {
        let Some(card) = card else { return Ok(true) };
        let current = self.current_card.import(py, "torch._C", "_cuda_getDevice")?;
        Ok(current.call0()?.extract::<u32>()? == card)
    }

    fn may_be_wrapper(&self, tensor: &Object) -> PyResult<bool> {
        let class = tensor.get_type();
        Ok(!class.is(&self.tensor)
            && !class.getattr(intern!(tensor.py(), "__torch_dispatch__"))?.is(&self.no_dispatch))
    }

    /// None if the tensor is on another kind of device, or its storage does not cover it.
    fn read_dense<'py>(
        &'static self,
        name: &'static str,
        tensor: &Object<'py>,
    ) -> PyResult<Option<Array<'py>>> {
        let py = tensor.py();
        // A subclass may give its attributes a meaning of its own.
        let describer = self.describer.filter(|_| tensor.get_type().is(&self.tensor));
        let layout = match describer.and_then(|describer| describer.describe(tensor)) {
            None => Layout::from_attributes(self, tensor)?,
            described => described,
        };
        let Some(layout @ Layout { card, address, element, .. }) = layout else { return Ok(None) };
        let element_bytes = match element.bytes() {
            Some(bytes) => bytes,
            None => tensor.call_method0(intern!(py, "element_size"))?.extract()?,
        };
        if !storage_covers(tensor, address, layout.reach().saturating_mul(element_bytes))? {
            return Ok(None);
        }
        // A lazily negated view's memory has the other sign, so it too must be copied.
        let addressable = element.bytes().is_some()
            && address.is_multiple_of(element_bytes as u64)
            && !tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?;
        let Layout { shape, strides, .. } = layout;
        let steps = steps(&shape, &strides, 1).filter(|_| addressable);
        Ok(Some(Array {
            name,
            object: tensor.clone(),
            library: self,
            card,
            address,
            row_stride: steps.as_ref().and_then(|steps| row_stride(&shape, steps)),
            shape,
            element,
            steps,
            writable: true,
            _loan: None,
        }))
    }
}

/// PyTorch takes an empty axis for one of 1.
fn contiguous_strides(shape: &[usize]) -> Shape {
    dense_steps(&shape.iter().map(|&size| size.max(1)).collect::<Shape>())
}

/// A view's address is its storage's plus an offset, even if the storage has none or has shrunk.
fn storage_covers(tensor: &Object, first: u64, bytes: usize) -> PyResult<bool> {
    if bytes == 0 {
        return Ok(true);
    }
    let py = tensor.py();
    let storage = tensor.call_method0(intern!(py, "untyped_storage"))?;
    let start = address(&storage)?;
    let length: u64 = storage.call_method0(intern!(py, "nbytes"))?.extract()?;
    Ok(start != 0 && first >= start && (first - start).saturating_add(bytes as u64) <= length)
}

fn no_memory(name: &str, tensor: &Object) -> PyErr {
    let found = tensor.get_type();
    PyTypeError::new_err(format!("{name} is a {found} whose storage does not hold its elements"))
}

impl Library for Torch {
    fn element(&self, dtype: &Object) -> PyResult<Element> {
        let index = self.dtypes.iter().position(|(known, _)| dtype.is(known));
        Ok(index.map_or(Element::Other, |index| Element::NAMED[index].1))
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        shape: &[usize],
        element: Element,
    ) -> PyResult<(Object<'py>, u64)> {
        let py = like.object.py();
        if like.object.get_type().is(&self.tensor) && self.is_current(py, like.card)? {
            let layout = (PyTuple::new(py, shape)?, PyTuple::new(py, contiguous_strides(shape))?);
            let arguments = (layout.0, layout.1, &self.dtypes[element.index()].0);
            let tensor = self.empty_strided[like.card.iter().len()].bind(py).call1(arguments)?;
            return address(&tensor).map(|address| (tensor, address));
        }
        let keywords = (element != like.element).then(|| self.dtypes[element.index()].1.bind(py));
        // `empty_like` is the quicker, but it keeps a transposed tensor's order.
        let tensor = if like.is_dense() && *like.shape == *shape {
            self.empty_like.bind(py).call((&like.object,), keywords)?
        } else if let [size] = *shape {
            // PyTorch parses a lone size sooner than a list.
            like.object.call_method(intern!(py, "new_empty"), (size,), keywords)?
        } else {
            like.object.call_method(intern!(py, "new_empty"), (shape,), keywords)?
        };
        // A new tensor has no offset, so a null address shows that a transform has wrapped it. A
        // subclass decides for itself what it returns.
        let address = match address(&tensor) {
            Ok(address @ 1..) if tensor.get_type().is(&self.tensor) => address,
            _ => {
                let result = self.read("the result", &tensor)?;
                let alike =
                    (&*result.shape, result.element, result.card) == (shape, element, like.card);
                if !(alike && result.is_dense()) {
                    return Err(no_memory("the result", &tensor));
                }
                result.address
            }
        };
        Ok((tensor, address))
    }

    fn assign(&self, target: &Object, source: &Object) -> PyResult<()> {
        // `copy_` would only warn, and drop the imaginary part.
        if source.call_method0(intern!(source.py(), "is_complex"))?.is_truthy()? {
            return Err(PyTypeError::new_err("widerow takes real tensors, not complex ones"));
        }
        target.call_method1(intern!(target.py(), "copy_"), (source,)).map(drop)
    }

    fn strides<'py>(&self, tensor: &Object<'py>) -> PyResult<(Object<'py>, usize)> {
        Ok((tensor.call_method0(intern!(tensor.py(), "stride"))?, 1))
    }

    /// Lets autograd notice if the tensor was saved for another operation's gradient.
    fn note_written(&self, tensor: &Object) -> PyResult<()> {
        self.increment_version.call1(tensor.py(), (tensor,)).map(drop)
    }

    fn stream(&self, py: Python, card: u32) -> PyResult<usize> {
        let current = self.current_stream.import(py, "torch._C", "_cuda_getCurrentRawStream")?;
        current.call1((card,))?.extract()
    }

    fn new_seed<'py>(&self, like: &Array<'py>) -> PyResult<Object<'py>> {
        seed::for_tensor(like)
    }
}
