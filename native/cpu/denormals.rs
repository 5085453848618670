//! Flushes denormal numbers to zero inside kernels. Saturated sigmoids produce them, and some CPUs
//! are a hundred times slower on them.

/// Makes this thread treat denormals as zero until it is dropped, also by a panic, so that the
/// JVM never sees the changed mode.
pub struct FlushDenormals {
    previous: mode::Bits,
}

impl FlushDenormals {
    pub fn new() -> Self {
        let previous = mode::get();
        mode::set(previous | mode::FLUSH);
        Self { previous }
    }
}

impl Drop for FlushDenormals {
    fn drop(&mut self) {
        mode::set(self.previous);
    }
}

#[cfg(target_arch = "x86_64")]
mod mode {
    use std::arch::asm;

    pub type Bits = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: Bits = 1 << 15 | 1 << 6;

    pub fn get() -> Bits {
        let mut bits = 0;
        // SAFETY: this stores four bytes into `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack)) };
        bits
    }

    pub fn set(bits: Bits) {
        // SAFETY: only the handling of denormals changes, and no kernel's memory accesses
        // depend on a floating-point result.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const bits, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    use std::arch::asm;

    pub type Bits = u64;
    /// FPCR's flush-to-zero bit.
    pub const FLUSH: Bits = 1 << 24;

    pub fn get() -> Bits {
        let bits;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack)) };
        bits
    }

    pub fn set(bits: Bits) {
        // SAFETY: only the handling of denormals changes, and no kernel's memory accesses
        // depend on a floating-point result.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack)) };
    }
}
