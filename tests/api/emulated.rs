//! What the emulated device tells a kernel's author.

use emulator::thread;
use widerow::device::{Device, Emulated, Geometry, Launch};
use widerow::engine::Kernel;

#[test]
fn a_stray_access_is_placed_beside_the_nearest_buffer() {
    let device = Emulated::default();
    let (named, line) = (device.allocate(64).unwrap().named("logits"), line!());
    let unnamed = device.allocate(32).unwrap();
    let complaint = |address: u64| {
        let kernel = Kernel::new("stray", |&at: &u64| thread::write_global(at as usize, 0_u32));
        // SAFETY: the emulator checks every access.
        let outcome = unsafe { device.run(&[Launch::new(kernel, Geometry::new(1, 32), address)]) };
        outcome.unwrap_err().to_string()
    };
    for (address, words) in [
        (named.address() + 64, "offset 64 of the buffer `logits`, which has 64 bytes".into()),
        (named.address() - 4, "offset -4 of the buffer `logits`".into()),
        (unnamed.address() + 32, format!("32 of the buffer made at {}:{}:", file!(), line + 1)),
    ] {
        let message = complaint(address);
        assert!(message.contains(&words) && message.contains("stray"), "{message}");
    }
}
