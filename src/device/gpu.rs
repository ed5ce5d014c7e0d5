//! An NVIDIA card.

use super::allocation::Allocation;
use super::context::Context;
use super::driver::{self, Handle, LaunchConfig, PER_THREAD_STREAM};
use super::kernels::Kernels;
use super::{Buffer, CUstream, Device, Geometry, Launch, Limits, Modules, Properties, Resources};
use crate::{Error, Result};
use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;
use widerow_engine::Ptx;

const OLDEST_CAPABILITY: u32 = 80;
/// CUDA 12.1, which came with driver 530, is the first to accept the PTX in `ptx/`.
const OLDEST_DRIVER: i32 = 12010;

/// A card, as one of its contexts sees it: the primary one, unless it comes from
/// [`Gpu::of_stream`]. Clones share its loaded kernels. No call changes the thread's current context.
#[derive(Clone)]
pub struct Gpu {
    card: Arc<Card>,
    context: Context,
    properties: Arc<Properties>,
}

struct Card {
    device: i32,
    primary: Context,
    driver_version: u32,
    kernels: Kernels,
    limits: Option<Limits>,
}

impl Gpu {
    /// The first [driver version](Self::driver_version) that can capture a programmatic dependent launch.
    pub const CAPTURES_PROGRAMMATIC: u32 = 12030;

    /// Opens the card with that ordinal, as `CUDA_VISIBLE_DEVICES` numbers them.
    pub fn new(ordinal: u32) -> Result<Self> {
        Self::with_ptx(ordinal, &[])
    }

    /// The same, able to run another crate's kernels too. `ptx` is what `include_ptx!` gives there.
    pub fn with_ptx(ordinal: u32, ptx: &'static [Ptx]) -> Result<Self> {
        Modules::with(ptx).check()?;
        driver::library()?;
        let (mut version, mut count, mut device) = (0, 0, 0);
        // SAFETY: each call writes one value through a valid pointer.
        unsafe {
            driver::cuInit(0).map_err(|error| Error::NoGpu(error.to_string()))?;
            driver::cuDriverGetVersion(&mut version)?;
            driver::cuDeviceGetCount(&mut count)?;
            if version < OLDEST_DRIVER {
                return Err(Error::NoGpu("the NVIDIA driver is older than release 530".into()));
            }
            if ordinal >= count as u32 {
                return Err(Error::NoGpu(format!("there is no card {ordinal} among {count}")));
            }
            driver::cuDeviceGet(&mut device, ordinal as i32)?;
        }
        let mut properties = properties(device)?;
        if properties.capability < OLDEST_CAPABILITY {
            let Properties { name, capability, .. } = properties;
            return Err(Error::NoGpu(format!("{name} is sm_{capability}, older than sm_80")));
        }
        let (primary, kernels) =
            (Context::retain_primary(device)?, Kernels::new(Modules::with(ptx)));
        let driver_version = version as u32;
        let card = Arc::new(Card { device, primary, driver_version, kernels, limits: None });
        properties.multiprocessors = primary.multiprocessors(properties.card_multiprocessors)?;
        Ok(Self { card, context: primary, properties: Arc::new(properties) })
    }

    /// The same card, held to an older one's limits wherever those are less than its own. It loads that
    /// card's PTX, and plans and launches as for that card. Clusters and programmatic launches need sm_90.
    ///
    /// The code that the driver makes of the PTX, and the hardware that runs it, are still this card's.
    pub fn limited_to(&self, limits: Limits) -> Result<Self> {
        let Card { device, driver_version, .. } = *self.card;
        let (primary, kernels) = (Context::retain_primary(device)?, Kernels::new(self.modules()));
        Ok(Self {
            card: Arc::new(Card { device, primary, driver_version, kernels, limits: Some(limits) }),
            context: self.context,
            properties: Arc::new(limits.applied_to(&self.properties)),
        })
    }

    /// The card as the context of `stream` sees it, which may be a part of it.
    ///
    /// # Safety
    /// `stream` is live or a default stream, and the result is used only while its context lives.
    pub unsafe fn of_stream(&self, stream: CUstream) -> Result<Self> {
        // SAFETY: the caller's promise.
        self.in_context(unsafe { self.context_of(stream)? })
    }

    pub(crate) fn in_context(&self, context: Context) -> Result<Self> {
        let properties = Properties {
            multiprocessors: context.multiprocessors(self.properties.card_multiprocessors)?,
            has_mailboxes: context == self.card.primary || context.is_green()?,
            ..self.properties().clone()
        };
        Ok(Self { card: self.card.clone(), context, properties: Arc::new(properties) })
    }

    /// # Safety
    /// `stream` is live or a default stream.
    pub(crate) unsafe fn context_of(&self, stream: CUstream) -> Result<Context> {
        // SAFETY: the caller's promise.
        unsafe { Context::of_stream(stream, self.card.device, self.card.primary) }
    }

    pub(crate) fn context(&self) -> Context {
        self.context
    }

    /// The driver's number for the card.
    pub fn ordinal(&self) -> u32 {
        self.card.device as u32
    }

    /// The CUDA version that the driver supports: 13000 for 13.0.
    pub fn driver_version(&self) -> u32 {
        self.card.driver_version
    }

    /// The PTX that it can load.
    pub fn modules(&self) -> Modules {
        self.card.kernels.modules
    }

    /// Makes the context current, for calls into `cust` or another CUDA library.
    pub fn enter(&self) -> Result<impl Drop + use<>> {
        self.context.enter()
    }

    /// Queues a launch on a stream of this card, in that stream's context. A kernel is compiled on
    /// its first use; later calls neither allocate nor wait.
    ///
    /// # Safety
    /// As [`Device::run`], until the launch has finished; and `stream` is live or a default stream.
    pub unsafe fn enqueue(&self, launch: &Launch, stream: CUstream) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.enqueue_in(self.context_of(stream)?, launch, stream) }
    }

    /// # Safety
    /// As [`Self::enqueue`], and `context` is that of the stream.
    pub(crate) unsafe fn enqueue_in(
        &self,
        context: Context,
        launch: &Launch,
        stream: CUstream,
    ) -> Result<()> {
        let _current = context.enter()?;
        let kernel = self.kernel(launch.kernel())?;
        let mut geometry = launch.geometry();
        geometry.programmatic &= self.properties.capability >= 90;
        if geometry.programmatic && self.driver_version() < Self::CAPTURES_PROGRAMMATIC {
            let mut capture_status = 0;
            // SAFETY: the call writes one integer.
            unsafe { driver::cuStreamIsCapturing(stream, &mut capture_status)? };
            geometry.programmatic = capture_status == 0;
        }
        let mut parameters = [launch.arguments.as_ptr().cast()];
        // SAFETY: the driver copies the one parameter; the caller answers for what is in it.
        LaunchConfig::with(geometry, stream, |config| unsafe {
            driver::cuLaunchKernelEx(config, kernel, parameters.as_mut_ptr(), ptr::null_mut())
        })
    }

    fn kernel(&self, name: &'static str) -> Result<Handle> {
        self.card.kernels.get(name, self.card.device, &self.properties)
    }

    /// Lets `action` queue work on the thread's own stream, and waits for it even if `action` fails.
    pub(super) fn and_wait(&self, action: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        let _current = self.enter()?;
        let queued = action(PER_THREAD_STREAM);
        // SAFETY: the stream always exists.
        queued.and(unsafe { driver::cuStreamSynchronize(PER_THREAD_STREAM) })
    }
}

fn properties(device: i32) -> Result<Properties> {
    const MULTIPROCESSOR_COUNT: i32 = 16;
    const L2_CACHE_SIZE: i32 = 38;
    const MAX_THREADS_PER_MULTIPROCESSOR: i32 = 39;
    const COMPUTE_CAPABILITY_MAJOR: i32 = 75;
    const COMPUTE_CAPABILITY_MINOR: i32 = 76;
    const COOPERATIVE_LAUNCH: i32 = 95;
    const MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: i32 = 97;
    let attribute = |attribute| {
        let mut value = 0;
        // SAFETY: the call writes one integer.
        unsafe { driver::cuDeviceGetAttribute(&mut value, attribute, device) }.map(|()| value)
    };
    let mut name = [0u8; 256];
    // SAFETY: the call writes at most 255 bytes.
    unsafe { driver::cuDeviceGetName(name.as_mut_ptr(), 255, device)? };
    Ok(Properties {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        capability: 10 * attribute(COMPUTE_CAPABILITY_MAJOR)?
            + attribute(COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: attribute(MULTIPROCESSOR_COUNT)?,
        card_multiprocessors: attribute(MULTIPROCESSOR_COUNT)?,
        threads_per_multiprocessor: attribute(MAX_THREADS_PER_MULTIPROCESSOR)?,
        shared_bytes_per_block: attribute(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        l2_bytes: attribute(L2_CACHE_SIZE)?.into(),
        has_mailboxes: attribute(COOPERATIVE_LAUNCH)? != 0,
    })
}

impl Drop for Card {
    fn drop(&mut self) {
        let current = self.primary.enter();
        self.kernels.unload();
        drop(current);
        // SAFETY: the card owns one reference to the context.
        let _ = unsafe { driver::cuDevicePrimaryCtxRelease_v2(self.device) };
    }
}

impl Device for Gpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn gpu(&self) -> Option<&Gpu> {
        Some(self)
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer { memory: Box::new(Allocation::zeroed(self, bytes)?), bytes })
    }

    fn resources(&self, kernel: &'static str, mut geometry: Geometry) -> Result<Resources> {
        const NUM_REGS: i32 = 4;
        let _current = self.enter()?;
        let (threads, shared_bytes) = (geometry.threads, geometry.shared_bytes as usize);
        let (mut function, mut registers, mut each, mut clusters) = (Handle::NULL, 0, 0, 0);
        // SAFETY: each call writes one value.
        unsafe {
            driver::cuKernelGetFunction(&mut function, self.kernel(kernel)?)?;
            driver::cuFuncGetAttribute(&mut registers, NUM_REGS, function)?;
            driver::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut each,
                function,
                threads,
                shared_bytes,
            )?;
            if geometry.cluster_blocks > 1 && each > 0 {
                (geometry.blocks, geometry.programmatic) = (geometry.cluster_blocks, false);
                let counted = LaunchConfig::with(geometry, ptr::null_mut(), |config| {
                    driver::cuOccupancyMaxActiveClusters(&mut clusters, function, config)
                });
                match counted {
                    // Not every card takes clusters of more than 8.
                    Err(Error::Driver { code: driver::INVALID_CLUSTER_SIZE, .. }) => clusters = 0,
                    other => other?,
                }
            }
        }
        let each = self.card.limits.map_or(each, |it| each.min(it.resident_blocks(geometry)));
        Ok(Resources {
            registers: Some(registers),
            blocks_per_multiprocessor: each,
            resident_blocks: match geometry.cluster_blocks {
                1 => each * self.properties.multiprocessors,
                blocks => clusters * blocks,
            },
        })
    }

    unsafe fn run(&self, launches: &[Launch]) -> Result<()> {
        // SAFETY: the caller answers for the launches, and the stream is this context's.
        self.and_wait(|stream| {
            launches
                .iter()
                .try_for_each(|launch| unsafe { self.enqueue_in(self.context, launch, stream) })
        })
    }
}
