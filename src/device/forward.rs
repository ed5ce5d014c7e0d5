//! Defines the driver's symbols for `cust`, and forwards them to the driver that is opened at run
//! time, so that one binary starts with or without one. Without one they return
//! `CUDA_ERROR_NO_DEVICE`. The library's own calls do not come this way.

use super::driver::{self, NOT_SUPPORTED};
use std::sync::LazyLock;

const NO_DEVICE: i32 = 100;
const UNKNOWN: i32 = 999;

/// `cust` receives results as a Rust enum, in which a code newer than CUDA 11.4 is undefined.
fn known_to_cust(code: i32) -> i32 {
    match code {
        0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500 | 600 => code,
        700..=705 | 708..=720 | 800..=809 | 900..=911 => code,
        _ => UNKNOWN,
    }
}

/// Any pointer or handle.
type Ptr = *mut std::ffi::c_void;

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            type Function = unsafe extern "C" fn($($type),*) -> i32;
            static FUNCTION: LazyLock<Result<Function, i32>> = LazyLock::new(|| {
                driver::library().map_err(|_| NO_DEVICE)?;
                // SAFETY: the signature is the driver's.
                unsafe { driver::symbol(stringify!($name)) }.ok_or(NOT_SUPPORTED)
            });
            match *FUNCTION {
                // SAFETY: the caller meets the driver function's contract.
                Ok(function) => known_to_cust(unsafe { function($($argument),*) }),
                Err(code) => code,
            }
        }
    )*};
}

forward! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: Ptr);
    cuGetErrorString(code: i32, text: Ptr);

    cuDeviceGet(device: Ptr, ordinal: i32);
    cuDeviceGetCount(count: Ptr);
    cuDeviceGetName(name: Ptr, capacity: i32, device: i32);
    cuDeviceGetUuid(uuid: Ptr, device: i32);
    cuDeviceGetAttribute(value: Ptr, attribute: i32, device: i32);
    cuDeviceTotalMem_v2(bytes: Ptr, device: i32);
    cuDevicePrimaryCtxGetState(device: i32, flags: Ptr, active: Ptr);
    cuDevicePrimaryCtxRetain(context: Ptr, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuDevicePrimaryCtxReset_v2(device: i32);
    cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32);

    cuCtxGetCurrent(context: Ptr);
    cuCtxSetCurrent(context: Ptr);
    cuCtxPushCurrent_v2(context: Ptr);
    cuCtxPopCurrent_v2(context: Ptr);
    cuCtxSynchronize();

    cuMemAlloc_v2(address: Ptr, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemHostAlloc(pointer: Ptr, bytes: usize, flags: u32);
    cuMemFreeHost(pointer: Ptr);
    cuMemGetInfo_v2(free: Ptr, total: Ptr);
    cuMemcpyHtoD_v2(target: u64, source: Ptr, bytes: usize);
    cuMemcpyDtoH_v2(target: Ptr, source: u64, bytes: usize);
    cuMemcpyDtoD_v2(target: u64, source: u64, bytes: usize);
    cuMemcpyHtoDAsync_v2(target: u64, source: Ptr, bytes: usize, stream: Ptr);
    cuMemcpyDtoHAsync_v2(target: Ptr, source: u64, bytes: usize, stream: Ptr);
    cuMemsetD8_v2(target: u64, byte: u8, count: usize);
    cuMemsetD8Async(target: u64, byte: u8, count: usize, stream: Ptr);
    cuPointerGetAttribute(value: Ptr, attribute: i32, address: u64);

    cuModuleLoadData(module: Ptr, image: Ptr);
    cuModuleGetFunction(function: Ptr, module: Ptr, name: Ptr);
    cuModuleUnload(module: Ptr);
    cuFuncGetAttribute(value: Ptr, attribute: i32, function: Ptr);
    cuFuncSetAttribute(function: Ptr, attribute: i32, value: i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: Ptr, function: Ptr, threads: i32, shared: usize);

    cuStreamCreateWithPriority(stream: Ptr, flags: u32, priority: i32);
    cuStreamDestroy_v2(stream: Ptr);
    cuStreamSynchronize(stream: Ptr);
    cuStreamWaitEvent(stream: Ptr, event: Ptr, flags: u32);
    cuLaunchHostFunc(stream: Ptr, function: Ptr, data: Ptr);
    cuStreamBeginCapture_v2(stream: Ptr, mode: i32);
    cuStreamEndCapture(stream: Ptr, graph: Ptr);
    cuStreamGetCaptureInfo_v2(stream: Ptr, status: Ptr, id: Ptr, graph: Ptr, nodes: Ptr, count: Ptr);
    cuThreadExchangeStreamCaptureMode(mode: Ptr);

    cuEventCreate(event: Ptr, flags: u32);
    cuEventDestroy_v2(event: Ptr);
    cuEventRecord(event: Ptr, stream: Ptr);
    cuEventQuery(event: Ptr);
    cuEventSynchronize(event: Ptr);
    cuEventElapsedTime(milliseconds: Ptr, start: Ptr, end: Ptr);

    cuGraphDestroy(graph: Ptr);
    cuGraphGetNodes(graph: Ptr, nodes: Ptr, count: Ptr);
    cuGraphInstantiateWithFlags(executable: Ptr, graph: Ptr, flags: u64);
    cuGraphExecDestroy(executable: Ptr);
    cuGraphLaunch(executable: Ptr, stream: Ptr);
    cuGraphRetainUserObject(graph: Ptr, object: Ptr, count: u32, flags: u32);
    cuUserObjectCreate(object: Ptr, data: Ptr, destroy: Ptr, references: u32, flags: u32);
}
