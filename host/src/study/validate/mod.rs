//! Checks a plan's output and intermediates against the oracle.

mod answer;

pub use answer::Answer;

use crate::measure::backend::Backend;
use crate::study::buffers::{Buffers, HostCopy, first_written};
use crate::study::family::{Captured, Family, Plan, Role};
use crate::study::record::Candidate;
use anyhow::{Context, Result, bail};
use oracle::{Errors, Quantity};
use rayon::prelude::*;

/// Host memory for checking any number of candidates over one set of buffers.
pub struct Checker<'a> {
    buffers: &'a Buffers,
    /// What the oracle last judged.
    judged: Outputs,
    repeated: Outputs,
    input: HostCopy,
}

#[derive(Default)]
struct Outputs {
    y: HostCopy,
    e: HostCopy,
    summaries: HostCopy,
}

impl Outputs {
    fn read(&mut self, buffers: &Buffers, written: &[Quantity]) -> Result<()> {
        buffers.y.read(&mut self.y)?;
        if written.contains(&Quantity::Exponential) {
            buffers.e.read(&mut self.e)?;
        }
        buffers.summaries.read(&mut self.summaries)
    }
}

/// A candidate, ready to run over a [`Checker`]'s buffers.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub family: &'a Family,
    pub candidate: &'a Candidate,
    pub plan: &'a Plan<'a>,
}

impl Subject<'_> {
    fn written(&self) -> &'static [Quantity] {
        (self.family.intermediates)(self.candidate.mask)
    }
}

impl<'a> Checker<'a> {
    pub fn new(buffers: &'a Buffers) -> Self {
        let (judged, repeated, input) = Default::default();
        Self { buffers, judged, repeated, input }
    }

    /// Runs the subject directly, then as a graph, then replays that graph on a changed input.
    /// Returns the output's worst errors.
    pub fn validate(
        &mut self,
        backend: &Backend,
        subject: Subject,
        first: &mut Answer,
        changed: &mut Answer,
    ) -> Result<Errors> {
        let direct = (self.check(subject, first, || subject.plan.run()))
            .with_context(|| format!("{first}, direct launch"))?;
        let graph = Captured::new(backend, subject.plan).context("graph capture")?;
        self.check_repeat(subject, first, || graph.replay())
            .with_context(|| format!("{first}, captured graph"))?;
        let replayed = (self.check(subject, changed, || graph.replay()))
            .with_context(|| format!("{changed}, graph replay with changed input"))?;
        Ok(direct.worst(replayed))
    }

    /// Uploads the input, poisons the rest, calls `execute`, and has the oracle judge the result.
    pub fn check(
        &mut self,
        subject: Subject,
        answer: &mut Answer,
        execute: impl FnOnce() -> Result<()>,
    ) -> Result<Errors> {
        self.buffers.x.write_staged(&mut self.input, answer.input())?;
        self.buffers.poison_outputs()?;
        execute()?;
        self.check_input(answer)?;
        self.judged.read(self.buffers, subject.written())?;

        let y = self.judged.y.values();
        if subject.family.role == Role::Floor {
            same_bits("the copy", self.buffers.shape.cols, y, answer.input())?;
            return Ok(Errors::default());
        }
        let tile = subject.candidate.tile;
        let errors = answer.judge(Quantity::Output, tile, y)?;
        if subject.written().contains(&Quantity::Exponential) {
            answer.judge(Quantity::Exponential, tile, self.judged.e.values())?;
        }
        for (quantity, section) in self.buffers.sections(&self.judged.summaries) {
            let mut used = 0;
            if subject.written().contains(&quantity) {
                used = answer.count(quantity, tile);
                answer.judge(quantity, tile, &section[..used])?;
            }
            if let Some(offset) = first_written(&section[used..]) {
                bail!("{quantity} has {used} values, but value {} was written", used + offset);
            }
        }
        Ok(errors)
    }

    /// Executes again on the input of the last [`Self::check`]. Kernels combine their terms in a
    /// fixed order, so the result must have the bits that the oracle has just passed.
    pub fn check_repeat(
        &mut self,
        subject: Subject,
        answer: &Answer,
        execute: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.buffers.poison_outputs()?;
        execute()?;
        self.check_input(answer)?;
        self.repeated.read(self.buffers, subject.written())?;

        let Self { buffers, judged, repeated, .. } = self;
        let cols = buffers.shape.cols;
        same_bits("the repeated output", cols, repeated.y.values(), judged.y.values())?;
        if subject.written().contains(&Quantity::Exponential) {
            same_bits("the repeated E", cols, repeated.e.values(), judged.e.values())?;
        }
        let sections = buffers.sections(&repeated.summaries);
        for ((quantity, got), (_, expected)) in sections.zip(buffers.sections(&judged.summaries)) {
            let per_row =
                answer.count(quantity, subject.candidate.tile) as u32 / buffers.shape.rows;
            same_bits(&format!("the repeated {quantity}"), per_row, got, expected)?;
        }
        Ok(())
    }

    fn check_input(&mut self, answer: &Answer) -> Result<()> {
        self.buffers.x.read(&mut self.input)?;
        let cols = self.buffers.shape.cols;
        same_bits("the input after the call", cols, self.input.values(), answer.input())
    }
}

fn same_bits(what: &str, cols: u32, got: &[f32], expected: &[f32]) -> Result<()> {
    const CHUNK: usize = 1 << 16;
    let bits = bytemuck::cast_slice::<f32, u32>;
    if bits(got).par_chunks(CHUNK).zip(bits(expected).par_chunks(CHUNK)).all(|(a, b)| a == b) {
        return Ok(());
    }
    let index = bits(got).iter().zip(bits(expected)).take_while(|(a, b)| a == b).count();
    let (row, column) = (index / cols as usize, index % cols as usize);
    let (got, expected) = (got[index], expected[index]);
    bail!("{what} at row {row}, column {column}: got {got:.8e}, expected exactly {expected:.8e}")
}
