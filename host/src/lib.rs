//! The `widerow` command's parts. Each subcommand has a folder; the other modules are shared.
//!
//! Data flows one way: [`family`] plans launches over [`buffers`], a [`backend`] runs them,
//! [`validate`] judges them, [`timing`] samples them, and the [`record`] keeps all of it.

pub mod backend;
pub mod buffers;
pub mod compare;
pub mod console;
mod cudnn;
mod evictor;
pub mod evidence;
pub mod family;
pub mod info;
pub mod memory;
mod nvml;
pub mod output;
pub mod process;
pub mod record;
pub mod report;
pub mod run;
pub mod search;
mod staging;
pub mod statistics;
pub mod sweep;
pub mod tensor;
pub mod timing;
pub mod validate;
pub mod window;
