//! A decoding loop's softmax on a GPU: one plan, bf16 logits in, f32 probabilities out.

use anyhow::{Result, ensure};
use widerow::cust::{self, prelude::*};
use widerow::gpu::{Plan, Spec, Vector};
use widerow::{DType, Kind, Layout, Op, Temperature, bf16};

const ROWS: usize = 16;
const COLS: usize = 128_256;

#[cfg_attr(test, test, ignore = "needs a GPU")]
fn main() -> Result<()> {
    let spec = Spec::new(Kind::Softmax, DType::Bf16, Layout::new(ROWS, COLS)).output(DType::F32);
    let plan = Plan::new(0, spec)?;

    let _context = cust::quick_init()?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let temperatures = DeviceBuffer::from_slice(&[0.7; ROWS])?;
    let op = Op::Softmax { temperature: Temperature::PerRow(Vector::f32(&temperatures)) };
    let mut logits = DeviceBuffer::<u16>::zeroed(ROWS * COLS)?;
    let mut probabilities = DeviceBuffer::<f32>::zeroed(ROWS * COLS)?;

    for step in 0..3 {
        // A model would leave its logits on the card.
        let random_logit = |_| bf16::from_f32(12.0 * fastrand::f32()).to_bits();
        logits.copy_from(&(0..ROWS * COLS).map(random_logit).collect::<Vec<_>>())?;

        plan.run(op, &logits, &mut probabilities, &stream)?;

        stream.synchronize()?;
        plan.check()?;
        let first_row = probabilities.index(..COLS).as_host_vec()?;
        let mass: f64 = first_row.into_iter().map(f64::from).sum();
        println!("step {step}: the first row sums to {mass:.6}");
        ensure!((mass - 1.0).abs() <= 2e-5, "probabilities must sum to 1");
    }
    Ok(())
}
