//! The protocol: the sweep, its evidence, and the record and reports of both.
//!
//! Data flows one way: a [`family`] plans launches over [`buffers`], [`validate`] checks their
//! results, [`timing`] samples them, the [`record`] stores all of it, and [`report`] presents it.

pub mod buffers;
pub mod compare;
mod cudnn;
mod device;
pub mod evidence;
pub mod family;
pub mod hypothesis;
mod machine;
mod nvml;
pub mod process;
pub mod record;
pub mod report;
pub mod scale;
pub mod selection;
mod staging;
pub mod statistics;
pub mod sweep;
pub mod timing;
pub mod validate;
