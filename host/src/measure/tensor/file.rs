//! An open file of tensors, in either format.

use super::catalogue::Catalogue;
use super::header::Header;
use super::mapping::{Mapping, cannot_read};
use super::npy;
use anyhow::{Context, Result, anyhow, bail};
use std::path::Path;
use std::rc::Rc;

/// Its clones and its tensors share one mapping.
#[derive(Clone)]
pub struct TensorFile {
    mapping: Rc<Mapping>,
    contents: Rc<Contents>,
}

enum Contents {
    Npy(Header),
    Safetensors(Catalogue),
}

impl Contents {
    /// The format is known by the file's first bytes, whatever its name.
    fn parse(file: &[u8]) -> Result<Self> {
        match file {
            [] => bail!("it is empty"),
            _ if file.starts_with(npy::MAGIC) => npy::parse(file).map(Self::Npy),
            [_, _, _, _, _, _, _, _, b'{', ..]
            | [_, _, _, _, 0, 0, 0, 0, b' ' | b'\t' | b'\r' | b'\n', ..] => {
                Catalogue::parse(file).map(Self::Safetensors)
            }
            [b'P', b'K', 3, 4, ..] => bail!(
                "it is a zip archive, as torch.save and numpy.savez write; \
                 save the tensor with numpy.save or safetensors"
            ),
            _ => bail!("it is neither a .npy nor a .safetensors file"),
        }
    }
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(Mapping::open(path)?)?.with_context(|| cannot_read(path))
    }

    /// The outer error means that the file cannot be read, and the inner that it is no tensor file.
    pub fn parse(mapping: Mapping) -> Result<Result<Self>> {
        let contents = mapping.peek(Contents::parse)?;
        let header_bytes = match &contents {
            Ok(Contents::Npy(header)) => header.data.start,
            Ok(Contents::Safetensors(catalogue)) => catalogue.header_bytes(),
            Err(_) => 0,
        };
        // Reading the header records its checksum, so that a later change to it is detected too.
        mapping.read(0..header_bytes, |_| ())?;
        Ok(contents.map(|contents| Self { mapping: mapping.into(), contents: contents.into() }))
    }

    pub fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// None for a `.npy` file.
    pub fn catalogue(&self) -> Option<&Catalogue> {
        match &*self.contents {
            Contents::Npy(_) => None,
            Contents::Safetensors(catalogue) => Some(catalogue),
        }
    }

    /// The header of the tensor of that name, or of the only one.
    pub(super) fn header(&self, name: Option<&str>, option: &str) -> Result<Header> {
        let header = match (&*self.contents, name) {
            (Contents::Safetensors(catalogue), _) => catalogue.choose(name, option),
            (_, Some(name)) => Err(anyhow!("a .npy file has no named tensors, so no {name:?}")),
            (Contents::Npy(header), None) => Ok(header.clone()),
        };
        header.with_context(|| cannot_read(self.mapping.path()))
    }
}
