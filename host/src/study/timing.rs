//! Times CUDA graphs. Each round samples every variant once, in a shuffled order.

use crate::measure::backend::Card;
use crate::study::family::Plan;
use crate::study::nvml;
use crate::study::record::{Candidate, Method, Round, Sample, Timings, Variant};
use anyhow::{Context, Result};
use std::time::{Duration, Instant};
use widerow::device::{Graph, Queue};

pub const PILOT: Method = Method { rounds: 5, warm_ups: 2, calls: 16 };
pub const MEASUREMENT: Method = Method { rounds: 21, warm_ups: 10, calls: 32 };

/// Something that can be timed.
pub trait Sampler<S = Sample> {
    /// Its record, with no samples yet.
    fn variant(&self) -> Result<Variant<S>>;
    fn sample(&self) -> Result<S>;
}

/// Takes one sample from each sampler in every round. The order is shuffled for each round, so that
/// drift in the clocks affects all variants alike.
pub fn sample_interleaved<S>(
    batch: u32,
    method: Method,
    seed: u64,
    samplers: &[impl Sampler<S>],
) -> Result<Timings<S>> {
    let mut variants = samplers.iter().map(Sampler::variant).collect::<Result<Vec<_>>>()?;
    let mut random = fastrand::Rng::with_seed(seed ^ (u64::from(batch) << 32));
    let mut rounds = Vec::new();
    for _ in 0..method.rounds {
        let mut order: Vec<usize> = (0..variants.len()).collect();
        random.shuffle(&mut order);
        for &index in &order {
            let Variant { candidate, samples, .. } = &mut variants[index];
            let sample = samplers[index].sample();
            samples.push(sample.with_context(|| format!("timing {candidate} at batch {batch}"))?);
        }
        rounds.push(Round { order, clocks: nvml::clocks() });
    }
    Ok(Timings { batch, method, variants, rounds })
}

/// A plan's two graphs on a card.
pub struct Graphs<'a> {
    card: &'a Card,
    pub candidate: &'a Candidate,
    pub plan: Plan<'a>,
    method: Method,
    one_call: Graph,
    all_calls: Graph,
}

impl<'a> Graphs<'a> {
    pub fn capture(
        card: &'a Card,
        candidate: &'a Candidate,
        plan: Plan<'a>,
        method: Method,
    ) -> Result<Self> {
        let capture = |calls| {
            plan.capture(&card.queue, calls).with_context(|| format!("capturing {candidate}"))
        };
        let (one_call, all_calls) = (capture(1)?, capture(method.calls)?);
        Ok(Self { card, candidate, plan, method, one_call, all_calls })
    }

    /// Runs the graph of one call, as [`Plan::run`] would.
    pub fn run_one_call(&self) -> Result<()> {
        self.run(&self.one_call)
    }

    /// Runs the graph that holds all of a sample's calls.
    pub fn run_all_calls(&self) -> Result<()> {
        self.run(&self.all_calls)
    }

    /// Queues the graph of all the calls, ahead of a [`Self::time_one_call`].
    pub fn queue_all_calls(&self) -> Result<()> {
        Ok(self.launch(&self.all_calls, 1)?)
    }

    /// The event interval of one call, behind whatever is queued.
    pub fn time_one_call(&self) -> Result<Duration> {
        Ok(self.card.queue.time(|| self.launch(&self.one_call, 1))?)
    }

    /// See [`Sampler::variant`].
    pub fn unsampled<S>(&self) -> Result<Variant<S>> {
        let graph_nodes = self.one_call.nodes()?;
        Ok(Variant { candidate: self.candidate.clone(), graph_nodes, samples: Vec::new() })
    }

    fn run(&self, graph: &Graph) -> Result<()> {
        self.launch(graph, 1)?;
        self.card.queue.wait()?;
        self.plan.check_workspace()
    }

    fn launch(&self, graph: &Graph, times: u32) -> widerow::Result<()> {
        // SAFETY: the graph holds the launches of `self.plan`. Each caller waits for the queue
        // before it returns, unless the driver has failed.
        (0..times).try_for_each(|_| unsafe { self.card.queue.replay(graph) })
    }
}

impl Sampler for Graphs<'_> {
    fn variant(&self) -> Result<Variant> {
        self.unsampled()
    }

    fn sample(&self) -> Result<Sample> {
        // Keep the context current, so that no launch pays to push and pop it.
        let _current = self.card.gpu.enter()?;
        let queue: &Queue = &self.card.queue;
        let Method { warm_ups, calls, .. } = self.method;
        self.launch(&self.one_call, warm_ups)?;
        queue.wait()?;

        let start = Instant::now();
        for _ in 0..calls {
            self.launch(&self.one_call, 1)?;
            queue.wait()?;
        }
        let host_completion = start.elapsed();

        let (mut start, mut enqueue) = (Instant::now(), Duration::ZERO);
        let event_interval = queue.time(|| {
            start = Instant::now();
            self.launch(&self.one_call, calls)?;
            enqueue = start.elapsed();
            Ok(())
        })?;
        let batched_completion = start.elapsed();

        // The untimed launch warms this graph, and keeps the GPU busy while the host queues the
        // timed one, so launch overhead stays out of the interval.
        self.launch(&self.all_calls, 1)?;
        let in_graph = queue.time(|| self.launch(&self.all_calls, 1))?;

        self.plan.check_workspace()?;
        let per_call_ns = |total: Duration| (total / calls).as_nanos() as u64;
        Ok(Sample {
            host_completion_ns: per_call_ns(host_completion),
            enqueue_ns: per_call_ns(enqueue),
            batched_completion_ns: per_call_ns(batched_completion),
            event_interval_ns: per_call_ns(event_interval),
            in_graph_ns: per_call_ns(in_graph),
        })
    }
}
