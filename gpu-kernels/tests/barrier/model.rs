//! A megakernel reduced to its exchanges: each block publishes a payload, passes a barrier and
//! reads every block's payload, once for each phase.

use crate::word::{Role, Site, Word};
use gpu_kernels::protocol::barrier::{ARRIVALS_MASK, Atomic, GridBarrier, RowBarrier};
use loom::cell::UnsafeCell;
use loom::thread;
use std::array;
use std::rc::Rc;

const PHASES: usize = 2;
/// After this many in one wait, an execution ends under one fair schedule. Otherwise loom would
/// let two waiting blocks take turns for ever while the third never runs.
const EXPLORED_VAIN_POLLS: u32 = 1;

/// What the model needs of either barrier.
pub trait Barrier: 'static {
    /// The state after `openings` uses.
    fn after(openings: u32, weakened: Option<Site>) -> Self;
    /// What a kernel reads before its first phase.
    fn prepare(&self) -> u32;
    fn pass(&self, block: u32, blocks: u32, prepared: u32, wait: impl FnMut() -> bool) -> bool;
    fn assert_state_after(&self, openings: u32);
}

pub type Row = RowBarrier<Word>;
pub type Grid = GridBarrier<Word>;

impl Barrier for Row {
    fn after(openings: u32, weakened: Option<Site>) -> Self {
        Self {
            arrivals: Word::new(0, Role::Arrivals, weakened),
            epoch: Word::new(openings, Role::Epoch, weakened),
        }
    }
    fn prepare(&self) -> u32 {
        self.current_epoch()
    }
    fn pass(&self, _: u32, blocks: u32, epoch: u32, wait: impl FnMut() -> bool) -> bool {
        RowBarrier::pass(self, blocks, epoch, wait)
    }
    fn assert_state_after(&self, openings: u32) {
        assert_eq!((self.arrivals.load_relaxed(), self.current_epoch()), (0, openings));
    }
}

impl Barrier for Grid {
    fn after(openings: u32, weakened: Option<Site>) -> Self {
        Self(Word::new(openings.wrapping_mul(!ARRIVALS_MASK), Role::Grid, weakened))
    }
    fn prepare(&self) -> u32 {
        0
    }
    fn pass(&self, block: u32, blocks: u32, _: u32, wait: impl FnMut() -> bool) -> bool {
        GridBarrier::pass(self, block, blocks, wait)
    }
    fn assert_state_after(&self, openings: u32) {
        assert_eq!(self.0.load_relaxed(), openings.wrapping_mul(!ARRIVALS_MASK));
    }
}

#[derive(Clone, Copy)]
pub struct Model {
    pub blocks: u32,
    /// Nothing but the barriers orders one launch against the next, which is less than a GPU does.
    pub launches: u32,
    /// How often each barrier has opened before the first launch.
    pub openings: u32,
    /// The most preemptions in one schedule, or `None` for any number.
    pub preemptions: Option<usize>,
    pub weakened: Option<Site>,
}

struct Phase<B> {
    barrier: B,
    payloads: Vec<UnsafeCell<u32>>,
}

impl Model {
    /// Panics on a data race, a stale payload, an endless wait or a barrier left half-used.
    pub fn check<B: Barrier>(self) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = self.preemptions;
        builder.check(move || self.execute::<B>());
    }

    fn execute<B: Barrier>(self) {
        let phases = Rc::new(array::from_fn(|_| Phase {
            barrier: B::after(self.openings, self.weakened),
            payloads: (0..self.blocks).map(|_| UnsafeCell::new(0)).collect(),
        }));
        let spawn = |block| {
            let phases = Rc::clone(&phases);
            thread::spawn(move || self.run_block(block, &phases))
        };
        let peers: Vec<_> = (1..self.blocks).map(spawn).collect();
        self.run_block(0, &phases);
        for peer in peers {
            peer.join().unwrap();
        }
        for phase in phases.iter() {
            phase.barrier.assert_state_after(self.openings.wrapping_add(self.launches));
        }
    }

    fn run_block<B: Barrier>(self, block: u32, phases: &[Phase<B>; PHASES]) {
        for launch in 1..=self.launches {
            let prepared = phases.each_ref().map(|phase| phase.barrier.prepare());
            for (phase, prepared) in phases.iter().zip(prepared) {
                // SAFETY: loom panics before it hands out a pointer whose use would race.
                phase.payloads[block as usize].with_mut(|payload| unsafe { *payload = launch });
                assert!(phase.barrier.pass(block, self.blocks, prepared, wait_for_ever()));
                for payload in &phase.payloads {
                    // SAFETY: as above.
                    assert_eq!(payload.with(|payload| unsafe { *payload }), launch);
                }
            }
        }
    }
}

/// Yielding orders no memory. A wait that never ends exceeds loom's limit on branches.
fn wait_for_ever() -> impl FnMut() -> bool {
    let mut vain_polls = 0;
    move || {
        vain_polls += 1;
        if vain_polls > EXPLORED_VAIN_POLLS {
            loom::skip_branch();
        }
        thread::yield_now();
        true
    }
}
