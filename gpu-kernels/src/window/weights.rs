//! The weights in shared memory: matrices as f16 strips, then score biases, then vectors, each kind
//! in the image's order.

use super::fragment::{SharedStrips, Square, Strip, Tile, each, from_words, lane_pair, unpack};
use super::layout::{Form, image_offset};
use super::pair::Pair;
use widerow_engine::arch;
use widerow_engine::memory::{Global, Shared};

/// What a warp reads of the image at once: two strips of a matrix, or 16 × 16 score biases.
const PIECE_BYTES: u32 = 512;
const MATRIX_PIECES: u32 = 49;
const SCORE_PIECES: u32 = 48;
const VECTOR_WORDS: u32 = 200;

const MATRICES: SharedStrips = SharedStrips(0);
const SCORES_OFFSET: u32 = 2 * MATRIX_PIECES * SharedStrips::STRIP_BYTES;
const SCORES: Shared<[u32; 4]> = Shared::new(SCORES_OFFSET);
const VECTORS_OFFSET: u32 = SCORES_OFFSET + SCORE_PIECES * PIECE_BYTES;
const VECTORS: Shared<[u32; 4]> = Shared::new(VECTORS_OFFSET);
/// The shared memory that all of them take. The last, short vector is spread like a whole one.
pub(super) const BYTES: u32 = VECTORS_OFFSET + 4 * VECTOR_WORDS.next_multiple_of(16);

/// Unpacks the image. The whole block calls this; a block barrier must follow.
#[inline(always)]
pub(super) fn stage(image: Global<u32>, warp: u32) {
    let is_matrix = |form| matches!(form, Form::Matrix(..));
    for_each_piece(image, warp, MATRIX_PIECES, is_matrix, |piece, words| {
        MATRICES.skip(2 * piece).write(0, unpack([words[0], words[1]]));
        MATRICES.skip(2 * piece).write(1, unpack([words[2], words[3]]));
    });
    for_each_piece(image, warp, SCORE_PIECES, |form| form == Form::Score, stage_scores);
    let mut word = arch::thread_index();
    while word < VECTOR_WORDS {
        let offset = image_offset(|form| matches!(form, Form::Vector(_)), 4 * word);
        VECTORS.cast().write(word / 16 * 16 + word % 4 * 4 + word / 4 % 4, image.read(offset / 4));
        word += arch::block_threads();
    }
}

/// Shares out the pieces of the `chosen` entries among the warps, with several reads in flight.
#[inline(always)]
fn for_each_piece(
    image: Global<u32>,
    warp: u32,
    pieces: u32,
    chosen: impl Fn(Form) -> bool + Copy,
    place: impl Fn(u32, [u32; 4]),
) {
    const IN_FLIGHT: usize = 5;
    let mut first = warp * IN_FLIGHT as u32;
    while first < pieces {
        let loaded: [[u32; 4]; IN_FLIGHT] = each(|step| {
            let piece = (first + step as u32).min(pieces - 1);
            image.cast().read(image_offset(chosen, piece * PIECE_BYTES) / 16 + arch::lane())
        });
        for (step, &words) in loaded.iter().enumerate() {
            let piece = first + step as u32;
            if piece < pieces {
                place(piece, words);
            }
        }
        first += arch::block_warps() * IN_FLIGHT as u32;
    }
}

/// The image's piece holds two rows of the window; the kernel takes queries by corner and cell.
#[inline(always)]
fn stage_scores(piece: u32, words: [u32; 4]) {
    let (head, keys, cell_y, x) = (piece / 24, piece / 4 % 6, piece % 4, arch::lane() / 4);
    let lane = 16 * (cell_y % 2) + 4 * (x / 2) + lane_pair();
    for below in 0..2 {
        let corner = 2 * below as u32 + x % 2;
        let place = SCORES.skip(32 * (24 * head + 6 * corner + keys) + lane);
        place.cast().write(cell_y / 2, [words[below], words[below + 2]]);
    }
}

/// The biases of one corner's 16 queries against 32 keys.
#[inline(always)]
pub(super) fn score_bias(head: u32, corner: u32, slice: usize) -> Tile {
    let first = SCORES.skip(32 * (24 * head + 6 * corner) + arch::lane());
    let sides: [[u32; 4]; 2] = each(|side| first.read(32 * (2 * slice + side) as u32));
    each(|half| each(|group| Pair(sides[group / 2][2 * half + group % 2])))
}

/// The `index`th 32 vector elements, repeated down the rows.
#[inline(always)]
fn vector(index: u32) -> Strip {
    from_words(VECTORS.read(4 * index + lane_pair()))
}

/// The strips from the `index`th 32 × 32 matrix on.
#[inline(always)]
fn matrix(index: u32) -> SharedStrips {
    MATRICES.skip(4 * index)
}

/// A matrix and the bias that goes with it.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub weight: Square,
    pub bias: Strip,
}

#[inline(always)]
pub(super) fn embedding(layer: u32) -> Layer {
    Layer { weight: matrix(layer).square(0), bias: vector(layer) }
}

#[inline(always)]
pub(super) fn attention_gain() -> Strip {
    vector(2)
}

#[inline(always)]
pub(super) fn query_key(head: u32) -> Square {
    matrix(2 + 3 * head).square(0)
}

/// `Wvᵀ`, as left operands.
#[inline(always)]
pub(super) fn value(head: u32) -> [Tile; 2] {
    each(|tile| matrix(3 + 3 * head).tile(tile))
}

#[inline(always)]
pub(super) fn output(head: u32) -> Square {
    matrix(4 + 3 * head).square(0)
}

#[inline(always)]
pub(super) fn attention_bias() -> Strip {
    vector(3)
}

#[inline(always)]
pub(super) fn mlp_gain() -> Strip {
    vector(4)
}

#[inline(always)]
pub(super) fn mlp_bias() -> Strip {
    vector(6)
}

#[inline(always)]
pub(super) fn up(branch: u32) -> Layer {
    // The MLP's own bias lies after that of the first branch.
    Layer { weight: matrix(8 + 2 * branch).square(0), bias: vector(5 + branch + branch.min(1)) }
}

#[inline(always)]
pub(super) fn down(branch: u32) -> Square {
    matrix(9 + 2 * branch).square(0)
}

/// What one corner of a cell gives to one plane.
#[inline(always)]
pub(super) fn merge(plane: usize, corner: usize) -> Square {
    each(|strip| matrix(16).strip(16 * plane + 8 * (strip / 2) + 2 * corner + strip % 2))
}

#[inline(always)]
pub(super) fn merge_bias(plane: usize) -> Strip {
    vector(10 + plane as u32)
}

/// For each eight logits, their weights and their bias.
#[inline(always)]
pub(super) fn head() -> [(Strip, Pair); 2] {
    let bias: [u32; 2] = VECTORS.skip(4 * 12 + lane_pair()).cast().read(0);
    each(|group| (matrix(24).strip(group), Pair(bias[group])))
}
