//! PTX instructions.
//!
//! Everything that a warp or block must execute together comes from an LLVM intrinsic. Those are
//! marked convergent; an `asm!` block is not, and may be cloned into both arms of a branch.
//!
//! SAFETY, for the whole file: addresses are valid by the launch's promise (see the crate root),
//! and every other instruction is defined for all operands.

use bytemuck::Pod;
use core::arch::{asm, global_asm};
use core::mem::transmute_copy;

#[allow(warnings)]
mod cuda_std {
    macro_rules! asm {
        ($($tokens:tt)*) => { core::arch::asm!($($tokens)*) };
    }
    include!(env!("WIDEROW_CUDA_STD_ATOMICS"));
}

global_asm!(".extern .shared .align 16 .b8 dynamic_shared[];");

unsafe extern "C" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    pub(crate) safe fn thread_index() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.x"]
    pub(crate) safe fn block_threads() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    pub(crate) safe fn block_index() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.x"]
    pub(crate) safe fn grid_blocks() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.globaltimer"]
    pub(crate) safe fn clock_ns() -> u64;

    /// `a * b + c`, rounded once.
    #[link_name = "llvm.fma.f32"]
    pub(crate) safe fn fma(a: f32, b: f32, c: f32) -> f32;
    /// The correctly rounded root.
    #[link_name = "llvm.nvvm.sqrt.rn.f"]
    pub(crate) safe fn sqrt(value: f32) -> f32;
    /// The greater value, or NaN if either is.
    #[link_name = "llvm.nvvm.fmax.nan.f"]
    pub(crate) safe fn maximum(a: f32, b: f32) -> f32;
    /// `2^value` to two ulps, or zero where that is subnormal.
    #[link_name = "llvm.nvvm.ex2.approx.ftz.f32"]
    pub(crate) safe fn exp2_approximate(value: f32) -> f32;

    /// Waits for the lanes in the mask, among which the caller must be.
    #[cfg(not(sm_90))]
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    pub(crate) safe fn warp_barrier(members: u32);

    #[link_name = "llvm.nvvm.read.ptx.sreg.clock"]
    safe fn clock_cycles() -> u32;
    #[link_name = "llvm.nvvm.redux.sync.max"]
    safe fn redux_max(value: i32, members: u32) -> i32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(members: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.aligned.all"]
    safe fn barrier_cta_sync(barrier: u32);
    #[link_name = "llvm.nvvm.shfl.sync.bfly.f32"]
    safe fn shfl_bfly(members: u32, value: f32, lane_mask: u32, clamp: u32) -> f32;
}

/// Waits for the whole block, and orders its memory accesses.
#[inline(always)]
pub(crate) fn block_barrier() {
    barrier_cta_sync(0);
}

/// The value of lane `lane() ^ lane_mask`. The whole warp must call it.
#[inline(always)]
pub(crate) fn shuffle_xor(value: f32, lane_mask: u32) -> f32 {
    shfl_bfly(u32::MAX, value, lane_mask, 31)
}

/// The greatest of the lanes' values. The whole warp must call it.
#[inline(always)]
pub(crate) fn warp_maximum(value: i32) -> i32 {
    redux_max(value, u32::MAX)
}

/// One bit for each lane's vote. The whole warp must call it.
#[inline(always)]
pub(crate) fn ballot(vote: bool) -> u32 {
    vote_ballot(u32::MAX, vote)
}

/// `value`, computed here and kept in a register. Left alone, ptxas recomputes indices and shared
/// addresses from slow special registers at each use. The whole warp must call it.
#[inline(always)]
pub(crate) fn pin(value: u32) -> u32 {
    shuffle_xor(f32::from_bits(value), 0).to_bits()
}

/// Caps the kernel's registers for each thread. The build moves this comment into its header.
#[inline(always)]
pub(crate) fn limit_registers(registers: u32) {
    unsafe {
        match registers {
            ..=56 => asm!("// directive .maxnreg 56"),
            57..=64 => asm!("// directive .maxnreg 64"),
            65..=72 => asm!("// directive .maxnreg 72"),
            73..=80 => asm!("// directive .maxnreg 80"),
            81..=96 => asm!("// directive .maxnreg 96"),
            _ => asm!("// directive .maxnreg 128"),
        }
    }
}

/// Waits until the stream's earlier kernels have finished. A kernel that may be launched
/// programmatically calls this before it reads or writes global memory.
#[inline(always)]
pub(crate) fn wait_for_previous_kernel() {
    #[cfg(sm_90)]
    unsafe {
        asm!("griddepcontrol.wait;");
    }
}

/// The same, but only when `word`, which is not `u32::MAX`, has been computed. Otherwise ptxas
/// moves the wait above the work that should overlap it.
#[inline(always)]
#[cfg_attr(not(sm_90), allow(unused_variables))]
pub(crate) fn wait_for_previous_kernel_after(word: u32) {
    #[cfg(sm_90)]
    unsafe {
        asm!("{{.reg .pred p; setp.ne.u32 p, {}, -1;", "@p griddepcontrol.wait;}}", in(reg32) word);
    }
}

/// Lets a programmatically launched successor start, once every block has called this or exited.
#[inline(always)]
pub(crate) fn admit_next_kernel() {
    #[cfg(sm_90)]
    unsafe {
        asm!("griddepcontrol.launch_dependents;");
    }
}

/// Called in each turn of a polling loop.
#[inline(always)]
pub(crate) fn pause() {}

/// Spins for that many cycles. `nanosleep` is too coarse for a fraction of a microsecond.
#[inline(always)]
pub(crate) fn delay(cycles: u32) {
    if cycles != 0 {
        let start = clock_cycles();
        while clock_cycles().wrapping_sub(start) < cycles {}
    }
}

/// The address of this block's shared memory.
#[inline(always)]
pub(crate) fn shared_base() -> u32 {
    let base: u32;
    unsafe { asm!("mov.u32 {}, dynamic_shared;", out(reg32) base, options(pure, nomem)) };
    base
}

/// The two `f16` of a word, the low one first.
#[inline(always)]
pub(crate) fn widen_f16_pair(word: u32) -> [f32; 2] {
    let (low, high);
    unsafe {
        asm!("{{.reg .b16 l, h; mov.b32 {{l, h}}, {}; cvt.f32.f16 {}, l; cvt.f32.f16 {}, h;}}",
            in(reg32) word, out(reg32) low, out(reg32) high, options(pure, nomem));
    }
    [low, high]
}

/// The two `bf16` of a word, the low one first.
#[inline(always)]
pub(crate) fn widen_bf16_pair(word: u32) -> [f32; 2] {
    let (low, high);
    unsafe {
        asm!("prmt.b32 {1}, {0}, 0, 0x1044; prmt.b32 {2}, {0}, 0, 0x3244;",
            in(reg32) word, out(reg32) low, out(reg32) high, options(pure, nomem));
    }
    [low, high]
}

/// Rounds two values to nearest, into the low and high `f16` of a word.
#[inline(always)]
pub(crate) fn narrow_to_f16_pair([low, high]: [f32; 2]) -> u32 {
    let word;
    unsafe {
        asm!("cvt.rn.f16x2.f32 {}, {}, {};",
            out(reg32) word, in(reg32) high, in(reg32) low, options(pure, nomem));
    }
    word
}

/// Rounds two values to nearest, into the low and high `bf16` of a word.
#[inline(always)]
pub(crate) fn narrow_to_bf16_pair([low, high]: [f32; 2]) -> u32 {
    let word;
    unsafe {
        asm!("cvt.rn.bf16x2.f32 {}, {}, {};",
            out(reg32) word, in(reg32) high, in(reg32) low, options(pure, nomem));
    }
    word
}

/// Defines a load and a store of 2, 4, 8 or 16 aligned bytes, each one instruction.
macro_rules! accessors {
    ($read:ident, $write:ident, $space:literal, $place:ty, $class:ident) => {
        #[inline(always)]
        pub(crate) fn $read<T: Pod>(address: $place) -> T {
            const { assert!(matches!(size_of::<T>(), 2 | 4 | 8 | 16)) };
            let mut words = [0u32; 4];
            unsafe {
                match size_of::<T>() {
                    2 => asm!(concat!("ld.", $space, ".u16 {}, [{}];"),
                        out(reg32) words[0], in($class) address),
                    4 => asm!(concat!("ld.", $space, ".b32 {}, [{}];"),
                        out(reg32) words[0], in($class) address),
                    8 => asm!(concat!("ld.", $space, ".v2.b32 {{{}, {}}}, [{}];"),
                        out(reg32) words[0], out(reg32) words[1], in($class) address),
                    _ => asm!(concat!("ld.", $space, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                        out(reg32) words[0], out(reg32) words[1],
                        out(reg32) words[2], out(reg32) words[3], in($class) address),
                }
                transmute_copy(&words)
            }
        }

        #[inline(always)]
        pub(crate) fn $write<T: Pod>(address: $place, value: T) {
            const { assert!(matches!(size_of::<T>(), 2 | 4 | 8 | 16)) };
            let mut words = [0u32; 4];
            unsafe {
                words.as_mut_ptr().cast::<T>().write_unaligned(value);
                match size_of::<T>() {
                    2 => asm!(concat!("st.", $space, ".u16 [{}], {};"),
                        in($class) address, in(reg32) words[0]),
                    4 => asm!(concat!("st.", $space, ".b32 [{}], {};"),
                        in($class) address, in(reg32) words[0]),
                    8 => asm!(concat!("st.", $space, ".v2.b32 [{}], {{{}, {}}};"),
                        in($class) address, in(reg32) words[0], in(reg32) words[1]),
                    _ => asm!(concat!("st.", $space, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                        in($class) address, in(reg32) words[0], in(reg32) words[1],
                        in(reg32) words[2], in(reg32) words[3]),
                }
            }
        }
    };
}

accessors!(read_global, write_global, "global", u64, reg64);
accessors!(read_shared, write_shared, "shared", u32, reg32);

// Device-scope atomics. `cuda_std` misspells the scope of its loads, so those are written here.

#[inline(always)]
pub(crate) fn add_acquire(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_acquire_u32_device(address as *mut u32, amount) }
}

#[inline(always)]
pub(crate) fn add_release(address: u64, amount: u32) -> u32 {
    unsafe { cuda_std::atomics::atomic_fetch_add_release_u32_device(address as *mut u32, amount) }
}

#[inline(always)]
pub(crate) fn load_relaxed(address: u64) -> u32 {
    let value;
    unsafe { asm!("ld.relaxed.gpu.global.u32 {}, [{}];", out(reg32) value, in(reg64) address) };
    value
}

#[inline(always)]
pub(crate) fn load_acquire(address: u64) -> u32 {
    let value;
    unsafe { asm!("ld.acquire.gpu.global.u32 {}, [{}];", out(reg32) value, in(reg64) address) };
    value
}

/// A relaxed store that the host sees too.
#[inline(always)]
pub(crate) fn store_system(address: u64, value: u32) {
    unsafe { asm!("st.relaxed.sys.global.u32 [{}], {};", in(reg64) address, in(reg32) value) };
}

/// A relaxed load of a whole 64-bit word.
#[inline(always)]
pub(crate) fn load_message(address: u64) -> u64 {
    let value;
    unsafe { asm!("ld.relaxed.gpu.global.u64 {}, [{}];", out(reg64) value, in(reg64) address) };
    value
}

/// A relaxed store of a whole 64-bit word.
#[inline(always)]
pub(crate) fn store_message(address: u64, value: u64) {
    unsafe { asm!("st.relaxed.gpu.global.u64 [{}], {};", in(reg64) address, in(reg64) value) };
}
