//! Decides which thread runs next.
//!
//! A random block gets a turn of random length, in which random warps run their ready lanes in a
//! random order. Turns keep stacks in cache, and let one block or warp get far ahead of the rest.

use std::mem;
use std::ops::Range;

use corosensei::Coroutine;

use crate::block::ALL_LANES;
use crate::context::{self, with};
use crate::machine::{Machine, Seat};
use crate::stacks::{Stacks, ThreadStack};
use crate::{Cause, Fault, Grid, Traffic, WARP_LANES};

/// One in this many shuffles ends a warp's turn.
const WARP_TURN_ODDS: u32 = 8;
/// One in this many warps that park or exit ends a block's turn.
const BLOCK_TURN_ODDS: u32 = 16;

/// A loop that polls a different word on each turn advances although memory does not change, so
/// paused threads get this many turns before a stall is believed.
const STALL_RETRIES: u32 = 256;
/// Generous, because a bounded poll may read the clock only once in many turns.
const MAX_FRUITLESS_JUMPS: u32 = 4096;
const CLOCK_JUMP_NS: u64 = 3600 * 1_000_000_000;

/// How threads interleave. The same schedule gives the same run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    pub seed: u64,
    pub on_stall: Stall,
}

/// What happens when no thread can run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stall {
    /// Report a deadlock.
    #[default]
    Fail,
    /// Jump the clock by an hour and wake the paused threads, so that bounded polls expire. It is
    /// a deadlock only if jump after jump ends no thread and changes no atomic.
    AdvanceClock,
}

pub(crate) fn run(
    mut machine: Machine,
    grid: &Grid,
    on_stall: Stall,
    kernel: &dyn Fn(),
) -> Result<Traffic, Fault> {
    let slots = machine.blocks.len();
    let threads = slots * grid.threads as usize;
    let stacks = Stacks::take(threads / WARP_LANES as usize)
        .map_err(|_| grid.fault(0, 0, Cause::NoStacks { threads }))?;
    let mut unstarted_clusters: Vec<u32> = (0..grid.blocks / grid.cluster_blocks).collect();
    machine.random.shuffle(&mut unstarted_clusters);
    let mut scheduler = Scheduler {
        grid,
        kernel,
        unstarted_clusters,
        coroutines: (0..threads).map(|_| None).collect(),
        stacks,
    };
    context::install(&mut machine, || {
        let cluster_blocks = grid.cluster_blocks as usize;
        for first in (0..slots).step_by(cluster_blocks) {
            scheduler.start_next_cluster(first..first + cluster_blocks);
        }
        scheduler.run_grid(on_stall)
    })?;
    Ok(machine.traffic)
}

struct Scheduler<'a> {
    grid: &'a Grid<'a>,
    kernel: &'a dyn Fn(),
    unstarted_clusters: Vec<u32>,
    /// By slot, then thread. Declared before `stacks`, so dropped first.
    coroutines: Vec<Option<Coroutine<(), (), (), ThreadStack>>>,
    stacks: Stacks,
}

impl Scheduler<'_> {
    fn start_next_cluster(&mut self, slots: Range<usize>) {
        let Some(cluster) = self.unstarted_clusters.pop() else {
            return;
        };
        let (threads, kernel) = (self.grid.threads as usize, self.kernel);
        for index in slots.start * threads..slots.end * threads {
            self.coroutines[index] = None;
            // SAFETY: the stack's last coroutine has just been dropped, and the new one goes
            // before `self.stacks` and `self.kernel` do.
            self.coroutines[index] = Some(unsafe {
                Coroutine::with_stack_unchecked(self.stacks.get(index), move |yielder, ()| {
                    context::thread_main(yielder, kernel)
                })
            });
        }
        with(|machine| machine.start_cluster(slots, cluster));
    }

    fn run_grid(&mut self, on_stall: Stall) -> Result<(), Fault> {
        let max_stalls = match on_stall {
            Stall::Fail => STALL_RETRIES,
            Stall::AdvanceClock => STALL_RETRIES + MAX_FRUITLESS_JUMPS,
        };
        let (mut stalls, mut last_progress) = (0, 0);
        loop {
            while with(|machine| !machine.ready_slots.is_empty()) {
                self.run_block()?;
            }
            let progress = with(|machine| machine.atomic_changes + machine.exited_threads);
            stalls = if progress == last_progress { stalls + 1 } else { 1 };
            last_progress = progress;
            if stalls > max_stalls || !with(Machine::wake_paused) {
                break;
            }
            if stalls > STALL_RETRIES {
                with(|machine| machine.clock_ns += CLOCK_JUMP_NS);
            }
        }
        match with(|machine| machine.stuck_thread()) {
            Some((wait, block, thread)) => {
                Err(self.grid.fault(block, thread, Cause::Deadlock(wait)))
            }
            None => Ok(()),
        }
    }

    /// Gives one ready block a turn, and replaces its cluster if that has finished.
    fn run_block(&mut self) -> Result<(), Fault> {
        let (position, slot) = with(|machine| {
            let position = machine.random.usize(..machine.ready_slots.len());
            (position, machine.ready_slots[position])
        });
        while let Some(warp) = with(|machine| choose_warp(machine, slot)) {
            let gave_way = self.run_warp(slot, warp)?;
            let odds = if gave_way { 2 } else { BLOCK_TURN_ODDS };
            if with(|machine| machine.random.u32(..odds) == 0) {
                break;
            }
        }
        let vacated = with(|machine| {
            // Waking only appends to the list, so `position` still holds.
            if machine.blocks[slot].ready_warps == 0 {
                machine.unlist(position);
            }
            let slots = machine.cluster_slots(slot);
            machine.blocks[slots.clone()].iter().all(|block| block.has_exited()).then_some(slots)
        });
        if let Some(slots) = vacated {
            self.start_next_cluster(slots);
        }
        Ok(())
    }

    /// Gives one warp a turn. Returns whether it ended with lanes still ready.
    fn run_warp(&mut self, slot: usize, warp: u32) -> Result<bool, Fault> {
        loop {
            let (lanes, order) = with(|machine| {
                let block = &mut machine.blocks[slot];
                block.ready_warps &= !(1 << warp);
                (mem::take(&mut block.warps[warp as usize].ready_lanes), machine.random.u32(..))
            });
            // An odd stride visits every lane once.
            let (first, stride) = (order % WARP_LANES, (order / WARP_LANES % WARP_LANES) | 1);
            for step in 0..WARP_LANES {
                let lane = (first + step * stride) % WARP_LANES;
                if lanes & (1 << lane) != 0 {
                    self.resume(Seat { slot, thread: warp * WARP_LANES + lane })?;
                }
            }
            let ready = with(|machine| machine.blocks[slot].warps[warp as usize].ready_lanes);
            if ready != ALL_LANES || with(|machine| machine.random.u32(..WARP_TURN_ODDS) == 0) {
                return Ok(ready != 0);
            }
        }
    }

    #[inline(always)]
    fn resume(&mut self, seat: Seat) -> Result<(), Fault> {
        with(|machine| machine.current = seat);
        let index = seat.slot * self.grid.threads as usize + seat.thread as usize;
        self.coroutines[index].as_mut().expect("a ready thread has been started").resume(());
        with(|machine| match machine.fault.take() {
            Some(cause) => {
                Err(self.grid.fault(machine.blocks[seat.slot].index, seat.thread, *cause))
            }
            None => Ok(()),
        })
    }
}

impl Drop for Scheduler<'_> {
    /// Abandons unfinished threads, as a GPU does: unwinding would run kernel code after a fault.
    fn drop(&mut self) {
        for coroutine in self.coroutines.iter_mut().flatten() {
            // SAFETY: the contract of `Device::run` lets the kernel's destructors be skipped.
            unsafe { coroutine.force_reset() };
        }
    }
}

fn choose_warp(machine: &mut Machine, slot: usize) -> Option<u32> {
    let mut ready = machine.blocks[slot].ready_warps;
    if ready == 0 {
        return None;
    }
    for _ in 0..machine.random.u32(..ready.count_ones()) {
        ready &= ready - 1;
    }
    Some(ready.trailing_zeros())
}
