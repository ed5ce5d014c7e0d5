//! cuDNN's softmax, from a library that is opened at run time.

use crate::study::buffers::Shape;
use anyhow::{Context, Result, anyhow, ensure};
use libloading::Library;
use std::ffi::c_void;
use std::ptr;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use widerow::cust::sys;
use widerow::device::{Gpu, Queue};
use widerow::engine::memory::Global;

const NAME: &str = "libcudnn.so.9";
// From `cudnn_graph.h` and `cudnn_ops.h`.
const NCHW: i32 = 0;
const FLOAT: i32 = 0;
const ACCURATE: i32 = 1;
const INSTANCE: i32 = 0;

type Ptr = *mut c_void;

// SAFETY: cuDNN's initialisers are safe to run at any time.
static LIBRARY: LazyLock<Result<Library, libloading::Error>> =
    LazyLock::new(|| unsafe { Library::new(NAME) });

/// The process's one handle, which is slow to make. All plans are on the same card.
static HANDLE: Mutex<Option<Handle>> = Mutex::new(None);

struct Handle {
    gpu: Gpu,
    raw: Ptr,
    /// For calls made outside a graph.
    queue: Queue,
}

// SAFETY: one thread at a time may use a handle or a stream, and the mutex sees to that.
unsafe impl Send for Handle {}

/// Calls a function that returns a `cudnnStatus_t`. The types must be those of its declaration.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {
        (|| -> Result<()> {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            let status = library()?.get::<Function>(stringify!($name).as_bytes())?($($argument),*);
            check(stringify!($name), status)
        })()
    };
}

fn check(function: &str, status: i32) -> Result<()> {
    /// `CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED`, and the same for the device.
    const ALLOCATION_FAILED: [i32; 2] = [4003, 4004];
    let message = || format!("{function} returned status {status}");
    ensure!(!ALLOCATION_FAILED.contains(&status), widerow::Error::OutOfMemory(message()));
    ensure!(status == 0, message());
    Ok(())
}

fn library() -> Result<&'static Library> {
    LIBRARY.as_ref().map_err(|error| anyhow!("{error}"))
}

fn handle() -> MutexGuard<'static, Option<Handle>> {
    HANDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts cuDNN on a card, or says why it cannot be had.
pub fn start(gpu: &Gpu) -> Result<()> {
    let mut handle = handle();
    if handle.is_none() {
        let (_current, mut raw) = (gpu.enter()?, ptr::null_mut());
        // SAFETY: the call writes one handle.
        unsafe { call!(cudnnCreate(&raw mut raw => *mut Ptr))? };
        *handle = Some(Handle { gpu: gpu.clone(), raw, queue: Queue::new(gpu)? });
    }
    Ok(())
}

/// The version that has been started: 91400 for 9.14.0.
pub fn version() -> Option<usize> {
    handle().as_ref()?;
    // SAFETY: this is the function's declaration.
    unsafe {
        Some(library().ok()?.get::<unsafe extern "C" fn() -> usize>(b"cudnnGetVersion").ok()?())
    }
}

/// If cuDNN was started, destroys the card's context, which cuDNN itself would keep until exit.
/// Every `Card`, buffer and plan should have been dropped, and cuDNN cannot be started again.
pub fn stop() {
    let Some(Handle { gpu, raw, queue }) = handle().take() else { return };
    let (current, mut device) = (gpu.enter(), 0);
    // SAFETY: the handle is live, and nothing uses it or the context afterwards. The closing check
    // reports a context that has survived.
    unsafe {
        let _ = call!(cudnnDestroy(raw => Ptr));
        drop((queue, current, gpu));
        sys::cuDeviceGet(&mut device, 0);
        sys::cuDevicePrimaryCtxReset_v2(device);
    }
}

/// The softmax of each row of one dense matrix, into another.
pub struct Softmax {
    layout: Ptr,
    x: u64,
    y: u64,
}

impl Softmax {
    pub fn new(shape: Shape, x: Global<f32>, y: Global<f32>) -> Result<Self> {
        let mut softmax = Self { layout: ptr::null_mut(), x: x.address(), y: y.address() };
        let (rows, cols) = (shape.rows as i32, shape.cols as i32);
        // SAFETY: the first call writes the descriptor that the second fills in.
        unsafe {
            call!(cudnnCreateTensorDescriptor(&raw mut softmax.layout => *mut Ptr))?;
            call!(cudnnSetTensor4dDescriptor(
                softmax.layout => Ptr, NCHW => i32, FLOAT => i32,
                rows => i32, cols => i32, 1 => i32, 1 => i32
            ))?;
        }
        Ok(softmax)
    }

    /// Queues it on `queue`; or, without one, runs it and waits.
    ///
    /// # Safety
    /// Both matrices are live and otherwise unused until it has finished.
    pub unsafe fn enqueue(&self, queue: Option<&Queue>) -> Result<()> {
        let handle = handle();
        let Handle { gpu, raw, queue: own } =
            handle.as_ref().context("cuDNN has not been started")?;
        let (_current, stream) = (gpu.enter()?, queue.unwrap_or(own).stream());
        // SAFETY: the handle, stream and descriptor are live, and the caller answers for the rest.
        unsafe {
            call!(cudnnSetStream(*raw => Ptr, stream => sys::CUstream))?;
            call!(cudnnSoftmaxForward(
                *raw => Ptr, ACCURATE => i32, INSTANCE => i32,
                &1.0 => *const f32, self.layout => Ptr, self.x => u64,
                &0.0 => *const f32, self.layout => Ptr, self.y => u64
            ))?;
        }
        if queue.is_none() {
            own.wait()?;
        }
        Ok(())
    }
}

impl Drop for Softmax {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor, and cuDNN accepts a null one.
        let _ = unsafe { call!(cudnnDestroyTensorDescriptor(self.layout => Ptr)) };
    }
}
