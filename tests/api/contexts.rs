//! Calls in contexts other than the primary one.

use crate::Card;
use crate::driver::{self, Handle, made};
use crate::job::{Job, WIDE};
use crate::rivals::Hold;
use std::time::Duration;
use std::{ptr, thread};
use widerow::Kind;
use widerow::cust::prelude::*;
use widerow::device::{CUstream, Device, Gpu};

const PER_THREAD_STREAM: CUstream = ptr::without_provenance_mut(2);

/// A green context on the first card, and a stream of it.
struct Green {
    handle: Handle,
    stream: CUstream,
}

impl Green {
    fn new(multiprocessors: u32) -> Self {
        const RESOURCE_TYPE_SM: i32 = 1;
        const HAS_DEFAULT_STREAM: u32 = 1;
        const NON_BLOCKING: u32 = 1;
        let [mut whole, mut part, mut rest] = [[0; _]; 3];
        // SAFETY: each call writes through pointers to values of the right size.
        unsafe {
            driver::cuDeviceGetDevResource(0, &mut whole, RESOURCE_TYPE_SM);
            let count = multiprocessors;
            driver::cuDevSmResourceSplitByCount(&mut part, &mut 1, &whole, &mut rest, 0, count);
            let part = made(|it| driver::cuDevResourceGenerateDesc(it, &mut part, 1));
            let handle = made(|it| driver::cuGreenCtxCreate(it, part, 0, HAS_DEFAULT_STREAM));
            let stream = made(|it| driver::cuGreenCtxStreamCreate(it, handle, NON_BLOCKING, 0));
            Self { handle, stream }
        }
    }
}

impl Drop for Green {
    fn drop(&mut self) {
        driver::wait(self.stream);
        // SAFETY: this value owns both.
        unsafe {
            driver::cuStreamDestroy_v2(self.stream);
            driver::cuGreenCtxDestroy(self.handle);
        }
    }
}

/// Gives a job its input late, on default streams of the current context, and then calls it there.
fn assert_calls_follow_the_contexts_work(default_streams: &[CUstream]) {
    for shape in [[16, 4096], WIDE] {
        let mut job = Job::new(Kind::Softmax, shape, 0);
        let input = DeviceBuffer::from_slice(&job.x.as_host_vec().unwrap()).unwrap();
        let [source, target] = [&input, &job.x].map(|buffer| buffer.as_device_ptr().as_raw());
        for &stream in default_streams {
            // SAFETY: both buffers have that size, and outlive the wait in `check`.
            let copy = |job: &Job| unsafe {
                driver::cuMemcpyDtoDAsync_v2(target, source, 4 * job.x.len(), stream)
            };
            // The first turn loads kernels, which waits for all work and would hide a fault.
            copy(&job);
            job.queue(stream);
            job.check();

            job.x.set_zero().unwrap();
            crate::settle();
            let hold = Hold::start(1, stream);
            copy(&job);
            job.queue(stream);
            // A call on any other stream would now run, and read zeros.
            thread::sleep(Duration::from_millis(100));
            assert!(hold.lasts(), "the call at {shape:?} waited for stream {stream:?}");
            drop(hold);
            job.check();
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_call_on_a_default_stream_follows_the_current_green_contexts_work() {
    let (_card, green) = (Card::take(), Green::new(32));
    // SAFETY: the context is live until after it is popped.
    unsafe { driver::cuCtxPushCurrent_v2(made(|it| driver::cuCtxFromGreenCtx(it, green.handle))) };
    // A green context has no per-thread stream.
    assert_calls_follow_the_contexts_work(&[ptr::null_mut()]);
    made(|popped| unsafe { driver::cuCtxPopCurrent_v2(popped) });
}

#[test]
#[ignore = "needs a GPU"]
fn a_call_on_a_default_stream_follows_the_work_of_a_context_of_ones_own() {
    let _card = Card::take();
    // SAFETY: the new context is current until it is destroyed, by when nothing of it is left.
    let context = made(|context| unsafe { driver::cuCtxCreate_v2(context, 0, 0) });
    assert_calls_follow_the_contexts_work(&[ptr::null_mut(), PER_THREAD_STREAM]);
    unsafe { driver::cuCtxDestroy_v2(context) };
}

#[test]
#[ignore = "needs a GPU with more than 64 multiprocessors"]
fn calls_on_a_green_contexts_stream_fit_its_part_of_the_card() {
    let (_card, gpu) = (Card::take(), Gpu::new(0).unwrap());
    let shapes =
        [[16, 4096], [16, 32000], [200, 131_072], [1, 131_072], WIDE, [16, 128_256], [16, 262_144]];
    let mut jobs = Vec::from(shapes.map(|shape| Job::new(Kind::Softmax, shape, 0)));
    jobs.push(Job::new(Kind::RmsSoftmax, [3, 1 << 21], 1));
    for multiprocessors in [64, 16] {
        let green = Green::new(multiprocessors);
        // SAFETY: the stream's context outlives the result.
        let part = unsafe { gpu.of_stream(green.stream) }.unwrap();
        assert_eq!(part.properties().multiprocessors, multiprocessors);
        assert!(part.properties().has_mailboxes);
        for job in &mut jobs {
            job.queue(green.stream);
            driver::wait(green.stream);
            job.check();
        }
    }
}
