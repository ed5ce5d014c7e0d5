//! A window's place in the image: reflected reads and guarded writes.
//!
//! Extents and shifts are even, so a 2 × 2 cell lies wholly inside the image or wholly outside.

use super::Args;
use super::epilogue::Colour;
use super::fragment::{Packed, each, lane_pair, lane_row};
use super::scratch::{Patch, Scratch};
use widerow_engine::arch;
use widerow_engine::memory::Global;

const PIXEL_WORDS: u32 = 8;

/// A window, by the pixel of its first query. One past the last still reads inside the image.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    args: &'a Args,
    x: i32,
    y: i32,
}

#[inline(always)]
fn reflect(coordinate: i32, extent: u32) -> u32 {
    coordinate.abs().min(2 * extent as i32 - 2 - coordinate.abs()).max(0) as u32
}

#[inline(always)]
fn write_pixel(pixel: Global<u32>, words: Packed) {
    pixel.write(0, words[0]);
    pixel.write(4, words[1]);
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub fn new(args: &'a Args, index: u32) -> Self {
        // It is never zero, but the compiler would add a trap for that.
        let across = args.windows_across().max(1);
        let origin = |window: u32, shift: u32| (8 * window) as i32 - shift as i32;
        Self {
            args,
            x: origin(index % across, args.shift[0]),
            y: origin(index / across, args.shift[1]),
        }
    }

    #[inline(always)]
    fn reflected(self, dx: i32, dy: i32) -> u32 {
        let Args { width, height, .. } = *self.args;
        reflect(self.y + dy, height) * width + reflect(self.x + dx, width)
    }

    /// The image's coordinates of a token, if it lies inside.
    #[inline(always)]
    fn inside(self, dx: u32, dy: u32) -> Option<(u32, u32)> {
        let (x, y) = ((self.x + dx as i32) as u32, (self.y + dy as i32) as u32);
        ((x < self.args.width) & (y < self.args.height)).then_some((x, y))
    }

    /// The top left pixel of this lane's cell in that half of a tile.
    #[inline(always)]
    fn cell(self, half: usize) -> Option<(u32, u32)> {
        self.inside(2 * (lane_row() % 4), 2 * (lane_row() / 4) + 4 * half as u32)
    }

    /// Starts to fetch `F`: the window's eight rows, the rows above and below, and the columns left
    /// and right.
    #[inline(always)]
    pub fn fetch_features(self, scratch: Scratch) {
        let (half, along, side) = (arch::lane() / 16, arch::lane() / 2 % 8, arch::lane() % 2);
        let beside = 9 * half as i32 - 1;
        for tile in 0..6 {
            let pixel = match tile {
                4 => self.reflected(along as i32, beside),
                5 => self.reflected(beside, along as i32),
                _ => self.reflected(along as i32, (2 * tile + half) as i32),
            };
            let source = self.args.features.skip(PIXEL_WORDS * pixel + 4 * side);
            scratch.features(tile).start_copy(half, along, side, source);
        }
    }

    /// Starts to fetch the 10 × 10 colours.
    #[inline(always)]
    pub fn fetch_patch(self, scratch: Scratch) {
        let x = arch::lane() % 16;
        if x < Patch::SIDE {
            for rows in 0..Patch::SIDE / 2 {
                let y = 2 * rows + arch::lane() / 16;
                let pixel = self.reflected(x as i32 - 1, y as i32 - 1);
                scratch.patch().start_copy(x, y, self.args.colour.skip(pixel));
            }
        }
    }

    /// Stores the four corners' tiles.
    #[inline(always)]
    pub fn write_arena(self, corners: [[Packed; 2]; 4]) {
        let Args { arena, width, .. } = *self.args;
        for half in 0..2 {
            let Some((x, y)) = self.cell(half) else { continue };
            for (corner, &tile) in corners.iter().enumerate() {
                let corner = corner as u32;
                let row = arena.skip(PIXEL_WORDS * ((y + corner / 2) * width + x) + lane_pair());
                write_pixel(row.skip(PIXEL_WORDS * (corner % 2)), tile[half]);
            }
        }
    }

    /// Stores the two planes' tiles.
    #[inline(always)]
    pub fn write_merged(self, planes: [[Packed; 2]; 2]) {
        let Args { merged, width, height, .. } = *self.args;
        for half in 0..2 {
            let Some((x, y)) = self.cell(half) else { continue };
            for (plane, &tile) in planes.iter().enumerate() {
                let pixel = (plane as u32 * (height / 2) + y / 2) * (width / 2) + x / 2;
                write_pixel(merged.skip(PIXEL_WORDS * pixel + lane_pair()), tile[half]);
            }
        }
    }

    /// Stores the colours of this lane's two pixels, and of their cell.
    #[inline(always)]
    pub fn write_colours(self, remainder: [Colour; 2], gated: [Colour; 2], pooled: Colour) {
        let Some((x, y)) = self.inside(2 * lane_pair(), lane_row()) else { return };
        let words = |pixels: [Colour; 2]| each::<_, 4>(|word| pixels[word / 2][word % 2].0);
        let cells_across = self.args.width / 2;
        self.args.remainder.cast().write(y * cells_across + x / 2, words(remainder));
        self.args.gated.cast().write(y * cells_across + x / 2, words(gated));
        if y.is_multiple_of(2) {
            self.args.pooled.write(y / 2 * cells_across + x / 2, [pooled[0].0, pooled[1].0]);
        }
    }
}
