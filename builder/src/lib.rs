//! Compiles a crate of Rust kernels to PTX from a build script, checks it, and embeds it.
//!
//! A `#![no_std]` crate that holds kernels needs only this in the `main` of its `build.rs`:
//!
//! ```no_run
//! widerow_builder::Build::new(".").embed();
//! ```
//!
//! Cargo compiles the crate for the host as usual. The call compiles it again with rustc's NVPTX
//! back end, for `sm_80` and for `sm_90`, where the crate and its dependencies see `cfg(sm_80)` or
//! `cfg(sm_90)`. That needs `rustup component add rust-src`, but no nightly and no CUDA toolkit.
//! The builder enables `feature(abi_ptx)` in the crate, which must not do so itself.
//!
//! The result is an expression of type `&[widerow_engine::Ptx]`, with one item for each module and
//! target. It is empty while the crate is being compiled for the GPU.
//!
//! ```text
//! static PTX: &[widerow_engine::Ptx] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));
//! ```
//!
//! # Checks
//!
//! The build fails if a kernel breaks a [`ptx::Rule`]. The error names the line of Rust, and what
//! to write instead.
//!
//! # What is compiled
//!
//! A module's PTX comes with a *stamp*, which lists what it was compiled from: source files,
//! manifests, locked dependencies and the builder's settings. PTX whose stamp holds is taken from
//! the [shipped](Build::shipped) folder or from an earlier build. Other modules are compiled, so
//! stale PTX is never embedded. The variable `WIDEROW_PTX` changes this:
//!
//! | Value | Effect |
//! |---|---|
//! | `skip` | Compiles nothing and leaves changed modules out, for a quick run on the emulator |
//! | `refresh` | Rewrites the shipped files that differ from what the sources give |
//! | `check` | Compiles every module, and fails unless the shipped files say the same |

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod build;
mod cargo;
mod compile;
mod diagnose;
mod embed;
mod files;
mod llvm_ir;
mod module;
mod nvptx;
pub mod ptx;
mod stamp;

pub use build::Build;
