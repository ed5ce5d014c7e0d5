//! The check that ends a command which has run phases.

use super::names::CLOSING;
use super::study::{Study, now_utc};
use crate::measure::backend;
use crate::study::{cudnn, process};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use std::fmt;

/// What one command left behind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closing {
    pub command: String,
    pub ended_utc: String,
    /// Programs that outlived the tool which started them. They were killed.
    pub processes: Vec<String>,
    /// Whether the command's own context on the GPU was still alive.
    pub context: bool,
}

impl Closing {
    pub fn is_clean(&self) -> bool {
        self.processes.is_empty() && !self.context
    }
}

/// What was left behind.
impl fmt::Display for Closing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.processes.as_slice() {
            [] => write!(formatter, "no process")?,
            names => write!(formatter, "processes that were then killed: {}", names.join(", "))?,
        }
        write!(formatter, "; {} context on the GPU", if self.context { "a" } else { "no" })
    }
}

impl Study {
    /// Records what `command` has left behind, and fails if that is anything. Every `Card` and
    /// buffer should have been dropped.
    pub fn close(&self, command: &str) -> Result<()> {
        cudnn::stop();
        let (processes, context) = (process::kill_orphans()?, backend::holds_context());
        let mut closings: Vec<Closing> = self.find(CLOSING)?.unwrap_or_default();
        let (command, ended_utc) = (command.to_owned(), now_utc());
        let closing = Closing { command, ended_utc, processes, context };
        closings.push(closing.clone());
        self.replace(CLOSING, &closings)?;
        ensure!(closing.is_clean(), "the run left behind {closing}");
        Ok(())
    }
}
