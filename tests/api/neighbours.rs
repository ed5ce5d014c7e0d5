//! Calls beside, before and after other programs' kernels.

use crate::alone::alone;
use crate::job::{Job, WIDE};
use crate::rivals::{Hold, Kernel};
use crate::{Card, new_stream, settle};
use widerow::cust::prelude::*;
use widerow::device::{Device, Geometry, Gpu};
use widerow::{DType, Kind, gpu};

fn assert_calls_finish_while_held(multiprocessors: u32) {
    let (theirs, ours, mut held_up) = (new_stream(), new_stream(), Vec::new());
    for kind in [Kind::Softmax, Kind::RmsNorm] {
        for shape in [[1, 128_256], [16, 128_256], [64, 128_256], WIDE] {
            // The second call may start while the first is still running.
            let mut job = Job::new(kind, shape, 0).repeated(2);
            let hold = Hold::start(multiprocessors, theirs.as_inner());
            job.queue(ours.as_inner());
            ours.synchronize().unwrap();
            held_up.extend((!hold.lasts()).then_some((kind, shape)));
            drop(hold);
            job.check();
        }
    }
    assert_eq!(held_up, [], "these waited for a kernel on {multiprocessors} multiprocessors");
}

#[test]
#[ignore = "needs a GPU"]
fn calls_finish_while_another_kernel_holds_24_multiprocessors() {
    let _card = Card::take();
    assert_calls_finish_while_held(24);
}

#[test]
#[ignore = "needs a GPU"]
fn calls_finish_while_another_kernel_holds_three_quarters_of_the_card() {
    let _card = Card::take();
    assert_calls_finish_while_held(Gpu::new(0).unwrap().properties().multiprocessors * 3 / 4);
}

#[test]
#[ignore = "needs a GPU with sm_90"]
fn the_next_kernel_does_not_start_before_the_previous_one_has_ended() {
    const DELAY_NS: u64 = 20_000_000;
    let (_card, stream) = (Card::take(), new_stream());
    let [writer, reader] =
        [c"write_late", c"read_early"].map(|name| Kernel::load(include_str!("chain.ptx"), name));
    let mut words = DeviceBuffer::<u32>::zeroed(3).unwrap();
    // In how many of five chains the reader started before the writer had ended.
    let mut early_starts = |between: Option<&Job>| {
        let starts_early = |_: &u32| {
            words.set_zero().unwrap();
            settle();
            let (address, mut geometry) = (words.as_device_ptr().as_raw(), Geometry::new(1, 1));
            // SAFETY: both kernels keep to the three words, which outlive the wait.
            unsafe { writer.launch(geometry, stream.as_inner(), &[address, DELAY_NS]) };
            between.inspect(|job| job.queue(stream.as_inner()));
            geometry.programmatic = true;
            unsafe { reader.launch(geometry, stream.as_inner(), &[address]) };
            stream.synchronize().unwrap();
            let [_, before, after] = words.as_host_vec().unwrap()[..] else { unreachable!() };
            assert_eq!(after, 1, "the reader's own wait ended too soon");
            before == 0
        };
        (0..5).filter(starts_early).count()
    };
    assert!(early_starts(None) > 0, "even with nothing between them, the kernels do not overlap");
    for kind in [Kind::Softmax, Kind::RmsNorm] {
        for shape in [[64, 128], [16, 4096], [4, 32000], WIDE] {
            let mut job = Job::new(kind, shape, 0);
            assert_eq!(early_starts(Some(&job)), 0, "{kind:?} at {shape:?}");
            job.check();
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn after_a_preload_a_new_shape_waits_for_no_other_stream() {
    let _card = Card::take();
    // In this process, other tests may have loaded the kernels.
    alone("neighbours::after_a_preload_a_new_shape_waits_for_no_other_stream", &[], || {
        let (theirs, ours) = (new_stream(), new_stream());
        gpu::preload(0, &[Kind::Softmax.compiled()], &[DType::F32]).unwrap();
        for shape in [[5, 7], [64, 128], [16, 4096], [16, 50257], WIDE, [2, 1 << 22]] {
            let job = Job::unplanned(Kind::Softmax, shape, 0);
            let hold = Hold::start(1, theirs.as_inner());
            let mut job = job.planned();
            assert!(hold.lasts(), "the plan for {shape:?} waited");
            job.queue(ours.as_inner());
            ours.synchronize().unwrap();
            assert!(hold.lasts(), "the call at {shape:?} waited");
            drop(hold);
            job.check();
        }
    });
}
