//! What a run found: printed as it comes, and saved as JSON.

use super::case::{CALLS, Case};
use crate::measure::checksum::sha256;
use crate::measure::output::Partial;
use crate::measure::ptx;
use anyhow::Result;
use itertools::Itertools;
use oracle::window::Difference;
use serde::Serialize;
use statrs::statistics::{Data, OrderStatistics};
use std::io::Write;
use std::path::Path;
use widerow::device::Device;

const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    #[serde(skip)]
    out: &'a mut dyn Write,
    version: u32,
    device: String,
    case: String,
    ptx_sha256: Option<String>,
    checks: Vec<Check>,
    calls_per_sample: u32,
    samples_us: Vec<f64>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    differences: Vec<Difference>,
}

impl<'a> Report<'a> {
    pub fn start(out: &'a mut dyn Write, device: &dyn Device, case: &Case) -> Result<Self> {
        let card = device.properties();
        writeln!(out, "{}: {}", card.name, case.name)?;
        let ptx = ptx::ALL.text(gpu_kernels::window::WINDOW.name, card.capability);
        Ok(Self {
            out,
            version: VERSION,
            device: card.name.clone(),
            case: case.name.clone(),
            ptx_sha256: ptx.map(sha256),
            checks: Vec::new(),
            calls_per_sample: CALLS,
            samples_us: Vec::new(),
        })
    }

    pub fn add(&mut self, name: &str, differences: Vec<Difference>) -> Result<()> {
        let (equal, unequal): (Vec<_>, Vec<_>) = differences.iter().partition(|d| d.differing == 0);
        let equal = equal.iter().map(|difference| difference.output).join(", ");
        writeln!(
            self.out,
            "{name}\n  identical: {}",
            if equal.is_empty() { "none" } else { &equal }
        )?;
        for Difference { output, values, differing, largest, examples, passed } in unequal {
            let verdict = if *passed { "within tolerance" } else { "WRONG" };
            let count = format!("{differing} of {values} values, by at most {largest:.1e}");
            writeln!(self.out, "  {verdict}: {output} differs in {count}")?;
            if !passed {
                writeln!(self.out, "    {}", examples.join("; "))?;
            }
        }
        self.checks.push(Check { name: name.into(), differences });
        Ok(())
    }

    pub fn add_times(&mut self, samples_us: Vec<f64>) -> Result<()> {
        let mut data = Data::new(samples_us.clone());
        let (median, spread, count) = (data.median(), data.interquartile_range(), data.len());
        self.samples_us = samples_us;
        Ok(writeln!(
            self.out,
            "{median:.1} µs a call (median of {count} samples; interquartile range {spread:.1})"
        )?)
    }

    pub fn passed(&self) -> bool {
        self.checks.iter().flat_map(|check| &check.differences).all(|found| found.passed)
    }

    pub fn stage(&self, path: &Path) -> Result<Partial> {
        Partial::holding(path, format!("{}\n", serde_json::to_string(self)?).as_bytes())
    }

    pub fn finish(self) -> Result<()> {
        Ok(writeln!(self.out, "{}", if self.checks.is_empty() { "not checked" } else { "passed" })?)
    }
}
