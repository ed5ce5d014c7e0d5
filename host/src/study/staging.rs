//! Host memory for transfers. A GPU copies page-locked memory several times as fast as any other.

use std::ops::{Deref, DerefMut};
use std::{ptr, slice};
use widerow::cust::sys::{self, CUresult};
use widerow::device::Gpu;

/// Below this, locking the pages costs more than it saves.
const FEWEST_LOCKED_WORDS: usize = 1 << 16;

pub enum Staging {
    Ordinary(Vec<f32>),
    Locked(Locked),
}

pub struct Locked {
    gpu: Gpu,
    start: *mut f32,
    words: usize,
}

impl Staging {
    /// Zeroed words, page-locked if there is a GPU and it grants that.
    pub fn new(gpu: Option<&Gpu>, words: usize) -> Self {
        let locked = gpu.filter(|_| words >= FEWEST_LOCKED_WORDS).and_then(|gpu| {
            let (_current, mut start) = (gpu.enter().ok()?, ptr::null_mut());
            // SAFETY: the call writes one pointer, to as many bytes as are then zeroed.
            unsafe {
                let status = sys::cuMemHostAlloc(&mut start, 4 * words, 0);
                (status == CUresult::CUDA_SUCCESS).then(|| start.write_bytes(0, 4 * words))?;
            }
            Some(Locked { gpu: gpu.clone(), start: start.cast(), words })
        });
        locked.map_or_else(|| Self::Ordinary(vec![0.0; words]), Self::Locked)
    }
}

impl Default for Staging {
    fn default() -> Self {
        Self::Ordinary(Vec::new())
    }
}

// SAFETY, for both slices: the value owns that many initialised words.
impl Deref for Staging {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match self {
            Self::Ordinary(words) => words,
            Self::Locked(it) => unsafe { slice::from_raw_parts(it.start, it.words) },
        }
    }
}

impl DerefMut for Staging {
    fn deref_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Ordinary(words) => words,
            Self::Locked(it) => unsafe { slice::from_raw_parts_mut(it.start, it.words) },
        }
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        // SAFETY: the value owns the memory, and transfers are complete on return.
        unsafe { sys::cuMemFreeHost(self.start.cast()) };
    }
}
