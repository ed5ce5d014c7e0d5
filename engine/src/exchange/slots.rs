//! The shared memory in which warps leave their values.

use super::Rule;
use crate::memory::Shared;
use crate::plain::{MAX_WORDS, to_words};
use crate::reduce::Lanes;
use crate::{Plain, Reduction};

/// Values move two words at a time.
pub type Pair = [u32; 2];

/// The pairs that a value takes.
pub const fn pairs<V: Plain>() -> usize {
    V::WORDS.div_ceil(2)
}

/// Two buffers with a slot for each of `WARPS`. Like pairs of neighbouring slots are adjacent, so
/// that a warp reads them without bank conflicts.
#[derive(Clone, Copy)]
pub struct Slots<const WARPS: u32>(pub Shared<Pair>);

impl<const WARPS: u32> Slots<WARPS> {
    pub const BYTES: u32 = 2 * WARPS * 4 * MAX_WORDS as u32;

    /// How many pairs a pair of a round's slot lies beyond the first pair of that slot in round 0.
    pub fn offset(round: u32, pair: usize) -> u32 {
        (2 * pair as u32 + round % 2) * WARPS
    }

    #[track_caller]
    pub fn write<V: Plain>(self, round: u32, slot: u32, value: V) {
        let words = to_words(value);
        for pair in 0..pairs::<V>() {
            self.0.write(Self::offset(round, pair) + slot, [words[2 * pair], words[2 * pair + 1]]);
        }
    }

    #[track_caller]
    pub fn read<V: Plain>(self, round: u32, slot: u32) -> V {
        let mut words = [0; MAX_WORDS];
        for pair in 0..pairs::<V>() {
            [words[2 * pair], words[2 * pair + 1]] = self.0.read(Self::offset(round, pair) + slot);
        }
        V::read_words(&words)
    }

    /// Merges the first `count` slots. `lanes` are a quarter of `WARPS`, and the whole warp calls.
    #[track_caller]
    pub fn gather<V: Reduction>(
        self,
        round: u32,
        (thread, lanes): (u32, impl Lanes),
        count: u32,
        rule: impl Rule<V>,
    ) -> V {
        let mut parts = [V::EMPTY; 4];
        for part in 0..4 {
            let slot = thread % (WARPS / 4) + part as u32 * (WARPS / 4);
            if slot < count {
                parts[part] = self.read(round, slot);
            }
        }
        rule.combine(parts, lanes)
    }
}
