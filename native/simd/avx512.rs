//! [`Simd`] for AVX-512: 512-bit vectors, using the foundation instructions and, where the CPU has
//! them, those for bfloat16. A *pair* is two bfloat16 values in one 32-bit lane.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::{Simd, basics, intrinsics, pin_in};
use crate::memory::BFloat16;

#[derive(Clone, Copy)]
pub struct Avx512<T>(PhantomData<T>);

/// Implements the load and the store of a partial vector with a mask.
macro_rules! masked_edges {
    ($load:ident, $store:ident) => {
        #[inline(always)]
        unsafe fn load_first(self, from: *const Self::Elem, count: usize) -> Self::Vector {
            // SAFETY: masked lanes are not read.
            unsafe { $load((1 << count) - 1, from) }
        }

        #[inline(always)]
        unsafe fn store_first(self, to: *mut Self::Elem, count: usize, vector: Self::Vector) {
            // SAFETY: masked lanes are not written.
            unsafe { $store(to, (1 << count) - 1, vector) }
        }
    };
}

/// Runs one instruction on pairs of 16 bits. It is assembly, because the intrinsics would need every
/// kernel compiled for more targets. With `inout`, the instruction adds to `$result`.
macro_rules! pair_instruction {
    ($name:literal, $direction:tt, $a:expr, $b:expr, $result:expr) => {{
        #[target_feature(enable = "avx512f")]
        #[inline]
        #[allow(unused_assignments, reason = "only one instruction reads its result")]
        fn run(a: __m512, b: __m512, mut result: __m512) -> __m512 {
            // SAFETY: an `Isa` asks for pairs only where the CPU has these instructions.
            unsafe {
                std::arch::asm!(concat!($name, " {}, {}, {}"), $direction(zmm_reg) result,
                    in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack, preserves_flags));
            }
            result
        }
        // SAFETY: the caller's `Avx512` proves that the CPU has the foundation instructions.
        unsafe { run($a, $b, $result) }
    }};
}

impl Simd for Avx512<f32> {
    type Elem = f32;
    type Vector = __m512;
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    basics!("avx512f", _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps);
    pin_in!("avx512f", zmm_reg, __m512);
    masked_edges!(_mm512_maskz_loadu_ps, _mm512_mask_storeu_ps);

    #[inline(always)]
    unsafe fn load_bfloat16(self, from: *const BFloat16, count: usize) -> __m512 {
        /// No intrinsic of the foundation set has this masked load, though the instruction does.
        #[target_feature(enable = "avx512f")]
        #[inline]
        unsafe fn widen_masked(from: *const BFloat16, mask: u16) -> __m512i {
            let widened;
            // SAFETY: masked lanes are not read.
            unsafe {
                std::arch::asm!("vpmovzxwd {}{{{}}}{{z}}, ymmword ptr [{}]", out(zmm_reg) widened,
                    in(kreg) mask, in(reg) from, options(pure, readonly, nostack, preserves_flags));
            }
            widened
        }
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let widened = match count == Self::LANES {
                true => _mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())),
                false => widen_masked(from, (1 << count) - 1),
            };
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(widened))
        }
    }

    #[inline(always)]
    unsafe fn store_bfloat16(self, to: *mut BFloat16, count: usize, vector: __m512) {
        // SAFETY: the caller vouches for the memory, and masked lanes are not written.
        unsafe {
            let rounded =
                _mm512_castsi512_si256(_mm512_castps_si512(self.pair_along(vector, vector)));
            if count == Self::LANES {
                _mm256_storeu_si256(to.cast(), rounded);
            } else {
                let widened = _mm512_cvtepu16_epi32(rounded);
                _mm512_mask_cvtepi32_storeu_epi16(to.cast(), (1 << count) - 1, widened);
            }
        }
    }

    #[inline(always)]
    fn pair_across(self, low: __m512, high: __m512) -> __m512 {
        /// For each pair, which 16-bit words of `pair_along`'s result make it.
        const WORDS: [u32; 16] = {
            let (mut words, mut at) = ([0; 16], 0);
            while at < 16 {
                words[at] = 0x10_0000 + 0x1_0001 * at as u32;
                at += 1;
            }
            words
        };
        // SAFETY: any 64 bytes are a vector.
        let words = unsafe { std::mem::transmute::<[u32; 16], __m512>(WORDS) };
        pair_instruction!("vpermw", lateout, words, self.pair_along(low, high), low)
    }

    #[inline(always)]
    fn pair_along(self, first: __m512, second: __m512) -> __m512 {
        pair_instruction!("vcvtne2ps2bf16", lateout, second, first, first)
    }

    #[inline(always)]
    fn dot_pairs(self, a: __m512, b: __m512, sum: __m512) -> __m512 {
        pair_instruction!("vdpbf16ps", inout, a, b, sum)
    }

    #[inline(always)]
    fn dot_integers(self, a: __m512, b: __m512, sum: __m512) -> __m512 {
        pair_instruction!("vpdpwssd", inout, a, b, sum)
    }

    #[inline(always)]
    unsafe fn transpose_eight(self, sources: [*const f32; 8], to: *mut f32, stride: usize) {
        // SAFETY: AVX-512 implies AVX2, and the caller vouches for the memory.
        unsafe { super::avx2::Avx2::<f32>::assume_supported().transpose_eight(sources, to, stride) }
    }

    intrinsics! {
        add(a, b) = _mm512_add_ps(a, b);
        sub(a, b) = _mm512_sub_ps(a, b);
        mul(a, b) = _mm512_mul_ps(a, b);
        div(a, b) = _mm512_div_ps(a, b);
        max(a, b) = _mm512_max_ps(a, b);
        min(a, b) = _mm512_min_ps(a, b);
        mul_add(a, b, c) = _mm512_fmadd_ps(a, b, c);
        if_greater(a, b, then, otherwise) =
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b), otherwise, then);
        shift_into_exponent(vector) =
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(vector)));
        pair_integers(low, high) = _mm512_castsi512_ps(_mm512_or_si512(
            _mm512_and_si512(_mm512_cvtps_epi32(low), _mm512_set1_epi32(0xffff)),
            _mm512_slli_epi32::<16>(_mm512_cvtps_epi32(high)),
        ));
        integers_to_floats(integers) = _mm512_cvtepi32_ps(_mm512_castps_si512(integers));
    }
}

impl Simd for Avx512<f64> {
    type Elem = f64;
    type Vector = __m512d;
    const LANES: usize = 8;
    const REGISTERS: usize = 32;

    basics!("avx512f", _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd);
    pin_in!("avx512f", zmm_reg, __m512d);
    masked_edges!(_mm512_maskz_loadu_pd, _mm512_mask_storeu_pd);

    intrinsics! {
        add(a, b) = _mm512_add_pd(a, b);
        sub(a, b) = _mm512_sub_pd(a, b);
        mul(a, b) = _mm512_mul_pd(a, b);
        div(a, b) = _mm512_div_pd(a, b);
        max(a, b) = _mm512_max_pd(a, b);
        min(a, b) = _mm512_min_pd(a, b);
        mul_add(a, b, c) = _mm512_fmadd_pd(a, b, c);
        if_greater(a, b, then, otherwise) =
            _mm512_mask_blend_pd(_mm512_cmp_pd_mask::<_CMP_GT_OQ>(a, b), otherwise, then);
        shift_into_exponent(vector) =
            _mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(vector)));
    }
}
