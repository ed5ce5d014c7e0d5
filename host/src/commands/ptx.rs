//! `widerow ptx`: prints a kernel's PTX, or lists the kernels.

use crate::measure::ptx::ALL;
use anyhow::{Context, Result};
use itertools::Itertools;
use std::io::Write;

#[derive(clap::Args)]
pub struct Options {
    /// The kernel, such as softmax_bf16_held8. Without one, they are all listed
    kernel: Option<String>,
    /// The card's compute capability
    #[arg(long, default_value_t = 90, value_name = "NUMBER")]
    sm: u32,
}

pub fn run(&Options { ref kernel, sm }: &Options, out: &mut dyn Write) -> Result<()> {
    let Some(kernel) = kernel else {
        let usable = ALL.iter().filter(|module| module.capability <= sm);
        let mut names = usable.flat_map(|module| module.kernels).sorted().dedup();
        return Ok(names.try_for_each(|name| writeln!(out, "{name}"))?);
    };
    let unknown = || format!("there is no kernel {kernel:?} for sm_{sm}; `widerow ptx` lists them");
    Ok(out.write_all(ALL.text(kernel, sm).with_context(unknown)?.as_bytes())?)
}
