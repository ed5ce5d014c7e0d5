//! What an operation can do with a thread's share of a row.

use super::Form;
use super::portion::Portion;
use super::storage::Storage;
use super::streamed::Streamed;
use super::weight::Weight;
use crate::reduce::Partial;

/// A thread's elements of one row. Closures receive an element, and some its column too. Nothing
/// here involves the warp, so threads may take different paths through it.
pub(super) trait Share: Sized {
    type Output: Storage;
    const FORM: Form;

    fn load(portion: Portion<Self::Output>) -> Self;

    /// The same elements, read from X again in a small loop: for rare paths. It is valid until
    /// the thread stores.
    fn reread(&self) -> Streamed<Self::Output, 1>;

    fn reduce<P: Partial>(&self, term: impl Fn(f32, u32) -> P) -> P;

    /// Sums `map(x)`. A share with room for the results keeps them in place of X, after which
    /// only [`Self::store_kept`] and [`Self::reread`] may follow.
    fn sum_and_keep(&mut self, map: impl Fn(f32) -> f32) -> f32;

    fn store(self, map: impl Fn(f32, u32) -> f32);

    /// Stores `from_kept` of what `sum_and_keep` kept, or `from_x` of X if it kept nothing.
    fn store_kept(self, from_kept: impl Fn(f32) -> f32, from_x: impl Fn(f32) -> f32);

    /// Stores `x * scale * weight`. `scale` is called once; weights may load meanwhile.
    fn store_weighted(self, weight: Weight, scale: impl FnOnce() -> f32);
}
