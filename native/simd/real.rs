//! [`Real`]: the floating-point types that kernels compute in, `f32` and `f64`.

use std::fmt::Debug;

use num_traits::{Float, NumAssign};

use super::Simd;
use super::arrays::Arrays;
use crate::memory::Zeroable;

/// `f32` or `f64`. Its associated types are its implementations of [`Simd`] on each instruction
/// set.
pub trait Real: Float + NumAssign + Zeroable + Debug + Default {
    const ZERO: Self;
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: u32;

    #[cfg(target_arch = "x86_64")]
    type Avx512: Simd<Elem = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx2: Simd<Elem = Self>;
    #[cfg(target_arch = "aarch64")]
    type Neon: Simd<Elem = Self>;
    /// Plain arrays of 128 bits, for any CPU.
    type Portable: Simd<Elem = Self>;
    /// Plain arrays with AVX-512's lanes and registers, so that any CPU can test those tile sizes.
    type PortableWide: Simd<Elem = Self>;

    /// Converts from `f64`, rounding to the nearest value.
    fn of(value: f64) -> Self;
    /// Converts to `f64`, which is exact.
    fn widen(self) -> f64;
    /// Shifts the bits left by the width of the mantissa, which turns a biased exponent in the
    /// lowest bits into that power of two.
    fn shift_into_exponent(self) -> Self;
    /// The exponent field of a positive number.
    fn biased_exponent(self) -> Self;
    /// The value whose lowest 32 bits are these, and whose others are zero.
    fn from_low_bits(bits: u32) -> Self;
    fn low_bits(self) -> u32;

    /// Rounds two numbers to bfloat16, and stores them in the halves of one float's bits. It is
    /// meant for `f32` alone.
    fn pair(low: Self, high: Self) -> Self;
    /// The two numbers that [`pair`](Self::pair) stored, the low one first.
    fn unpair(self) -> [Self; 2];
}

/// A bfloat16 is the upper 16 bits of an `f32`.
const HIGH_HALF: u32 = 0xffff_0000;

/// The bits of the nearest bfloat16, ties to even, as an `f32`.
#[inline(always)]
fn bfloat16(value: f32) -> u32 {
    let bits = value.to_bits();
    // Adding just under half of the last kept bit rounds to nearest. Adding that bit too sends a
    // tie to the even side.
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if value.is_nan() { f32::NAN.to_bits() } else { rounded }) & HIGH_HALF
}

macro_rules! real {
    ($real:ty) => {
        impl Real for $real {
            const ZERO: Self = 0.0;
            const MANTISSA_BITS: u32 = <$real>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: u32 = <$real>::MAX_EXP as u32 - 1;

            #[cfg(target_arch = "x86_64")]
            type Avx512 = super::avx512::Avx512<Self>;
            #[cfg(target_arch = "x86_64")]
            type Avx2 = super::avx2::Avx2<Self>;
            #[cfg(target_arch = "aarch64")]
            type Neon = super::neon::Neon<Self>;
            type Portable = Arrays<Self, { 16 / size_of::<$real>() }, 16>;
            type PortableWide = Arrays<Self, { 64 / size_of::<$real>() }, 32>;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn shift_into_exponent(self) -> Self {
                Self::from_bits(self.to_bits() << <Self as Real>::MANTISSA_BITS)
            }

            #[inline(always)]
            fn from_low_bits(bits: u32) -> Self {
                Self::from_bits(bits.into())
            }

            #[inline(always)]
            fn low_bits(self) -> u32 {
                self.to_bits() as u32
            }

            #[inline(always)]
            fn pair(low: Self, high: Self) -> Self {
                Self::from_bits((bfloat16(low as f32) >> 16 | bfloat16(high as f32)) as _)
            }

            #[inline(always)]
            fn unpair(self) -> [Self; 2] {
                let bits = self.to_bits() as u32;
                [bits << 16, bits & HIGH_HALF].map(|half| f32::from_bits(half).into())
            }

            #[inline(always)]
            fn biased_exponent(self) -> Self {
                // The last mantissa bit of this power of two is worth 1. So putting the exponent
                // field into its mantissa, and subtracting it, converts that field to a float.
                let unit = (1u64 << <Self as Real>::MANTISSA_BITS) as Self;
                Self::from_bits(self.to_bits() >> <Self as Real>::MANTISSA_BITS | unit.to_bits())
                    - unit
            }
        }
    };
}
real!(f32);
real!(f64);
