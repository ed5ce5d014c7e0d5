//! Times a CUDA graph between two events.

use anyhow::Result;
use widerow::device::{Graph, Queue};

/// The time per call in one replay of a graph of `calls`.
///
/// # Safety
///
/// The graph must be safe to replay until this returns.
pub unsafe fn replay_us(queue: &Queue, graph: &Graph, calls: u32) -> Result<f64> {
    // SAFETY: the caller answers for the graph, and `time` waits for both replays.
    let replay = || unsafe { queue.replay(graph) };
    // This untimed replay keeps the GPU busy while the host queues the timed one, so launch
    // overhead stays out of the interval.
    replay()?;
    Ok(queue.time(replay)?.as_secs_f64() * 1e6 / f64::from(calls))
}
