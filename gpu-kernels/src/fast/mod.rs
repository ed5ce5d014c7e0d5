//! The product's kernels: one launch, X read once and held in registers, Y written once.
//!
//! A row is dealt out to the warps of one or more blocks. An *operation* is written against a
//! thread's *share* of the row, which is held or streamed, and an *exchange*, which gives every
//! thread the summary of the whole row.

// An array stays in registers only if its loops unroll, and those over iterators may not.
#![allow(clippy::needless_range_loop)]

mod exchange;
mod held;
mod narrow;
mod portion;
mod prefetch;
mod rms_norm;
mod rms_softmax;
mod share;
mod softmax;
mod storage;
mod streamed;
mod table;
mod weight;

pub use exchange::{MAX_BLOCK_WARPS, MAX_PARTS, SHARED_BYTES, mailbox};
pub use prefetch::Prefetch;
pub use storage::Stored;
pub use table::{Entry, Form, KERNELS, Kind};

use crate::arch;
use crate::barrier::Watchdog;
use crate::memory::Global;
use exchange::{Exchange, Member};
use portion::Portion;
use share::Share;
use storage::Storage;

/// The most rows: a grid has at most this many blocks.
pub const MAX_ROWS: u32 = i32::MAX as u32;
/// The widest row.
pub const MAX_COLS: u32 = 1 << 30;

/// How the warps of a row exchange their summaries.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    /// Through shared memory. One block has the row.
    Block,
    /// With `st.async`, on sm_90. One cluster of at least two blocks, and of at most
    /// [`MAX_PARTS`] warps, has the row.
    Cluster,
    /// Through global memory, in a cooperative launch. At most [`mailbox::MAX_BLOCKS`] blocks have
    /// the row.
    Mailbox,
}

/// Arguments of every kernel of this module.
///
/// A launch has `groups * blocks_per_row` blocks of at most [`MAX_BLOCK_WARPS`] whole warps, and
/// at least [`SHARED_BYTES`] of shared memory. A *vector* is as many elements as make 16 bytes of Y.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Args {
    /// The input, aligned to its element.
    pub x: u64,
    /// The output, aligned to its element. It is X itself, or does not overlap it.
    pub y: u64,
    /// Elements from one row of X to the next.
    pub x_stride: u64,
    /// Elements from one row of Y to the next; at least `cols`.
    pub y_stride: u64,
    /// Zero, or an `f32` temperature for each row, or a weight for each column.
    pub side: u64,
    /// [`Route::Mailbox`] only: [`mailbox::WORDS`], zero at first and used by nothing else.
    pub mailboxes: Global<u64>,
    /// [`Route::Mailbox`] only: the bound on its waits.
    pub watchdog: Watchdog,
    /// From 1 to [`MAX_ROWS`].
    pub rows: u32,
    /// From 1 to [`MAX_COLS`].
    pub cols: u32,
    /// `eps`, or the temperature if `side` is zero.
    pub scalar: f32,
    /// The type of X: that of Y, or any if Y is `f32`.
    pub input: Stored,
    /// The type of the weight: that of X, or `f32`.
    pub weight: Stored,
    /// How a row's warps exchange their summaries.
    pub route: Route,
    /// How many blocks share a row.
    pub blocks_per_row: u32,
    /// [`mailbox::box_slots`] of that.
    pub box_slots: u32,
    /// How many rows are in progress at once. It equals `rows`, except that with
    /// [`Route::Mailbox`] it is at most [`mailbox::max_groups`], and may be less than `rows` if
    /// [`Form::takes_further_rows`].
    pub groups: u32,
    /// A row's warps cover it with this many vectors each: at most 32 times the number that a
    /// thread of the kernel holds, unless it streams.
    pub warp_vectors: u32,
    /// A row's vectors start at the first address of Y with these bits clear: 127, which needs
    /// three warps for the elements left over, or 15. With 0 they start at the first column, so
    /// that a row's result does not depend on where it lies.
    pub alignment_mask: u32,
    /// The later half of the groups start this much later, so that their loads and arithmetic
    /// overlap the exchanges and stores of the earlier half.
    pub stagger_cycles: u32,
    /// Likewise, each group starts this much later than the one before it.
    pub ramp_cycles: u32,
    /// A warp that stores `f32` waits this long after every second vector. Queues then stay short,
    /// and the messages of rows that are behind get through.
    pub pace_cycles: u32,
    /// A mailbox is first polled this long after the block's own message. A poll that comes too
    /// early costs a whole further trip to L2.
    pub settle_cycles: u32,
    /// If not zero, a programmatic successor may start at once, and not only when the stores do.
    /// That hides its launch behind a very short kernel, but places larger grids unevenly.
    pub admits_early: u32,
    /// [`Form::Narrow`] only: if not zero, L2 gives up Y before X and the weight.
    pub evicts_output: u32,
    /// What a group's first row fetches, unless it streams.
    pub prefetch: Prefetch,
}

impl Args {
    #[inline(always)]
    fn admit_if_early(&self) {
        if self.admits_early != 0 {
            arch::admit_next_kernel();
        }
    }

    /// Waits for the previous kernel, and then `cycles` more. `prepared` is computed first.
    #[inline(always)]
    fn wait_for_turn(&self, prepared: u64, cycles: u32) {
        arch::wait_for_previous_kernel_after((prepared ^ prepared >> 32) as u32 >> 1 | cycles);
        arch::delay(cycles);
    }
}

/// What is computed for each row.
trait Operation {
    const KIND: Kind;

    /// Every thread of the row calls, with its share loading.
    fn apply<S: Share>(args: &Args, row: u32, share: S, exchange: &mut impl Exchange);
}

#[inline(always)]
fn run<O: Operation, S: Share>(args: &Args) {
    arch::limit_registers(const { S::FORM.registers(O::KIND, S::Output::STORED) });
    args.admit_if_early();
    let member = Member::of(args);
    // All that needs no global memory comes first, where it overlaps the previous kernel.
    let mut exchange = exchange::Routed::prepare(args, member);
    let mut row = member.group;
    let mut portion = Portion::of(args, row, member);
    let mut status_address = exchange.status_address();
    let late = 2 * member.group > args.groups - 1;
    let start_cycles =
        arch::pin(member.group * args.ramp_cycles + if late { args.stagger_cycles } else { 0 });

    if !matches!(S::FORM, Form::Streamed) {
        portion.prefetch(args.prefetch, row);
    }
    args.wait_for_turn(portion.witness() ^ status_address, start_cycles);
    loop {
        exchange.open(status_address);
        let share = S::load(portion);
        exchange.meet();
        O::apply(args, row, share, &mut exchange);
        row += args.groups;
        if !S::FORM.takes_further_rows() || row >= args.rows {
            break;
        }
        portion = Portion::of(args, row, exchange.next_row());
        status_address = exchange.status_address();
    }
}
