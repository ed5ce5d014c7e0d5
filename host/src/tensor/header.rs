//! What a file says of its tensor, checked against the file's length.

use super::Stored;
use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use std::io::ErrorKind;
use std::ops::Range;

/// NumPy's limit.
const MAX_AXES: usize = 64;
/// Room for that many axes of any size.
const MAX_NPY_HEADER_BYTES: usize = 4096;
/// A plain array's header has two. The parser's time and stack grow with their nesting.
const MAX_NPY_BRACKETS: usize = 12;
const MAX_NAMES_LISTED: usize = 100;

pub struct Header {
    pub name: Option<String>,
    pub shape: Vec<usize>,
    pub stored: Stored,
    pub big_endian: bool,
    pub fortran_order: bool,
    /// Where in the file the elements lie.
    pub data: Range<usize>,
}

impl Header {
    /// The format is known by the file's first bytes, whatever its name.
    pub fn parse(file: &[u8], name: Option<&str>, option: &str) -> Result<Self> {
        match file {
            [] => bail!("it is empty"),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => match name {
                Some(name) => bail!("a .npy file has no named tensors, so no {name:?}"),
                None => npy(file),
            },
            [_, _, _, _, _, _, _, _, b'{', ..] => safetensors(file, name, option),
            [b'P', b'K', 3, 4, ..] => bail!(
                "it is a zip archive, as torch.save and numpy.savez write; \
                 save the tensor with numpy.save or safetensors"
            ),
            _ => bail!("it is neither a .npy nor a .safetensors file"),
        }
    }
}

fn npy(file: &[u8]) -> Result<Header> {
    let start = &file[..file.len().min(MAX_NPY_HEADER_BYTES)];
    let length_bytes = if file.get(6) == Some(&1) { 2 } else { 4 };
    let length = start.iter().skip(8).take(length_bytes).rev();
    let text_bytes = length.fold(0, |length, &byte| length << 8 | usize::from(byte));
    let text = start.iter().skip(8 + length_bytes).take(text_bytes);
    ensure!(
        text_bytes <= MAX_NPY_HEADER_BYTES
            && text.filter(|byte| b"([{".contains(byte)).count() <= MAX_NPY_BRACKETS,
        "its header is not that of a plain array of floats"
    );

    let mut rest = start;
    let header = NpyHeader::from_reader(&mut rest).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => anyhow!("it is truncated within its header"),
        _ => {
            anyhow!("its header is damaged: {}", error.to_string().split(':').next().unwrap_or(""))
        }
    })?;
    let DType::Plain(element) = header.dtype() else { return Err(not_floats("records")) };
    let (stored, element_bytes) = match (element.type_char(), element.size_field()) {
        (TypeChar::Float, 2) => (Stored::F16, 2),
        (TypeChar::Float, 4) => (Stored::F32, 4),
        (TypeChar::Float, 8) => (Stored::F64, 8),
        (TypeChar::Float, _) => return Err(not_floats("long doubles")),
        (TypeChar::Int | TypeChar::Uint, _) => return Err(not_floats("integers")),
        (TypeChar::Object, _) => return Err(not_floats("Python objects")),
        (TypeChar::RawData, 2) => {
            bail!("it holds untyped 2-byte elements, as NumPy saves bfloat16; use .safetensors")
        }
        _ => return Err(not_floats(&format!("elements of type {element}"))),
    };

    let shape: Vec<_> = header.shape().iter().map(|&size| usize::try_from(size)).try_collect()?;
    let data = start.len() - rest.len()..file.len();
    let (wanted, found) = (count_bytes(&shape, element_bytes)?, data.len());
    let verdict = if found < wanted { "it is truncated" } else { "it is too long" };
    ensure!(
        found == wanted,
        "{verdict}, or its header is wrong: shape {shape:?} takes {wanted} bytes, but {found} follow"
    );
    let big_endian = element.endianness() == Endianness::Big;
    let fortran_order = header.order() == Order::Fortran;
    Ok(Header { name: None, shape, stored, big_endian, fortran_order, data })
}

fn safetensors(file: &[u8], name: Option<&str>, option: &str) -> Result<Header> {
    use SafeTensorError::{InvalidHeaderLength, MetadataIncompleteBuffer};
    let (header_bytes, tensors) =
        SafeTensors::read_metadata(file).map_err(|error| match error {
            InvalidHeaderLength | MetadataIncompleteBuffer => {
                anyhow!("it is truncated, or its header is wrong: they disagree about its length")
            }
            other => anyhow!("its header is damaged: {}", other.to_string().escape_debug()),
        })?;
    let names = tensors.offset_keys();
    let list = || {
        let listed = names.iter().sorted().take(MAX_NAMES_LISTED).map(|name| format!("{name:?}"));
        listed.chain((names.len() > MAX_NAMES_LISTED).then(|| "...".into())).join(", ")
    };
    let name = match (name, &names[..]) {
        (_, []) => bail!("it holds no tensors"),
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, _) => bail!("it holds {} tensors; choose with {option}: {}", names.len(), list()),
    };
    let info =
        tensors.info(name).with_context(|| format!("it has no {name:?}, only {}", list()))?;
    let stored = match info.dtype {
        Dtype::F8_E4M3 => Stored::E4m3,
        Dtype::F16 => Stored::F16,
        Dtype::BF16 => Stored::Bf16,
        Dtype::F32 => Stored::F32,
        Dtype::F64 => Stored::F64,
        other => return Err(not_floats(&format!("elements of type {other} in {name:?}"))),
    };
    count_bytes(&info.shape, info.dtype.bitsize() / 8)?;
    let (start, (first, end)) = (size_of::<u64>() + header_bytes, info.data_offsets);
    Ok(Header {
        name: Some(name.into()),
        shape: info.shape.clone(),
        stored,
        big_endian: false,
        fortran_order: false,
        data: start + first..start + end,
    })
}

/// After this no product of axes overflows, even if the tensor is empty.
fn count_bytes(shape: &[usize], element_bytes: usize) -> Result<usize> {
    ensure!(shape.len() <= MAX_AXES, "it has {} axes, over the limit of {MAX_AXES}", shape.len());
    let bytes = shape.iter().try_fold(element_bytes, |bytes, &size| bytes.checked_mul(size.max(1)));
    let bytes = bytes.with_context(|| format!("its header is wrong: no file holds {shape:?}"))?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

fn not_floats(found: &str) -> anyhow::Error {
    anyhow!("it holds {found}, not f16, bf16, f32 or f64")
}
