//! One call of a plan as a CUDA graph.

use super::plan::Plan;
use crate::measure::backend::{Backend, Card};
use anyhow::Result;
use widerow::device::{Graph, Queue};

/// A plan's graph. The emulator has no graphs, and runs the same launches under a new schedule.
pub struct Captured<'a> {
    plan: &'a Plan<'a>,
    graph: Option<(&'a Queue, Graph)>,
}

impl<'a> Captured<'a> {
    /// Captures one call of the plan.
    pub fn new(backend: &'a Backend, plan: &'a Plan) -> Result<Self> {
        let graph = match backend.card() {
            Some(Card { queue, .. }) => Some((queue, plan.capture(queue, 1)?)),
            None => None,
        };
        Ok(Self { plan, graph })
    }

    /// The driver's count of the graph's nodes.
    pub fn nodes(&self) -> Result<Option<usize>> {
        Ok(self.graph.as_ref().map(|(_, graph)| graph.nodes()).transpose()?)
    }

    /// As [`Plan::run`].
    pub fn replay(&self) -> Result<()> {
        let Some((queue, graph)) = &self.graph else { return self.plan.run() };
        // SAFETY: the graph holds the launches of a plan that outlives the wait.
        unsafe { queue.replay(graph)? };
        queue.wait()?;
        self.plan.check_workspace()
    }
}
