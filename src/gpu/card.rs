//! What all plans on one card share.

use super::workspace::Workspace;
use crate::Result;
use crate::device::Gpu;
use crate::device::context::{Context, RelaxedCapture};
use crate::planner::{self, Problem, Schedule};
use std::collections::HashMap;
use std::ptr;
use std::sync::{Mutex, PoisonError, RwLock};
use widerow_engine::Ptx;

/// Schedules for other contexts are forgotten at this count, as those contexts may be gone.
const MAX_SCHEDULES: usize = 1 << 14;

/// Never freed, since a captured graph can use its kernels and workspace at any later time.
pub struct Card {
    pub gpu: Gpu,
    pub workspace: &'static Workspace,
    ptx: &'static [Ptx],
    /// For contexts other than the primary one, by their id.
    schedules: RwLock<HashMap<(u64, Problem), Schedule>>,
}

impl Card {
    pub fn open(ordinal: u32) -> Result<&'static Self> {
        Self::with_ptx(ordinal, &[])
    }

    /// Each crate's kernels have their own names, and all share the card's workspace.
    pub fn with_ptx(ordinal: u32, ptx: &'static [Ptx]) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&Card>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut same_card = open.iter().filter(|card| card.gpu.ordinal() == ordinal).peekable();
        let shared = same_card.peek().map(|card| card.workspace);
        let same_ptx =
            |card: &&&Card| ptr::eq(card.ptx, ptx) || card.ptx.is_empty() && ptx.is_empty();
        if let Some(card) = same_card.find(same_ptx) {
            return Ok(card);
        }
        let gpu = Gpu::with_ptx(ordinal, ptx)?;
        let workspace = match shared {
            Some(workspace) => workspace,
            None => Box::leak(Box::new(Workspace::new(&gpu)?)),
        };
        open.push(Box::leak(Box::new(Self { gpu, workspace, ptx, schedules: RwLock::default() })));
        Ok(open[open.len() - 1])
    }

    /// Makes the context current, and lets this thread allocate and load during a capture.
    pub fn enter_relaxed(&self) -> Result<impl Sized> {
        Ok((self.gpu.enter()?, RelaxedCapture::enter()?))
    }

    /// Chooses and loads kernels for the primary context.
    pub fn plan(&self, problem: Problem) -> Result<Schedule> {
        let _setup = self.enter_relaxed()?;
        self.prepared(planner::choose(&self.gpu, problem)?)
    }

    /// The schedule for another context, which is chosen on its first use.
    pub fn plan_in(
        &self,
        context: Context,
        problem: Problem,
        usual: &Schedule,
    ) -> Result<Schedule> {
        let key = (context.id, problem);
        if let Some(&schedule) =
            self.schedules.read().unwrap_or_else(PoisonError::into_inner).get(&key)
        {
            return Ok(schedule);
        }
        let (_setup, part) = (self.enter_relaxed()?, self.gpu.in_context(context)?);
        // The usual design, where it fits, also keeps a batch-invariant plan's bits.
        let kept = if problem.batch_invariant {
            Schedule::new(&part, problem, usual.design())?
        } else {
            None
        };
        let schedule = self.prepared(kept.map_or_else(|| planner::choose(&part, problem), Ok)?)?;
        let mut schedules = self.schedules.write().unwrap_or_else(PoisonError::into_inner);
        if schedules.len() == MAX_SCHEDULES {
            schedules.clear();
        }
        schedules.insert(key, schedule);
        Ok(schedule)
    }

    fn prepared(&self, schedule: Schedule) -> Result<Schedule> {
        if schedule.needs_mailboxes() {
            self.workspace.allocate_mailboxes()?;
        }
        Ok(schedule)
    }
}
