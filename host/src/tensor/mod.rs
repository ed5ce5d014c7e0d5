//! Tensors in `.npy` and `.safetensors` files, read and written as rows of `f32`.

mod header;
mod write;

pub use write::{Format, Writer};

use crate::console::notice;
use anyhow::{Context, Result, ensure};
use header::Header;
use memmap2::Mmap;
use oracle::window::Half;
use std::fs::{self, File};
use std::path::Path;
use widerow::{bf16, f16};

/// Rows gathered together from a file in Fortran order, in which they share cache lines.
const GATHERED_ROWS: usize = 32;
/// A file in Fortran order up to this size is read ahead, which is several times faster. With a
/// larger one that could fill memory with parts of other rows.
const MAX_READ_AHEAD_BYTES: usize = 1 << 30;

/// How a file stores an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    E4m3,
    F16,
    Bf16,
    F32,
    F64,
}

/// One tensor of a file. The file is mapped, so only what is read takes memory, and only as cache.
pub struct Tensor {
    file: Mmap,
    header: Header,
}

impl Tensor {
    /// The tensor of that name, or the file's only one. If there are several and no name, the error
    /// lists them and points to the command-line `option`.
    pub fn open_quietly(path: &Path, name: Option<&str>, option: &str) -> Result<Self> {
        let open = || {
            // Asked first, because opening a pipe can wait for ever.
            ensure!(fs::metadata(path)?.is_file(), "it is not a regular file");
            // SAFETY: any bytes will do, and a command's input is not shortened while it runs.
            let file = unsafe { Mmap::map(&File::open(path)?)? };
            let header = Header::parse(&file, name, option)?;
            if header.fortran_order && file.len() > MAX_READ_AHEAD_BYTES {
                file.advise(memmap2::Advice::Random)?;
            }
            Ok(Self { file, header })
        };
        open().with_context(|| format!("cannot read {path:?}"))
    }

    /// As [`Self::open_quietly`], with a notice on standard error if precision is lost.
    pub fn open(path: &Path, name: Option<&str>, option: &str) -> Result<Self> {
        let tensor = Self::open_quietly(path, name, option)?;
        if tensor.stored() == Stored::F64 {
            notice!(
                "note: {path:?} holds f64, which is converted to f32 (infinite beyond ±3.4e38)"
            );
        }
        Ok(tensor)
    }

    /// Its name, if the format has names.
    pub fn name(&self) -> Option<&str> {
        self.header.name.as_deref()
    }

    pub fn shape(&self) -> &[usize] {
        &self.header.shape
    }

    pub fn stored(&self) -> Stored {
        self.header.stored
    }

    /// The product of all axes but the last.
    pub fn rows(&self) -> usize {
        self.leading_axes().iter().product()
    }

    /// The last axis.
    pub fn cols(&self) -> usize {
        self.shape().last().copied().unwrap_or(1)
    }

    /// Every value, with the last axis running fastest. Callers check the size first.
    pub fn to_vec(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.rows() * self.cols()];
        self.read_rows(0, &mut values);
        values
    }

    /// Fills `values` with whole rows from `first` on. Panics past the last, as indexing does.
    pub fn read_rows(&self, first: usize, values: &mut [f32]) {
        match self.stored() {
            Stored::E4m3 => self.decode(first, values, |[byte]| Half::from_e4m3(byte).to_f32()),
            Stored::F16 => self.decode(first, values, |bytes| f16::from_le_bytes(bytes).to_f32()),
            Stored::Bf16 => self.decode(first, values, |bytes| bf16::from_le_bytes(bytes).to_f32()),
            Stored::F32 => self.decode(first, values, f32::from_le_bytes),
            Stored::F64 => self.decode(first, values, |bytes| f64::from_le_bytes(bytes) as f32),
        }
    }

    fn decode<const BYTES: usize>(
        &self,
        first: usize,
        values: &mut [f32],
        from_le_bytes: impl Fn([u8; BYTES]) -> f32,
    ) {
        let Header { ref data, big_endian, fortran_order, .. } = self.header;
        let (elements, _) = self.file[data.clone()].as_chunks();
        let decode = |mut bytes: [u8; BYTES]| {
            if big_endian {
                bytes.reverse();
            }
            from_le_bytes(bytes)
        };
        let cols = self.cols();
        if !fortran_order || values.is_empty() {
            let elements = &elements[first * cols..][..values.len()];
            return values.iter_mut().zip(elements).for_each(|(x, &bytes)| *x = decode(bytes));
        }
        let groups = values.chunks_mut(GATHERED_ROWS * cols);
        for (group, first) in groups.zip((first..).step_by(GATHERED_ROWS)) {
            let rows = first..first + group.len() / cols;
            let places: Vec<_> = rows.map(|row| self.place_in_column(row)).collect();
            for (col, column) in elements.chunks_exact(self.rows()).enumerate() {
                for (row, &place) in places.iter().enumerate() {
                    group[row * cols + col] = decode(column[place]);
                }
            }
        }
    }

    /// In Fortran order each column is contiguous, and within it the first axis runs fastest.
    fn place_in_column(&self, mut row: usize) -> usize {
        assert!(row < self.rows());
        self.leading_axes().iter().rev().fold(0, |place, &size| {
            let index = row % size;
            row /= size;
            place * size + index
        })
    }

    fn leading_axes(&self) -> &[usize] {
        self.shape().split_last().map_or(&[], |(_, leading)| leading)
    }
}
