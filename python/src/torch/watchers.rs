//! PyTorch's tracers and modes. Asking from here takes less time than from Python.

use crate::array::Object;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

pub struct Watchers {
    torch: Py<PyAny>,
    is_tracing: Py<PyAny>,
    dispatch_modes: Py<PyAny>,
    has_key: Py<PyAny>,
    /// Modes that run before autograd have a stack of their own, and this key.
    pre_dispatch: Py<PyTuple>,
    has_function_modes: Py<PyAny>,
}

impl Watchers {
    pub fn new(torch: &Object) -> PyResult<Self> {
        let core = torch.getattr("_C")?;
        let get = |name| core.getattr(name).map(Bound::unbind);
        let pre_dispatch = core.getattr("DispatchKey")?.getattr("PreDispatch")?;
        Ok(Self {
            torch: torch.clone().unbind(),
            is_tracing: get("_is_tracing")?,
            dispatch_modes: get("_len_torch_dispatch_stack")?,
            has_key: get("_dispatch_tls_is_dispatch_key_included")?,
            pre_dispatch: PyTuple::new(torch.py(), [pre_dispatch])?.unbind(),
            has_function_modes: get("_is_torch_function_mode_enabled")?,
        })
    }

    /// Whether one of them has to see this thread's calls as operators.
    pub fn are_active(&self, py: Python) -> PyResult<bool> {
        let ask = |function: &Py<PyAny>| function.bind(py).call0()?.is_truthy();
        let function_mode_may_record = || {
            let recording = py.import("widerow._recording")?;
            recording.call_method1("function_mode_may_record", (&self.torch,))?.is_truthy()
        };
        Ok(ask(&self.is_tracing)?
            || ask(&self.dispatch_modes)?
            || self.has_key.bind(py).call1(self.pre_dispatch.bind(py))?.is_truthy()?
            || ask(&self.has_function_modes)? && function_mode_may_record()?)
    }
}
