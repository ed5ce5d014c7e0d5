//! The driver's functions that `cust` lacks or does not check. Each panics if it fails.

#![expect(non_snake_case, reason = "these are the driver's functions")]

use libloading::Library;
use std::ffi::{c_char, c_void};
use std::sync::LazyLock;
use widerow::device::CUstream;

/// A context, an event, a graph, a library or a kernel.
pub type Handle = *mut c_void;
type Unused = usize;
/// Room for a `CUdevResource`.
pub type Resource = [u64; 128];

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: CUstream,
    /// Each is an identifier and a value.
    pub attributes: *const [u64; 9],
    pub attribute_count: u32,
}

// SAFETY: the driver's initialisers are safe to run at any time.
static DRIVER: LazyLock<Library> =
    LazyLock::new(|| unsafe { Library::new("libcuda.so.1") }.unwrap());

macro_rules! functions {
    ($($name:ident($($argument:ident: $type:ty),* $(,)?);)*) => {$(
        #[track_caller]
        #[allow(clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            let name = stringify!($name);
            // SAFETY: the signature is the driver's, and the caller meets the function's contract.
            let code = unsafe { DRIVER.get::<Function>(name.as_bytes()).unwrap()($($argument),*) };
            assert!(code == 0 || std::thread::panicking(), "{name} gave {code}");
        }
    )*};
}

functions! {
    cuCtxCreate_v2(context: *mut Handle, flags: u32, device: i32);
    cuCtxDestroy_v2(context: Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);

    cuDeviceGetDevResource(device: i32, resource: *mut Resource, kind: i32);
    cuDevSmResourceSplitByCount(
        parts: *mut Resource, count: *mut u32, whole: *const Resource, rest: *mut Resource,
        flags: u32, multiprocessors: u32,
    );
    cuDevResourceGenerateDesc(description: *mut Handle, resources: *mut Resource, count: u32);
    cuGreenCtxCreate(green: *mut Handle, description: Handle, device: i32, flags: u32);
    cuGreenCtxDestroy(green: Handle);
    cuGreenCtxStreamCreate(stream: *mut CUstream, green: Handle, flags: u32, priority: i32);
    cuCtxFromGreenCtx(context: *mut Handle, green: Handle);

    cuMemHostAlloc(pointer: *mut *mut c_void, bytes: usize, flags: u32);
    cuMemFreeHost(pointer: *mut c_void);
    cuMemcpyDtoDAsync_v2(target: u64, source: u64, bytes: usize, stream: CUstream);

    cuLibraryLoadData(
        library: *mut Handle, code: *const c_char,
        jit_options: Unused, jit_values: Unused, jit_count: u32,
        options: Unused, values: Unused, count: u32,
    );
    cuLibraryGetKernel(kernel: *mut Handle, library: Handle, name: *const c_char);
    cuKernelGetFunction(function: *mut Handle, kernel: Handle);
    cuKernelSetAttribute(attribute: i32, value: u32, kernel: Handle, device: i32);
    cuLaunchKernelEx(config: *const LaunchConfig, kernel: Handle, values: *const &u64, extra: Unused);

    cuStreamDestroy_v2(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: Handle, flags: u32);
    cuStreamBeginCapture_v2(stream: CUstream, mode: i32);
    cuStreamEndCapture(stream: CUstream, graph: *mut Handle);
    cuEventCreate(event: *mut Handle, flags: u32);
    cuEventRecord(event: Handle, stream: CUstream);
    cuEventDestroy_v2(event: Handle);

    cuGraphInstantiateWithFlags(executable: *mut Handle, graph: Handle, flags: u64);
    cuGraphLaunch(executable: Handle, stream: CUstream);
    cuGraphExecDestroy(executable: Handle);
    cuGraphDestroy(graph: Handle);
}

/// The handle that `make` writes.
pub fn made<T>(make: impl FnOnce(*mut *mut T)) -> *mut T {
    let mut handle = std::ptr::null_mut();
    make(&mut handle);
    handle
}

/// Makes later work on `stream` wait for what is now queued on `earlier`. Both are live.
pub fn follow(stream: CUstream, earlier: CUstream) {
    const NO_TIMING: u32 = 2;
    // SAFETY: an event may be destroyed while a stream waits for it.
    unsafe {
        let event = made(|event| cuEventCreate(event, NO_TIMING));
        cuEventRecord(event, earlier);
        cuStreamWaitEvent(stream, event, 0);
        cuEventDestroy_v2(event);
    }
}

/// Waits for a live stream.
#[track_caller]
pub fn wait(stream: CUstream) {
    // SAFETY: the call writes nothing.
    unsafe { cuStreamSynchronize(stream) }
}
