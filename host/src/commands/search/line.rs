//! One line of a search's output.

use super::problems::{Case, Op, Type};
use serde::{Deserialize, Serialize, Serializer};
use widerow::planner::Design;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Planned,
    Best,
    Tried,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub card: String,
    pub op: Op,
    pub dtype: Type,
    pub rows: u32,
    pub cols: u32,
    pub role: Role,
    pub form: String,
    pub route: String,
    pub blocks_per_row: u32,
    pub warps: u32,
    pub lanes: u32,
    pub staged_steps: u32,
    pub prefetch_eighths: Option<u32>,
    pub registers: u32,
    #[serde(serialize_with = "to_the_nanosecond")]
    pub median_us: f64,
    #[serde(serialize_with = "to_the_nanosecond")]
    pub between_us: f64,
    pub cold_us: Option<String>,
}

fn to_the_nanosecond<S: Serializer>(us: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{us:.3}"))
}

impl Line {
    pub fn case(&self) -> Case {
        Case { op: self.op, dtype: self.dtype, rows: self.rows, cols: self.cols }
    }

    /// Whether it timed that design, with any prefetch.
    pub fn has_layout(&self, design: &Design) -> bool {
        (self.blocks_per_row, self.warps, self.lanes, self.staged_steps)
            == (design.blocks_per_row, design.warps, design.lanes, design.staged_steps)
            && design.names() == [&*self.form, &*self.route]
    }
}
