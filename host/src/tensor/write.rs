//! Writes a tensor piece by piece, and shows it under its name only once it is whole.

use anyhow::{Context, Result, bail, ensure};
use npyz::{WriteOptions, WriterBuilder};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use widerow::{DType, bf16, f16};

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

/// An output in the making. If it is dropped unfinished, what was at its path stays as it was.
pub struct Writer {
    partial: NamedTempFile,
    path: PathBuf,
    dtype: DType,
    missing_elements: usize,
    bytes: Vec<u8>,
}

impl Writer {
    /// Starts a little-endian tensor in C order. Only `.safetensors` keeps the name.
    pub fn create(path: &Path, name: &str, shape: &[usize], dtype: DType) -> Result<Self> {
        let format = Format::of(path)?;
        let create = || -> Result<Self> {
            let header = format.header(name, shape, dtype)?;
            let path = through_links(path)?;
            let partial = partial_beside(&path)?;
            partial.as_file().write_all(&header)?;
            let missing_elements = shape.iter().product();
            Ok(Self { partial, path, dtype, missing_elements, bytes: Vec::new() })
        };
        create().with_context(|| cannot_write(path))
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
        self.partial.as_file().write_all(&self.bytes).with_context(|| cannot_write(&self.path))
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        let Self { partial, path, missing_elements, .. } = self;
        ensure!(missing_elements == 0, "{missing_elements} values are missing");
        put_in_place(partial, &path)
    }

    fn encode<T: Copy + Into<f32>, const BYTES: usize>(
        &mut self,
        values: &mut [f32],
        round: impl Fn(f32) -> T,
        to_le_bytes: impl Fn(T) -> [u8; BYTES],
    ) {
        self.bytes.resize(values.len() * BYTES, 0);
        for (bytes, value) in self.bytes.as_chunks_mut().0.iter_mut().zip(values) {
            let rounded = round(*value);
            (*bytes, *value) = (to_le_bytes(rounded), rounded.into());
        }
    }
}

/// Writes any other kind of file in the same way: whole or not at all.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let path = &through_links(path).with_context(|| cannot_write(path))?;
    let partial = partial_beside(path).with_context(|| cannot_write(path))?;
    partial.as_file().write_all(bytes).with_context(|| cannot_write(path))?;
    put_in_place(partial, path)
}

/// The file that `path` leads to, which need not exist yet. A link is written through, not replaced.
fn through_links(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        // A loop of links is another error, so this ends.
        Err(error) if error.kind() == io::ErrorKind::NotFound => match fs::read_link(path) {
            Ok(target) => through_links(&path.with_file_name(target)),
            Err(_) => Ok(path.into()),
        },
        resolved => resolved,
    }
}

fn put_in_place(partial: NamedTempFile, path: &Path) -> Result<()> {
    // Some file systems report a full disk only now.
    (partial.as_file().sync_all())
        .and_then(|()| partial.persist(path).map(drop).map_err(|refusal| refusal.error))
        .with_context(|| cannot_write(path))
}

/// A new file in the same folder, with the permissions that `path` has or would get.
fn partial_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(path);
    let mut builder = tempfile::Builder::new();
    let partial = builder
        .prefix("widerow-")
        .suffix(".partial")
        .make_in(folder, |partial| fs::File::create_new(partial))?;
    if let Ok(existing) = fs::metadata(path) {
        ensure!(existing.is_file(), "it is not a regular file");
        ensure!(!existing.permissions().readonly(), "it is read-only");
        partial.as_file().set_permissions(existing.permissions())?;
    }
    Ok(partial)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {path:?}")
}
