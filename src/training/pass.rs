//! Work whose arguments have been checked.

use super::matrix::Frame;
use super::{norm, refuse};
use crate::device::{Device, Launch};
use crate::planner::Problem;
use crate::{Call, Result};
#[cfg(feature = "gpu")]
use crate::{Layout, device::CUstream, gpu};

/// A forward or backward pass, which borrows its arguments until it has been run or queued.
#[must_use = "nothing is computed until it is run or queued"]
pub struct Pass<'a>(Work<'a>);

enum Work<'a> {
    Host(Box<dyn FnOnce() -> Result<()> + Send + 'a>),
    Card(Vec<Step>),
    Norm(Box<norm::Launches>),
    Single(Box<Launch>),
}

/// One row kernel of a pass.
#[derive(Clone, Copy)]
pub struct Step {
    /// What a plan or a schedule is made for.
    pub problem: Problem,
    /// It has been checked against that.
    pub call: Call,
}

impl<'a> Pass<'a> {
    pub(super) fn on_host(work: impl FnOnce() -> Result<()> + Send + 'a) -> Result<Self> {
        Ok(Self(Work::Host(Box::new(work))))
    }

    pub(super) fn on_card(frame: Frame, calls: &[Call]) -> Result<Self> {
        let step = |&call: &Call| {
            let problem = frame.problem(call.operation());
            call.check(&problem).map(|()| Step { problem, call })
        };
        let calls = if frame.rows == 0 { &[] } else { calls };
        Ok(Self(Work::Card(calls.iter().map(step).collect::<Result<_>>()?)))
    }

    pub(super) fn of_norm(launches: norm::Launches) -> Self {
        Self(Work::Norm(Box::new(launches)))
    }

    pub(super) fn of_launch(launch: Launch) -> Self {
        Self(Work::Single(Box::new(launch)))
    }

    /// Runs a pass over slices, on this machine's cores. A row's bits do not depend on the batch.
    pub fn run(self) -> Result<()> {
        match self.0 {
            Work::Host(work) => work(),
            _ => refuse("a pass over memory on a card is queued, not run".into()),
        }
    }

    /// The row kernels of a pass over memory on a card, in order.
    pub fn steps(&self) -> Result<&[Step]> {
        match &self.0 {
            Work::Host(_) => refuse("a pass over slices is run, not queued".into()),
            Work::Card(steps) => Ok(steps),
            Work::Norm(_) | Work::Single(_) => Ok(&[]),
        }
    }

    /// The launches that follow those, of kernels that do their own indexing, as a norm's do.
    pub fn further_launches(&self, device: &dyn Device) -> Result<Vec<Launch>> {
        match &self.0 {
            Work::Norm(launches) => launches.on(device),
            Work::Single(launch) => {
                device.resources(launch.kernel(), launch.geometry()).map(|_| vec![**launch])
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Queues all on a stream of the card with that ordinal. It can be captured in a graph. A thread's
    /// first pass of a shape makes its [plans](gpu::Plan::new), and later ones neither allocate on the
    /// card nor synchronise.
    ///
    /// # Safety
    /// As [`Plan::launch`](gpu::Plan::launch).
    #[cfg(feature = "gpu")]
    pub unsafe fn queue(&self, card: u32, stream: CUstream) -> Result<()> {
        if let Work::Norm(_) | Work::Single(_) = self.0 {
            let card = gpu::card::Card::open(card)?;
            let launches =
                card.enter_relaxed().and_then(|_setup| self.further_launches(&card.gpu))?;
            // SAFETY: the caller's promise.
            return launches
                .iter()
                .try_for_each(|launch| unsafe { card.gpu.enqueue(launch, stream) });
        }
        self.steps()?.iter().try_for_each(|Step { problem, call }| {
            let layout = Layout::new(problem.rows as usize, problem.cols as usize);
            let spec = gpu::Spec::compiled(problem.op, problem.input, layout);
            // SAFETY: the caller's promise.
            unsafe { gpu::Plan::remembered(card, spec)?.launch(call, stream) }
        })
    }
}
