//! Ending the process while other threads still run.

use std::process::ExitCode;

/// Runs no destructor of a C library. AWS-LC's clears the random generators of every thread, and one
/// that is in a TLS handshake just then can abort the process, whatever its status was to be.
#[allow(unsafe_code, reason = "std has no _exit(2)")]
pub fn exit(status: ExitCode) -> ! {
    // `ExitCode` does not tell its number.
    let number = (0..=u8::MAX).find(|&it| ExitCode::from(it) == status);
    // SAFETY: it takes no pointer, and does not return.
    unsafe { libc::_exit(number.unwrap_or(1).into()) }
}
