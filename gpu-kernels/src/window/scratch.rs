//! A warp's own shared memory, which holds what its registers cannot and reorders the queries.
//!
//! Keys come in raster order: strip `y` is row `y` of the window. Queries are taken by corner: tile
//! `2dy + dx` holds that corner of each of the 16 cells, so the merge needs no exchange.

use super::epilogue::Colour;
use super::fragment::{Packed, SharedStrips, each, lane_pair, lane_row};
use super::pair::Pair;
use super::turns;
use bytemuck::Pod;
use widerow_engine::arch::{self, matrix};
use widerow_engine::memory::{Global, Shared};

const INPUT_BYTES: u32 = 12 * SharedStrips::STRIP_BYTES;
const PACKED_BYTES: u32 = 64 * 32;
/// The shared memory of one warp.
pub(super) const BYTES: u32 = INPUT_BYTES + PACKED_BYTES + 2 * PACKED_BYTES;

#[derive(Clone, Copy)]
pub(super) struct Scratch {
    offset: u32,
}

impl Scratch {
    #[inline(always)]
    pub fn of_warp(warp: u32) -> Self {
        Self { offset: turns::END + warp * BYTES }
    }

    /// A tile of `F`. It lies under the tile of `A` that is made from it.
    #[inline(always)]
    pub fn features(self, tile: u32) -> Features {
        Features(self.input().skip(2 * tile).0)
    }

    /// The colours, once attention is over.
    #[inline(always)]
    pub fn patch(self) -> Patch {
        Patch(self.offset + INPUT_BYTES + PACKED_BYTES)
    }

    /// `A`: what both heads project.
    #[inline(always)]
    pub fn input(self) -> SharedStrips {
        SharedStrips(self.offset)
    }

    /// A head's queries, and then its results. The second head's lie over the input's halo.
    #[inline(always)]
    pub fn queries(self, head: u32) -> Tokens<Packed> {
        Tokens(Shared::new(self.offset + INPUT_BYTES - head * PACKED_BYTES))
    }

    /// `D`.
    #[inline(always)]
    pub fn residual(self) -> Tokens<[u32; 4]> {
        Tokens(Shared::new(self.offset + INPUT_BYTES + PACKED_BYTES))
    }

    /// The head's logits, once attention is over.
    #[inline(always)]
    pub fn logits(self) -> Tokens<[u32; 2]> {
        self.queries(0)
    }
}

/// 16 e4m3 pixels at that offset, as four matrices: both sides of the first eight, then of the rest.
#[derive(Clone, Copy)]
pub(super) struct Features(u32);

impl Features {
    /// Starts to copy the first or last 16 bytes of one pixel.
    #[inline(always)]
    pub fn start_copy(self, half: u32, row: u32, side: u32, source: Global<u32>) {
        matrix::start_copy::<16>(self.0 + 16 * (16 * half + 8 * side + row), source.address());
    }

    #[inline(always)]
    pub fn read(self) -> [Packed; 2] {
        bytemuck::must_cast(matrix::load(self.0 + 16 * arch::lane()))
    }
}

/// A window's colours and those around it, in raster order at that offset.
#[derive(Clone, Copy)]
pub(super) struct Patch(u32);

impl Patch {
    pub const SIDE: u32 = 10;

    #[inline(always)]
    pub fn start_copy(self, x: u32, y: u32, source: Global<[u32; 2]>) {
        matrix::start_copy::<8>(self.0 + 8 * (Self::SIDE * y + x), source.address());
    }

    /// The 3 × 4 colours around this lane's two pixels: `2t` and `2t + 1` of row `g`.
    #[inline(always)]
    pub fn read(self) -> [[Colour; 4]; 3] {
        let first = Shared::<[u32; 4]>::new(self.0).skip(Self::SIDE / 2 * lane_row() + lane_pair());
        each(|dy| {
            let words: [_; 2] = each(|right| first.read(Self::SIDE / 2 * dy as u32 + right as u32));
            each(|dx| each(|channels| Pair(words[dx / 2][2 * (dx % 2) + channels])))
        })
    }
}

/// 64 tokens, each as the `T` of its four lanes. A warp barrier must separate accesses by row, by
/// corner and by token; accesses by corner alone stay within a lane.
#[derive(Clone, Copy)]
pub(super) struct Tokens<T>(Shared<T>);

/// Swaps some neighbours, so that neither a row nor every other token of one meets a bank twice.
#[inline(always)]
fn slot(x: u32, y: u32) -> u32 {
    8 * y + (x ^ (x >> 1 ^ x >> 2) & 1)
}

impl<T: Pod + Default> Tokens<T> {
    #[inline(always)]
    pub fn write_row(self, y: u32, strip: T) {
        self.0.skip(4 * slot(lane_row(), 0) + lane_pair()).write(32 * y, strip);
    }

    #[inline(always)]
    fn corner(self, corner: u32) -> Shared<T> {
        let cell = 4 * slot(2 * (lane_row() % 4), 2 * (lane_row() / 4)) + lane_pair();
        self.0.skip(cell ^ (4 * slot(corner % 2, corner / 2)))
    }

    #[inline(always)]
    pub fn read_corner(self, corner: u32) -> [T; 2] {
        each(|half| self.corner(corner).read(128 * half as u32))
    }

    #[inline(always)]
    pub fn write_corner(self, corner: u32, tile: [T; 2]) {
        self.corner(corner).write(0, tile[0]);
        self.corner(corner).write(128, tile[1]);
    }
}

impl Tokens<[u32; 2]> {
    /// The words of all four lanes of one token, two lanes at a time.
    #[inline(always)]
    pub fn read_token(self, x: u32, y: u32) -> [[u32; 4]; 2] {
        each(|side| self.0.skip(4 * slot(x, y)).cast().read(side as u32))
    }
}
