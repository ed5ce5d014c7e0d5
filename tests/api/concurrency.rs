//! Threads, streams and graphs, whose calls share the card's mailboxes and must not disturb one another.

use crate::driver::{self, Handle, made};
use crate::job::{Job, WIDE};
use crate::{Card, new_stream};
use std::alloc::{GlobalAlloc, Layout as Allocation, System};
use std::cell::{Cell, RefCell};
use std::sync::mpsc;
use std::time::Duration;
use std::{array, ptr, thread};
use widerow::Kind;
use widerow::cust::prelude::*;
use widerow::cust::sys::{self, CUstream};
use widerow::device::{Gpu, Queue};

const CALLS: usize = 12;

fn jobs<const COUNT: usize>() -> [Job; COUNT] {
    let kinds = [Kind::RmsSoftmax, Kind::Softmax];
    array::from_fn(|index| Job::new(kinds[index % 2], WIDE, index as u64).repeated(CALLS))
}

/// Holds the streams back while `action` queues work on them, so that it all runs side by side.
/// Fails if `action` waits for any of them.
fn hold_back(streams: impl IntoIterator<Item = CUstream>, action: impl FnOnce()) {
    let (gate, (release, released)) = (new_stream(), mpsc::channel());
    let wait = move || _ = released.recv_timeout(Duration::from_secs(5));
    gate.add_callback(Box::new(wait)).unwrap();
    streams.into_iter().for_each(|stream| driver::follow(stream, gate.as_inner()));
    action();
    release.send(()).expect("a call waited for its stream");
}

#[test]
#[ignore = "needs a GPU"]
fn threads_on_their_own_streams_and_on_one() {
    let _card = Card::take();
    let (streams, mut jobs) = ([(); 4].map(|()| new_stream()), jobs::<4>());
    for chosen in [streams.each_ref(), [&streams[0]; 4]] {
        hold_back(chosen.map(Stream::as_inner), || {
            // These threads have no current context.
            thread::scope(|scope| {
                for (job, stream) in jobs.iter().zip(chosen) {
                    scope.spawn(|| job.queue(stream.as_inner()));
                }
            });
        });
        jobs.iter_mut().for_each(Job::check);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn more_streams_at_once_than_there_are_sets_of_mailboxes() {
    const STREAMS: usize = 2 * widerow::engine::launch::mailbox::SETS as usize;
    let (_card, mut jobs) = (Card::take(), jobs::<STREAMS>());
    for _ in 0..4 {
        let streams = [(); STREAMS].map(|()| new_stream());
        hold_back(streams.iter().map(Stream::as_inner), || {
            jobs.iter().zip(&streams).for_each(|(job, stream)| job.queue(stream.as_inner()));
        });
        jobs.iter_mut().for_each(Job::check);
    }
}

/// Captures what `action` queues on `stream`, and lends `replay` two instances of that one graph.
fn with_instances(stream: CUstream, action: impl FnOnce(), replay: impl FnOnce([Handle; 2])) {
    const RELAXED: i32 = 2;
    // SAFETY: each handle is used after the call that made it, and a running graph may be destroyed.
    unsafe {
        driver::cuStreamBeginCapture_v2(stream, RELAXED);
        action();
        let graph = made(|graph| driver::cuStreamEndCapture(stream, graph));
        let instances =
            [(); 2].map(|()| made(|it| driver::cuGraphInstantiateWithFlags(it, graph, 0)));
        replay(instances);
        instances.into_iter().for_each(|instance| driver::cuGraphExecDestroy(instance));
        driver::cuGraphDestroy(graph);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn parallel_branches_of_a_capture_on_reused_stream_handles() {
    let (_card, stream, jobs) = (Card::take(), new_stream(), RefCell::new(jobs::<4>()));
    let (main, root) = (stream.as_inner(), new_stream());
    let branches = || {
        // Each branch starts from here, and not from the end of the one before it.
        driver::follow(root.as_inner(), main);
        for job in &*jobs.borrow() {
            // The driver gives the handle of a destroyed stream to the next.
            let branch = new_stream();
            driver::follow(branch.as_inner(), root.as_inner());
            job.queue(branch.as_inner());
            driver::follow(main, branch.as_inner());
        }
        driver::follow(main, root.as_inner());
    };
    with_instances(main, branches, |[graph, _]| {
        for _ in 0..20 {
            // SAFETY: the jobs outlive the waits in `check`.
            unsafe { driver::cuGraphLaunch(graph, main) };
            jobs.borrow_mut().iter_mut().for_each(Job::check);
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn one_graph_instantiated_twice_and_replayed_on_two_streams() {
    let (_card, [job]) = (Card::take(), jobs().map(RefCell::new));
    let owned = [(); 2].map(|()| new_stream());
    let streams = owned.each_ref().map(Stream::as_inner);
    with_instances(
        streams[0],
        || job.borrow().queue(streams[0]),
        |instances| {
            // SAFETY: the job outlives the waits in `check`, and both write the same bits.
            let launch =
                |own: usize| unsafe { driver::cuGraphLaunch(instances[own], streams[own]) };
            // A graph's first run uploads it, which may wait.
            (0..2).for_each(launch);
            job.borrow_mut().check();
            for turn in 0..20 {
                hold_back(streams, || (0..2).for_each(launch));
                (0..turn).for_each(|index| launch(index % 2));
                job.borrow_mut().check();
            }
        },
    );
}

#[test]
#[ignore = "needs a GPU"]
fn two_graphs_captured_on_one_stream_and_replayed_on_two() {
    let (_card, gpu) = (Card::take(), Gpu::new(0).unwrap());
    let (queues, mut jobs) = ([(); 2].map(|()| Queue::new(&gpu).unwrap()), jobs::<2>());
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

/// If such grids could each start in part, all would wait for blocks that have no room.
#[test]
#[ignore = "needs a GPU"]
fn grids_that_together_fill_the_card_take_turns() {
    let (_card, gpu) = (Card::take(), Gpu::new(0).unwrap());
    let queues = [(); 6].map(|()| Queue::new(&gpu).unwrap());
    let job = |rows| Job::new(Kind::RmsSoftmax, [rows, 600_000], rows as u64).repeated(CALLS);
    let mut jobs = [2, 3, 6, 9, 12, 24].map(job);
    let graphs = jobs.each_ref().map(|job| job.capture(&queues[0]));
    let eagerly =
        |jobs: &[Job]| jobs.iter().zip(&queues).for_each(|(job, own)| job.queue(own.stream()));
    // SAFETY: the jobs outlive the waits in `check`.
    let replay = || (0..6).for_each(|own| unsafe { queues[own].replay(&graphs[own]) }.unwrap());
    (0..20).for_each(|_| eagerly(&jobs));
    jobs.iter_mut().for_each(Job::check);
    (0..20).for_each(|_| replay());
    jobs.iter_mut().for_each(Job::check);
}

#[test]
#[ignore = "needs a GPU"]
fn a_planned_call_neither_allocates_nor_waits_nor_changes_the_context() {
    let (card, stream) = (Card::take(), new_stream());
    let [mut job] = jobs();
    hold_back([stream.as_inner()], || {
        let before = ALLOCATIONS.get();
        job.queue(stream.as_inner());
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
            job.queue(stream.as_inner());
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
