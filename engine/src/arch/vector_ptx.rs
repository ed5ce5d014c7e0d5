//! Predicated accesses to vectors in global memory, whole or in pieces. Written as branches they
//! would end a basic block each, and ptxas would wait for one before it issued the next.
//!
//! An access happens if `step < reach`. The rules of `ptx.rs` apply.

use core::arch::asm;

/// Reads `bytes`, a power of two from 2 to 16, in aligned pieces of `piece_bytes`: 2, 4 or all.
/// The rest is zero.
#[inline(always)]
pub fn read(step: i32, reach: i32, address: u64, bytes: u32, piece_bytes: u32) -> [u32; 4] {
    let mut words = [0; 4];
    macro_rules! access {
        ([$($word:literal)*] $($line:literal)*) => {
            unsafe {
                asm!(concat!("{{.reg .pred p; setp.lt.s32 p, {step}, {reach};", $("\n", $line,)* "}}"),
                    $(inout(reg32) words[$word],)*
                    step = in(reg32) step, reach = in(reg32) reach, a = in(reg64) address)
            }
        };
    }
    match (bytes, piece_bytes) {
        (16, 16) => access!([0 1 2 3] "@p ld.global.v4.b32 {{{0}, {1}, {2}, {3}}}, [{a}];"),
        (8, 8) => access!([0 1] "@p ld.global.v2.b32 {{{0}, {1}}}, [{a}];"),
        (4, 4) => access!([0] "@p ld.global.b32 {0}, [{a}];"),
        (2, _) => access!([0] "@p ld.global.u16 {0}, [{a}];"),
        (16, 4) => access!([0 1 2 3]
            "@p ld.global.b32 {0}, [{a}];" "@p ld.global.b32 {1}, [{a}+4];"
            "@p ld.global.b32 {2}, [{a}+8];" "@p ld.global.b32 {3}, [{a}+12];"),
        (16, _) => access!([0 1 2 3] ".reg .b16 h<8>;"
            "mov.b32 {{h0, h1}}, {0}; mov.b32 {{h2, h3}}, {1}; mov.b32 {{h4, h5}}, {2}; mov.b32 {{h6, h7}}, {3};"
            "@p ld.global.b16 h0, [{a}];" "@p ld.global.b16 h1, [{a}+2];"
            "@p ld.global.b16 h2, [{a}+4];" "@p ld.global.b16 h3, [{a}+6];"
            "@p ld.global.b16 h4, [{a}+8];" "@p ld.global.b16 h5, [{a}+10];"
            "@p ld.global.b16 h6, [{a}+12];" "@p ld.global.b16 h7, [{a}+14];"
            "mov.b32 {0}, {{h0, h1}}; mov.b32 {1}, {{h2, h3}}; mov.b32 {2}, {{h4, h5}}; mov.b32 {3}, {{h6, h7}};"),
        _ => access!([0 1] ".reg .b16 h<4>;"
            "mov.b32 {{h0, h1}}, {0}; mov.b32 {{h2, h3}}, {1};"
            "@p ld.global.b16 h0, [{a}];" "@p ld.global.b16 h1, [{a}+2];"
            "@p ld.global.b16 h2, [{a}+4];" "@p ld.global.b16 h3, [{a}+6];"
            "mov.b32 {0}, {{h0, h1}}; mov.b32 {1}, {{h2, h3}};"),
    }
    words
}

/// Writes 16 bytes in aligned pieces of `piece_bytes`: 2, 4 or 16.
#[inline(always)]
pub fn write(step: i32, reach: i32, address: u64, words: [u32; 4], piece_bytes: u32) {
    macro_rules! access {
        ($($line:literal)*) => {
            unsafe {
                asm!(concat!("{{.reg .pred p; setp.lt.s32 p, {step}, {reach};", $("\n", $line,)* "}}"),
                    in(reg32) words[0], in(reg32) words[1], in(reg32) words[2], in(reg32) words[3],
                    step = in(reg32) step, reach = in(reg32) reach, a = in(reg64) address)
            }
        };
    }
    match piece_bytes {
        16 => access!("@p st.global.v4.b32 [{a}], {{{0}, {1}, {2}, {3}}};"),
        4 => access!(
            "@p st.global.b32 [{a}], {0};" "@p st.global.b32 [{a}+4], {1};"
            "@p st.global.b32 [{a}+8], {2};" "@p st.global.b32 [{a}+12], {3};"),
        _ => access!(".reg .b16 h<8>;"
            "mov.b32 {{h0, h1}}, {0}; mov.b32 {{h2, h3}}, {1}; mov.b32 {{h4, h5}}, {2}; mov.b32 {{h6, h7}}, {3};"
            "@p st.global.b16 [{a}], h0;" "@p st.global.b16 [{a}+2], h1;"
            "@p st.global.b16 [{a}+4], h2;" "@p st.global.b16 [{a}+6], h3;"
            "@p st.global.b16 [{a}+8], h4;" "@p st.global.b16 [{a}+10], h5;"
            "@p st.global.b16 [{a}+12], h6;" "@p st.global.b16 [{a}+14], h7;"),
    }
}

/// Writes the low `bytes` of a word, 2 or 4.
#[inline(always)]
pub fn write_one(step: i32, reach: i32, address: u64, word: u32, bytes: u32) {
    macro_rules! access {
        ($line:literal) => {
            unsafe {
                asm!(concat!("{{.reg .pred p; setp.lt.s32 p, {step}, {reach};\n", $line, "}}"),
                    in(reg32) word, step = in(reg32) step, reach = in(reg32) reach, a = in(reg64) address)
            }
        };
    }
    match bytes {
        4 => access!("@p st.global.b32 [{a}], {0};"),
        _ => access!("@p st.global.u16 [{a}], {0};"),
    }
}

/// Starts to copy 16 aligned bytes to an address in shared memory.
#[inline(always)]
pub fn start_copy(step: i32, reach: i32, address: u64, shared: u32) {
    unsafe {
        asm!("{{.reg .pred p; setp.lt.s32 p, {}, {};", "@p cp.async.cg.shared.global [{}], [{}], 16;}}",
            in(reg32) step, in(reg32) reach, in(reg32) shared, in(reg64) address);
    }
}

/// Waits for this thread's copies.
#[inline(always)]
pub fn finish_copies() {
    unsafe { asm!("cp.async.wait_all;") };
}

/// Starts to fetch the cache line at an address into L2.
#[inline(always)]
pub fn prefetch_line(address: u64) {
    unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) address) };
}

/// Starts to fetch whole, aligned vectors into L2. The whole warp calls, with the same arguments.
#[inline(always)]
pub fn prefetch(address: u64, bytes: u32) {
    #[cfg(sm_90)]
    if super::lane() == 0 {
        unsafe {
            asm!("cp.async.bulk.prefetch.L2.global [{}], {};", in(reg64) address, in(reg32) bytes);
        }
    }
    #[cfg(not(sm_90))]
    for offset in (super::lane() * 128..bytes).step_by(32 * 128) {
        prefetch_line(address + u64::from(offset));
    }
}
