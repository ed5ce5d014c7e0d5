//! The library-assisted control: two launches of RMS preprocessing, then cuDNN's softmax.

use super::plan::{Planned, Request};
use super::tiled;
use crate::measure::memory;
use crate::study::cudnn::{self, Softmax};
use anyhow::{Context, Result};
use gpu_kernels::protocol::{local3, logits};

pub fn plan<'a>(request: &Request<'a>) -> Result<Planned<'a>> {
    let Request { device, buffers, .. } = *request;
    match device.gpu().context("it needs a GPU").and_then(cudnn::start) {
        Err(error) if memory::is_out_of_memory(&error) => return Err(error),
        Err(error) => return Ok(Planned::Rejected(format!("cuDNN is unavailable: {error:#}"))),
        Ok(()) => {}
    }
    Ok(match tiled::local(request, &[local3::STATISTICS, logits::LOGITS])? {
        Planned::Ready(plan) => {
            let softmax = Softmax::new(buffers.shape, buffers.e.global(), buffers.y.global())?;
            // SAFETY: it touches only the request's buffers.
            Planned::Ready(unsafe { plan.followed_by(softmax) })
        }
        rejected => rejected,
    })
}
