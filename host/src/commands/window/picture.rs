//! Outputs as 8-bit pictures. A NaN is black.

use anyhow::Result;

/// Black at 0 and white at 1, with no transfer curve.
pub fn colour(value: f32) -> u8 {
    (255.0 * value).round() as u8
}

/// Grey at 0. Features have either sign and any size, so they are squashed and never clipped.
pub fn feature(value: f32) -> u8 {
    colour(0.5 + 0.5 * value / (1.0 + value.abs()))
}

pub fn png(width: usize, height: usize, rgb: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width.try_into()?, height.try_into()?);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    writer.finish()?;
    Ok(bytes)
}
