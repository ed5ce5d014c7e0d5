//! The ledger: the time that each attempt at a phase took from the study's budget.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// The time allowed for all of a study's attempts together.
pub const BUDGET: Duration = Duration::from_secs(900);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// Oldest first.
    pub attempts: Vec<Attempt>,
}

/// One try at a phase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub phase: String,
    /// The start time of the parent run that made this attempt. None if this record made it.
    pub parent: Option<String>,
    pub started_utc: String,
    pub elapsed_ms: u64,
    pub ending: Ending,
    /// The archive of the sources that ran it.
    pub sources: String,
    /// The tools' output that it kept.
    pub raw: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Finished,
    Failed {
        error: String,
    },
    /// Its process was killed, or could not write the ending.
    Interrupted,
}

impl Ledger {
    pub fn spent(&self) -> Duration {
        let each = self.attempts.iter().map(|attempt| attempt.elapsed_ms);
        Duration::from_millis(each.fold(0, u64::saturating_add))
    }

    pub fn remaining(&self) -> Duration {
        BUDGET.saturating_sub(self.spent())
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (spent, budget) = (self.spent().as_secs_f64(), BUDGET.as_secs());
        write!(formatter, "{spent:.1} of the study's {budget} seconds are spent")
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Finished => "finished",
            Self::Failed { .. } => "failed",
            Self::Interrupted => "interrupted",
        })
    }
}
