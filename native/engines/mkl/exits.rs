//! Keeps MKL from ending the JVM. MKL loads its parts on first use, and exits the process if one is
//! missing. If an exit handler is set, it calls that instead, and returns without having done its
//! work.

use std::cell::Cell;
use std::ffi::c_int;

use super::api::{MKL_EXIT_NO_MEMORY, MKL_EXIT_UNSUPPORTED_CPU};
use crate::engines::library::Reason;

/// Whether this thread is inside [`catch_exit`], and the code with which MKL gave up there.
#[derive(Clone, Copy)]
enum Call {
    NotOurs,
    Running,
    Abandoned(c_int),
}

thread_local! {
    static CALL: Cell<Call> = const { Cell::new(Call::NotOurs) };
}

/// The exit handler that MKL is given.
pub extern "C" fn handler(reason: c_int) {
    match CALL.get() {
        // The handler serves the whole process. Other code that calls MKL would not learn that its
        // result is missing, so for it the process exits as it would without a handler.
        Call::NotOurs => std::process::exit(reason),
        _ => CALL.set(Call::Abandoned(reason)),
    }
}

/// Runs calls to MKL on this thread, and returns the reason if MKL abandoned one.
pub fn catch_exit<R>(calls: impl FnOnce() -> R) -> Result<R, Reason> {
    let outer = CALL.replace(Call::Running);
    let result = calls();
    match CALL.replace(outer) {
        Call::Abandoned(MKL_EXIT_UNSUPPORTED_CPU) => Err("it does not support this CPU".into()),
        Call::Abandoned(MKL_EXIT_NO_MEMORY) => Err("it ran out of memory".into()),
        Call::Abandoned(_) => Err("it cannot load one of its own libraries, such as this CPU's \
             kernels; it names the file in this process's output"
            .into()),
        _ => Ok(result),
    }
}
