//! Tests the kernel of `gpu-kernels/src/centre.rs` on the emulator, then tests and times it on a
//! GPU if there is one. docs/authoring.md walks through it.

use anyhow::{Result, ensure};
use gpu_kernels::centre::{Args, CENTRE, SHARED_BYTES};
use widerow::device::{Buffer, Device, Emulated, Geometry, Gpu, Launch, Queue};

fn main() -> Result<()> {
    test_on_the_emulator()?;
    println!("the emulator agrees with float64");
    match Gpu::new(0) {
        Ok(gpu) => test_and_time(&gpu)?,
        Err(absence @ widerow::Error::NoGpu(_)) => println!("not timed: {absence}"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

#[cfg_attr(test, test)]
fn test_on_the_emulator() -> Result<()> {
    let emulator = Emulated::default();
    // Fewer vectors than threads, as many, one more, and several turns of the loop.
    for vectors in [1, 63, 64, 65, 300] {
        Case::new(&emulator, 3, vectors)?.test(&emulator, 64)?;
    }
    Ok(())
}

fn test_and_time(gpu: &Gpu) -> Result<()> {
    const CALLS: u32 = 32;
    let (rows, vectors) = (1024, 2048);
    let (case, queue) = (Case::new(gpu, rows, vectors)?, Queue::new(gpu)?);
    for threads in [128, 256, 512, 1024] {
        case.test(gpu, threads)?;
        // In a graph, the host's time for each launch stays out of the measurement.
        let graph = queue.capture_launches(&[case.launch(threads)], CALLS)?;
        // SAFETY: the case's buffers outlive the wait in `time`.
        let sample = |_| queue.time(|| unsafe { queue.replay(&graph) });
        let mut samples = (0..11).map(sample).collect::<widerow::Result<Vec<_>>>()?;
        samples.sort();
        let (name, median) = (&gpu.properties().name, samples[samples.len() / 2] / CALLS);
        println!("{name}, {rows} x {}, {threads:4} threads: {median:.1?} a call", 4 * vectors);
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU"]
fn test_on_a_gpu() -> Result<()> {
    test_and_time(&Gpu::new(0)?)
}

/// An input and room for its result, on either kind of device.
struct Case {
    rows: u32,
    vectors: u32,
    values: Vec<f32>,
    x: Buffer,
    y: Buffer,
}

impl Case {
    fn new(device: &dyn Device, rows: u32, vectors: u32) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<_> = (0..rows * vectors * 4).map(|_| random.f32()).collect();
        let x = Buffer::upload(device, &values)?;
        let y = device.allocate(x.bytes())?;
        Ok(Self { rows, vectors, values, x, y })
    }

    fn launch(&self, threads: u32) -> Launch {
        let mut geometry = Geometry::new(self.rows, threads);
        geometry.shared_bytes = SHARED_BYTES;
        let args = Args { x: self.x.global(), y: self.y.global(), vectors: self.vectors };
        Launch::new(CENTRE, geometry, args)
    }

    fn test(&self, device: &dyn Device, threads: u32) -> Result<()> {
        // All ones is NaN, so an element that the kernel leaves out fails.
        self.y.fill(0, self.y.bytes(), 0xff)?;
        // SAFETY: the launch is as `Args` asks, over this case's own buffers.
        unsafe { device.run(&[self.launch(threads)])? };
        let mut found = vec![0.0f32; self.values.len()];
        self.y.read(0, &mut found)?;

        let cols = 4 * self.vectors as usize;
        for (row, (x, y)) in self.values.chunks(cols).zip(found.chunks(cols)).enumerate() {
            let mean = x.iter().copied().map(f64::from).sum::<f64>() / cols as f64;
            for (col, (&x, &y)) in x.iter().zip(y).enumerate() {
                let exact = f64::from(x) - mean;
                let close = (f64::from(y) - exact).abs() <= 1e-6;
                ensure!(close, "row {row}, column {col} of {cols}: got {y}, expected {exact}");
            }
        }
        Ok(())
    }
}
