//! The state of a running grid, and the operations that reach beyond one block.

use std::ops::Range;
use std::panic::Location;

use bytemuck::Pod;
use fastrand::Rng;

use crate::block::{Block, Thread};
use crate::fault::{Cause, Checked, Space, Wait, check_access, misuse};
use crate::{Grid, Traffic};

/// A resident thread. A slot is the place of one resident block; a cluster's slots are adjacent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Seat {
    pub slot: usize,
    pub thread: u32,
}

#[derive(Clone, Default)]
struct ClusterBarrier {
    phase: u64,
    arrived: u32,
    waiting: Vec<Seat>,
}

pub(crate) struct Machine {
    pub grid_id: u64,
    pub grid_blocks: u32,
    pub block_threads: u32,
    pub cluster_blocks: usize,
    shared_bytes: u32,
    memory: Vec<Range<usize>>,
    /// The thread that has control.
    pub current: Seat,
    /// By slot. An exited block stays until its whole cluster is replaced.
    pub blocks: Vec<Block>,
    /// The slots whose blocks have ready warps, and for each slot whether it is among them.
    pub ready_slots: Vec<usize>,
    is_listed: Vec<bool>,
    cluster_barriers: Vec<ClusterBarrier>,
    paused: Vec<Seat>,
    pub atomic_changes: u64,
    pub exited_threads: u64,
    pub clock_ns: u64,
    pub random: Rng,
    pub traffic: Traffic,
    pub fault: Option<Box<Cause>>,
}

impl Machine {
    pub fn new(grid: &Grid, resident_clusters: u32, memory: &[Range<usize>], seed: u64) -> Self {
        let slots = (resident_clusters * grid.cluster_blocks) as usize;
        Self {
            grid_id: seed,
            grid_blocks: grid.blocks,
            block_threads: grid.threads,
            cluster_blocks: grid.cluster_blocks as usize,
            shared_bytes: grid.shared_bytes,
            memory: memory.to_vec(),
            current: Seat::default(),
            blocks: (0..slots).map(|_| Block::new(0, 0, 0)).collect(),
            ready_slots: Vec::with_capacity(slots),
            is_listed: vec![false; slots],
            cluster_barriers: vec![ClusterBarrier::default(); resident_clusters as usize],
            paused: Vec::new(),
            atomic_changes: 0,
            exited_threads: 0,
            clock_ns: 0,
            random: Rng::with_seed(seed),
            traffic: Traffic::default(),
            fault: None,
        }
    }

    /// The running thread's block, and its index there.
    #[inline(always)]
    pub fn running(&mut self) -> (&mut Block, u32) {
        (&mut self.blocks[self.current.slot], self.current.thread)
    }

    #[inline]
    pub fn thread(&mut self) -> &mut Thread {
        let (block, thread) = self.running();
        &mut block.threads[thread as usize]
    }

    /// The slots of the cluster that `slot` belongs to.
    pub fn cluster_slots(&self, slot: usize) -> Range<usize> {
        let first = slot - slot % self.cluster_blocks;
        first..first + self.cluster_blocks
    }

    /// Makes the grid's `cluster`-th cluster resident in `slots`.
    pub fn start_cluster(&mut self, slots: Range<usize>, cluster: u32) {
        self.cluster_barriers[slots.start / self.cluster_blocks] = ClusterBarrier::default();
        for (slot, index) in slots.zip(cluster * self.cluster_blocks as u32..) {
            self.blocks[slot] = Block::new(index, self.block_threads, self.shared_bytes);
            self.list(slot);
        }
    }

    fn list(&mut self, slot: usize) {
        if !self.is_listed[slot] && self.blocks[slot].ready_warps != 0 {
            self.is_listed[slot] = true;
            self.ready_slots.push(slot);
        }
    }

    pub fn unlist(&mut self, position: usize) {
        self.is_listed[self.ready_slots.swap_remove(position)] = false;
    }

    pub fn wake(&mut self, seat: Seat) {
        self.blocks[seat.slot].wake(seat.thread);
        self.list(seat.slot);
    }

    /// Returns whether any thread was paused.
    pub fn wake_paused(&mut self) -> bool {
        let any = !self.paused.is_empty();
        while let Some(seat) = self.paused.pop() {
            self.wake(seat);
        }
        any
    }

    /// Parks the running thread, unless memory may have changed since its last round of polls began.
    pub fn pause(&mut self, wait: Wait) {
        self.thread().wait = Some(wait);
        let changes = self.atomic_changes;
        if self.thread().seen_changes == Some(changes) {
            self.paused.push(self.current);
        } else {
            self.wake(self.current);
        }
    }

    /// A pointer to the `T` at `address`, which is aligned and inside the launch's memory.
    #[inline(always)]
    pub fn global<T>(&self, address: usize, site: &'static Location<'static>) -> Checked<*mut T> {
        let in_bounds = address.checked_add(size_of::<T>()).is_some_and(|end| {
            self.memory.iter().any(|range| range.start <= address && end <= range.end)
        });
        if !in_bounds {
            return Err(Cause::OutsideBuffers { site, address, bytes: size_of::<T>() }.into());
        }
        check_access::<T>(Space::Global, address, true)?;
        Ok(std::ptr::with_exposed_provenance_mut(address))
    }

    fn cluster_barrier(&mut self) -> &mut ClusterBarrier {
        &mut self.cluster_barriers[self.current.slot / self.cluster_blocks]
    }

    pub fn cluster_arrive(&mut self) -> Checked {
        let phase = self.cluster_barrier().phase;
        if self.thread().cluster_phase.replace(phase).is_some() {
            return misuse("arrived at the cluster barrier twice without waiting");
        }
        let expected = self.block_threads * self.cluster_blocks as u32;
        let barrier = self.cluster_barrier();
        barrier.arrived += 1;
        if barrier.arrived == expected {
            barrier.arrived = 0;
            barrier.phase += 1;
            while let Some(seat) = self.cluster_barrier().waiting.pop() {
                self.wake(seat);
            }
            let slots = self.cluster_slots(self.current.slot);
            for block in &mut self.blocks[slots] {
                block.cluster_opened_at = block.shared.races.tick();
            }
        }
        Ok(())
    }

    /// Returns whether the barrier has opened; if not, the thread is woken when it does.
    pub fn try_cluster_barrier(&mut self) -> Checked<bool> {
        let Some(phase) = self.thread().cluster_phase else {
            return misuse("waited for the cluster barrier without arriving");
        };
        if self.cluster_barrier().phase == phase {
            let seat = self.current;
            self.cluster_barrier().waiting.push(seat);
            self.thread().wait = Some(Wait::ClusterBarrier);
            return Ok(false);
        }
        self.thread().cluster_phase = None;
        let (block, thread) = self.running();
        block.shared.races.acquire(thread, block.cluster_opened_at);
        Ok(true)
    }

    pub fn store_async<T: Pod>(
        &mut self,
        rank: u32,
        offset: u32,
        value: T,
        mbarrier: u32,
    ) -> Checked {
        let (blocks, bytes) = (self.cluster_blocks, size_of::<T>());
        if blocks < 2 {
            return misuse("an asynchronous store needs a cluster of at least two blocks");
        }
        if bytes < 4 {
            return misuse(format!("an asynchronous store is 4, 8 or 16 bytes, not {bytes}"));
        }
        let Some(slot) = self.cluster_slots(self.current.slot).nth(rank as usize) else {
            return misuse(format!("a cluster of {blocks} blocks has no rank {rank}"));
        };
        let target = &mut self.blocks[slot];
        if target.has_exited() {
            return misuse(format!(
                "asynchronous store to block {}, which has exited",
                target.index
            ));
        }
        target.shared.write_async(offset, value)?;
        target.update_mbarrier(mbarrier, 0, -(bytes as i64))?;
        self.traffic.shared_write_bytes += bytes as u64;
        self.list(slot);
        Ok(())
    }

    pub fn exit(&mut self) -> Checked {
        self.exited_threads += 1;
        let (block, thread) = self.running();
        block.exit(thread)
    }

    /// When nothing can run: the wait, block and thread most likely to be holding up the rest.
    pub fn stuck_thread(&self) -> Option<(Wait, u32, u32)> {
        let waits = self.blocks.iter().flat_map(|block| {
            let threads = block.threads.iter().zip(0..);
            threads.filter_map(|(thread, index)| Some((thread.wait?, block.index, index)))
        });
        waits.min()
    }
}
