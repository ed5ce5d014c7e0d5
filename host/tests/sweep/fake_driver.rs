// A stand-in for `libcuda.so.1` and cuDNN, which `card.rs` compiles with the offsets of `Args`.
//
// It does the work of every family but `fast` on the host, and its events read a made-up clock.
// `FAKE_CAPABILITY`, `FAKE_SERIAL` and `FAKE_CUDA` choose the card and the driver. If
// `FAKE_PROFILED` is set, each kernel that runs prints its call's number and its name.

use std::alloc::{Layout, alloc_zeroed};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::LazyLock;

#[derive(Clone)]
pub struct Launch {
    kernel: &'static str,
    args: Vec<u8>,
    blocks: usize,
    programmatic: bool,
}

type Graph = Vec<Launch>;

thread_local! {
    static CAPTURE: RefCell<Option<Graph>> = const { RefCell::new(None) };
    static CLOCK_US: Cell<u64> = const { Cell::new(0) };
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static LAST_QUEUED: RefCell<Option<Launch>> = const { RefCell::new(None) };
}

static PROFILED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("FAKE_PROFILED").is_some());

fn setting(name: &str) -> u32 {
    std::env::var(name).unwrap().parse().unwrap()
}

impl Launch {
    fn field<T>(&self, offset: usize) -> T {
        unsafe { self.args.as_ptr().add(offset).cast::<T>().read_unaligned() }
    }

    fn queue(self) {
        LAST_QUEUED.set(Some(self.clone()));
        CAPTURE.with_borrow_mut(|capture| match capture {
            Some(graph) => graph.push(self),
            None => run(&[self]),
        })
    }

    /// Its microseconds as a plain launch, and the arrays that it fills.
    fn work(&self) -> (u64, &'static [usize]) {
        const ALL: &[usize] =
            &[Y, TILE_ENERGY, TILE_MAXIMUM, TILE_MASS, ROW_SCALE, ROW_MAXIMUM, ROW_MASS, E];
        let all_but_e = &ALL[..ALL.len() - 1];
        match self.kernel {
            "nine_normalise" | "local3_normalise" | "local3_normalise_short" => (7, ALL),
            "local3_mass" => (6, &[TILE_ENERGY, TILE_MAXIMUM]),
            "local3_recompute" | "local3_recompute_short" => (7, &[Y, TILE_MASS, ROW_SCALE, ROW_MAXIMUM, ROW_MASS]),
            "local1" => (30, &[Y, ROW_SCALE, ROW_MAXIMUM, ROW_MASS]),
            "retained" | "row_retained" if self.field::<u32>(MASK) as usize & ROUND_TRIP_E != 0 => {
                (10, ALL)
            }
            "retained" | "row_retained" => (10, all_but_e),
            "cudnn" => (50, &[Y, TILE_ENERGY, TILE_MAXIMUM, ROW_SCALE, ROW_MAXIMUM]),
            "copy" => (4, &[Y]),
            _ => (6, &[]),
        }
    }

    /// Programmatic launch saves 4 µs, so a call of `local2` takes 13 or 9.
    fn run(&self) {
        let (microseconds, arrays) = self.work();
        CLOCK_US.set(CLOCK_US.get() + microseconds - 4 * u64::from(self.programmatic));
        let (x, y): (*const f32, *mut f32) = (self.field(X), self.field(Y));
        // Only a call that will be checked finds its output poisoned, and timed ones skip the work.
        let is_checked = |index| unsafe { *y.add(index) }.to_bits() == u32::MAX;
        if self.kernel == "copy" {
            if is_checked(0) {
                unsafe { y.copy_from(x, self.field(COPY_WORDS)) };
            }
            return;
        }
        let [first, cols, tile] =
            [FIRST_ROW, COLS, TILE_COLS].map(|it| self.field::<u32>(it) as usize);
        if !arrays.is_empty() && is_checked(first * cols) {
            for row in first..first + self.blocks / cols.div_ceil(tile) {
                let x = unsafe { slice::from_raw_parts(x.add(row * cols), cols) };
                self.softmax(x, row, tile, arrays);
            }
        }
    }

    fn softmax(&self, x: &[f32], row: usize, tile: usize, arrays: &[usize]) {
        let energy = |x: &[f64]| x.iter().map(|x| x * x).sum::<f64>();
        let maximum = |x: &[f64]| x.iter().copied().fold(f64::MIN, f64::max);
        let x: Vec<f64> = x.iter().map(|&x| x.into()).collect();
        let (scale, top) = ((energy(&x) / x.len() as f64 + 1e-5).sqrt().recip(), maximum(&x));
        let e: Vec<f64> = x.iter().map(|x| ((x - top) * scale).exp()).collect();
        let mass: f64 = e.iter().sum();
        for &array in arrays {
            let values = match array {
                Y => e.iter().map(|e| e / mass).collect(),
                E => e.clone(),
                TILE_ENERGY => x.chunks(tile).map(energy).collect(),
                TILE_MAXIMUM => x.chunks(tile).map(maximum).collect(),
                TILE_MASS => e.chunks(tile).map(|e| e.iter().sum()).collect(),
                ROW_SCALE => vec![scale],
                ROW_MAXIMUM => vec![top],
                _ => vec![mass],
            };
            for (index, value) in (row * values.len()..).zip(values) {
                unsafe { *self.field::<*mut f32>(array).add(index) = value as f32 };
            }
        }
    }
}

/// What one call of the driver starts.
fn run(launches: &[Launch]) {
    CALLS.set(CALLS.get() + 1);
    for launch in launches {
        if *PROFILED {
            println!("launched {} {}", CALLS.get(), launch.kernel);
        }
        launch.run();
    }
}

functions! {
    cuInit | cuDeviceGet | cuDevicePrimaryCtxReset_v2 | cuDevicePrimaryCtxGetState | cuCtxGetId
    | cuDevicePrimaryCtxRelease_v2 | cuThreadExchangeStreamCaptureMode | cuLibraryUnload
    | cuKernelSetAttribute | cuFuncGetAttribute | cuMemFree_v2 | cuMemFreeHost | cuStreamSynchronize
    | cuStreamDestroy_v2 | cuEventSynchronize | cuEventDestroy_v2 | cuGraphDestroy
    | cuGraphExecDestroy: () {}

    cuDevicePrimaryCtxRetain | cuCtxGetCurrent | cuLibraryLoadData | cuKernelGetFunction
    | cuStreamCreate: (handle: &mut usize) { *handle = 16 }
    cuStreamGetCtx: (_: usize, context: &mut usize) { *context = 16 }

    cuDriverGetVersion: (version: &mut u32) { *version = setting("FAKE_CUDA") }
    cuDeviceGetUuid: (uuid: &mut u8) { *uuid = setting("FAKE_SERIAL") as u8 }
    cuDeviceGetCount: (count: &mut u32) { *count = 1 }
    cuDeviceGetName: (name: &mut [u8; 5]) { *name = *b"Fake\0" }
    cuDeviceGetAttribute: (value: &mut u32, attribute: u32) {
        *value = match attribute {
            16 => 132,
            38 => 1 << 16,
            39 => 2048,
            75 => setting("FAKE_CAPABILITY") / 10,
            76 => setting("FAKE_CAPABILITY") % 10,
            95 => 1,
            97 => 232_448,
            _ => 0,
        }
    }
    cuOccupancyMaxActiveBlocksPerMultiprocessor: (blocks: &mut u32) { *blocks = 8 }

    cuMemAlloc_v2 | cuMemHostAlloc: (address: &mut *mut u8, bytes: usize) {
        *address = alloc_zeroed(Layout::from_size_align(bytes, 256).unwrap())
    }
    cuMemsetD8Async: (target: *mut u8, byte: u8, count: usize) { target.write_bytes(byte, count) }
    cuMemcpyHtoDAsync_v2 | cuMemcpyDtoHAsync_v2: (target: *mut u8, source: *const u8, bytes: usize) {
        target.copy_from(source, bytes)
    }

    cuLibraryGetKernel: (kernel: &mut *const c_char, _: usize, name: *const c_char) {
        *kernel = CStr::from_ptr(name).to_owned().into_raw()
    }
    cuLaunchKernelEx: (config: &LaunchConfig, kernel: *const c_char, args: &*const u8) {
        const PROGRAMMATIC: u32 = 6;
        let attributes = slice::from_raw_parts(config.attributes, config.attribute_count as _);
        Launch {
            kernel: CStr::from_ptr(kernel).to_str().unwrap(),
            args: slice::from_raw_parts(*args, ARGS_BYTES).to_vec(),
            blocks: config.grid[0] as usize,
            programmatic: attributes.iter().any(|attribute| attribute[0] == PROGRAMMATIC),
        }
        .queue()
    }

    cuStreamIsCapturing: (_: usize, status: &mut u32) {
        *status = CAPTURE.with_borrow(Option::is_some).into()
    }
    cuStreamBeginCapture_v2: () { CAPTURE.set(Some(Graph::new())) }
    cuStreamEndCapture: (_: usize, graph: &mut *const Graph) {
        *graph = Box::into_raw(Box::new(CAPTURE.take().unwrap()))
    }
    cuGraphInstantiateWithFlags: (executable: &mut usize, graph: usize) { *executable = graph }
    cuGraphGetNodes: (graph: &Graph, _: usize, count: &mut usize) { *count = graph.len() }
    cuGraphLaunch: (graph: &Graph) { run(graph) }

    cuEventCreate: (event: &mut *mut u64) { *event = Box::into_raw(Box::new(0)) }
    cuEventRecord: (event: &mut u64) { *event = CLOCK_US.get() }
    cuEventElapsedTime: (milliseconds: &mut f32, start: &u64, end: &u64) {
        *milliseconds = (end - start) as f32 / 1e3
    }

    cudnnCreate | cudnnDestroy | cudnnSetStream | cudnnCreateTensorDescriptor
    | cudnnSetTensor4dDescriptor | cudnnDestroyTensorDescriptor: () {}
    cudnnSoftmaxForward: () {
        Launch { kernel: "cudnn", programmatic: false, ..LAST_QUEUED.take().unwrap() }.queue()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cudnnGetVersion() -> usize {
    90_000
}
