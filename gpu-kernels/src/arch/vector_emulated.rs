//! The instructions of `vector_ptx.rs`, on the emulator.

use super::{read_global, write_global};
use bytemuck::Pod;

pub fn read(step: i32, reach: i32, address: u64, bytes: u32, piece_bytes: u32) -> [u32; 4] {
    fn pieces<T: Pod>(address: u64, words: &mut [u32]) {
        for (index, piece) in (0..).zip(bytemuck::cast_slice_mut::<_, T>(words)) {
            *piece = read_global(address + index * size_of::<T>() as u64);
        }
    }
    let mut words = [0; 4];
    if step < reach {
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

pub fn write(step: i32, reach: i32, address: u64, words: [u32; 4], piece_bytes: u32) {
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

pub fn write_evicting(step: i32, reach: i32, address: u64, words: [u32; 4], _: bool) {
    write(step, reach, address, words, 16);
}

pub fn prefetch(address: u64, bytes: u32) {
    for offset in [0, bytes as usize - 16] {
        emulator::thread::prefetch_global::<[u32; 4]>(address as usize + offset);
    }
}
