//! How code on a coroutine reaches the machine, and hands control back to the scheduler.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use corosensei::Yielder;

use crate::fault::{Cause, Checked};
use crate::machine::Machine;

thread_local! {
    static MACHINE: Cell<*mut Machine> = const { Cell::new(ptr::null_mut()) };
    static YIELDER: Cell<*const Yielder<(), ()>> = const { Cell::new(ptr::null()) };
}

/// Makes `machine` the one that [`with`] reaches while `body` runs.
pub(crate) fn install<R>(machine: &mut Machine, body: impl FnOnce() -> R) -> R {
    struct Uninstall;
    impl Drop for Uninstall {
        fn drop(&mut self) {
            MACHINE.set(ptr::null_mut());
        }
    }
    assert!(MACHINE.get().is_null(), "a kernel cannot launch a grid");
    MACHINE.set(machine);
    let _uninstall = Uninstall;
    body()
}

/// Lends the machine to `operation`, which must not switch coroutines, nest or run kernel code.
#[inline(always)]
pub(crate) fn with<R>(operation: impl FnOnce(&mut Machine) -> R) -> R {
    // SAFETY: `install` holds the exclusive borrow for as long as the pointer is set, and no
    // `operation` in this crate gives up control, so this is the only live reference.
    let machine = unsafe { MACHINE.get().as_mut() };
    operation(machine.expect("`emulator::thread` is only for kernels inside `Device::run`"))
}

/// Like [`with`], but an error ends the run.
#[inline(always)]
pub(crate) fn checked<R>(operation: impl FnOnce(&mut Machine) -> Checked<R>) -> R {
    with(operation).unwrap_or_else(|cause| fail(cause))
}

#[cold]
fn fail(cause: Box<Cause>) -> ! {
    with(|machine| machine.fault = Some(cause));
    suspend();
    unreachable!("the scheduler never resumes a thread after a fault")
}

/// Returns to the scheduler. Only for a kernel's thread, after [`with`] has succeeded.
#[inline(always)]
pub(crate) fn suspend() {
    let yielder = YIELDER.get();
    // SAFETY: every coroutine stores its own yielder whenever it gains control, here or in
    // `thread_main`, and the yielder lives as long as the coroutine.
    unsafe { (*yielder).suspend(()) };
    YIELDER.set(yielder);
}

/// What a thread unwinds with to end early.
pub(crate) struct Exit;

/// The whole life of one GPU thread.
pub(crate) fn thread_main(yielder: &Yielder<(), ()>, kernel: &dyn Fn()) {
    YIELDER.set(yielder);
    if let Err(payload) = catch_unwind(AssertUnwindSafe(kernel))
        && !payload.is::<Exit>()
    {
        let message = match payload.downcast::<String>() {
            Ok(message) => *message,
            Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
        };
        fail(Cause::Panic(message).into());
    }
    checked(Machine::exit);
}
