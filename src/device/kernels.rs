//! The kernels that have been loaded on one card.

use super::Properties;
use super::driver::{self, Handle};
use super::ptx::Modules;
use crate::{Error, Result};
use foldhash::HashMap;
use std::ffi::CString;
use std::ptr;
use std::sync::{PoisonError, RwLock};

const MAX_DYNAMIC_SHARED_BYTES: i32 = 8;
const ALLOWS_LARGE_CLUSTERS: i32 = 14;

/// Each kernel is a library of its own, so the driver compiles only what is launched. Unlike a
/// module, a library serves every context.
pub struct Kernels {
    pub modules: Modules,
    loaded: RwLock<Loaded>,
}

#[derive(Default)]
struct Loaded {
    kernels: HashMap<&'static str, Handle>,
    libraries: Vec<Handle>,
}

impl Kernels {
    pub fn new(modules: Modules) -> Self {
        Self { modules, loaded: RwLock::default() }
    }

    /// The kernel of that name, loaded on its first use. The driver then waits for every kernel that
    /// is running on the card, so no lock is held meanwhile.
    pub fn get(&self, name: &'static str, device: i32, card: &Properties) -> Result<Handle> {
        if let Some(&kernel) =
            self.loaded.read().unwrap_or_else(PoisonError::into_inner).kernels.get(name)
        {
            return Ok(kernel);
        }
        let text = self.modules.text(name, card.capability).ok_or_else(|| {
            let Properties { name: model, capability, .. } = card;
            Error::Unsupported(format!(
                "there is no PTX of the kernel {name} for {model} (sm_{capability})"
            ))
        })?;
        let [text, entry] =
            [&text[..], name].map(|text| CString::new(text).expect("PTX has no NUL"));
        let (mut library, mut kernel, none) = (Handle::NULL, Handle::NULL, ptr::null_mut());
        let write = || self.loaded.write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: both strings end in NUL, and each handle is used after the call that made it.
        unsafe {
            driver::cuLibraryLoadData(&mut library, text.as_ptr(), none, none, 0, none, none, 0)?;
            write().libraries.push(library);
            driver::cuLibraryGetKernel(&mut kernel, library, entry.as_ptr())?;
            driver::cuKernelSetAttribute(
                MAX_DYNAMIC_SHARED_BYTES,
                card.shared_bytes_per_block,
                kernel,
                device,
            )?;
            if card.capability >= 90 {
                driver::cuKernelSetAttribute(ALLOWS_LARGE_CLUSTERS, 1, kernel, device)?;
            }
        }
        // If another thread has loaded it meanwhile, the first copy serves.
        Ok(*write().kernels.entry(name).or_insert(kernel))
    }

    /// Unloads them all. None is running, or in a graph that will.
    pub fn unload(&mut self) {
        let loaded = std::mem::take(self.loaded.get_mut().unwrap_or_else(PoisonError::into_inner));
        for library in loaded.libraries {
            // SAFETY: this value owns the library.
            let _ = unsafe { driver::cuLibraryUnload(library) };
        }
    }
}
