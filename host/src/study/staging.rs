//! Staging buffers for transfers. A GPU copies pinned (page-locked) host memory several times as
//! fast as pageable memory.

use std::ops::{Deref, DerefMut};
use std::{ptr, slice};
use widerow::cust::sys::{self, CUresult};
use widerow::device::Gpu;

/// Below this, pinning the pages costs more than it saves.
const MIN_PINNED_WORDS: usize = 1 << 16;

pub enum Staging {
    Pageable(Vec<f32>),
    Pinned(Pinned),
}

pub struct Pinned {
    gpu: Gpu,
    start: *mut f32,
    words: usize,
}

impl Staging {
    /// Zeroed words, pinned if there is a GPU and `cuMemHostAlloc` succeeds.
    pub fn new(gpu: Option<&Gpu>, words: usize) -> Self {
        let pinned = gpu.filter(|_| words >= MIN_PINNED_WORDS).and_then(|gpu| {
            let (_current, mut start) = (gpu.enter().ok()?, ptr::null_mut());
            // SAFETY: the call writes one pointer, to as many bytes as are then zeroed.
            unsafe {
                let status = sys::cuMemHostAlloc(&mut start, 4 * words, 0);
                (status == CUresult::CUDA_SUCCESS).then(|| start.write_bytes(0, 4 * words))?;
            }
            Some(Pinned { gpu: gpu.clone(), start: start.cast(), words })
        });
        pinned.map_or_else(|| Self::Pageable(vec![0.0; words]), Self::Pinned)
    }
}

impl Default for Staging {
    fn default() -> Self {
        Self::Pageable(Vec::new())
    }
}

// SAFETY, for both slices: the value owns that many initialised words.
impl Deref for Staging {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        match self {
            Self::Pageable(words) => words,
            Self::Pinned(it) => unsafe { slice::from_raw_parts(it.start, it.words) },
        }
    }
}

impl DerefMut for Staging {
    fn deref_mut(&mut self) -> &mut [f32] {
        match self {
            Self::Pageable(words) => words,
            Self::Pinned(it) => unsafe { slice::from_raw_parts_mut(it.start, it.words) },
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        // SAFETY: the value owns the memory, and transfers are complete on return.
        unsafe { sys::cuMemFreeHost(self.start.cast()) };
    }
}
