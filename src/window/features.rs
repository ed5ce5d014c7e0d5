//! Features as e4m3 pixels, in the channel order that the tensor cores take.

use crate::{Error, Result};
use float8::F8E4M3;
use half::f16;

const CHANNELS: usize = 32;

/// Rounds to f16 and then to e4m3, saturating at ±448.
pub(super) fn to_e4m3(value: f32) -> u8 {
    // The card has one NaN, which is positive.
    let rounded = if value.is_nan() { f32::NAN.abs() } else { f16::from_f32(value).to_f32() };
    F8E4M3::from_f32(rounded.clamp(-448.0, 448.0)).to_bits()
}

fn whole_pixels<T>(values: &[T]) -> Result<&[[T; CHANNELS]]> {
    match values.as_chunks() {
        (pixels, []) => Ok(pixels),
        _ => Err(Error::InvalidArgument(format!(
            "{} features are not whole pixels of {CHANNELS} channels",
            values.len()
        ))),
    }
}

/// Turns pixels of 32 channels in natural order into the block's input. Each value is rounded to
/// f16 and then to e4m3, saturating at ±448.
pub fn pack_features(values: &[f32]) -> Result<Vec<u8>> {
    let channel = |byte: usize| 2 * (byte / 4) + 16 * (byte / 2 % 2) + byte % 2;
    let pack = |pixel: &[f32; CHANNELS]| std::array::from_fn(|byte| to_e4m3(pixel[channel(byte)]));
    Ok(whole_pixels(values)?.iter().map(pack).collect::<Vec<[_; CHANNELS]>>().into_flattened())
}

/// Turns the arena or a merged plane into values in natural channel order.
pub fn unpack_features(bytes: &[u8]) -> Result<Vec<f32>> {
    let values: [f32; 256] = std::array::from_fn(|byte| F8E4M3::from_bits(byte as u8).to_f32());
    let byte = |channel: usize| 4 * (channel / 2 % 8) + 2 * (channel / 16) + channel % 2;
    let unpack = |pixel: &[u8; CHANNELS]| {
        std::array::from_fn(|channel| values[usize::from(pixel[byte(channel)])])
    };
    Ok(whole_pixels(bytes)?.iter().map(unpack).collect::<Vec<[_; CHANNELS]>>().into_flattened())
}

#[cfg(test)]
mod tests {
    use super::*;
    use emulator::float16;

    #[test]
    fn conversions_are_those_of_the_card() {
        for bits in 0..=u16::MAX {
            let expected = float16::to_e4m3(bits.into()) as u8;
            assert_eq!(to_e4m3(f16::from_bits(bits).to_f32()), expected, "{bits:#x}");
        }
        for byte in 0..=u8::MAX {
            let found = unpack_features(&[byte; CHANNELS]).unwrap()[0];
            let [expected, _] = float16::widen(float16::from_e4m3(byte.into()));
            assert!(found.to_bits() == expected.to_bits() || found.is_nan() && expected.is_nan());
        }
    }
}
