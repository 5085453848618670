//! The microkernels for int8 inference. The weights have a scale for each output, and each row of
//! inputs is quantized as it comes, so no calibration data is needed.
//!
//! The sums are exact and every instruction set quantizes alike, so all give the same result.

mod dots;
mod rows;
mod weights;

pub use rows::QuantizedRows;

use super::WithMicrokernel;
use crate::simd::{Isa, Kind, Real, with_simd};

/// The depth, which is the number of inputs in a row, is padded to a multiple of this, because some
/// microkernels take two groups of four bytes at once.
pub const DEPTH_MULTIPLE: usize = 8;

/// With more inputs in a row than this, a 32-bit sum might overflow.
pub const MAX_DEPTH: usize = 1 << 17;

/// `isa`, or AVX2 on a CPU whose AVX-512 cannot multiply bytes.
pub fn usable(isa: Isa) -> Isa {
    match isa.kind() {
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 if !is_x86_feature_detected!("avx512bw") => {
            Isa::fastest_within("avx2").expect("that is the name of an instruction set")
        }
        _ => isa,
    }
}

/// Runs `work` with the int8 microkernel of `isa`, which must be [`usable`]. `T` must be `f32`.
#[inline(always)]
pub(super) fn dispatch<T: Real, W: WithMicrokernel<T>>(isa: Isa, work: W) -> W::Result {
    macro_rules! run {
        ($simd:ident, $kernel:ident) => {
            with_simd!(@on $simd, T, s, work.run::<_, dots::$kernel>(s))
        };
    }
    match isa.kind() {
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 if is_x86_feature_detected!("avx512vnni") => run!(Avx512, Vnni),
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 => run!(Avx512, Avx512),
        #[cfg(target_arch = "x86_64")]
        Kind::Avx2 => run!(Avx2, Avx2),
        #[cfg(target_arch = "aarch64")]
        Kind::Neon => run!(Neon, Neon),
        Kind::Portable => run!(Portable, Portable),
        #[cfg(debug_assertions)]
        Kind::PortableWide => run!(PortableWide, Portable),
    }
}
