//! Writes a tensor piece by piece, and shows it under its name only once it is whole.

use crate::output::Partial;
use anyhow::{Context, Result, bail, ensure};
use npyz::{WriteOptions, WriterBuilder};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::path::Path;
use widerow::{DType, bf16, f16};

/// Encoded at a time, so that their bytes are still in cache when they are written.
const ENCODED_ELEMENTS: usize = 1 << 17;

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

    fn header(self, name: &str, shape: &[usize], dtype: DType) -> Result<Vec<u8>> {
        let (descriptor, safetensors_dtype) = match dtype {
            DType::F32 => (Some("<f4"), Dtype::F32),
            DType::F16 => (Some("<f2"), Dtype::F16),
            DType::Bf16 => (None, Dtype::BF16),
            _ => bail!("{dtype} cannot be written"),
        };
        if self == Self::Npy {
            let descriptor = descriptor.context(".npy has no bf16; write .safetensors instead")?;
            let shape: Vec<_> = shape.iter().map(|&size| size as u64).collect();
            let options = WriteOptions::new_header_only().shape(&shape);
            let options = options.dtype(npyz::DType::Plain(descriptor.parse()?));
            return Ok(options.writer(Vec::new()).write_header_only()?);
        }
        let data_offsets = (0, shape.iter().product::<usize>() * dtype.bytes());
        let info = TensorInfo { dtype: safetensors_dtype, shape: shape.into(), data_offsets };
        let mut text = serde_json::to_vec(&Metadata::new(None, vec![(name.into(), info)])?)?;
        text.resize(text.len().next_multiple_of(8), b' ');
        Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
    }
}

/// A tensor in the making. If it is dropped unfinished, what was at its path stays as it was.
pub struct Writer {
    partial: Partial,
    dtype: DType,
    missing_elements: usize,
}

impl Writer {
    /// Starts a little-endian tensor in C order. Only `.safetensors` keeps the name.
    pub fn create(path: &Path, name: &str, shape: &[usize], dtype: DType) -> Result<Self> {
        let header = Format::of(path)?.header(name, shape, dtype);
        let header = header.with_context(|| format!("cannot write {path:?}"))?;
        let partial = Partial::create(path)?;
        partial.append(&header)?;
        Ok(Self { partial, dtype, missing_elements: shape.iter().product() })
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

    /// The whole file, on disk and ready to be put in its place.
    pub fn finish(self) -> Result<Partial> {
        let Self { partial, missing_elements, .. } = self;
        ensure!(missing_elements == 0, "{missing_elements} values are missing");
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
