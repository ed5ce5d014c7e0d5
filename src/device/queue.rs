//! A stream of the library's own, with graph capture and timing.

use super::driver::{self, Handle, NON_BLOCKING};
use super::{CUstream, Device, Gpu, Launch};
use crate::Result;
use std::ptr;
use std::time::Duration;

const THREAD_LOCAL_CAPTURE: i32 = 1;

/// A non-blocking stream, and a pair of events for timing it.
pub struct Queue {
    gpu: Gpu,
    stream: CUstream,
    events: [Handle; 2],
}

/// Captured launches, ready to replay on any queue of the same card.
pub struct Graph {
    gpu: Gpu,
    graph: Handle,
    executable: Handle,
}

// SAFETY, for every driver call below: handles are those that the value owns, made in `new` or
// `capture`, and results are written through references.
impl Queue {
    /// Makes a stream on that card.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let _current = gpu.enter()?;
        let mut queue =
            Self { gpu: gpu.clone(), stream: ptr::null_mut(), events: [Handle::NULL; 2] };
        unsafe { driver::cuStreamCreate(&mut queue.stream, NON_BLOCKING)? };
        for event in &mut queue.events {
            unsafe { driver::cuEventCreate(event, 0)? };
        }
        Ok(queue)
    }

    /// The driver's handle, for other CUDA libraries.
    pub fn stream(&self) -> CUstream {
        self.stream
    }

    /// Queues the launches.
    ///
    /// # Safety
    /// As [`Device::run`], until they have finished, or whenever a graph that captured them runs.
    pub unsafe fn enqueue(&self, launches: &[Launch]) -> Result<()> {
        launches.iter().try_for_each(|launch| unsafe { self.gpu.enqueue(launch, self.stream) })
    }

    /// Captures `calls` repetitions of the launches in one graph.
    pub fn capture_launches(&self, launches: &[Launch], calls: u32) -> Result<Graph> {
        // Kernels are compiled before the capture starts.
        for launch in launches {
            self.gpu.resources(launch.kernel(), launch.geometry())?;
        }
        // SAFETY: capturing runs nothing, and `replay` is unsafe.
        self.capture(|| (0..calls).try_for_each(|_| unsafe { self.enqueue(launches) }))
    }

    /// Captures whatever `action` queues on this stream.
    pub fn capture(&self, action: impl FnOnce() -> Result<()>) -> Result<Graph> {
        let _current = self.gpu.enter()?;
        let mut graph =
            Graph { gpu: self.gpu.clone(), graph: Handle::NULL, executable: Handle::NULL };
        unsafe {
            driver::cuStreamBeginCapture_v2(self.stream, THREAD_LOCAL_CAPTURE)?;
            let queued = action();
            queued.and(driver::cuStreamEndCapture(self.stream, &mut graph.graph))?;
            driver::cuGraphInstantiateWithFlags(&mut graph.executable, graph.graph, 0)?;
        }
        Ok(graph)
    }

    /// Queues one run of the graph.
    ///
    /// # Safety
    /// As [`Device::run`] for what was captured, until it has finished.
    pub unsafe fn replay(&self, graph: &Graph) -> Result<()> {
        let _current = self.gpu.enter()?;
        unsafe { driver::cuGraphLaunch(graph.executable, self.stream) }
    }

    /// Waits for everything queued.
    pub fn wait(&self) -> Result<()> {
        let _current = self.gpu.enter()?;
        unsafe { driver::cuStreamSynchronize(self.stream) }
    }

    /// The interval between events recorded before and after what `action` queues. Waits for it.
    pub fn time(&self, action: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let _current = self.gpu.enter()?;
        let ([start, end], mut milliseconds) = (self.events, 0.0);
        unsafe {
            driver::cuEventRecord(start, self.stream)?;
            action()?;
            driver::cuEventRecord(end, self.stream)?;
            driver::cuEventSynchronize(end)?;
            driver::cuEventElapsedTime(&mut milliseconds, start, end)?;
        }
        Ok(Duration::from_secs_f64(f64::from(milliseconds.max(0.0)) / 1e3))
    }

    /// The microseconds of each of a graph's `calls`, in one replay. An untimed one goes before it, which
    /// keeps the card busy while the host queues the second.
    ///
    /// # Safety
    /// As [`replay`](Self::replay), until this returns.
    pub unsafe fn replay_us(&self, graph: &Graph, calls: u32) -> Result<f64> {
        let replay = || unsafe { self.replay(graph) };
        replay()?;
        Ok(self.time(replay)?.as_secs_f64() * 1e6 / f64::from(calls))
    }
}

impl Graph {
    /// The driver's count of its nodes.
    pub fn nodes(&self) -> Result<usize> {
        let mut count = 0;
        unsafe { driver::cuGraphGetNodes(self.graph, ptr::null_mut(), &mut count)? };
        Ok(count)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        for event in self.events.into_iter().filter(|&event| event != Handle::NULL) {
            let _ = unsafe { driver::cuEventDestroy_v2(event) };
        }
        if !self.stream.is_null() {
            let _ = unsafe { driver::cuStreamDestroy_v2(self.stream) };
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _current = self.gpu.enter();
        if self.executable != Handle::NULL {
            let _ = unsafe { driver::cuGraphExecDestroy(self.executable) };
        }
        if self.graph != Handle::NULL {
            let _ = unsafe { driver::cuGraphDestroy(self.graph) };
        }
    }
}
