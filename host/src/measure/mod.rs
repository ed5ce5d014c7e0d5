//! What both the commands and the study need: the device, graph timing, tensor files, the console
//! and out-of-memory handling.

pub mod backend;
pub mod checksum;
pub mod console;
pub mod copy;
pub mod evictor;
pub mod memory;
pub mod oracle_types;
pub mod output;
pub mod ptx;
pub mod shell;
pub mod tensor;
