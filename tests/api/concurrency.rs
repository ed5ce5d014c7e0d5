//! Threads, streams and graphs, whose calls must never share a workspace.

use crate::rows::oracle_of;
use crate::{Card, logits, new_stream, settle};
use oracle::Storage;
use std::alloc::{GlobalAlloc, Layout as Allocation, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;
use std::{ptr, thread};
use widerow::cust::prelude::*;
use widerow::cust::sys::{self, CUstream};
use widerow::device::{Gpu, Graph, Queue};
use widerow::gpu::{Plan, Spec};
use widerow::{DType, Kind, Layout, Op};

/// Too wide for a cluster, so that its blocks meet in a workspace, and narrow enough for several
/// calls to be resident at once.
const COLS: usize = 600_000;
const CALLS: usize = 12;
const EPS: f32 = 1e-5;

/// Calls on an input of their own, whose results are all kept, so that one disturbed call shows.
struct Job {
    plan: Plan,
    x: DeviceBuffer<f32>,
    results: DeviceBuffer<f32>,
    expected: Vec<f32>,
}

impl Job {
    fn new(seed: u64, stream: &Stream) -> Self {
        Self::of_rows(1, seed, stream)
    }

    /// It has run once on `stream`, which therefore has a workspace.
    fn of_rows(rows: usize, seed: u64, stream: &Stream) -> Self {
        let scale = 1.0 + seed as f32;
        let values: Vec<_> = logits(COLS, seed).iter().map(|x| x * scale).collect();
        let spec = Spec::new(Kind::RmsSoftmax, DType::F32, Layout::new(rows, COLS));
        let plan = Plan::new(0, spec).unwrap();
        let x = DeviceBuffer::from_slice(&values.repeat(rows)).unwrap();
        let mut results = DeviceBuffer::zeroed(CALLS * x.len()).unwrap();
        settle();
        plan.run(Op::RmsSoftmax { eps: EPS }, &x, &mut results, stream).unwrap();
        settle();
        let expected = results.index(..x.len()).as_host_vec().unwrap();
        let reference = oracle_of(Op::RmsSoftmax { eps: EPS }, 0).reference(&values).unwrap();
        expected.chunks(COLS).for_each(|row| _ = reference.check(0, row, Storage::F32).unwrap());
        Self { plan, x, results, expected }
    }

    fn queue(&self, stream: &Stream) {
        self.queue_raw(stream.as_inner()).unwrap();
    }

    fn queue_raw(&self, stream: CUstream) -> widerow::Result<()> {
        (0..CALLS).try_for_each(|call| {
            let x = self.x.as_device_ptr();
            let y = self.results.index(call * self.x.len()..).as_device_ptr();
            // SAFETY: the job's buffers hold its rows at both addresses until `check` has waited.
            unsafe {
                self.plan.run_raw(Op::RmsSoftmax { eps: EPS }, x.as_raw(), y.as_raw(), stream)
            }
        })
    }

    fn capture(&self, queue: &Queue) -> Graph {
        queue.capture(|| self.queue_raw(queue.stream())).unwrap()
    }

    fn check(&mut self) {
        settle();
        self.plan.check().unwrap();
        let results = self.results.as_host_vec().unwrap();
        assert_eq!(results.chunks(self.x.len()).position(|call| call != self.expected), None);
        self.results.set_zero().unwrap();
        settle();
    }
}

/// Holds the streams back while `action` queues work on them, so that it all runs side by side.
/// Fails if `action` waits for any of them.
fn hold_back(streams: impl IntoIterator<Item = CUstream>, action: impl FnOnce()) {
    let (gate, (release, released)) = (new_stream(), mpsc::channel());
    let wait = move || _ = released.recv_timeout(Duration::from_secs(5));
    gate.add_callback(Box::new(wait)).unwrap();
    let mut opened = ptr::null_mut();
    // SAFETY: the streams are live, and an event may be destroyed while they wait for it.
    unsafe {
        sys::cuEventCreate(&mut opened, 0);
        sys::cuEventRecord(opened, gate.as_inner());
        for stream in streams {
            assert_eq!(sys::cuStreamWaitEvent(stream, opened, 0), sys::CUresult::CUDA_SUCCESS);
        }
        sys::cuEventDestroy_v2(opened);
    }
    action();
    release.send(()).expect("a call waited for its stream");
}

#[test]
#[ignore = "needs a GPU"]
fn threads_on_their_own_streams_and_on_one() {
    let _card = Card::take();
    let streams = [(); 4].map(|()| new_stream());
    let mut jobs: Vec<_> = (0..).zip(&streams).map(|(seed, own)| Job::new(seed, own)).collect();
    for chosen in [streams.each_ref(), [&streams[0]; 4]] {
        hold_back(chosen.map(Stream::as_inner), || {
            // These threads have no current context.
            thread::scope(|scope| {
                for (job, stream) in jobs.iter().zip(chosen) {
                    scope.spawn(|| job.queue(stream));
                }
            });
        });
        jobs.iter_mut().for_each(Job::check);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn two_graphs_captured_on_one_stream_and_replayed_on_two() {
    let (_card, gpu) = (Card::take(), Gpu::new(0).unwrap());
    let queues = [(); 2].map(|()| Queue::new(&gpu).unwrap());
    let mut jobs = [0, 1].map(|seed| Job::new(seed, &new_stream()));
    let graphs = jobs.each_ref().map(|job| job.capture(&queues[0]));
    assert_eq!(graphs[0].nodes().unwrap(), CALLS);
    // SAFETY: the jobs outlive the waits in `check`.
    let replay = || (0..2).for_each(|own| unsafe { queues[own].replay(&graphs[own]) }.unwrap());
    // A graph's first run uploads it, which may wait.
    replay();
    for _ in 0..4 {
        jobs.iter_mut().for_each(Job::check);
        hold_back(queues.iter().map(Queue::stream), replay);
    }
    jobs.iter_mut().for_each(Job::check);
}

/// If two such grids could each start in part, both would wait for blocks that have no room.
#[test]
#[ignore = "needs a GPU"]
fn grids_that_fill_the_card_take_turns() {
    let (_card, gpu) = (Card::take(), Gpu::new(0).unwrap());
    let queues = [(); 4].map(|()| Queue::new(&gpu).unwrap());
    let mut jobs = [6, 9, 12, 24].map(|rows| Job::of_rows(rows, rows as u64, &new_stream()));
    let graphs = jobs.each_ref().map(|job| job.capture(&queues[0]));
    let eagerly = |jobs: &[Job]| {
        jobs.iter().zip(&queues).for_each(|(job, own)| job.queue_raw(own.stream()).unwrap());
    };
    // SAFETY: the jobs outlive the waits in `check`.
    let replay = || (0..4).for_each(|own| unsafe { queues[own].replay(&graphs[own]) }.unwrap());
    (0..20).for_each(|_| eagerly(&jobs));
    jobs.iter_mut().for_each(Job::check);
    (0..20).for_each(|_| replay());
    jobs.iter_mut().for_each(Job::check);
}

#[test]
#[ignore = "needs a GPU"]
fn a_planned_call_neither_allocates_nor_waits_nor_changes_the_context() {
    let (card, stream) = (Card::take(), new_stream());
    let mut job = Job::new(0, &stream);
    hold_back([stream.as_inner()], || {
        let before = ALLOCATIONS.get();
        job.queue(&stream);
        assert_eq!(ALLOCATIONS.get(), before);
    });
    job.check();

    let current = || {
        let mut context = ptr::null_mut();
        // SAFETY: the call writes one handle.
        unsafe { sys::cuCtxGetCurrent(&mut context) };
        context
    };
    assert_eq!(current(), card.context.as_raw());
    thread::scope(|scope| {
        scope.spawn(|| {
            job.queue(&stream);
            assert!(current().is_null());
        });
    });
    job.check();
}

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, allocation: Allocation) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(allocation) }
    }

    unsafe fn dealloc(&self, address: *mut u8, allocation: Allocation) {
        unsafe { System.dealloc(address, allocation) }
    }
}
