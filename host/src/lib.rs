//! The parts of the `widerow` command.
//!
//! [`commands`] and [`study`] both import [`measure`], and never each other. No modules import
//! each other in a circle; `tests/imports.rs` checks both rules.

pub mod commands;
pub mod measure;
pub mod study;
