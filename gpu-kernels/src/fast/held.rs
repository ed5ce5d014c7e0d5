//! A share that stays in registers.
//!
//! Arithmetic runs on every step, whether or not the thread has a vector in it, and absent steps
//! are left out of sums and stores. Branching round them would stop steps from overlapping.

use super::Form;
use super::portion::Portion;
use super::share::Share;
use super::storage::{F32, MAX_LANES, Storage, Stored, Words};
use super::streamed::Streamed;
use super::weight::Weight;
use crate::arch;
use crate::reduce::{self, Partial, Sum};

/// Up to `STEPS` vectors of `T`, and one edge element.
pub(super) struct Held<T, const STEPS: usize> {
    portion: Portion<T>,
    vectors: [Words; STEPS],
    edge: f32,
}

impl<T: Storage, const STEPS: usize> Held<T, STEPS> {
    /// Whether the registers have room for `f32` results.
    const KEEPS: bool = matches!(T::STORED, Stored::F32);
    /// Whether unpacking competes with X for registers. Within 96 of them a card holds a quarter
    /// more than within 128, which is worth some late weights.
    const CROWDED: bool = !Self::KEEPS && STEPS > 8;
    /// Steps that are stored in one burst.
    const BURST: usize = if Self::KEEPS { 2 } else { 4 };

    #[inline(always)]
    fn start_pass(&mut self) {
        if STEPS > 4 {
            self.portion = self.portion.afresh();
        }
        if Self::CROWDED {
            // `mapped` has no earlier result for the first two steps, which would stay unpacked.
            for word in 0..8 {
                let word = &mut self.vectors[word / 4][word % 4];
                *word = word.wrapping_add(self.portion.opaque_zero());
            }
        }
    }

    /// `map` of each element of a step, and its lane.
    ///
    /// Packed values are made to depend on `earlier`, a result from two steps back. Otherwise the
    /// compiler unpacks whole passes ahead, or once for all passes, and runs out of registers.
    #[inline(always)]
    fn mapped<R: Copy>(
        &self,
        step: usize,
        earlier: u32,
        unused: R,
        map: impl Fn(f32, usize) -> R,
    ) -> [R; MAX_LANES] {
        let mut words = self.vectors[step];
        if !Self::KEEPS && STEPS > 1 {
            for word in 0..4 {
                words[word] ^= earlier & self.portion.opaque_zero();
            }
        }
        let mut results = [unused; MAX_LANES];
        for lane in 0..T::LANES {
            results[lane] = map(T::get(&words, lane), lane);
        }
        results
    }

    #[inline(always)]
    fn replace(&mut self, step: usize, map: impl Fn(f32, usize) -> f32) {
        let earlier = if step < 2 { 0 } else { self.vectors[step - 2][0] };
        self.vectors[step] = T::pack(&self.mapped(step, earlier, 0.0, map));
    }

    /// A reduction runs in two chains, for the even and the odd steps.
    #[inline(always)]
    fn start_chains<P: Partial>(&self, edge: P) -> [P; 2] {
        [P::EMPTY, if self.portion.edge_col().is_some() { edge } else { P::EMPTY }]
    }

    #[inline(always)]
    fn extend<P: Partial>(&self, chains: &mut [P; 2], step: usize, term: impl Fn(f32, usize) -> P) {
        let chain = &mut chains[step % 2];
        let earlier = bytemuck::must_cast_slice(&[chain.to_words()])[0];
        let extended = chain.combine(reduce::tree(self.mapped(step, earlier, P::EMPTY, term)));
        if self.portion.has(step) {
            *chain = extended;
        }
    }

    /// Stores a step's results. An unaligned Y gets a whole burst at once, behind a branch which
    /// also keeps the compiler from holding stores back until much later arithmetic is done.
    #[inline(always)]
    fn write(&self, step: usize) {
        self.portion.write(step, self.vectors[step], true);
        let written = step + 1;
        if written < STEPS && !written.is_multiple_of(Self::BURST) {
            return;
        }
        if !self.portion.y_is_aligned() {
            for step in step - step % Self::BURST..written {
                self.portion.write(step, self.vectors[step], false);
            }
        }
        if Self::KEEPS && written < STEPS {
            arch::delay(self.portion.pace_cycles);
        }
    }

    /// Weights load `BANK` steps at a time: `early` vectors of them before the scale is known, and
    /// later ones into their registers, or those of the X that has been stored.
    ///
    /// `early` is one bank or two. A wider weight starts with exactly one pair of banks, so with
    /// room for one bank it waits for the scale, and so does the edge's weight.
    #[inline(always)]
    fn store_banked<const BANK: usize>(
        mut self,
        weight: Weight,
        early: usize,
        scale: impl FnOnce() -> f32,
    ) {
        // The banks that have loaded once `stored` steps are done, at `vectors` to a step.
        let due = |stored: usize, vectors: usize| {
            let ahead = early.max(stored - stored % Self::BURST) / vectors;
            ((stored + ahead.max(BANK)) / BANK).min(STEPS.div_ceil(BANK))
        };
        let wide = weight.is_wider_than::<T>();
        let mut banks = [[[0; 4]; BANK]; STEPS];
        if !wide {
            for bank in 0..due(0, 1) {
                banks[bank] = weight.bank(self.portion, bank * BANK);
            }
        }
        let mut read_others = || {
            if wide {
                [banks[0], banks[1]] = weight.wide_banks(self.portion, 0);
            }
            weight.of_edge(self.portion)
        };
        let early_edge = (early >= 2 * BANK).then(&mut read_others);
        let scale = scale();
        let edge_weight = early_edge.unwrap_or_else(read_others);
        self.start_pass();
        if wide {
            for step in 0..STEPS {
                let (halves, slot) = (&banks[step / BANK * 2..], step % BANK);
                let of =
                    |lane: usize| F32::get(&halves[lane / F32::LANES][slot], lane % F32::LANES);
                self.replace(step, |x, lane| x * scale * of(lane));
                self.write(step);
                for bank in due(step, 2)..due(step + 1, 2) {
                    [banks[2 * bank], banks[2 * bank + 1]] =
                        weight.wide_banks(self.portion, bank * BANK);
                }
            }
        } else {
            for step in 0..STEPS {
                let weights = &banks[step / BANK][step % BANK];
                self.replace(step, |x, lane| x * scale * T::get(weights, lane));
                self.write(step);
                for bank in due(step, 1)..due(step + 1, 1) {
                    banks[bank] = weight.bank(self.portion, bank * BANK);
                }
            }
        }
        self.portion.write_edge(self.edge * scale * edge_weight);
    }
}

impl<T: Storage, const STEPS: usize> Share for Held<T, STEPS> {
    type Output = T;
    const FORM: Form = Form::Held(STEPS as u32);

    #[inline(always)]
    fn load(portion: Portion<T>) -> Self {
        let mut share = Self { portion, vectors: portion.read_x(), edge: portion.read_edge() };
        share.start_pass();
        share
    }

    #[inline(always)]
    fn reread(&self) -> Streamed<T, 1> {
        Streamed::load(self.portion.afresh())
    }

    #[inline(always)]
    fn reduce<P: Partial>(&self, term: impl Fn(f32, u32) -> P) -> P {
        let mut chains = self.start_chains(term(self.edge, self.portion.edge_col().unwrap_or(0)));
        for step in 0..STEPS {
            let col = self.portion.col(step);
            self.extend(&mut chains, step, |x, lane| term(x, col + lane as u32));
        }
        reduce::tree(chains)
    }

    #[inline(always)]
    fn sum_and_keep(&mut self, map: impl Fn(f32) -> f32) -> f32 {
        if Self::KEEPS || Self::CROWDED {
            self.start_pass();
        }
        if !Self::KEEPS {
            return self.reduce(|x, _| Sum(map(x))).0;
        }
        self.edge = map(self.edge);
        let mut chains = self.start_chains(Sum(self.edge));
        // Always true. The branch makes ptxas put each result in its operand's register.
        if self.portion.opaque_zero() == 0 {
            for step in 0..STEPS {
                self.replace(step, |x, _| map(x));
                self.extend(&mut chains, step, |kept, _| Sum(kept));
            }
        }
        reduce::tree(chains).0
    }

    #[inline(always)]
    fn store(mut self, map: impl Fn(f32, u32) -> f32) {
        self.start_pass();
        for step in 0..STEPS {
            let col = self.portion.col(step);
            self.replace(step, |x, lane| map(x, col + lane as u32));
            self.write(step);
        }
        self.portion.write_edge(map(self.edge, self.portion.edge_col().unwrap_or(0)));
    }

    #[inline(always)]
    fn store_kept(self, from_kept: impl Fn(f32) -> f32, from_x: impl Fn(f32) -> f32) {
        if Self::KEEPS {
            self.store(|kept, _| from_kept(kept));
        } else {
            self.store(|x, _| from_x(x));
        }
    }

    #[inline(always)]
    fn store_weighted(self, weight: Weight, scale: impl FnOnce() -> f32) {
        if Self::CROWDED {
            self.store_banked::<2>(weight, 2, scale);
        } else {
            self.store_banked::<4>(weight, 8, scale);
        }
    }
}
