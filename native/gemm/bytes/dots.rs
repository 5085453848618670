//! Dot products of unsigned and signed bytes, on each instruction set.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;

/// A vector of 32-bit lanes, each of which is a sum or four bytes.
///
/// Every method needs a CPU with the instruction set, and is `#[inline(always)]`.
pub trait Dots: Copy {
    const LANES: usize;
    /// What [`add_octet`](Self::add_octet) takes from each unsigned byte.
    const SHIFT: u8 = 0;

    /// # Safety
    /// As for the trait.
    unsafe fn splat(bytes: i32) -> Self;

    /// Adds to each lane the eight products of its bytes in `inputs` and `weights`.
    ///
    /// # Safety
    /// As for the trait.
    unsafe fn add_octet(self, inputs: [Self; 2], weights: [Self; 2]) -> Self;
}

#[cfg(target_arch = "x86_64")]
macro_rules! x86 {
    ($vector:ty, $splat:ident, $words:ident, $pairs:ident, $add_words:ident, $widen:ident, $add:ident) => {
        impl Dots for $vector {
            const LANES: usize = size_of::<Self>() / 4;

            #[inline(always)]
            unsafe fn splat(bytes: i32) -> Self {
                // SAFETY: the caller vouches for the CPU.
                unsafe { $splat(bytes) }
            }

            /// Two steps share one widening, which is as dear as a step.
            #[inline(always)]
            unsafe fn add_octet(self, inputs: [Self; 2], weights: [Self; 2]) -> Self {
                // SAFETY: the caller vouches for the CPU.
                unsafe {
                    let sums =
                        $add_words($pairs(inputs[0], weights[0]), $pairs(inputs[1], weights[1]));
                    $add(self, $widen(sums, $words(1)))
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
x86!(
    __m256i,
    _mm256_set1_epi32,
    _mm256_set1_epi16,
    _mm256_maddubs_epi16,
    _mm256_add_epi16,
    _mm256_madd_epi16,
    _mm256_add_epi32
);

#[cfg(target_arch = "x86_64")]
x86!(
    __m512i,
    _mm512_set1_epi32,
    _mm512_set1_epi16,
    _mm512_maddubs_epi16,
    _mm512_add_epi16,
    _mm512_madd_epi16,
    _mm512_add_epi32
);

/// One instruction multiplies, widens and adds.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Vnni(__m512i);

#[cfg(target_arch = "x86_64")]
impl Dots for Vnni {
    const LANES: usize = 16;

    #[inline(always)]
    unsafe fn splat(bytes: i32) -> Self {
        // SAFETY: the caller vouches for the CPU.
        Self(unsafe { _mm512_set1_epi32(bytes) })
    }

    #[inline(always)]
    unsafe fn add_octet(self, inputs: [Self; 2], weights: [Self; 2]) -> Self {
        // SAFETY: the caller vouches for the CPU.
        unsafe {
            let early = _mm512_dpbusd_epi32(self.0, inputs[0].0, weights[0].0);
            Self(_mm512_dpbusd_epi32(early, inputs[1].0, weights[1].0))
        }
    }
}

/// It multiplies only bytes of one kind, so the inputs become signed.
#[cfg(target_arch = "aarch64")]
impl Dots for int32x4_t {
    const LANES: usize = 4;
    const SHIFT: u8 = 128;

    #[inline(always)]
    unsafe fn splat(bytes: i32) -> Self {
        // SAFETY: the caller vouches for the CPU.
        unsafe { vdupq_n_s32(bytes) }
    }

    #[inline(always)]
    unsafe fn add_octet(self, inputs: [Self; 2], weights: [Self; 2]) -> Self {
        // SAFETY: the caller vouches for the CPU.
        unsafe {
            let first = veorq_s8(vreinterpretq_s8_s32(inputs[0]), vdupq_n_s8(i8::MIN));
            let second = veorq_s8(vreinterpretq_s8_s32(inputs[1]), vdupq_n_s8(i8::MIN));
            let (early, late) =
                (vreinterpretq_s8_s32(weights[0]), vreinterpretq_s8_s32(weights[1]));
            let low = vmull_s8(vget_low_s8(first), vget_low_s8(early));
            let low = vmlal_s8(low, vget_low_s8(second), vget_low_s8(late));
            let high = vmlal_high_s8(vmull_high_s8(first, early), second, late);
            vpadalq_s16(self, vpaddq_s16(low, high))
        }
    }
}

impl<const LANES: usize> Dots for [i32; LANES] {
    const LANES: usize = LANES;

    #[inline(always)]
    unsafe fn splat(bytes: i32) -> Self {
        [bytes; LANES]
    }

    #[inline(always)]
    unsafe fn add_octet(self, inputs: [Self; 2], weights: [Self; 2]) -> Self {
        from_fn(|lane| {
            let mut sum = self[lane];
            for step in 0..2 {
                let weights = weights[step][lane].to_ne_bytes();
                for (input, weight) in inputs[step][lane].to_ne_bytes().into_iter().zip(weights) {
                    sum += i32::from(input) * i32::from(weight as i8);
                }
            }
            sum
        })
    }
}
