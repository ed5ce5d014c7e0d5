//! Addressable arrays as the library takes them.

use crate::array::Array;
use std::ptr;
use widerow::{DType, Rows, Vector};

/// An array's memory, which unlike the array may be used without Python's lock.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u64,
    pub len: usize,
    pub stride: usize,
    pub dtype: DType,
}

impl Span {
    pub fn of(array: &Array) -> Self {
        let dtype = array.dtype.expect("an addressable array has a supported type");
        let stride = array.row_stride.expect("the array is addressable");
        Self { address: array.address, len: array.span(), stride, dtype }
    }

    pub fn elements<T>(self) -> *mut [T] {
        let start = match self.len {
            0 => ptr::dangling_mut(),
            _ => ptr::with_exposed_provenance_mut(self.address as usize),
        };
        ptr::slice_from_raw_parts_mut(start, self.len)
    }

    pub fn rows(self) -> Rows {
        Rows::new(self.address, self.stride as u64, self.dtype)
    }

    /// # Safety
    /// As [`Vector::from_raw`].
    pub unsafe fn vector<'a>(self) -> Vector<'a> {
        // SAFETY: the caller's promise.
        unsafe { Vector::from_raw(self.address, self.len, self.dtype) }
    }
}
