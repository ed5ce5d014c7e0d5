//! A resident block: which of its threads can run, and the barriers that they meet at.

use std::mem;

use crate::WARP_LANES;
use crate::fault::{Cause, Checked, Wait, misuse};
use crate::shared::Shared;

pub(crate) const ALL_LANES: u32 = u32::MAX;
pub(crate) const MAX_GATHER_WORDS: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Thread {
    /// What it last parked for; `None` before that and once it has exited.
    pub wait: Option<Wait>,
    /// The machine's count of atomic changes when this thread last left a pause.
    pub seen_changes: Option<u64>,
    /// The phase of the cluster barrier that it has arrived at and not yet waited for.
    pub cluster_phase: Option<u64>,
}

/// A place where all the threads of a warp or block must meet.
#[derive(Clone, Default)]
struct Meeting {
    wait: Option<Wait>,
    arrived: u32,
}

impl Meeting {
    /// Returns whether this was the last of `expected` arrivals.
    #[inline(always)]
    fn arrive(&mut self, wait: Wait, expected: u32) -> Checked<bool> {
        let first = *self.wait.get_or_insert(wait);
        if !first.is(wait) {
            return divergent(first, Some(wait));
        }
        self.arrived += 1;
        let complete = self.arrived == expected;
        if complete {
            *self = Self::default();
        }
        Ok(complete)
    }
}

#[cold]
fn divergent<T>(wait: Wait, other: Option<Wait>) -> Checked<T> {
    Err(Box::new(Cause::Divergent { wait, other }))
}

#[derive(Clone)]
pub(crate) struct Warp {
    pub ready_lanes: u32,
    exited_lanes: u32,
    has_lane_at_barrier: bool,
    shuffle: Meeting,
    /// Alternated, because a lane may enter the next shuffle before another has read this one.
    buffers: [[u32; MAX_GATHER_WORDS * WARP_LANES as usize]; 2],
    open_buffer: bool,
    /// The shuffles of parts of the warp, each under its first lane.
    partial_shuffles: [Meeting; WARP_LANES as usize],
    /// Each lane's word and source there, and what it then receives.
    offers: [(u32, u32); WARP_LANES as usize],
    received: [u32; WARP_LANES as usize],
}

pub(crate) struct Block {
    /// Its index in the grid.
    pub index: u32,
    pub threads: Vec<Thread>,
    pub warps: Vec<Warp>,
    /// A mask of the warps that have ready lanes.
    pub ready_warps: u32,
    pub exited_threads: u32,
    pub shared: Shared,
    /// The block's logical time when the cluster barrier last opened.
    pub cluster_opened_at: u32,
    barrier: Meeting,
}

#[inline(always)]
fn warp_of(thread: u32) -> usize {
    (thread / WARP_LANES) as usize
}

impl Block {
    pub fn new(index: u32, threads: u32, shared_bytes: u32) -> Self {
        let warp = Warp {
            ready_lanes: 0,
            exited_lanes: 0,
            has_lane_at_barrier: false,
            shuffle: Meeting::default(),
            buffers: [[0; _]; 2],
            open_buffer: false,
            partial_shuffles: Default::default(),
            offers: [(0, 0); _],
            received: [0; _],
        };
        let mut block = Self {
            index,
            threads: vec![Thread::default(); threads as usize],
            warps: vec![warp; warp_of(threads)],
            ready_warps: 0,
            exited_threads: 0,
            shared: Shared::new(threads, shared_bytes),
            cluster_opened_at: 0,
            barrier: Meeting::default(),
        };
        block.wake_all();
        block
    }

    pub fn has_exited(&self) -> bool {
        self.exited_threads as usize == self.threads.len()
    }

    #[inline]
    pub fn wake(&mut self, thread: u32) {
        self.wake_lanes(warp_of(thread), 1 << (thread % WARP_LANES));
    }

    #[inline]
    fn wake_lanes(&mut self, warp: usize, lanes: u32) {
        self.warps[warp].ready_lanes |= lanes;
        self.ready_warps |= 1 << warp;
    }

    fn wake_all(&mut self) {
        for warp in 0..self.warps.len() {
            self.warps[warp].has_lane_at_barrier = false;
            self.wake_lanes(warp, ALL_LANES);
        }
    }

    #[inline]
    pub fn arrive_at_barrier(&mut self, thread: u32, wait: Wait) -> Checked {
        let warp = &mut self.warps[warp_of(thread)];
        if self.exited_threads > 0 || warp.shuffle.wait.is_some() {
            return divergent(wait, warp.shuffle.wait);
        }
        warp.has_lane_at_barrier = true;
        self.threads[thread as usize].wait = Some(wait);
        if self.barrier.arrive(wait, self.threads.len() as u32)? {
            self.shared.races.order_block();
            self.wake_all();
        }
        Ok(())
    }

    /// Offers `words` to the warp. Once woken, the thread finds all lanes' in [`Self::gathered`].
    #[inline(always)]
    pub fn arrive_at_shuffle(&mut self, thread: u32, wait: Wait, words: &[u32]) -> Checked {
        let warp = &mut self.warps[warp_of(thread)];
        if warp.exited_lanes != 0 || warp.has_lane_at_barrier {
            return divergent(wait, self.barrier.wait);
        }
        let start = (thread % WARP_LANES) as usize * words.len();
        warp.buffers[usize::from(warp.open_buffer)][start..][..words.len()].copy_from_slice(words);
        self.threads[thread as usize].wait = Some(wait);
        if warp.shuffle.arrive(wait, WARP_LANES)? {
            warp.open_buffer = !warp.open_buffer;
            self.shared.races.order_lanes(warp_of(thread));
            self.wake_lanes(warp_of(thread), ALL_LANES);
        }
        Ok(())
    }

    /// Offers a word to an aligned group of `lanes`. Once woken, the thread finds that of lane
    /// `source` in [`Self::received`].
    pub fn arrive_at_partial_shuffle(
        &mut self,
        thread: u32,
        wait: Wait,
        (word, source): (u32, u32),
        lanes: u32,
    ) -> Checked {
        let (warp, lane) = (&mut self.warps[warp_of(thread)], thread % WARP_LANES);
        if !lanes.is_power_of_two() || lanes > WARP_LANES || source / lanes != lane / lanes {
            return misuse(format!("lane {lane} cannot read lane {source} in a group of {lanes}"));
        }
        let first = lane / lanes * lanes;
        let members = ALL_LANES >> (WARP_LANES - lanes) << first;
        if warp.exited_lanes & members != 0 {
            return divergent(wait, None);
        }
        warp.offers[lane as usize] = (word, source);
        self.threads[thread as usize].wait = Some(wait);
        if warp.partial_shuffles[first as usize].arrive(wait, lanes)? {
            for lane in first as usize..(first + lanes) as usize {
                warp.received[lane] = warp.offers[warp.offers[lane].1 as usize].0;
            }
            self.wake_lanes(warp_of(thread), members);
        }
        Ok(())
    }

    pub fn received(&self, thread: u32) -> u32 {
        self.warps[warp_of(thread)].received[(thread % WARP_LANES) as usize]
    }

    /// The words of the warp's last complete shuffle, lane after lane.
    #[inline(always)]
    pub fn gathered(&self, thread: u32) -> &[u32] {
        let warp = &self.warps[warp_of(thread)];
        &warp.buffers[usize::from(!warp.open_buffer)]
    }

    /// Applies arrivals and expected bytes to an mbarrier, and wakes its waiters if it completes.
    pub fn update_mbarrier(&mut self, offset: u32, arrivals: u32, bytes: i64) -> Checked {
        let time = self.shared.races.tick();
        let mbarrier = self.shared.mbarrier(offset)?;
        if mbarrier.update(arrivals, bytes)? {
            mbarrier.completed_at = time;
            for thread in mem::take(&mut mbarrier.waiting_threads) {
                self.wake(thread);
            }
        }
        Ok(())
    }

    /// Returns whether the phase has completed; if not, the thread is woken when one does.
    pub fn try_mbarrier(&mut self, thread: u32, offset: u32, parity: u32) -> Checked<bool> {
        if parity > 1 {
            return misuse(format!("an mbarrier's parity is 0 or 1, not {parity}"));
        }
        self.shared.read::<u64>(thread, offset)?;
        let mbarrier = self.shared.mbarrier(offset)?;
        if mbarrier.has_completed(parity) {
            let time = mbarrier.completed_at;
            self.shared.races.acquire(thread, time);
            return Ok(true);
        }
        mbarrier.waiting_threads.push(thread);
        self.threads[thread as usize].wait = Some(Wait::Mbarrier { offset, parity });
        Ok(false)
    }

    pub fn exit(&mut self, thread: u32) -> Checked {
        let warp = &mut self.warps[warp_of(thread)];
        if let Some(wait) = warp.shuffle.wait.or(self.barrier.wait) {
            return divergent(wait, None);
        }
        warp.exited_lanes |= 1 << (thread % WARP_LANES);
        self.threads[thread as usize].wait = None;
        self.exited_threads += 1;
        Ok(())
    }
}
