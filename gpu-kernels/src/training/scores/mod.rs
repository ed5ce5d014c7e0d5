//! Token scores and the cross-entropy, forward and backward.
//!
//! A [`Tally`] holds sums over any set of a row's columns, and two merge as the engine's
//! [`Online`](widerow_engine::Online) merges them. The whole row's gives a [`Report`], whose [`Saved`]
//! part is all that a column's gradient needs of the other columns.

pub mod backward;
pub mod filtered;
pub mod forward;
pub mod fused;
mod label;
pub mod mean;
pub mod merge;
pub mod rescale;
mod slopes;
mod softcap;
mod tally;

pub use label::{Label, Options, Params};
pub use slopes::{Slopes, Upstream};
pub use softcap::Softcap;
pub use tally::{Report, Saved, Tally};
