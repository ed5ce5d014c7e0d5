//! Everything that a report draws on, read from a record's folder.

use crate::study::record::evidence::Evidence;
use crate::study::record::{
    self, Closing, Folder, Ledger, Measurement, Run, Selection, Timings, Validation,
};
use anyhow::Result;

/// As much of a study as has finished.
pub struct Record {
    pub run: Run,
    pub validation: Option<Validation>,
    pub pilot: Vec<Timings>,
    pub selections: Vec<Selection>,
    pub measurements: Vec<Measurement>,
    pub evidence: Evidence,
    pub ledger: Ledger,
    pub closings: Vec<Closing>,
}

impl Record {
    pub fn read(folder: &Folder) -> Result<Self> {
        Ok(Self {
            run: folder.read(record::RUN)?,
            validation: folder.find(record::VALIDATION)?,
            pilot: folder.find(record::PILOT)?.unwrap_or_default(),
            selections: folder.find(record::SELECTION)?.unwrap_or_default(),
            measurements: folder.measurements()?,
            evidence: Evidence::read(folder)?,
            ledger: folder.ledger()?,
            closings: folder.find(record::CLOSING)?.unwrap_or_default(),
        })
    }
}
