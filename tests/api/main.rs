//! The public API. `cargo test --test api -- --include-ignored` adds the tests that need a GPU.

mod alone;
mod concurrency;
mod contexts;
mod driver;
mod emulated;
mod freed;
mod job;
mod neighbours;
mod plans;
mod residual;
mod rivals;
mod rows;
mod slices;

use std::io::{Write, stderr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};
use widerow::cust::context::CurrentContext;
use widerow::cust::prelude::*;

/// Enough for the driver to compile every kernel that one test uses.
const PATIENCE: Duration = Duration::from_secs(240);

/// The first card, for one test at a time, since some hold its multiprocessors or fill its memory.
struct Card {
    context: Context,
    _running: mpsc::Sender<()>,
    _turn: MutexGuard<'static, ()>,
}

impl Card {
    /// If the test hangs, this ends the process.
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let ((_running, ended), test) = (mpsc::channel(), thread::current());
        thread::spawn(move || {
            if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                // Unlike `eprintln!`, this is not captured.
                _ = writeln!(stderr(), "{} hangs", test.name().unwrap_or("a test"));
                process::abort();
            }
        });
        Self { context: widerow::cust::quick_init().unwrap(), _running, _turn }
    }
}

fn new_stream() -> Stream {
    Stream::new(StreamFlags::NON_BLOCKING, None).unwrap()
}

/// Waits for every stream. `cust`'s copies and fills are not ordered with non-blocking ones.
fn settle() {
    CurrentContext::synchronize().unwrap();
}

fn logits(count: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| 16.0 * random.f32() - 8.0).collect()
}
