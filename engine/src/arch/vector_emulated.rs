//! The instructions of `vector_ptx.rs`, on the emulator.

use super::emulator::thread;
use super::{read_global, write_global};
use bytemuck::Pod;

#[track_caller]
pub fn read(step: i32, reach: i32, address: u64, bytes: u32, piece_bytes: u32) -> [u32; 4] {
    #[track_caller]
    fn pieces<T: Pod>(address: u64, words: &mut [u32]) {
        for (index, piece) in (0..).zip(bytemuck::cast_slice_mut::<_, T>(words)) {
            *piece = read_global(address + index * size_of::<T>() as u64);
        }
    }
    let mut words = [0; 4];
    if step < reach && bytes == 2 {
        words[0] = read_global::<u16>(address).into();
    } else if step < reach {
        let words = &mut words[..bytes as usize / 4];
        match piece_bytes {
            16 => pieces::<[u32; 4]>(address, words),
            8 => pieces::<[u32; 2]>(address, words),
            4 => pieces::<u32>(address, words),
            _ => pieces::<u16>(address, words),
        }
    }
    words
}

#[track_caller]
pub fn write(step: i32, reach: i32, address: u64, words: [u32; 4], piece_bytes: u32) {
    #[track_caller]
    fn pieces<T: Pod>(address: u64, words: &[u32]) {
        for (index, &piece) in (0..).zip(bytemuck::cast_slice::<_, T>(words)) {
            write_global(address + index * size_of::<T>() as u64, piece);
        }
    }
    if step < reach {
        match piece_bytes {
            16 => pieces::<[u32; 4]>(address, &words),
            4 => pieces::<u32>(address, &words),
            _ => pieces::<u16>(address, &words),
        }
    }
}

#[track_caller]
pub fn write_one(step: i32, reach: i32, address: u64, word: u32, bytes: u32) {
    match bytes {
        _ if step >= reach => {}
        4 => write_global(address, word),
        _ => write_global(address, word as u16),
    }
}

/// The copy is made at once, so only a card shows a missing [`finish_copies`].
#[track_caller]
pub fn start_copy(step: i32, reach: i32, address: u64, shared: u32) {
    if step < reach {
        thread::write_shared(shared, read_global::<[u32; 4]>(address));
    }
}

pub fn finish_copies() {}

#[track_caller]
pub fn prefetch_line(address: u64) {
    thread::prefetch_global::<u8>(address as usize);
}

#[track_caller]
pub fn prefetch(address: u64, bytes: u32) {
    for offset in [0, bytes as usize - 16] {
        thread::prefetch_global::<[u32; 4]>(address as usize + offset);
    }
}
