//! Times the entropy of 1024 rows of Qwen's logits.

use own_kernel::{ENTROPY, PTX};
use widerow::device::{Device, Gpu};
use widerow::{DType, authoring};

fn main() -> widerow::Result<()> {
    let gpu = Gpu::with_ptx(0, PTX)?;
    let timing = authoring::time(&gpu, &ENTROPY, (), DType::Bf16, [1024, 151_936])?;
    println!("{}: {timing}", gpu.properties().name);
    Ok(())
}
