//! Provisional.
use super::occupancy::Occupancy;
use super::{Design, Form, Problem};
use crate::device::Properties;

pub fn cost(
    properties: &Properties,
    problem: &Problem,
    design: &Design,
    registers: u32,
) -> Option<f32> {
    let occupancy = Occupancy::of(properties, problem, design, registers)?;
    let steps = if design.form == Form::Streamed {
        3.0 * problem.vectors() as f32 / design.row_threads() as f32 + 20.0
    } else {
        design.form.steps(1).max(2) as f32
    };
    Some(
        occupancy.waves.ceil()
            * (8.0 + steps * (1.0 + (occupancy.depth * design.warps) as f32 / 8.0)),
    )
}
