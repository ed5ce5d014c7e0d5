//! The window block's library interface. `host/tests/window` compares its kernel with the oracle.

use oracle::window::{self as reference, Half, Image};
use widerow::cust::{self, prelude::*};
use widerow::device::{Emulated, Gpu};
use widerow::window::{Buffers, Plan, Schedule, Shape, Weights};
use widerow::window::{encode, pack_features, unpack_features};

#[test]
fn named_tensors_pack_as_the_oracle_packs_them() {
    let weights = reference::Weights::seeded(4);
    let packed = Weights::from_tensors(|name, _| {
        let tensor = weights.tensors.iter().find(|tensor| tensor.name == name).unwrap();
        Ok(tensor.matrix.values.iter().map(|value| value.to_f32()).collect())
    });
    assert!(packed.unwrap().image() == *weights.pack());
}

#[test]
fn features_pack_as_the_oracle_packs_them() {
    let values: Vec<Half> = (0..=u16::MAX).map(Half::from_bits).collect();
    let bytes = pack_features(&values.iter().map(|x| x.to_f32()).collect::<Vec<_>>()).unwrap();
    let unpacked = unpack_features(&bytes).unwrap();
    for (index, value) in values.into_iter().enumerate() {
        assert_eq!(bytes[index / 32 * 32 + reference::channel_byte(index % 32)], value.to_e4m3());
        assert!(Half::round(unpacked[index].into()).is(value.quantise()));
    }
}

#[track_caller]
fn assert_refused<T>(outcome: widerow::Result<T>, cause: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn a_card_before_hopper_is_refused() {
    let (device, shape) = (Emulated::default().with_capability(89), Shape::new(8, 8, [0, 0]));
    assert_refused(Schedule::new(&device, shape.unwrap()), "needs sm_90 (Hopper) or later");
}

#[test]
fn bad_shapes_and_inputs_are_refused() {
    assert_refused(Shape::new(7, 8, [0, 0]), "width must be even");
    assert_refused(Shape::new(8, 0, [0, 0]), "height must be even");
    assert_refused(Shape::new(16386, 8, [0, 0]), "to 16384");
    assert_refused(Shape::new(8, 8, [0, 3]), "0, 2, 4 or 6, not 3");
    assert_refused(Weights::from_image(&[0; 100]), "54560 bytes, not 100");
    let short = Weights::from_tensors(|_, _| Ok(vec![0.0]));
    assert_refused(short, "embed.0.weight has shape [32, 32]");
    assert_refused(pack_features(&[0.0; 33]), "whole pixels");

    let shape = Shape::new(2, 2, [0, 0]).unwrap();
    let weights = Weights::from_image(&[0; 54560]).unwrap();
    let outcome = encode(&Emulated::default(), shape, &weights, &[0; 128], &[]);
    assert_refused(outcome, "2 × 2 image needs 32 bytes of colour, not 0");
    let small =
        emulator::Device { shared_bytes_per_multiprocessor: 48 << 10, ..Default::default() };
    assert_refused(Schedule::new(&Emulated::new(small, Default::default()), shape), "Hopper");
}

#[test]
fn bad_addresses_are_refused() {
    let shape = Shape::new(2, 2, [0, 0]).unwrap();
    let schedule = Schedule::new(&Emulated::default(), shape).unwrap();
    let [features, colour, arena, merged, remainder, gated, pooled, weights] =
        [1, 2, 3, 4, 5, 6, 7, 8].map(|place| 128 * place);
    let good = Buffers { features, colour, weights, arena, merged, remainder, gated, pooled };
    schedule.launch(good).unwrap();
    assert_refused(schedule.launch(Buffers { arena: features, ..good }), "arena overlaps features");
    assert_refused(schedule.launch(Buffers { pooled: gated + 16, ..good }), "overlaps gated");
    assert_refused(schedule.launch(Buffers { colour: colour + 8, ..good }), "aligned to 16");
    assert_refused(schedule.launch(Buffers { merged: 0, ..good }), "non-null");
}

#[test]
#[ignore = "needs a GPU"]
fn a_plan_over_cust_buffers_gives_what_slices_give() {
    let (image, shape) = (Image::seeded(70, 50, 5), Shape::new(70, 50, [2, 4]).unwrap());
    let weights = Weights::from_image(&*reference::Weights::seeded(5).pack()).unwrap();
    let (gpu, colour) = (Gpu::new(0).unwrap(), bytemuck::cast_slice(&image.colour));
    let expected = encode(&gpu, shape, &weights, &image.features, colour).unwrap();

    let _current = gpu.enter().unwrap();
    let upload = |bytes: &[u8]| DeviceBuffer::from_slice(bytes).unwrap();
    let mut buffers = shape.bytes().map(|&bytes| upload(&vec![0; bytes]));
    buffers.features = upload(&image.features);
    buffers.colour = upload(bytemuck::cast_slice(colour));
    buffers.weights = upload(weights.image());
    let (plan, slices) = (Plan::new(0, shape).unwrap(), buffers.map(|buffer| **buffer));
    let stream = Stream::new(cust::stream::StreamFlags::DEFAULT, None).unwrap();
    assert_refused(plan.run(Buffers { pooled: slices.gated, ..slices }, &stream), "of pooled");
    plan.run(slices, &stream).unwrap();
    stream.synchronize().unwrap();

    let actual = buffers.map(|buffer| buffer.as_host_vec().unwrap());
    assert!(actual.arena == expected.arena && actual.merged == expected.merged);
    assert!(actual.gated == bytemuck::cast_slice::<_, u8>(&expected.gated));
}
