//! Kernel entry points, and their compiled form.

use core::marker::PhantomData;

/// A kernel that takes one `repr(C)` argument of type `A`.
#[derive(Debug)]
pub struct Kernel<A> {
    /// The name of its PTX entry.
    pub name: &'static str,
    #[cfg(any(feature = "emulator", target_arch = "nvptx64"))]
    body: fn(&A),
    argument: PhantomData<fn(&A)>,
}

impl<A> Kernel<A> {
    /// For [`kernel!`](crate::kernel!). Without the emulator the body is not compiled for the CPU.
    #[doc(hidden)]
    #[cfg_attr(not(any(feature = "emulator", target_arch = "nvptx64")), expect(unused_variables))]
    pub const fn new(name: &'static str, body: fn(&A)) -> Self {
        Self {
            name,
            #[cfg(any(feature = "emulator", target_arch = "nvptx64"))]
            body,
            argument: PhantomData,
        }
    }

    /// What each thread runs.
    #[cfg(any(feature = "emulator", target_arch = "nvptx64"))]
    pub const fn body(self) -> fn(&A) {
        self.body
    }
}

impl<A> Clone for Kernel<A> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A> Copy for Kernel<A> {}

/// Defines a [`Kernel`] constant and, when compiling to PTX, the entry of the same name.
///
/// This is for kernels that do their own indexing. Every thread calls the body with the arguments.
#[macro_export]
macro_rules! kernel {
    ($(#[$doc:meta])* $visibility:vis $constant:ident: $args:ty = $name:expr, $body:expr) => {
        $(#[$doc])*
        $visibility const $constant: $crate::Kernel<$args> = $crate::Kernel::new($name, $body);

        $crate::__ptx_entry!($args, $name, $body);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __ptx_entry {
    ($args:ty, $name:expr, $body:expr) => {
        #[cfg(target_arch = "nvptx64")]
        const _: () = {
            #[unsafe(export_name = $name)]
            extern "ptx-kernel" fn entry(args: $args) {
                let body: fn(&$args) = $body;
                body(&args)
            }
        };
    };
}

/// The kernels of one module, compiled for one generation of cards and those after it.
#[derive(Debug)]
pub struct Ptx {
    /// The module's name.
    pub module: &'static str,
    /// The lowest compute capability that runs it: 80 for sm_80.
    pub capability: u32,
    /// The names of its entries.
    pub kernels: &'static [&'static str],
    /// Its text, compressed.
    pub gzip: &'static [u8],
}

/// The PTX that `widerow_builder` made in this crate's build script, as a `&'static [Ptx]`.
#[macro_export]
macro_rules! include_ptx {
    () => {
        include!(concat!(env!("OUT_DIR"), "/ptx.rs"))
    };
}
