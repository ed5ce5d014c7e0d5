//! The CUDA driver, opened at run time. Every call returns the driver's own error code.

#![expect(non_snake_case, reason = "these are the driver's functions")]

use super::{CUstream, Geometry};
use crate::{Error, Result};
use libloading::Library;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::LazyLock;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// What a function returns here if the driver is too old to have it.
pub const NOT_SUPPORTED: i32 = 801;
pub const INVALID_CLUSTER_SIZE: i32 = 912;

pub const LEGACY_STREAM: CUstream = ptr::without_provenance_mut(1);
/// A different stream in each thread, on which transfers run.
pub const PER_THREAD_STREAM: CUstream = ptr::without_provenance_mut(2);
pub const NON_BLOCKING: u32 = 1;

/// A context, an event, a graph, a library or a kernel.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(*mut c_void);

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(ptr::null_mut());
}

pub fn library() -> Result<&'static Library> {
    // SAFETY: the driver's initialisers are safe to run at any time.
    static DRIVER: LazyLock<std::result::Result<Library, libloading::Error>> =
        LazyLock::new(|| unsafe { Library::new(LIBRARY) });
    let failure = |error| Error::NoGpu(format!("the NVIDIA driver cannot be loaded ({error})"));
    DRIVER.as_ref().map_err(failure)
}

/// The driver's function of that name, if it has one. With a NUL after the name it allocates nothing.
///
/// # Safety
/// `F` is its type.
pub unsafe fn symbol<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the caller's promise, and the library is never closed.
    unsafe { library().ok()?.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
}

#[cold]
fn failure(call: &'static str, code: i32) -> Error {
    let mut text: *const c_char = ptr::null();
    // SAFETY: that is the function's type, and on success it leaves a static C string in `text`.
    let message = unsafe {
        let describe =
            symbol::<unsafe extern "C" fn(i32, *mut *const c_char) -> i32>("cuGetErrorString");
        match describe.map(|describe| describe(code, &mut text)) {
            Some(0) => CStr::from_ptr(text).to_string_lossy().into_owned(),
            _ => "the driver does not describe this error".into(),
        }
    };
    Error::Driver { call, code, message }
}

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),* $(,)?);)*) => {$(
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) -> Result<()> {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            // SAFETY: the signature is the driver's.
            static FUNCTION: LazyLock<Option<Function>> =
                LazyLock::new(|| unsafe { symbol(concat!(stringify!($name), "\0")) });
            // SAFETY: the caller meets the function's contract.
            match FUNCTION.map_or(NOT_SUPPORTED, |function| unsafe { function($($argument),*) }) {
                0 => Ok(()),
                code => Err(failure(stringify!($name), code)),
            }
        }
    )*};
}

type Unused = *mut c_void;

functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDeviceGetCount(count: *mut i32);
    cuDeviceGetName(name: *mut u8, capacity: i32, device: i32);
    cuDeviceGetAttribute(value: *mut u32, attribute: i32, device: i32);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);

    cuCtxGetCurrent(context: *mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuCtxGetDevice(device: *mut i32);
    cuCtxGetId(context: Handle, id: *mut u64);
    cuCtxGetDevResource(context: Handle, resource: *mut Resource, kind: i32);
    cuCtxGetExecAffinity(affinity: *mut [u32; 2], kind: i32);
    cuCtxSynchronize();

    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemHostAlloc(pointer: *mut *mut u32, bytes: usize, flags: u32);
    cuMemcpyHtoDAsync_v2(target: u64, source: *const u8, bytes: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(target: *mut u8, source: u64, bytes: usize, stream: CUstream);
    cuMemsetD8Async(target: u64, byte: u8, count: usize, stream: CUstream);

    cuLibraryLoadData(
        library: *mut Handle, code: *const c_char,
        jit_options: Unused, jit_values: Unused, jit_count: u32,
        options: Unused, values: Unused, count: u32,
    );
    cuLibraryGetKernel(kernel: *mut Handle, library: Handle, name: *const c_char);
    cuLibraryUnload(library: Handle);
    cuKernelSetAttribute(attribute: i32, value: u32, kernel: Handle, device: i32);
    cuKernelGetFunction(function: *mut Handle, kernel: Handle);
    cuFuncGetAttribute(value: *mut u32, attribute: i32, function: Handle);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut u32, function: Handle, threads: u32, shared: usize);
    cuOccupancyMaxActiveClusters(clusters: *mut u32, function: Handle, config: *const LaunchConfig);
    cuLaunchKernelEx(config: *const LaunchConfig, kernel: Handle, parameters: *mut *const c_void, extra: Unused);

    cuStreamCreate(stream: *mut CUstream, flags: u32);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamGetCtx(stream: CUstream, context: *mut Handle);
    cuStreamGetGreenCtx(stream: CUstream, context: *mut Handle);
    cuStreamIsCapturing(stream: CUstream, status: *mut i32);
    cuStreamBeginCapture_v2(stream: CUstream, mode: i32);
    cuStreamEndCapture(stream: CUstream, graph: *mut Handle);
    cuThreadExchangeStreamCaptureMode(mode: *mut i32);

    cuEventCreate(event: *mut Handle, flags: u32);
    cuEventDestroy_v2(event: Handle);
    cuEventRecord(event: Handle, stream: CUstream);
    cuEventSynchronize(event: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);

    cuGraphDestroy(graph: Handle);
    cuGraphGetNodes(graph: Handle, nodes: Unused, count: *mut usize);
    cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    cuGraphExecDestroy(executable: Handle);
    cuGraphLaunch(executable: Handle, stream: CUstream);
}

#[cfg(feature = "cust")]
functions! {
    cuPointerGetAttributes(count: u32, attributes: *const i32, values: *mut *mut c_void, address: u64);
}

/// `CUdevResource`, for multiprocessors.
#[repr(C, align(8))]
pub struct Resource {
    header: [u32; 24],
    pub multiprocessors: u32,
    rest: [u32; 39],
}

impl Resource {
    pub const EMPTY: Self = Self { header: [0; _], multiprocessors: 0, rest: [0; _] };
}

/// `CUlaunchAttribute`: an identifier, padding, and a union of 64 bytes.
#[repr(C, align(8))]
#[derive(Clone, Copy, Default)]
struct LaunchAttribute {
    identifier: u32,
    padding: u32,
    value: [u32; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: CUstream,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

impl LaunchConfig {
    /// Lends `action` the driver's description of a geometry.
    pub fn with<T>(geometry: Geometry, stream: CUstream, action: impl FnOnce(&Self) -> T) -> T {
        const COOPERATIVE: u32 = 2;
        const CLUSTER_DIMENSION: u32 = 4;
        const CLUSTER_SCHEDULING_POLICY: u32 = 5;
        const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
        /// Under the default policy a cluster waits until each block can have a multiprocessor of
        /// its own, which beside another kernel may be never. Under this one they can share.
        const LOAD_BALANCING: u32 = 2;

        let clustered = geometry.cluster_blocks > 1;
        let mut attributes = [LaunchAttribute::default(); 4];
        let mut count = 0;
        for (wanted, identifier, value) in [
            (geometry.cooperative, COOPERATIVE, &[1][..]),
            (clustered, CLUSTER_DIMENSION, &[geometry.cluster_blocks, 1, 1]),
            (clustered, CLUSTER_SCHEDULING_POLICY, &[LOAD_BALANCING]),
            (geometry.programmatic, PROGRAMMATIC_STREAM_SERIALIZATION, &[1]),
        ] {
            if wanted {
                attributes[count].identifier = identifier;
                attributes[count].value[..value.len()].copy_from_slice(value);
                count += 1;
            }
        }
        action(&Self {
            grid: [geometry.blocks, 1, 1],
            block: [geometry.threads, 1, 1],
            shared_bytes: geometry.shared_bytes,
            stream,
            attributes: attributes.as_ptr(),
            attribute_count: count as u32,
        })
    }
}
