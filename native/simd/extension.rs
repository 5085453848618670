//! The optional instructions that multiply int8 and bfloat16 faster than an instruction set's own
//! vectors do, and how to find out whether this CPU has them.

use super::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extension {
    /// Intel's tiles, for int8 and bfloat16.
    #[cfg(target_arch = "x86_64")]
    Amx,
    /// Arm's matrix instructions for int8 and for bfloat16, which its servers have together.
    #[cfg(target_arch = "aarch64")]
    I8mm,
    /// Arm's dot products of bytes.
    #[cfg(target_arch = "aarch64")]
    Dotprod,
    /// AMX in plain arrays, so that any CPU can test its edges.
    #[cfg(debug_assertions)]
    AmxModel,
}

impl Extension {
    /// Those of this platform, fastest first. Each comes with the instruction set that it extends.
    pub const ALL: &[(Self, Kind)] = &[
        #[cfg(target_arch = "x86_64")]
        (Self::Amx, Kind::Avx512),
        #[cfg(target_arch = "aarch64")]
        (Self::I8mm, Kind::Neon),
        #[cfg(target_arch = "aarch64")]
        (Self::Dotprod, Kind::Neon),
        #[cfg(debug_assertions)]
        (Self::AmxModel, Kind::PortableWide),
    ];

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Amx => "amx",
            #[cfg(target_arch = "aarch64")]
            Self::I8mm => "i8mm",
            #[cfg(target_arch = "aarch64")]
            Self::Dotprod => "dotprod",
            #[cfg(debug_assertions)]
            Self::AmxModel => "amx-model",
        }
    }

    /// Whether an instruction multiplies several rows by several columns.
    pub fn is_matrix_unit(self) -> bool {
        #[cfg(target_arch = "aarch64")]
        return self != Self::Dotprod;
        #[cfg(not(target_arch = "aarch64"))]
        true
    }

    /// Whether this process may use it. For AMX, asking makes Linux allow that.
    pub fn request(self) -> bool {
        #[cfg(target_arch = "aarch64")]
        use std::arch::is_aarch64_feature_detected as detected;
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Amx => has_amx() && allow_amx(),
            #[cfg(target_arch = "aarch64")]
            Self::I8mm => detected!("i8mm") && detected!("bf16"),
            #[cfg(target_arch = "aarch64")]
            Self::Dotprod => detected!("dotprod"),
            #[cfg(debug_assertions)]
            Self::AmxModel => true,
        }
    }
}

/// Whether the CPU has AMX, and the AVX-512 with which its operands and sums are converted.
#[cfg(target_arch = "x86_64")]
fn has_amx() -> bool {
    /// The bits of CPUID's leaf 7 for AMX-BF16, AMX-TILE and AMX-INT8.
    const AMX: u32 = 1 << 22 | 1 << 24 | 1 << 25;
    #[allow(unused_unsafe, reason = "older compilers need it")]
    // SAFETY: every CPU with these parts of AVX-512 has that leaf.
    let features = || unsafe { std::arch::x86_64::__cpuid_count(7, 0) }.edx;
    is_x86_feature_detected!("avx512bf16")
        && is_x86_feature_detected!("avx512vnni")
        && is_x86_feature_detected!("avx512bw")
        && features() & AMX == AMX
}

/// Asks Linux to save the tiles with each thread's state. Kernels before 5.16 refuse, and so do
/// some sandboxes.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
fn allow_amx() -> bool {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: this request takes no pointer.
    unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0 }
}

#[cfg(all(target_arch = "x86_64", not(target_os = "linux")))]
fn allow_amx() -> bool {
    false
}
