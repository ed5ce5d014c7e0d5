//! The plans that each thread has made.

use std::cell::RefCell;
use std::collections::HashMap;
use widerow::Result;
use widerow::gpu::{Plan, Spec};

/// A thread's plans are forgotten at this count, so that ever new shapes use no more memory.
const MAX_PLANS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Options {
    pub batch_invariant: bool,
    pub programmatic: bool,
}

pub fn plan(card: u32, spec: Spec, options: Options) -> Result<Plan> {
    thread_local!(static PLANS: RefCell<HashMap<(u32, Spec), Plan>> = RefCell::default());
    let spec = spec.batch_invariant(options.batch_invariant).programmatic(options.programmatic);
    PLANS.with_borrow_mut(|plans| {
        if let Some(&plan) = plans.get(&(card, spec)) {
            return Ok(plan);
        }
        if plans.len() == MAX_PLANS {
            plans.clear();
        }
        let plan = Plan::new(card, spec)?;
        plans.insert((card, spec), plan);
        Ok(plan)
    })
}
