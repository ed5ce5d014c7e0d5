//! Each primitive and each fault, through small kernels.

mod barriers;
mod clusters;
mod groups;
mod launch;
mod memory;
mod polling;
mod races;

use emulator::{Cause, Device, Fault, Grid, Schedule, Stall, Traffic, thread};

const SEEDS: std::ops::Range<u64> = 0..24;
const MEMORY_WORDS: usize = 4096;

/// The zeroed global memory that a test's kernel gets, addressed by 32-bit word.
#[derive(Clone, Copy)]
struct Memory(usize);

impl Memory {
    fn at(self, word: u32) -> usize {
        self.0 + 4 * word as usize
    }

    fn write(self, word: u32, value: u32) {
        thread::write_global(self.at(word), value);
    }

    fn load(self, word: u32) -> u32 {
        thread::atomic(self.at(word), |value| value)
    }

    fn increment(self, word: u32) -> u32 {
        thread::atomic(self.at(word), |value: u32| value + 1)
    }

    fn poll(self, word: u32, target: u32) {
        while self.load(word) < target {
            thread::pause();
        }
    }
}

#[derive(Debug)]
struct Outcome {
    words: Vec<u32>,
    traffic: Traffic,
}

fn grid(blocks: u32, threads: u32) -> Grid<'static> {
    Grid {
        kernel: "probe",
        blocks,
        threads,
        shared_bytes: 1024,
        cluster_blocks: 1,
        cooperative: false,
    }
}

fn global_index() -> u32 {
    thread::block_index() * thread::block_threads() + thread::index()
}

fn run_with(grid: Grid, schedule: Schedule, kernel: impl Fn(Memory)) -> Result<Outcome, Fault> {
    let mut aligned = vec![0_u128; MEMORY_WORDS / 4];
    let start = aligned.as_mut_ptr() as usize;
    let memory = start..start + 4 * MEMORY_WORDS;
    // SAFETY: `memory` is `aligned`, which is idle during the run, and the kernels are small.
    let traffic =
        unsafe { Device::default().run(&grid, &[memory], schedule, &|| kernel(Memory(start))) }?;
    Ok(Outcome { words: bytemuck::cast_slice(&aligned).to_vec(), traffic })
}

fn run(grid: Grid, seed: u64, kernel: impl Fn(Memory)) -> Result<Outcome, Fault> {
    run_with(grid, Schedule { seed, on_stall: Stall::Fail }, kernel)
}

/// Runs a kernel, whose own assertions come back as faults, under every seed.
#[track_caller]
fn passes(grid: Grid, kernel: impl Fn(Memory)) {
    for seed in SEEDS {
        run(grid, seed, &kernel).unwrap();
    }
}

/// Every seed must end in a fault whose message contains `expected`.
#[track_caller]
fn faults(grid: Grid, expected: &str, kernel: impl Fn(Memory)) {
    for seed in SEEDS {
        let message = run(grid, seed, &kernel).unwrap_err().to_string();
        assert!(message.contains(expected), "seed {seed}: {message}");
    }
}

#[track_caller]
fn cause(grid: Grid, kernel: impl Fn(Memory)) -> Cause {
    run(grid, 0, kernel).unwrap_err().cause
}
