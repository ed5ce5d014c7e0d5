//! A stress test of every kernel with a barrier or an exchange. Its graph is replayed on changing
//! input beside other streams, and ends in an audit kernel that checks every bit of the output.

use super::harness::{Harness, Job, Trial};
use crate::measure::backend::Card;
use crate::measure::{copy, memory};
use crate::study::buffers::HostCopy;
use crate::study::record::evidence::{Finding, Replays};
use anyhow::{Context, Result, ensure};
use gpu_kernels::copy::Args;
use gpu_kernels::probe::{AUDIT, Audit, Tally};
use itertools::Itertools;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;
use widerow::device::{Buffer, Device, Geometry, Gpu, Graph, Launch, Queue};

/// The number of inputs. It is odd, so that each input meets both phases of a barrier or mailbox.
const INPUTS: NonZero<u32> = NonZero::new(7).unwrap();
const VECTOR_ELEMENTS: usize = 4;

pub fn exercise(harness: &Harness) -> Result<Vec<Finding<Replays>>> {
    replay(harness, &harness.synchronising_jobs()?)
}

/// Replays the jobs round-robin, each on its own stream. Each job's element count must be a
/// multiple of the vector width.
pub fn replay(harness: &Harness, jobs: &[Job]) -> Result<Vec<Finding<Replays>>> {
    let buffers: Vec<_> = jobs.iter().map(|job| harness.buffers(job)).try_collect()?;
    let stream = |(job, buffers)| ReplayStream::new(harness.trial(job, buffers)?);
    let streams: Vec<_> = jobs.iter().zip(&buffers).map(stream).try_collect()?;

    let (count, start) = (harness.config.replays, Instant::now());
    let all = || {
        for done in 0..count {
            if done.is_multiple_of(100_000) {
                println!("{:.1} s: {done} replays queued", start.elapsed().as_secs_f64());
            }
            streams.iter().try_for_each(ReplayStream::replay)?;
        }
        streams.iter().try_for_each(ReplayStream::wait)
    };
    let competing_launches = match harness.backend.card() {
        Some(card) => beside_copies(&card.gpu, all)?,
        None => all().map(|()| 0)?,
    };
    let elapsed_ms = start.elapsed().as_millis() as u64;
    let finding = |stream: &ReplayStream| {
        let tallied = stream.tally().map(|it| Replays { competing_launches, elapsed_ms, ..it });
        stream.trial.job.finding(tallied, |tallied| stream.judge(tallied, count))
    };
    Ok(streams.iter().map(finding).collect())
}

struct ReplayStream<'a> {
    trial: Trial<'a>,
    /// One call, and then its audit.
    launches: Vec<Launch>,
    graph: Option<(Queue, Graph)>,
    tallies: Buffer,
    cases: Buffer,
}

impl<'a> ReplayStream<'a> {
    /// Computes an output for each input, and checks it against the oracle. Every replay must
    /// reproduce those bits.
    fn new(trial: Trial<'a>) -> Result<Self> {
        let (device, buffers) = (trial.harness.device(), trial.buffers);
        let (mut values, mut copy) = (Vec::new(), HostCopy::default());
        for case in 0..INPUTS.get() {
            (trial.check(case, || trial.plan.run()))
                .with_context(|| format!("{}, before the replays", trial.job.workload))?;
            for matrix in [&buffers.x, &buffers.y] {
                matrix.read(&mut copy)?;
                values.extend_from_slice(copy.values());
            }
        }
        let cases = Buffer::upload(device, &values)?;
        buffers.x.write(&values[..buffers.shape.elements()])?;
        buffers.y.poison()?;

        let vectors = (buffers.shape.elements() / VECTOR_ELEMENTS) as u32;
        let tallies = device.allocate(vectors as usize * size_of::<Tally>())?;
        let audit = Audit {
            x: buffers.x.global(),
            y: buffers.y.global(),
            cases: cases.global(),
            tallies: tallies.global(),
            case_count: INPUTS,
            vectors,
        };
        let mut launches = trial.plan.launches().to_vec();
        launches.push(Launch::new(AUDIT, Geometry::new(vectors.div_ceil(128), 128), audit));
        let capture = |card: &Card| capture_on_new_stream(&card.gpu, &launches, 1);
        let graph = trial.harness.backend.card().map(capture).transpose()?;
        Ok(Self { trial, launches, graph, tallies, cases })
    }

    fn replay(&self) -> Result<()> {
        // SAFETY: `self` holds all the memory that its launches touch, and is waited for before it
        // is dropped, unless the driver has failed.
        Ok(match &self.graph {
            Some((queue, graph)) => unsafe { queue.replay(graph) },
            None => unsafe { self.trial.harness.device().run(&self.launches) },
        }?)
    }

    fn wait(&self) -> Result<()> {
        Ok(self.graph.iter().try_for_each(|(queue, _)| queue.wait())?)
    }

    fn tally(&self) -> Result<Replays> {
        let mut tallies: Vec<Tally> = vec![[0; 4]; self.tallies.bytes() / size_of::<Tally>()];
        self.tallies.read(0, &mut tallies)?;
        let replays = tallies.iter().map(|[replays, ..]| *replays).min().unwrap_or(0);
        let wrong = || tallies.iter().enumerate().filter(|(_, [_, wrong, ..])| *wrong > 0);
        // A vector across two rows counts for the first.
        let row = |vector| vector * VECTOR_ELEMENTS / self.trial.buffers.shape.cols as usize;
        Ok(Replays {
            replays,
            inputs: INPUTS.get(),
            wrong_rows: wrong().map(|(vector, _)| row(vector)).dedup().count() as u32,
            first_wrong_replay: wrong().map(|(_, [_, _, first, _])| *first).min(),
            competing_launches: 0,
            elapsed_ms: 0,
        })
    }

    fn judge(&self, tallied: &Replays, count: u32) -> Result<()> {
        let Replays { replays, wrong_rows, first_wrong_replay, .. } = *tallied;
        ensure!(replays == count, "the device counted {replays} replays of {count}");
        self.trial.plan.check_workspace()?;
        let first = first_wrong_replay.unwrap_or_default();
        ensure!(wrong_rows == 0, "{wrong_rows} rows were wrong, first in replay {first}");
        let uncontended = self.graph.is_some() && tallied.competing_launches == 0;
        ensure!(!uncontended, "the competing stream finished nothing meanwhile");

        // Test the audit itself: flip one bit of the next expected output, which it must report.
        let matrix_bytes = self.cases.bytes() / (2 * INPUTS.get() as usize);
        let (offset, mut word) = ((2 * (count % INPUTS) as usize + 1) * matrix_bytes, [0u32]);
        self.cases.read(offset, &mut word)?;
        self.cases.write(offset, &[word[0] ^ 1])?;
        self.replay().and_then(|()| self.wait())?;
        let noticed = self.tally()?.first_wrong_replay == Some(count);
        ensure!(noticed, "the audit missed a wrong bit that was planted for it");
        Ok(())
    }
}

fn capture_on_new_stream(gpu: &Gpu, launches: &[Launch], calls: u32) -> Result<(Queue, Graph)> {
    let queue = Queue::new(gpu)?;
    let graph = queue.capture_launches(launches, calls)?;
    Ok((queue, graph))
}

/// Runs `work` while another thread keeps a stream busy with copies, which take their turn on
/// every multiprocessor and in L2. Returns how many of them ran meanwhile.
fn beside_copies(gpu: &Gpu, work: impl FnOnce() -> Result<()>) -> Result<u64> {
    const WORDS: u32 = 1 << 21;
    const THREADS: u32 = 256;
    const COPIES_PER_GRAPH: u32 = 64;
    let (copies, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let compete = || -> Result<()> {
        let (x, y) = (gpu.allocate(4 * WORDS as usize)?, gpu.allocate(4 * WORDS as usize)?);
        let vectors_per_thread = 4;
        let args = Args { x: x.global(), y: y.global(), words: WORDS.into(), vectors_per_thread };
        let launch = copy::launch(args, THREADS);
        let (queue, graph) = capture_on_new_stream(gpu, &[launch], COPIES_PER_GRAPH)?;
        while !stop.load(Relaxed) {
            // SAFETY: the grid covers both buffers, which outlive the wait.
            unsafe { queue.replay(&graph)? };
            queue.wait()?;
            copies.fetch_add(COPIES_PER_GRAPH.into(), Relaxed);
        }
        Ok(())
    };
    // Keep the context current, so that no launch pays to push and pop it.
    let _current = gpu.enter()?;
    thread::scope(|scope| {
        let competitor = memory::spawn(scope, compete)?;
        while copies.load(Relaxed) == 0 && !competitor.is_finished() {
            thread::yield_now();
        }
        let (before, worked) = (copies.load(Relaxed), work());
        stop.store(true, Relaxed);
        let competed = competitor.join().expect("the competitor does not panic");
        worked.and(competed.context("the competing stream"))?;
        Ok(copies.load(Relaxed) - before)
    })
}
