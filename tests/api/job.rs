//! Calls whose results can be judged after they have run in any company.

use crate::rows::oracle_of;
use crate::{logits, settle};
use oracle::{RowReference, Storage};
use widerow::cust::prelude::*;
use widerow::device::{CUstream, Graph, Queue};
use widerow::gpu::{Plan, Spec};
use widerow::{DType, Kind, Layout, Op};

/// A row so wide that the planner spreads it over blocks which meet in a mailbox, and so narrow that
/// several calls are resident at once.
pub const WIDE: [usize; 2] = [1, 262_144];

/// Calls on an input of their own, whose results are all kept, so that one disturbed call shows.
pub struct Job {
    kind: Kind,
    shape: [usize; 2],
    pub x: DeviceBuffer<f32>,
    results: DeviceBuffer<f32>,
    /// The input repeats after this many rows.
    references: Vec<RowReference>,
    plan: Option<Plan>,
}

fn op<V>(kind: Kind) -> Op<V> {
    Op::from_parameters(kind, 0.75, None)
}

impl Job {
    /// One call, with its buffers in the current context.
    pub fn new(kind: Kind, shape: [usize; 2], seed: u64) -> Self {
        Self::unplanned(kind, shape, seed).planned()
    }

    /// The same, before the library has heard of it.
    pub fn unplanned(kind: Kind, shape @ [rows, cols]: [usize; 2], seed: u64) -> Self {
        // Each job has another scale, so another's partial sums would spoil it.
        let scale = 1.0 + seed as f32 / 8.0;
        let period: Vec<_> = logits(rows.min(7) * cols, seed).iter().map(|x| x * scale).collect();
        let reference = |row| oracle_of(op(kind), 0).reference(row).unwrap();
        let references = period.chunks(cols).map(reference).collect();
        let x = DeviceBuffer::from_slice(&period.repeat(rows.div_ceil(7))[..rows * cols]).unwrap();
        let results = DeviceBuffer::zeroed(x.len()).unwrap();
        settle();
        Self { kind, shape, x, results, references, plan: None }
    }

    pub fn planned(self) -> Self {
        let spec = Spec::new(self.kind, DType::F32, Layout::new(self.shape[0], self.shape[1]));
        Self { plan: Some(Plan::new(0, spec).unwrap()), ..self }
    }

    pub fn repeated(self, calls: usize) -> Self {
        let results = DeviceBuffer::zeroed(calls * self.x.len()).unwrap();
        settle();
        Self { results, ..self }
    }

    /// Queues the calls on a live stream.
    #[track_caller]
    pub fn queue(&self, stream: CUstream) {
        for first in (0..self.results.len()).step_by(self.x.len()) {
            let (x, y) = (self.x.as_device_ptr(), self.results.index(first..).as_device_ptr());
            // SAFETY: the buffers hold the rows at both addresses, and freeing them waits.
            let queued = unsafe {
                self.plan.unwrap().run_raw(op(self.kind), x.as_raw(), y.as_raw(), stream)
            };
            if let Err(error) = queued {
                panic!("{:?} at {:?}: {error}", self.kind, self.shape);
            }
        }
    }

    pub fn capture(&self, queue: &Queue) -> Graph {
        let queue_all = || {
            self.queue(queue.stream());
            Ok(())
        };
        queue.capture(queue_all).unwrap()
    }

    /// Waits for the current context, judges every call, and clears the results.
    pub fn check(&mut self) {
        settle();
        let label = format!("{:?} at {:?}", self.kind, self.shape);
        self.plan.unwrap().check().expect(&label);
        let results = self.results.as_host_vec().unwrap();
        let first = &results[..self.x.len()];
        let rows = first.chunks(self.shape[1]).zip(self.references.iter().cycle());
        for (row, (found, reference)) in rows.enumerate() {
            reference.check(row, found, Storage::F32).expect(&label);
        }
        assert_eq!(results.chunks(first.len()).position(|call| call != first), None, "{label}");
        self.results.set_zero().unwrap();
        settle();
    }
}
