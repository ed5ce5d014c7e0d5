//! NumPy and CuPy, through `widerow._ndarrays`.

use crate::array::{Array, Library, Object, row_stride};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use widerow::DType;

type Description = (u64, Vec<usize>, Vec<isize>, String, Option<u32>, bool, bool);

pub struct Ndarrays(Py<PyModule>);

impl Ndarrays {
    pub fn get(py: Python) -> PyResult<&'static Self> {
        static NDARRAYS: PyOnceLock<Ndarrays> = PyOnceLock::new();
        NDARRAYS.get_or_try_init(py, || Ok(Self(py.import("widerow._ndarrays")?.unbind())))
    }

    /// None if the object is an array of neither library.
    pub fn read<'py>(
        &'static self,
        name: &str,
        object: &Object<'py>,
    ) -> PyResult<Option<Array<'py>>> {
        let py = object.py();
        let description = self.0.bind(py).call_method1(intern!(py, "describe"), (name, object))?;
        let description: Option<Description> = description.extract()?;
        Ok(description.map(|(address, shape, strides, dtype, card, native, writable)| {
            let dtype = named(&dtype);
            let addressable = dtype.filter(|_| native);
            Array {
                object: object.clone(),
                library: self,
                card,
                address,
                row_stride: addressable.and_then(|it| row_stride(&shape, &strides, it.bytes())),
                shape: shape.into(),
                dtype,
                writable,
            }
        }))
    }
}

pub fn named(name: &str) -> Option<DType> {
    match name {
        "float32" => Some(DType::F32),
        "float16" => Some(DType::F16),
        "bfloat16" => Some(DType::Bf16),
        _ => None,
    }
}

impl Library for Ndarrays {
    fn dtype(&self, dtype: &Object) -> PyResult<Option<DType>> {
        let py = dtype.py();
        Ok(named(self.0.bind(py).call_method1(intern!(py, "dtype_name"), (dtype,))?.extract()?))
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        shape: &[usize],
        as_f32: bool,
    ) -> PyResult<(Object<'py>, u64)> {
        let py = like.object.py();
        self.0.bind(py).call_method1(intern!(py, "empty"), (&like.object, shape, as_f32))?.extract()
    }

    fn assign(&self, target: &Object, source: &Object) -> PyResult<()> {
        let py = target.py();
        self.0.call_method1(py, intern!(py, "assign"), (target, source)).map(drop)
    }

    fn strides<'py>(&self, array: &Object<'py>) -> PyResult<(Object<'py>, usize)> {
        let get = |name| array.getattr(name);
        Ok((get("strides")?, get("itemsize")?.extract()?))
    }

    fn stream(&self, py: Python, card: u32) -> PyResult<usize> {
        self.0.bind(py).call_method1(intern!(py, "current_stream"), (card,))?.extract()
    }
}
