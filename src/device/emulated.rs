//! The emulator as a [`Device`].

use super::{Buffer, Device, Geometry, Launch, Memory, Properties, Resources};
use crate::{Error, Result};
use emulator::{Cause, Grid, Schedule, Traffic};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::Location;
use std::rc::{Rc, Weak};

const ALIGNMENT: usize = 256;

/// A small sm_90 card, emulated on the calling thread.
pub struct Emulated {
    model: emulator::Device,
    properties: Properties,
    schedule: Cell<Schedule>,
    traffic: Cell<Traffic>,
    allocations: RefCell<Vec<Weak<Allocation>>>,
}

impl Emulated {
    /// A device of that size, whose threads are interleaved by `schedule`. Each launch takes the
    /// next seed.
    pub fn new(model: emulator::Device, schedule: Schedule) -> Self {
        Self {
            model,
            properties: Properties {
                name: "emulator".into(),
                capability: 90,
                multiprocessors: model.multiprocessors,
                card_multiprocessors: model.multiprocessors,
                threads_per_multiprocessor: model.threads_per_multiprocessor,
                has_mailboxes: true,
                shared_bytes_per_block: model.shared_bytes_per_multiprocessor,
                l2_bytes: 1 << 20,
            },
            schedule: Cell::new(schedule),
            traffic: Cell::default(),
            allocations: RefCell::default(),
        }
    }

    /// The same device, calling itself another generation, such as 80. Only planning differs.
    #[doc(hidden)]
    pub fn with_capability(mut self, capability: u32) -> Self {
        self.properties.capability = capability;
        self
    }

    /// The memory accesses made since the last call.
    pub fn take_traffic(&self) -> Traffic {
        self.traffic.take()
    }
}

impl Default for Emulated {
    fn default() -> Self {
        Self::new(emulator::Device::default(), Schedule::default())
    }
}

impl Device for Emulated {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let mut storage = Vec::new();
        storage
            .try_reserve_exact(bytes.saturating_add(ALIGNMENT))
            .map_err(|_| Error::OutOfMemory(format!("no memory for a buffer of {bytes} bytes")))?;
        storage.resize(bytes + ALIGNMENT, Cell::new(0));
        let start = storage.as_ptr().align_offset(ALIGNMENT);
        let name = RefCell::new(format!("the buffer made at {}", Location::caller()));
        let allocation = Rc::new(Allocation { storage, used: start..start + bytes, name });
        self.allocations.borrow_mut().push(Rc::downgrade(&allocation));
        Ok(Buffer { memory: Box::new(allocation), bytes })
    }

    fn resources(&self, _: &'static str, geometry: Geometry) -> Result<Resources> {
        let Geometry { threads, shared_bytes, cluster_blocks, .. } = geometry;
        let each = self.model.resident_blocks_per_multiprocessor(threads, shared_bytes);
        let all = each * self.model.multiprocessors;
        let allowed = (1..=self.model.max_cluster_blocks).contains(&cluster_blocks);
        Ok(Resources {
            registers: None,
            blocks_per_multiprocessor: each,
            resident_blocks: if allowed { all - all % cluster_blocks } else { 0 },
        })
    }

    unsafe fn run(&self, launches: &[Launch]) -> Result<()> {
        self.allocations.borrow_mut().retain(|allocation| allocation.strong_count() > 0);
        let live: Vec<_> = self.allocations.borrow().iter().filter_map(Weak::upgrade).collect();
        let memory: Vec<_> = live.iter().map(|allocation| allocation.addresses()).collect();
        for launch in launches {
            let Geometry { blocks, threads, shared_bytes, cluster_blocks, cooperative, .. } =
                launch.geometry();
            let kernel = launch.kernel();
            let grid = Grid { kernel, blocks, threads, shared_bytes, cluster_blocks, cooperative };
            let schedule = self.schedule.get();
            self.schedule.set(Schedule { seed: schedule.seed.wrapping_add(1), ..schedule });
            // SAFETY: the ranges are cells, which `live` keeps allocated.
            let made =
                unsafe { self.model.run(&grid, &memory, schedule, &|| launch.emulate_thread()) };
            let mut traffic = self.traffic.get();
            traffic += made.map_err(|fault| match fault.cause {
                Cause::NoStacks { .. } => Error::OutOfMemory(fault.cause.to_string()),
                Cause::OutsideBuffers { address, .. } => {
                    Error::Emulation(format!("{fault}{}", beside_nearest(address, &live)))
                }
                _ => Error::Emulation(fault.to_string()),
            })?;
            self.traffic.set(traffic);
        }
        Ok(())
    }
}

/// Says where an address lies, from the start of the buffer that is nearest to it.
fn beside_nearest(address: usize, buffers: &[Rc<Allocation>]) -> String {
    let distance = |buffer: &&Rc<Allocation>| {
        let Range { start, end } = buffer.addresses();
        address.abs_diff(address.clamp(start, end))
    };
    buffers.iter().min_by_key(distance).map_or_else(String::new, |buffer| {
        let offset = address.wrapping_sub(buffer.addresses().start) as isize;
        format!(
            ": offset {offset} of {}, which has {} bytes",
            buffer.name.borrow(),
            buffer.used.len()
        )
    })
}

struct Allocation {
    name: RefCell<String>,
    storage: Vec<Cell<u8>>,
    /// The aligned part of `storage`.
    used: Range<usize>,
}

impl Allocation {
    fn cells(&self) -> &[Cell<u8>] {
        &self.storage[self.used.clone()]
    }

    fn addresses(&self) -> Range<usize> {
        let cells = self.cells().as_ptr_range();
        cells.start.expose_provenance()..cells.end.addr()
    }
}

impl Memory for Rc<Allocation> {
    fn address(&self) -> u64 {
        self.addresses().start as u64
    }

    fn set_name(&self, name: &str) {
        self.name.replace(format!("the buffer `{name}`"));
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.cells()[offset..].iter().zip(bytes).for_each(|(cell, &byte)| cell.set(byte));
        Ok(())
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.cells()[offset..].iter().zip(bytes).for_each(|(cell, byte)| *byte = cell.get());
        Ok(())
    }

    fn fill(&self, offset: usize, len: usize, byte: u8) -> Result<()> {
        self.cells()[offset..][..len].iter().for_each(|cell| cell.set(byte));
        Ok(())
    }
}
