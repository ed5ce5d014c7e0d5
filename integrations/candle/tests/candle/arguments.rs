//! Arguments that are refused, and tensors without elements.

use candle_core::{DType, Device, Result, Tensor, Var};
use std::fmt::Debug;
use widerow_candle::{
    CrossEntropy, LogitsProcessor, Reduction, Sampler, add_rms_norm, cross_entropy,
    cross_entropy_with, log_softmax, rms_norm, rms_softmax, sample, softmax,
};

on_each_device!(bad_arguments_are_named, no_rows_give_no_results);

#[track_caller]
fn assert_refused(result: Result<impl Debug>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "{message}");
}

fn bad_arguments_are_named(device: &Device) -> Result<()> {
    let of = |dims: &[usize], dtype| Tensor::zeros(dims, dtype, device).unwrap();
    let floats = |dims: &[usize]| of(dims, DType::F32);
    let variable = |dims: &[usize]| Var::zeros(dims, DType::F32, device).unwrap().into_inner();
    let (x, targets) = (floats(&[2, 3]), of(&[2], DType::U32));

    assert_refused(softmax(&floats(&[]), 1.0), "x must have at least one axis");
    assert_refused(softmax(&of(&[2], DType::F64), 1.0), "x must be f32 or f16 or bf16, not f64");
    assert_refused(softmax(&x, -1.0), "temperature must be finite and not negative");
    assert_refused(softmax(&x, &floats(&[3])), "temperature must have the shape [2], not [3]");
    assert_refused(softmax(&x, &of(&[2], DType::F16)), "temperature must be f32, not f16");
    assert_refused(log_softmax(&x, &variable(&[2])), "temperature gets no gradient");
    assert_refused(rms_softmax(&x, f32::NAN), "eps must be finite");

    assert_refused(rms_norm(&x, &floats(&[2]), 0.0), "weight must have the shape [3], not [2]");
    assert_refused(rms_norm(&x, &of(&[3], DType::F16), 0.0), "weight must be f32, not f16");
    assert_refused(add_rms_norm(&x, &x.t()?, None, 0.0), "residual must have the shape [2, 3]");
    assert_refused(add_rms_norm(&x, &of(&[2, 3], DType::F16), None, 0.0), "residual must be f32");

    assert_refused(cross_entropy(&x, &floats(&[2])), "targets must be u8 or u32 or i64, not f32");
    assert_refused(cross_entropy(&x, &of(&[1], DType::U32)), "targets must have the shape [2]");
    assert_refused(cross_entropy(&floats(&[2, 0]), &targets), "not 2 of 0");
    for (weight, label_smoothing, words) in [
        (None, 2.0, "label_smoothing must be from 0 to 1"),
        (Some(variable(&[3])), 0.0, "weight gets no gradient"),
        (Some(of(&[3], DType::F16)), 0.0, "weight must be f32, not f16"),
        (Some(of(&[3], DType::F64)), 0.0, "weight must be f32, not f64"),
    ] {
        let options = CrossEntropy { weight, label_smoothing, ..CrossEntropy::default() };
        assert_refused(cross_entropy_with(&x, &targets, &options), words);
    }

    let new = || Sampler::new(0);
    assert_refused(sample(&floats(&[2, 0]), &new()), "logits, not 0");
    assert_refused(sample(&x, &new().top_p(1.5)), "top_p must be from 0 to 1");
    assert_refused(sample(&x, &new().top_k(&floats(&[2]))), "top_k must be i32 or i64, not f32");
    assert_refused(sample(&x, &new().min_p(&of(&[2], DType::F64))), "min_p cannot be f64");
    assert_refused(sample(&x, &new().bias(&floats(&[1, 3]))), "bias must have the shape [2, 3]");
    assert_refused(LogitsProcessor::from_sampler(new()).sample(&x), "takes one row");
    assert_refused(LogitsProcessor::new(0, Some(f64::NAN), None).sample(&x.get(0)?), "temperature");

    if !device.is_cpu() {
        let elsewhere = Tensor::zeros(3, DType::F32, &Device::Cpu)?;
        assert_refused(rms_norm(&x, &elsewhere, 0.0), "weight must be on the rows' device");
        assert_refused(sample(&x, &new().bias(&elsewhere)), "bias must be on the rows' device");
    }
    Ok(())
}

fn no_rows_give_no_results(device: &Device) -> Result<()> {
    // It starts past the end of its storage.
    let x = Tensor::zeros((2, 4), DType::F32, device)?.narrow(0, 2, 0)?.narrow(1, 1, 3)?;
    assert_eq!(softmax(&x, 1.0)?.dims(), [0, 3]);
    assert_eq!(softmax(&x.t()?, 1.0)?.dims(), [3, 0]);
    assert_eq!(add_rms_norm(&x, &x, None, 0.0)?.0.dims(), [0, 3]);
    assert_eq!(sample(&x, &Sampler::new(0))?.dims(), [0]);
    let targets = Tensor::zeros(1, DType::I64, device)?.narrow(0, 0, 0)?;
    let options = CrossEntropy { reduction: Reduction::None, ..CrossEntropy::default() };
    assert_eq!(cross_entropy_with(&x, &targets, &options)?.dims(), [0]);
    Ok(())
}

#[test]
fn no_rows_give_a_weight_a_gradient_of_zero() -> Result<()> {
    let x = Tensor::zeros((0, 3), DType::F32, &Device::Cpu)?;
    let weight = Var::ones(3, DType::F32, &Device::Cpu)?;
    let gradients = rms_norm(&x, weight.as_tensor(), 0.0)?.backward()?;
    assert_eq!(gradients.get(&weight).unwrap().to_vec1::<f32>()?, [0.0; 3]);
    Ok(())
}
