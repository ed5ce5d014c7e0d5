//! A kernel chosen once and launched many times.

use super::Spec;
use super::card::Card;
use crate::device::CUstream;
use crate::planner::{Problem, Schedule};
use crate::{AddRmsNorm, Call, Draws, Error, Op, Result, Rows, Sampler, Vector};
use foldhash::HashMap;
use std::cell::RefCell;
use std::fmt;
use widerow_engine::Ptx;

/// A thread's plans are forgotten at this count, so that ever new shapes use no more memory.
const MAX_PLANS: usize = 1 << 14;

/// One operation at one shape on one card, for any number of calls from any threads and streams.
///
/// A call queues one kernel and returns. It can be captured in a graph, and it neither allocates
/// nor synchronises, unless it is the first in a context other than the card's primary one.
#[derive(Clone, Copy)]
pub struct Plan {
    pub(super) card: &'static Card,
    pub(super) spec: Spec,
    problem: Problem,
    /// For the primary context. None when there are no elements.
    schedule: Option<Schedule>,
}

impl Plan {
    /// Chooses and loads a kernel for the card with that ordinal. Allowed during a capture.
    ///
    /// To load a kernel the driver waits for all that are running; see [`preload`](super::preload).
    pub fn new(card: u32, spec: Spec) -> Result<Self> {
        Self::with_ptx(card, spec, &[])
    }

    /// The same, from among those that this thread has asked for before.
    pub fn remembered(card: u32, spec: Spec) -> Result<Self> {
        thread_local!(static PLANS: RefCell<HashMap<(u32, Spec), Plan>> = RefCell::default());
        PLANS.with_borrow_mut(|plans| {
            if let Some(&plan) = plans.get(&(card, spec)) {
                return Ok(plan);
            }
            if plans.len() == MAX_PLANS {
                plans.clear();
            }
            let plan = Self::new(card, spec)?;
            plans.insert((card, spec), plan);
            Ok(plan)
        })
    }

    /// As [`new`](Self::new), for an operation of another crate. `ptx` is what `include_ptx!` gives there.
    pub fn with_ptx(card: u32, spec: Spec, ptx: &'static [Ptx]) -> Result<Self> {
        let problem = spec.problem()?;
        let card = Card::with_ptx(card, ptx)?;
        let schedule = (!spec.layout.is_empty()).then(|| card.plan(problem)).transpose()?;
        Ok(Self { card, spec, problem, schedule })
    }

    /// Queues `op` from the rows at `x` to those at `y`, which may be the same.
    ///
    /// # Safety
    /// As [`launch`](Self::launch).
    pub unsafe fn run_raw(&self, op: Op<Vector>, x: u64, y: u64, stream: CUstream) -> Result<()> {
        op.check_on_card(self.spec.layout)?;
        // SAFETY: the caller's promise.
        unsafe { self.launch(&op.call(self.spec.input_at(x), self.spec.output_at(y)), stream) }
    }

    /// Queues `op` from `[x, residual]` to `[y, h]`, each with a stride of its own. An output may be
    /// either input.
    ///
    /// # Safety
    /// As [`launch`](Self::launch).
    pub unsafe fn add_rms_norm_raw(
        &self,
        op: AddRmsNorm<Vector>,
        inputs: [Rows; 2],
        outputs: [Rows; 2],
        stream: CUstream,
    ) -> Result<()> {
        op.check(self.spec.layout.cols, |weight| weight.len)?;
        // SAFETY: the caller's promise.
        unsafe { self.launch(&op.call(inputs, outputs), stream) }
    }

    /// Queues a draw from each row of `logits`, which have a stride of their own, to those addresses.
    /// The sampler's arrays are on the card.
    ///
    /// # Safety
    /// As [`launch`](Self::launch).
    pub unsafe fn sample_raw(
        &self,
        sampler: &Sampler,
        logits: Rows,
        draws: Draws<u64, u64>,
        stream: CUstream,
    ) -> Result<()> {
        let call = sampler.call(logits, [self.spec.layout.rows, self.spec.layout.cols], draws)?;
        // SAFETY: the caller's promise.
        unsafe { self.launch(&call, stream) }
    }

    /// Queues a call of the plan's operation, whichever that is, after checking its operands' types,
    /// alignment and overlap.
    ///
    /// # Safety
    /// - `stream` is a live stream of the card, or a default stream. That is the current context's,
    ///   if that is on this card, and otherwise the primary context's.
    /// - Whenever the call runs, the card can read the inputs and write the outputs for the plan's
    ///   rows, and no host reference to them exists.
    pub unsafe fn launch(&self, call: &Call, stream: CUstream) -> Result<()> {
        let Self { card, spec, problem, schedule } = self;
        call.check(problem)?;
        self.check()?;
        let Some(usual) = schedule else { return Ok(()) };
        // SAFETY: the caller answers for the stream.
        let context = unsafe { card.gpu.context_of(stream)? };
        let schedule = match context == card.gpu.context() {
            true => usual,
            false => &card.plan_in(context, *problem, usual)?,
        };
        let launch = schedule.launch(call, card.workspace.mailboxes(context), spec.programmatic);
        // SAFETY: the call fits the schedule, and the caller answers for its memory.
        unsafe { card.gpu.enqueue_in(context, &launch?, stream) }
    }

    /// Fails with [`Error::TimedOut`] if a kernel on this card has timed out, as every later call
    /// would. Ask after waiting for the stream, to be sure of the last call's result.
    pub fn check(&self) -> std::result::Result<(), Error> {
        self.card.workspace.check_status()
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Plan").field("spec", &self.spec).finish_non_exhaustive()
    }
}
