//! The row kernels' `exp_refined`, against the correctly rounded result.

use gpu_kernels::probe::{EXP, Exp};
use host::measure::backend::Card;
use std::thread;
use widerow::device::{Buffer, Device, Emulated, Geometry, Launch};

const THREADS: u32 = 128;
const CHUNK: usize = 1 << 26;

#[test]
fn on_the_emulator() {
    is_within_two_ulps(&Emulated::default(), 20_011);
}

#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu() {
    is_within_two_ulps(&Card::open().unwrap().gpu, 1);
}

/// Tries every `step`th value from -0 to where the result is zero, subnormal results included.
fn is_within_two_ulps(device: &dyn Device, step: usize) {
    let mut operands = ((-0f32).to_bits()..=(-105f32).to_bits()).step_by(step).map(f32::from_bits);
    let mut worst = 0;
    loop {
        let mut chunk: Vec<_> = operands.by_ref().take(CHUNK).collect();
        if chunk.is_empty() {
            break;
        }
        chunk.resize(chunk.len().next_multiple_of(THREADS as usize), -1e38);
        let buffer = Buffer::upload(device, &chunk).unwrap();
        let geometry = Geometry::new(chunk.len() as u32 / THREADS, THREADS);
        let launch = Launch::new(EXP, geometry, Exp { values: buffer.global() });
        // SAFETY: there is one thread for each element.
        unsafe { device.run(&[launch]).unwrap() };
        let mut results = vec![0u32; chunk.len()];
        buffer.read(0, &mut results).unwrap();

        let share = chunk.len().div_ceil(thread::available_parallelism().unwrap().get());
        thread::scope(|scope| {
            let shares = chunk.chunks(share).zip(results.chunks(share));
            let workers: Vec<_> = shares.map(|(x, y)| scope.spawn(|| worst_ulps(x, y))).collect();
            worst = workers.into_iter().map(|it| it.join().unwrap()).fold(worst, u32::max);
        });
    }
    println!("exp is at most {worst} ulps from the correctly rounded result");
    assert!(worst <= 2);
}

fn worst_ulps(operands: &[f32], results: &[u32]) -> u32 {
    let ulps = |(&x, &bits): (&f32, &u32)| (f64::from(x).exp() as f32).to_bits().abs_diff(bits);
    operands.iter().zip(results).map(ulps).max().unwrap()
}
