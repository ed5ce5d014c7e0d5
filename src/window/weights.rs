//! The packed weight image.

use super::features::to_e4m3;
use crate::{Error, Result};
use gpu_kernels::window::layout::{ENTRIES, Form, IMAGE_BYTES, UNUSED_BYTES};
use half::f16;
use std::collections::BTreeMap;

const MAX_NAMES_LISTED: usize = 8;
/// Only two matrices can show by their shapes that a checkpoint has the other layout.
const MATRIX_RULE: &str = ": every matrix is inputs × outputs, the transpose of a PyTorch Linear \
    weight. From PyTorch, transpose all 18: merge.weight, head.weight, and the 16 square ones, whose \
    shapes cannot show it (embed.N.weight, attention.N.query_key, .value and .output, mlp.N.up and .down)";

/// The block's weights, packed for the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weights {
    image: Vec<u8>,
}

impl Weights {
    /// Takes a packed image of 54,560 bytes.
    pub fn from_image(image: &[u8]) -> Result<Self> {
        if image.len() != IMAGE_BYTES as usize {
            let message = format!("a weight image has {IMAGE_BYTES} bytes, not {}", image.len());
            return Err(Error::InvalidArgument(message));
        }
        Ok(Self { image: image.to_vec() })
    }

    /// Fails unless these are the names and shapes of the block's tensors: all, and no others.
    pub fn check_tensors<'a>(
        found: impl IntoIterator<Item = (&'a str, &'a [usize])>,
    ) -> Result<()> {
        let found: BTreeMap<_, _> = found.into_iter().collect();
        let unknown = found.keys().copied().filter(|name| ENTRIES.iter().all(|it| it.0 != *name));
        let missing = ENTRIES.iter().map(|it| it.0).filter(|name| !found.contains_key(name));
        let faults = [list("the block has no use for", unknown), list("the weights lack", missing)];
        let faults: Vec<_> = faults.into_iter().flatten().collect();
        if !faults.is_empty() {
            return Err(Error::InvalidArgument(faults.join("; ")));
        }
        for (name, form) in ENTRIES {
            let (wanted, found) = (shape(form), found[name]);
            if found != wanted {
                let rule = if matches!(form, Form::Matrix(..)) { MATRIX_RULE } else { "" };
                let message = format!("{name} must have shape {wanted:?}, not {found:?}{rule}");
                return Err(Error::InvalidArgument(message));
            }
        }
        Ok(())
    }

    /// Packs the tensors that `tensor(name, shape)` returns, in row-major order.
    ///
    /// Values are rounded to f16. Every matrix is inputs × outputs, the transpose of a PyTorch
    /// `Linear` weight, and is then rounded to e4m3. [`Self::check_tensors`] vets a checkpoint.
    pub fn from_tensors(
        mut tensor: impl FnMut(&str, &[usize]) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let mut image = vec![0; UNUSED_BYTES as usize];
        for (name, form) in ENTRIES {
            let shape = shape(form);
            let values = tensor(name, &shape)?;
            if values.len() != shape.iter().product::<usize>() {
                let message = format!("{name} has shape {shape:?}, but {} values", values.len());
                return Err(Error::InvalidArgument(message));
            }
            let ordered = (0..values.len()).map(|place| values[source(form, place)]);
            match form {
                Form::Matrix(..) => image.extend(ordered.map(to_e4m3)),
                _ => image.extend(ordered.flat_map(|value| f16::from_f32(value).to_le_bytes())),
            }
        }
        Ok(Self { image })
    }

    /// The packed image, which goes to the device as it is.
    pub fn image(&self) -> &[u8] {
        &self.image
    }
}

fn shape(form: Form) -> Vec<usize> {
    match form {
        Form::Vector(length) => vec![length as usize],
        Form::Matrix(inputs, outputs) => vec![inputs as usize, outputs as usize],
        Form::Score => vec![64, 96],
    }
}

/// The words and then the names, if there are any.
fn list<'a>(words: &str, mut names: impl Iterator<Item = &'a str>) -> Option<String> {
    let listed: Vec<_> =
        names.by_ref().take(MAX_NAMES_LISTED).map(|it| format!("{it:?}")).collect();
    let rest = match names.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (!listed.is_empty()).then(|| format!("{words} {}{rest}", listed.join(", ")))
}

/// The row-major index of the element at that place of an entry.
fn source(form: Form, place: usize) -> usize {
    let bits = |first: u32, count: u32| place >> first & ((1 << count) - 1);
    match form {
        Form::Vector(_) => place,
        Form::Matrix(inputs, outputs) => {
            let (piece, slices) = (place / 512, inputs as usize / 32);
            let input = 32 * (piece % slices) + 16 * bits(1, 1) + 8 * bits(2, 1) + 2 * bits(4, 2);
            let output = 16 * (piece / slices) + 8 * bits(3, 1) + bits(6, 3);
            (input + bits(0, 1)) * outputs as usize + output
        }
        Form::Score => {
            let query = 16 * bits(8, 2) + 8 * bits(1, 1) + bits(5, 3);
            96 * query + 16 * bits(10, 3) + 8 * bits(2, 1) + 2 * bits(3, 2) + bits(0, 1)
        }
    }
}
