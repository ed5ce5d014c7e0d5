//! Tensors in `.npy` and `.safetensors` files, read and written as rows of numbers.

mod catalogue;
mod element;
mod file;
mod frame;
mod header;
mod mapping;
mod npy;
mod read;
mod sigbus;
mod write;

pub use element::{Real, Stored};
pub use file::TensorFile;
pub use mapping::Mapping;
pub use read::Tensor;
pub use write::{Format, Writer};
