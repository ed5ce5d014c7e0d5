//! The diagnostic that times single calls with the cache warm, and after it has been evicted.

use crate::measure::backend::Card;
use crate::measure::evictor::Evictor;
use crate::study::record::{Evicted, Eviction, Method, Variant};
use crate::study::timing::{self, Graphs, MEASUREMENT, Sampler};
use anyhow::Result;

pub const BATCHES: [u32; 2] = [16, 64];
const METHOD: Method = Method { rounds: MEASUREMENT.rounds, warm_ups: MEASUREMENT.calls, calls: 1 };

struct EvictionSampler<'a> {
    card: &'a Card,
    graphs: &'a Graphs<'a>,
    evictor: &'a Evictor<'a>,
}

/// Times each of `variants`.
pub fn run(card: &Card, batch: u32, seed: u64, variants: &[&Graphs]) -> Result<Eviction> {
    let evictor = &Evictor::new(card)?;
    let samplers: Vec<_> =
        variants.iter().map(|graphs| EvictionSampler { card, graphs, evictor }).collect();
    Ok(Eviction {
        copied_bytes: evictor.copied_bytes(),
        timings: timing::sample_interleaved(batch, METHOD, seed, &samplers)?,
    })
}

impl Sampler<Evicted> for EvictionSampler<'_> {
    fn variant(&self) -> Result<Variant<Evicted>> {
        self.graphs.unsampled()
    }

    fn sample(&self) -> Result<Evicted> {
        // Both calls are timed behind queued work, so launch overhead stays out of their intervals.
        let _current = self.card.gpu.enter()?;
        self.graphs.queue_all_calls()?;
        let warm_ns = self.graphs.time_one_call()?.as_nanos() as u64;
        let evicted_ns = self.evictor.before(|| self.graphs.time_one_call())?.as_nanos() as u64;
        self.graphs.plan.check_workspace()?;
        Ok(Evicted { warm_ns, evicted_ns })
    }
}
