//! An array of any supported library, seen as rows.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use smallvec::SmallVec;
use widerow::DType;

pub type Object<'py> = Bound<'py, PyAny>;
pub type Shape = SmallVec<[usize; 6]>;

/// What differs between array libraries.
pub trait Library {
    /// The element type that one of the library's own type objects means, if it is supported.
    fn dtype(&self, dtype: &Object) -> PyResult<Option<DType>>;

    /// A new, dense array beside `like`, of float32 or else of its type.
    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        shape: &[usize],
        as_f32: bool,
    ) -> PyResult<(Object<'py>, u64)>;

    /// Copies, converting and broadcasting.
    fn assign(&self, target: &Object, source: &Object) -> PyResult<()>;

    /// The array's strides, and the length of an element in their unit.
    fn strides<'py>(&self, array: &Object<'py>) -> PyResult<(Object<'py>, usize)>;

    /// Reports a write that the library did not see.
    fn note_written(&self, _array: &Object) -> PyResult<()> {
        Ok(())
    }

    /// The handle of the calling thread's current stream on that card.
    fn stream(&self, py: Python, card: u32) -> PyResult<usize>;
}

pub struct Array<'py> {
    pub object: Object<'py>,
    pub library: &'static dyn Library,
    /// None for the CPU.
    pub card: Option<u32>,
    pub address: u64,
    pub shape: Shape,
    /// None for a type that the kernels do not take.
    pub dtype: Option<DType>,
    /// Elements from one row to the next; None unless the kernels can address the rows.
    pub row_stride: Option<usize>,
    pub writable: bool,
}

impl<'py> Array<'py> {
    /// Refuses an array that is not of the same library and device as `x`.
    pub fn beside(self, name: &str, x: &Self) -> PyResult<Self> {
        if !std::ptr::addr_eq(self.library, x.library) {
            let (found, wanted) = (self.object.get_type(), x.object.get_type());
            return Err(PyTypeError::new_err(format!("{name} is a {found}, but x is a {wanted}")));
        }
        if self.card != x.card {
            let place = |card: Option<u32>| card.map_or("the CPU".into(), |n| format!("GPU {n}"));
            let (found, wanted) = (place(self.card), place(x.card));
            return Err(PyValueError::new_err(format!("{name} is on {found}, but x on {wanted}")));
        }
        Ok(self)
    }

    pub fn supported_dtype(&self, name: &str) -> PyResult<DType> {
        let Some(dtype) = self.dtype else {
            let found = self.object.getattr("dtype")?;
            return Err(PyTypeError::new_err(format!(
                "{name} must be float32, float16 or bfloat16, not {found}"
            )));
        };
        Ok(dtype)
    }

    pub fn cols(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    pub fn is_dense(&self) -> bool {
        self.row_stride == Some(self.cols())
    }

    /// Elements from the first to just past the last, if the kernels can address them.
    pub fn span(&self) -> usize {
        match (self.rows(), self.cols(), self.row_stride) {
            (rows @ 1.., cols @ 1.., Some(stride)) => (rows - 1) * stride + cols,
            _ => 0,
        }
    }

    /// Whether the spans share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        let end = |array: &Self| {
            array.address + (array.span() * array.dtype.map_or(0, DType::bytes)) as u64
        };
        self.address < end(other) && other.address < end(self)
    }

    /// Refuses an output of which two elements share a byte.
    pub fn require_distinct_elements(&self) -> PyResult<()> {
        if self.row_stride.is_some() {
            return Ok(());
        }
        let py = self.object.py();
        let overlap = overlap_module(py)?;
        let (strides, width) = self.library.strides(&self.object)?;
        let layout = (self.shape.as_slice(), strides, width);
        if overlap.call_method1(intern!(py, "overlaps_itself"), layout)?.is_truthy()? {
            return Err(PyValueError::new_err(overlap.getattr("OUT_OVERLAPS")?.unbind()));
        }
        Ok(())
    }

    /// Refuses two outputs, of one shape and supported type, that may share a byte.
    pub fn require_distinct_from(&self, other: &Self) -> PyResult<()> {
        if self.row_stride.is_some() && other.row_stride.is_some() && !self.overlaps(other) {
            return Ok(());
        }
        let overlap = overlap_module(self.object.py())?;
        let (strides, width) = self.library.strides(&self.object)?;
        let (other_strides, _) = other.library.strides(&other.object)?;
        let (own, others) = ((self.address, strides), (other.address, other_strides));
        let layout = (self.shape.as_slice(), own, others, width, self.dtype.map(DType::bytes));
        if overlap.call_method1("may_share_memory", layout)?.is_truthy()? {
            return Err(PyValueError::new_err(overlap.getattr("OUTPUTS_OVERLAP")?.unbind()));
        }
        Ok(())
    }

    /// Whether a kernel may write this array while it reads `input`, of the same shape.
    pub fn replaces_or_avoids(&self, input: &Self) -> bool {
        self.coincides(input) || !self.overlaps(input)
    }

    /// Whether two arrays of one shape are the same elements.
    pub fn coincides(&self, other: &Self) -> bool {
        (self.address, self.dtype, self.row_stride)
            == (other.address, other.dtype, other.row_stride)
    }

    /// A new, dense array. `dtype` is this array's, or `F32`.
    pub fn empty(&self, shape: &[usize], dtype: DType) -> PyResult<Self> {
        let (object, address) = self.library.empty(self, shape, Some(dtype) != self.dtype)?;
        Ok(Self {
            object,
            address,
            shape: Shape::from_slice(shape),
            dtype: Some(dtype),
            row_stride: Some(shape.last().copied().unwrap_or(1)),
            writable: true,
            ..*self
        })
    }

    /// A dense copy, as [`Self::empty`], broadcast to `shape`.
    pub fn dense_copy(&self, shape: &[usize], dtype: DType) -> PyResult<Self> {
        let copy = self.empty(shape, dtype)?;
        self.library.assign(&copy.object, &self.object)?;
        Ok(copy)
    }
}

fn overlap_module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static OVERLAP: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let import = || py.import("widerow._overlap").map(Bound::unbind);
    Ok(OVERLAP.get_or_try_init(py, import)?.bind(py))
}

/// The one distance between consecutive rows, if their elements are adjacent and they neither
/// overlap nor run backwards. Adjacent elements are `unit` apart in `strides`.
pub fn row_stride(shape: &[usize], strides: &[isize], unit: usize) -> Option<usize> {
    let Some((&cols, leading)) = shape.split_last() else { return Some(1) };
    if shape.contains(&0) {
        return Some(cols);
    }
    if cols > 1 && strides[leading.len()] != unit as isize {
        return None;
    }
    // The stride of an axis of one element means nothing.
    let mut axes = leading.iter().zip(strides).rev().filter(|(size, _)| **size > 1).peekable();
    let Some(&(_, &step)) = axes.peek() else { return Some(cols) };
    let mut expected = step;
    for (&size, &stride) in axes {
        if stride != expected {
            return None;
        }
        expected = stride.checked_mul(size as isize)?;
    }
    let step = usize::try_from(step).ok().filter(|step| step.is_multiple_of(unit))?;
    Some(step / unit).filter(|&stride| stride >= cols)
}
