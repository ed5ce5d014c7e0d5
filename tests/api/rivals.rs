//! Other programs' kernels, as far as they matter to ours.

use crate::driver::{self, Handle, LaunchConfig, made};
use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{slice, thread};
use widerow::device::{CUstream, Device, Geometry, Gpu};

/// A kernel whose parameters all have 64 bits. It is never unloaded.
pub struct Kernel(Handle);

impl Kernel {
    /// Loads it in the current context.
    pub fn load(ptx: &str, name: &CStr) -> Self {
        let ptx = CString::new(ptx).unwrap();
        // SAFETY: both strings end in NUL, and each call writes one handle.
        unsafe {
            let library = made(|it| driver::cuLibraryLoadData(it, ptx.as_ptr(), 0, 0, 0, 0, 0, 0));
            let kernel = made(|it| driver::cuLibraryGetKernel(it, library, name.as_ptr()));
            made(|function| driver::cuKernelGetFunction(function, kernel));
            Self(kernel)
        }
    }

    /// # Safety
    /// The stream is live, and `values` are what the kernel needs for as long as it runs.
    pub unsafe fn launch(&self, geometry: Geometry, stream: CUstream, values: &[u64]) {
        const PROGRAMMATIC: [u64; 9] = [6, 1, 0, 0, 0, 0, 0, 0, 0];
        let config = LaunchConfig {
            grid: [geometry.blocks, 1, 1],
            block: [geometry.threads, 1, 1],
            shared_bytes: geometry.shared_bytes,
            stream,
            attributes: &PROGRAMMATIC,
            attribute_count: geometry.programmatic.into(),
        };
        // SAFETY: the caller's promise.
        unsafe { driver::cuLaunchKernelEx(&config, self.0, Vec::from_iter(values).as_ptr(), 0) }
    }
}

/// A running kernel that has some multiprocessors to itself, until this is dropped or
/// [`Self::PATIENCE`] has passed.
pub struct Hold {
    stream: CUstream,
    /// In host memory: whether to leave, whether a block has left, and whether each has started.
    flags: &'static [AtomicU32],
}

impl Hold {
    const PATIENCE: Duration = Duration::from_secs(3);

    /// Returns once every block is running. The stream is the current context's, and outlives this.
    pub fn start(multiprocessors: u32, stream: CUstream) -> Self {
        const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
        const PORTABLE_AND_MAPPED: u32 = 1 | 2;
        // A block that takes all the shared memory leaves no room for any other.
        let mut geometry = Geometry::new(multiprocessors, 1024);
        geometry.shared_bytes = Gpu::new(0).unwrap().properties().shared_bytes_per_block;
        let (kernel, words) =
            (Kernel::load(include_str!("hold.ptx"), c"hold"), 2 + multiprocessors as usize);
        // SAFETY: the flags are zeroed before use, and freed only after the kernel has ended.
        let hold = unsafe {
            let flags = made(|it| driver::cuMemHostAlloc(it, 4 * words, PORTABLE_AND_MAPPED));
            flags.cast::<u32>().write_bytes(0, words);
            let bytes = geometry.shared_bytes;
            driver::cuKernelSetAttribute(MAX_DYNAMIC_SHARED_BYTES, bytes, kernel.0, 0);
            kernel.launch(geometry, stream, &[flags as u64, Self::PATIENCE.as_nanos() as u64]);
            Self { stream, flags: slice::from_raw_parts(flags.cast(), words) }
        };
        let start = Instant::now();
        while hold.flags[2..].iter().any(|started| started.load(Ordering::Acquire) == 0) {
            assert!(start.elapsed() < Self::PATIENCE, "the holding kernel has not wholly started");
            thread::sleep(Duration::from_micros(100));
        }
        hold
    }

    /// Whether it still has all its multiprocessors.
    pub fn lasts(&self) -> bool {
        self.flags[1].load(Ordering::Acquire) == 0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.flags[0].store(1, Ordering::Release);
        driver::wait(self.stream);
        // SAFETY: the kernel has ended.
        unsafe { driver::cuMemFreeHost(self.flags.as_ptr().cast_mut().cast()) }
    }
}
