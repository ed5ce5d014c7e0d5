//! The device that a command runs on.

use crate::measure::console::notice;
use anyhow::Result;
use widerow::cust::sys;
use widerow::device::{Device, Emulated, Gpu, Queue};

/// What `--device` asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    /// The first GPU if there is one, and otherwise the emulator
    #[default]
    Auto,
    /// The first GPU
    Gpu,
    /// The emulator
    Cpu,
}

pub enum Backend {
    Gpu(Card),
    Emulator(Emulated),
}

/// A GPU, and the CUDA stream on which its graphs run.
pub struct Card {
    pub gpu: Gpu,
    pub queue: Queue,
}

impl Card {
    /// The first card that `CUDA_VISIBLE_DEVICES` leaves visible.
    pub fn open() -> widerow::Result<Self> {
        let gpu = Gpu::with_ptx(0, super::ptx::OWN)?;
        Ok(Self { queue: Queue::new(&gpu)?, gpu })
    }
}

/// Whether this process has an active primary context on the card that [`Card::open`] takes.
pub fn holds_context() -> bool {
    let (mut device, mut flags, mut active) = (0, 0, 0);
    // SAFETY: each call writes integers. Without a started driver they fail, and leave the zero.
    unsafe {
        sys::cuDeviceGet(&mut device, 0);
        sys::cuDevicePrimaryCtxGetState(device, &mut flags, &mut active);
    }
    active != 0
}

/// The UUID of the card that [`Card::open`] has taken, in NVML's format.
pub fn card_uuid() -> Option<String> {
    let (mut device, mut uuid) = (0, sys::CUuuid { bytes: [0; 16] });
    // SAFETY: each call writes one value.
    let status = unsafe {
        sys::cuDeviceGet(&mut device, 0);
        sys::cuDeviceGetUuid(&mut uuid, device)
    };
    let hex = format!("{:032x}", u128::from_be_bytes(bytemuck::cast(uuid.bytes)));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
    (status == sys::CUresult::CUDA_SUCCESS).then(|| format!("GPU-{}", groups.join("-")))
}

impl Backend {
    /// Opens a device. If `Auto` finds no GPU, it says why.
    pub fn open(choice: Choice) -> Result<Self> {
        if choice != Choice::Cpu {
            match Card::open() {
                Err(error @ widerow::Error::NoGpu(_)) if choice == Choice::Auto => {
                    notice!("{error}")
                }
                card => return Ok(Self::Gpu(card?)),
            }
        }
        Ok(Self::Emulator(Emulated::default()))
    }

    pub fn device(&self) -> &dyn Device {
        match self {
            Self::Gpu(card) => &card.gpu,
            Self::Emulator(emulated) => emulated,
        }
    }

    pub fn card(&self) -> Option<&Card> {
        match self {
            Self::Gpu(card) => Some(card),
            Self::Emulator(_) => None,
        }
    }
}
