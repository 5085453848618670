//! GEMM's int8 [`Microkernel`] for each instruction set. Each 32-bit lane, or *word*, holds four
//! bytes: unsigned inputs on the left, and signed weights on the right. Their dot product is added
//! to an `i32`.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute_copy;

use super::weights;
use crate::gemm::Matrix;
use crate::gemm::microkernel::{Format, Microkernel, PackedPart, Scales};
use crate::simd::{MAX_LANES, Real, Simd};

/// Declares a microkernel whose vectors of 32-bit integers are `$integers`, and which keeps `$rows`
/// by `$vectors` of them as sums. `$offset` is what its product subtracts from each unsigned byte.
macro_rules! int8_kernel {
    (
        $(#[$attribute:meta])*
        $name:ident on $features:literal, $integers:ty, $rows:literal x $vectors:literal,
        two_words: $two_words:literal, offset: $offset:literal, to_floats: $to_floats:ident,
        |$left:ident, $right:ident, $sum:ident| $body:expr
    ) => {
        $(#[$attribute])*
        pub struct $name;

        impl<S: Simd> Microkernel<S> for $name {
            const FORMAT: Format = Format::Int8;
            const PANEL_VECTORS: usize = $vectors;
            const SUM_REGISTERS: usize = $rows * $vectors;
            const TAKES_TWO_WORDS: bool = $two_words;

            #[inline(always)]
            fn enable<R>(_: S, tiles: impl FnOnce() -> R) -> R {
                #[target_feature(enable = $features)]
                #[inline(never)]
                fn enabled<R>(tiles: impl FnOnce() -> R) -> R {
                    tiles()
                }
                // SAFETY: `dispatch` names this microkernel only on a CPU with these features.
                unsafe { enabled(tiles) }
            }

            #[inline(always)]
            fn multiply_add(
                _: S,
                left: [S::Vector; 2],
                right: [S::Vector; 2],
                sum: S::Vector,
            ) -> S::Vector {
                assert_eq!(size_of::<S::Vector>(), size_of::<$integers>());
                // SAFETY: as in `enable`, and any bits are a valid vector of either type.
                unsafe {
                    let [$left, $right]: [[$integers; 2]; 2] = transmute_copy(&[left, right]);
                    let $sum: $integers = transmute_copy(&sum);
                    transmute_copy(&$body)
                }
            }

            #[inline(always)]
            unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
                // SAFETY: as in `multiply_add`, and the caller vouches for the scales.
                unsafe {
                    let floats = transmute_copy(&$to_floats(transmute_copy(&sum)));
                    dequantize(s, floats, $offset, scales)
                }
            }

            #[inline(always)]
            fn pack(_: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
                weights::pack(source, part);
            }
        }
    };
}

/// Takes the row's zero point out of the sums, and applies the row's and the columns' scales.
///
/// # Safety
/// The scales must be readable.
#[inline(always)]
unsafe fn dequantize<S: Simd>(
    s: S,
    sum: S::Vector,
    offset: f64,
    Scales { of_row, of_columns }: Scales<S::Elem>,
) -> S::Vector {
    // SAFETY: the caller vouches for them.
    let (row_scale, zero_point, column_scales, column_totals) =
        unsafe { (*of_row, *of_row.add(1), s.load(of_columns[0]), s.load(of_columns[1])) };
    let centred = s.sub(sum, s.mul(s.splat(zero_point - Real::of(offset)), column_totals));
    s.mul(centred, s.mul(s.splat(row_scale), column_scales))
}

#[cfg(target_arch = "x86_64")]
int8_kernel! {
    /// One instruction multiplies, widens and adds.
    Vnni on "avx512f,avx512vnni", __m512i, 6 x 4,
    two_words: false, offset: 0.0, to_floats: _mm512_cvtepi32_ps,
    |left, right, sum| _mm512_dpbusd_epi32(sum, left[0], right[0])
}

#[cfg(target_arch = "x86_64")]
int8_kernel! {
    /// Two words share one widening from 16 bits, which costs as much as a word's products.
    Avx512 on "avx512f,avx512bw", __m512i, 4 x 4,
    two_words: true, offset: 0.0, to_floats: _mm512_cvtepi32_ps,
    |left, right, sum| {
        let first = _mm512_maddubs_epi16(left[0], right[0]);
        let both = _mm512_add_epi16(first, _mm512_maddubs_epi16(left[1], right[1]));
        _mm512_add_epi32(sum, _mm512_madd_epi16(both, _mm512_set1_epi16(1)))
    }
}

#[cfg(target_arch = "x86_64")]
int8_kernel! {
    /// It multiplies as [`Avx512`] does. A fourth row of sums would leave it a register short.
    Avx2 on "avx2,fma", __m256i, 3 x 2,
    two_words: true, offset: 0.0, to_floats: _mm256_cvtepi32_ps,
    |left, right, sum| {
        let first = _mm256_maddubs_epi16(left[0], right[0]);
        let both = _mm256_add_epi16(first, _mm256_maddubs_epi16(left[1], right[1]));
        _mm256_add_epi32(sum, _mm256_madd_epi16(both, _mm256_set1_epi16(1)))
    }
}

#[cfg(target_arch = "aarch64")]
int8_kernel! {
    /// NEON multiplies only bytes of one kind, so the left operand's become signed.
    Neon on "neon", int32x4_t, 4 x 4,
    two_words: true, offset: 128.0, to_floats: vcvtq_f32_s32,
    |left, right, sum| {
        let first = veorq_s8(vreinterpretq_s8_s32(left[0]), vdupq_n_s8(i8::MIN));
        let second = veorq_s8(vreinterpretq_s8_s32(left[1]), vdupq_n_s8(i8::MIN));
        let (early, late) = (vreinterpretq_s8_s32(right[0]), vreinterpretq_s8_s32(right[1]));
        let low = vmull_s8(vget_low_s8(first), vget_low_s8(early));
        let low = vmlal_s8(low, vget_low_s8(second), vget_low_s8(late));
        let high = vmlal_high_s8(vmull_high_s8(first, early), second, late);
        vpadalq_s16(sum, vpaddq_s16(low, high))
    }
}

/// The microkernel on plain arrays, which runs on any CPU.
pub struct Portable;

impl<S: Simd> Microkernel<S> for Portable {
    const FORMAT: Format = Format::Int8;

    #[inline(always)]
    fn multiply_add(
        s: S,
        left: [S::Vector; 2],
        right: [S::Vector; 2],
        sum: S::Vector,
    ) -> S::Vector {
        let (left, right, mut sums) = (s.lanes(left[0]), s.lanes(right[0]), s.lanes(sum));
        for lane in 0..S::LANES {
            let (inputs, weights) = (left[lane].low_bits(), right[lane].low_bits());
            let mut total = sums[lane].low_bits() as i32;
            for (input, weight) in inputs.to_ne_bytes().into_iter().zip(weights.to_ne_bytes()) {
                total += i32::from(input) * i32::from(weight as i8);
            }
            sums[lane] = Real::from_low_bits(total as u32);
        }
        s.read(&sums, 0)
    }

    #[inline(always)]
    unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
        let sums = s.lanes(sum);
        let floats: [S::Elem; MAX_LANES] =
            from_fn(|lane| Real::of(f64::from(sums[lane].low_bits() as i32)));
        // SAFETY: the caller vouches for the scales.
        unsafe { dequantize(s, s.read(&floats, 0), 0.0, scales) }
    }

    #[inline(always)]
    fn pack(_: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        weights::pack(source, part);
    }
}
