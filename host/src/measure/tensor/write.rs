//! Writes a tensor piece by piece, and shows it under its name only once it is whole.

use super::file::TensorFile;
use super::frame::Frame;
use crate::measure::output::Partial;
use anyhow::{Context, Result, bail, ensure};
use std::ops::Range;
use std::path::Path;
use widerow::{DType, bf16, f16};

/// Encoded at a time, so that their bytes are still in cache when they are written.
const ENCODED_ELEMENTS: usize = 1 << 17;
const COPIED_BYTES: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Npy,
    Safetensors,
}

impl Format {
    /// The format that an output's name asks for.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Ok(Self::Npy),
            Some("safetensors") => Ok(Self::Safetensors),
            _ => bail!("the output {path:?} must end in .npy or .safetensors"),
        }
    }
}

/// A tensor that is being written. Dropping it leaves any existing file at its path unchanged.
pub struct Writer {
    partial: Partial,
    dtype: DType,
    missing_elements: usize,
    /// A file whose other tensors are kept, and those of its bytes that follow the new one.
    kept: Option<(TensorFile, Vec<Range<usize>>)>,
}

impl Writer {
    /// Starts a little-endian tensor in C order. Only `.safetensors` keeps the name.
    pub fn create(path: &Path, name: &str, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::create_among(None, path, name, shape, dtype)
    }

    /// As [`Self::create`], in a `.safetensors` file that also has the metadata of `kept` and each
    /// of its tensors with another name.
    pub fn create_among(
        kept: Option<&TensorFile>,
        path: &Path,
        name: &str,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Self> {
        let frame = match Format::of(path)? {
            Format::Npy => Frame::npy(shape, dtype),
            Format::Safetensors => Frame::safetensors(name, shape, dtype, kept),
        };
        let Frame { header, before, after } =
            frame.with_context(|| format!("cannot write {path:?}"))?;
        let partial = Partial::create(path)?;
        partial.append(&header)?;
        if let Some(kept) = kept {
            copy(kept, &before, &partial)?;
        }
        let kept = kept.map(|kept| (kept.clone(), after));
        Ok(Self { partial, dtype, missing_elements: shape.iter().product(), kept })
    }

    /// Appends values, and leaves them rounded as the file holds them.
    pub fn write(&mut self, values: &mut [f32]) -> Result<()> {
        self.missing_elements =
            self.missing_elements.checked_sub(values.len()).context("too many values")?;
        match self.dtype {
            DType::F16 => self.encode(values, f16::from_f32, f16::to_le_bytes),
            DType::Bf16 => self.encode(values, bf16::from_f32, bf16::to_le_bytes),
            _ => self.encode(values, f32::from, f32::to_le_bytes),
        }
    }

    /// See [`Partial::start_sync`]. It is worth calling every few megabytes.
    pub fn start_sync(&self) {
        self.partial.start_sync();
    }

    /// The whole file, on disk and ready to be put in its place.
    pub fn finish(self) -> Result<Partial> {
        let Self { partial, missing_elements, kept, .. } = self;
        ensure!(missing_elements == 0, "{missing_elements} values are missing");
        if let Some((kept, after)) = kept {
            copy(&kept, &after, &partial)?;
        }
        partial.sync().map(|()| partial)
    }

    fn encode<T: Copy + Into<f32>, const BYTES: usize>(
        &self,
        values: &mut [f32],
        round: impl Fn(f32) -> T,
        to_le_bytes: impl Fn(T) -> [u8; BYTES],
    ) -> Result<()> {
        let mut encoded = vec![[0; BYTES]; values.len().min(ENCODED_ELEMENTS)];
        values.chunks_mut(ENCODED_ELEMENTS).try_for_each(|values| {
            for (bytes, value) in encoded.iter_mut().zip(&mut *values) {
                let rounded = round(*value);
                (*bytes, *value) = (to_le_bytes(rounded), rounded.into());
            }
            self.partial.append(encoded[..values.len()].as_flattened())
        })
    }
}

fn copy(from: &TensorFile, ranges: &[Range<usize>], to: &Partial) -> Result<()> {
    for range in ranges {
        for start in range.clone().step_by(COPIED_BYTES) {
            let piece = start..range.end.min(start + COPIED_BYTES);
            from.mapping().read(piece, |bytes| to.append(bytes))??;
        }
    }
    Ok(())
}
