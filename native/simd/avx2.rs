//! [`Simd`] for AVX2: 256-bit vectors with fused multiply-add.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::{Simd, basics, intrinsics, pin_in};

#[derive(Clone, Copy)]
pub struct Avx2<T>(PhantomData<T>);

impl Simd for Avx2<f32> {
    type Elem = f32;
    type Vector = __m256;
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    basics!("avx2,fma", _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps);
    pin_in!("avx", ymm_reg, __m256);

    // A partial vector is moved in pieces, because masked loads and stores are several times slower
    // on AMD.
    #[inline(always)]
    unsafe fn load_first(self, from: *const f32, count: usize) -> __m256 {
        // SAFETY: the pieces add up to `count` elements.
        unsafe {
            let at = from.add(count & 4);
            let rest = match count & 3 {
                0 => _mm_setzero_ps(),
                1 => _mm_load_ss(at),
                2 => _mm_castsi128_ps(_mm_loadu_si64(at.cast())),
                _ => _mm_movelh_ps(
                    _mm_castsi128_ps(_mm_loadu_si64(at.cast())),
                    _mm_load_ss(at.add(2)),
                ),
            };
            match count & 4 {
                0 => _mm256_zextps128_ps256(rest),
                _ => _mm256_set_m128(rest, _mm_loadu_ps(from)),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, mut to: *mut f32, count: usize, vector: __m256) {
        // SAFETY: the pieces add up to `count` elements.
        unsafe {
            let mut rest = _mm256_castps256_ps128(vector);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(vector));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose_eight(self, sources: [*const f32; 8], to: *mut f32, stride: usize) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            for line in [0, 4] {
                let mut rows = [_mm256_setzero_ps(); 4];
                for (index, row) in rows.iter_mut().enumerate() {
                    *row =
                        _mm256_loadu2_m128(sources[index + 4].add(line), sources[index].add(line));
                }
                let [a, b, c, d] = rows;
                let (low, high) = (
                    [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)],
                    [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)],
                );
                for (line, [left, right]) in [(line, low), (line + 2, high)] {
                    self.store(to.add(line * stride), _mm256_shuffle_ps::<0x44>(left, right));
                    self.store(to.add((line + 1) * stride), _mm256_shuffle_ps::<0xee>(left, right));
                }
            }
        }
    }

    intrinsics! {
        add(a, b) = _mm256_add_ps(a, b);
        sub(a, b) = _mm256_sub_ps(a, b);
        mul(a, b) = _mm256_mul_ps(a, b);
        div(a, b) = _mm256_div_ps(a, b);
        max(a, b) = _mm256_max_ps(a, b);
        min(a, b) = _mm256_min_ps(a, b);
        mul_add(a, b, c) = _mm256_fmadd_ps(a, b, c);
        if_greater(a, b, then, otherwise) =
            _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_GT_OQ>(a, b));
        shift_into_exponent(vector) =
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(vector)));
    }
}

impl Simd for Avx2<f64> {
    type Elem = f64;
    type Vector = __m256d;
    const LANES: usize = 4;
    const REGISTERS: usize = 16;

    basics!("avx2,fma", _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd);
    pin_in!("avx", ymm_reg, __m256d);

    #[inline(always)]
    unsafe fn load_first(self, from: *const f64, count: usize) -> __m256d {
        // SAFETY: these are the same bytes, as twice as many words.
        unsafe { _mm256_castps_pd(Avx2::<f32>(PhantomData).load_first(from.cast(), 2 * count)) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f64, count: usize, vector: __m256d) {
        // SAFETY: as in `load_first`.
        unsafe {
            Avx2::<f32>(PhantomData).store_first(to.cast(), 2 * count, _mm256_castpd_ps(vector))
        }
    }

    intrinsics! {
        add(a, b) = _mm256_add_pd(a, b);
        sub(a, b) = _mm256_sub_pd(a, b);
        mul(a, b) = _mm256_mul_pd(a, b);
        div(a, b) = _mm256_div_pd(a, b);
        max(a, b) = _mm256_max_pd(a, b);
        min(a, b) = _mm256_min_pd(a, b);
        mul_add(a, b, c) = _mm256_fmadd_pd(a, b, c);
        if_greater(a, b, then, otherwise) =
            _mm256_blendv_pd(otherwise, then, _mm256_cmp_pd::<_CMP_GT_OQ>(a, b));
        shift_into_exponent(vector) =
            _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(vector)));
    }
}
