//! The sampler, whose tokens are those of widerow's over slices on any device.

use crate::compare::{FLOATS, VIEWS, assert_close, exact, log_softmax, random};
use candle_core::{D, DType, Device, IndexOp, Result, Tensor};
use widerow_candle::widerow::{self, Array, Draws, Layout};
use widerow_candle::{LogitsProcessor, Logprobs, Sampler, sample, sample_with_logprobs};

on_each_device!(
    tokens_of_every_view,
    every_setting_as_a_tensor,
    a_processor_moves_on_at_each_draw,
    a_processor_takes_the_arguments_of_candles,
    a_bad_row_is_reported,
    a_draw_follows_the_work_before_it,
);

fn values<T: candle_core::WithDType>(tensor: &Tensor) -> Result<Vec<T>> {
    tensor.to_device(&Device::Cpu)?.to_dtype(T::DTYPE)?.flatten_all()?.to_vec1()
}

fn over_slices(logits: &Tensor, sampler: &widerow::Sampler) -> Result<Vec<i64>> {
    let cols = logits.dim(D::Minus1)?;
    let mut tokens = vec![0; logits.elem_count() / cols];
    let (layout, draws) = (Layout::new(tokens.len(), cols), Draws::new(&mut tokens[..]));
    widerow::cpu::sample(sampler, layout, &values::<f32>(logits)?, draws).unwrap();
    Ok(tokens)
}

fn tokens_of_every_view(device: &Device) -> Result<()> {
    let sampler = Sampler::new(5).offset(3).temperature(2.0).top_k(20).top_p(0.9).min_p(0.01);
    let same = widerow::Sampler::new(5).offset(3).temperature(2.0).top_k(20).top_p(0.9).min_p(0.01);
    for (name, view) in VIEWS {
        for dtype in FLOATS {
            let case = format!("{name}, {dtype:?}");
            let logits = view(&random(1, &[3, 4, 70], dtype)?.to_device(device)?)?;
            let tokens = sample(&logits, &sampler)?;
            assert_eq!(tokens.dims(), &logits.dims()[..logits.rank() - 1]);
            assert_eq!(values::<i64>(&tokens)?, over_slices(&logits, &same)?, "{case}");

            let (again, logprobs) = sample_with_logprobs(&logits, &sampler, Logprobs::Raw)?;
            assert_eq!(values::<i64>(&again)?, values::<i64>(&tokens)?, "{case}");
            let columns = tokens.to_device(&Device::Cpu)?.unsqueeze(D::Minus1)?;
            let expected = log_softmax(&exact(&logits)?)?.gather(&columns, D::Minus1)?;
            assert_close(&case, &logprobs, &expected.squeeze(D::Minus1)?, 0.0)?;
        }
    }
    Ok(())
}

fn every_setting_as_a_tensor(device: &Device) -> Result<()> {
    const ROWS: usize = 64;
    const COLS: usize = 70;
    let between = |seed, dims: &[usize], low: f64, high: f64| {
        let step = (high - low) / 6.0;
        random(seed, dims, DType::F32)?.affine(step, low + 3.0 * step)?.to_device(device)
    };
    let each = |seed, low, high| between(seed, &[ROWS], low, high);
    let logits = between(1, &[ROWS, COLS], -3.0, 3.0)?;
    let integers = [each(2, 1.0, 1e6)?, each(3, 1.0, 1e6)?, each(4, 5.0, 30.0)?];
    let [seed, offset, top_k] = integers.map(|it| it.to_dtype(DType::U32).unwrap());
    let ranges = [(0.5, 2.0), (0.6, 1.0), (0.0, 0.4), (1.0, 2.0), (0.0, 0.5), (0.0, 1.0)];
    let floats: [_; 6] =
        std::array::from_fn(|at| each(5 + at as u64, ranges[at].0, ranges[at].1).unwrap());
    // One row for all, spaced rows, and a bitmask that ends before its row does.
    let bias = between(11, &[COLS], -1.0, 1.0)?;
    let counts = between(12, &[ROWS, COLS + 3], 0.1, 3.0)?.to_dtype(DType::I64)?.i((.., 3..))?;
    let allowed = between(13, &[ROWS, 2], 1e8, 4e9)?.to_dtype(DType::U32)?;

    macro_rules! with {
        ($sampler:expr, $floats:ident) => {
            $sampler
                .temperature(&$floats[0])
                .top_p(&$floats[1])
                .min_p(&$floats[2])
                .repetition_penalty(&$floats[3])
                .frequency_penalty(&$floats[4])
                .presence_penalty(&$floats[5])
        };
    }
    let sampler = with!(Sampler::new(&seed).offset(&offset).top_k(&top_k), floats);
    let sampler = sampler.bias(&bias).counts(&counts).allowed(&allowed);

    let [seed, offset, top_k, counts] =
        [seed, offset, top_k, counts].map(|it| values::<i64>(&it).unwrap());
    let floats = floats.map(|it| values::<f32>(&it).unwrap());
    let (bias, allowed) = (values::<f32>(&bias)?, values::<u32>(&allowed)?);
    let same = with!(widerow::Sampler::new(&seed).offset(&offset).top_k(&top_k), floats);
    let plain = same.bias(&bias).counts(&counts);
    let same = plain.allowed(Array::from(&allowed).strided(2, 2));
    assert_eq!(values::<i64>(&sample(&logits, &sampler)?)?, over_slices(&logits, &same)?);

    let (sampler, same) = (sampler.allowed(None).top_k(3), plain.top_k(3));
    assert_eq!(values::<i64>(&sample(&logits, &sampler)?)?, over_slices(&logits, &same)?);
    Ok(())
}

fn a_processor_moves_on_at_each_draw(device: &Device) -> Result<()> {
    let mut processor = LogitsProcessor::from_sampler(Sampler::new(9).top_k(50).top_p(0.9));
    let same = widerow::Sampler::new(9).top_k(50).top_p(0.9);
    let shapes: [&[usize]; 6] =
        [&[128_256], &[1, 1, 99], &[5, 99], &[2, 99], &[0, 99], &[3, 3, 99]];
    for (step, dims) in (0..).zip(shapes) {
        let logits = random(1, dims, DType::F32)?;
        let expected = over_slices(&logits, &same.offset(step))?;
        let logits = logits.to_device(device)?;
        let tokens = match expected.len() {
            1 => vec![processor.sample(&logits)?],
            _ => processor.sample_batch(&logits)?,
        };
        assert_eq!(Vec::from_iter(tokens.into_iter().map(i64::from)), expected, "{dims:?}");
    }
    Ok(())
}

fn a_processor_takes_the_arguments_of_candles(device: &Device) -> Result<()> {
    let logits = Tensor::new(&[0.0f32, 0.7, 0.5, f32::NEG_INFINITY], device)?;
    for (temperature, top_p, expected) in [
        (None, Some(0.9), &[1][..]),
        (Some(-1.0), None, &[1]),
        (Some(1.0), Some(0.6), &[1, 2]),
        (Some(1.0), Some(0.0), &[0, 1, 2]),
        (Some(1.0), Some(2.0), &[0, 1, 2]),
    ] {
        let mut processor = LogitsProcessor::new(1, temperature, top_p);
        let mut drawn = (0..50).map(|_| processor.sample(&logits)).collect::<Result<Vec<_>>>()?;
        drawn.sort_unstable();
        drawn.dedup();
        assert_eq!(drawn, expected, "{temperature:?}, {top_p:?}");
    }
    Ok(())
}

fn a_bad_row_is_reported(device: &Device) -> Result<()> {
    let logits = Tensor::new(&[[f32::NEG_INFINITY, 0.0], [f32::NAN, 0.0]], device)?;
    assert_eq!(sample(&logits, &Sampler::new(1))?.to_vec1::<i64>()?, [1, -1]);
    let mut processor = LogitsProcessor::from_sampler(Sampler::new(1));
    let message = processor.sample_batch(&logits).unwrap_err().to_string();
    assert!(message.contains("no token can be drawn from row 1"), "{message}");
    assert_eq!((processor.sample(&logits.i(0)?)?, processor.offset), (1, 1));
    Ok(())
}

/// On a card the logits are still being computed when the draw is queued, and are freed just after.
fn a_draw_follows_the_work_before_it(device: &Device) -> Result<()> {
    let cols = if device.is_cpu() { 1 << 8 } else { 1 << 22 };
    let columns = Tensor::arange(0u32, cols, device)?.to_dtype(DType::F32)?;
    let logits = |peak: u32| (&columns - f64::from(peak))?.abs()?.neg();
    let (greedy, peaks) = (Sampler::new(0).temperature(0.0), Vec::from_iter(100..150u32));
    let queued = peaks.iter().map(|&peak| sample(&logits(peak)?, &greedy));
    let tokens = Tensor::stack(&queued.collect::<Result<Vec<_>>>()?, 0)?;
    let mut processor = LogitsProcessor::from_sampler(greedy);
    for &peak in &peaks {
        assert_eq!(processor.sample(&logits(peak)?)?, peak);
    }
    assert_eq!(values::<u32>(&tokens)?, peaks);
    Ok(())
}
