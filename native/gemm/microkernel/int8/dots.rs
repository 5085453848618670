//! GEMM's int8 [`Microkernel`] for each instruction set. Each 32-bit lane, or *word*, holds four
//! bytes: unsigned inputs on the left, and signed weights on the right. Their dot product is added
//! to an `i32`.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::weights::pack;
use crate::gemm::Matrix;
use crate::gemm::microkernel::integer::{
    add_dots, convert_lanes, dispatch_integers, integer_kernel,
};
use crate::gemm::microkernel::{
    Format, Microkernel, PackedPart, Scales, TileShape, VectorKernel, WithMicrokernel,
    multiplies_on_vectors,
};
use crate::simd::{Isa, Real, Simd};

/// Runs `work` with the int8 microkernel of `isa`. `T` must be `f32`.
#[inline(always)]
pub(in crate::gemm) fn dispatch<T: Real, W: WithMicrokernel<T>>(isa: Isa, work: W) -> W::Result {
    #[cfg(target_arch = "aarch64")]
    if isa.extension() == Some(crate::simd::Extension::Dotprod) {
        use crate::simd::with_simd;
        return with_simd!(@on Neon, T, s, work.run::<_, Dotprod>(s));
    }
    dispatch_integers!(isa, T, work)
}

/// Takes the row's zero point out of the sums, and applies the row's and the columns' scales.
/// `OFFSET` is what the microkernel's product has already subtracted from each unsigned byte.
///
/// # Safety
/// The scales must be readable.
#[inline(always)]
unsafe fn dequantize<S: Simd, const OFFSET: u8>(
    s: S,
    sum: S::Vector,
    Scales { of_row, of_columns }: Scales<S::Elem>,
) -> S::Vector {
    // SAFETY: the caller vouches for them.
    let (row, column_scales, column_totals) =
        unsafe { (*of_row, s.load(of_columns[0]), s.load(of_columns[1])) };
    let zero_point = s.splat(row.zero_point - Real::of(f64::from(OFFSET)));
    let centred = s.sub(sum, s.mul(zero_point, column_totals));
    s.mul(centred, s.mul(s.splat(row.scale), column_scales))
}

#[cfg(target_arch = "x86_64")]
integer_kernel! {
    /// One instruction multiplies, widens and adds.
    Vnni: Int8 on "avx512f,avx512vnni", __m512i, 6 x 4, two_words: false,
    convert: _mm512_cvtepi32_ps, scale: dequantize::<S, 0>,
    |left, right, sum| _mm512_dpbusd_epi32(sum, left[0], right[0])
}

#[cfg(target_arch = "x86_64")]
integer_kernel! {
    /// Two words share one widening from 16 bits, which costs as much as a word's products.
    Avx512: Int8 on "avx512f,avx512bw", __m512i, 4 x 4, two_words: true,
    convert: _mm512_cvtepi32_ps, scale: dequantize::<S, 0>,
    |left, right, sum| {
        let first = _mm512_maddubs_epi16(left[0], right[0]);
        let both = _mm512_add_epi16(first, _mm512_maddubs_epi16(left[1], right[1]));
        _mm512_add_epi32(sum, _mm512_madd_epi16(both, _mm512_set1_epi16(1)))
    }
}

#[cfg(target_arch = "x86_64")]
integer_kernel! {
    /// It multiplies as [`Avx512`] does. A fourth row of sums would leave it a register short.
    Avx2: Int8 on "avx2,fma", __m256i, 3 x 2, two_words: true,
    convert: _mm256_cvtepi32_ps, scale: dequantize::<S, 0>,
    |left, right, sum| {
        let first = _mm256_maddubs_epi16(left[0], right[0]);
        let both = _mm256_add_epi16(first, _mm256_maddubs_epi16(left[1], right[1]));
        _mm256_add_epi32(sum, _mm256_madd_epi16(both, _mm256_set1_epi16(1)))
    }
}

#[cfg(target_arch = "aarch64")]
integer_kernel! {
    /// NEON multiplies only bytes of one kind, so the left operand's become signed.
    Neon: Int8 on "neon", int32x4_t, 4 x 4, two_words: true,
    convert: vcvtq_f32_s32, scale: dequantize::<S, 128>,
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

#[cfg(target_arch = "aarch64")]
integer_kernel! {
    /// `sdot` multiplies, widens and adds, but only signed bytes, as [`Neon`] does.
    Dotprod: Int8 on "neon,dotprod", int32x4_t, 6 x 4, two_words: false,
    convert: vcvtq_f32_s32, scale: dequantize::<S, 128>,
    |left, right, sum| {
        let (signed, mut sum) = (veorq_s32(left[0], vdupq_n_s32(0x8080_8080_u32 as i32)), sum);
        // Its intrinsic is not in stable Rust.
        std::arch::asm!(".arch_extension dotprod", "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum, in(vreg) signed, in(vreg) right[0],
            options(pure, nomem, nostack, preserves_flags));
        sum
    }
}

/// The microkernel on plain arrays, which runs on any CPU.
pub struct Portable;

impl<S: Simd> Microkernel<S> for Portable {
    const FORMAT: Format = Format::Int8;

    multiplies_on_vectors!();

    #[inline(always)]
    unsafe fn to_floats(s: S, sum: S::Vector, scales: Scales<S::Elem>) -> S::Vector {
        // SAFETY: the caller vouches for the scales.
        unsafe { dequantize::<S, 0>(s, convert_lanes(s, sum), scales) }
    }

    #[inline(always)]
    fn pack(_: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        pack(source, part);
    }
}

impl<S: Simd> VectorKernel<S> for Portable {
    #[inline(always)]
    fn multiply_add(
        s: S,
        left: [S::Vector; 2],
        right: [S::Vector; 2],
        sum: S::Vector,
    ) -> S::Vector {
        add_dots(s, [left[0], right[0], sum], dot_of_bytes)
    }
}

/// The dot product of a word of unsigned inputs and one of signed weights.
#[inline(always)]
pub(in crate::gemm) fn dot_of_bytes(inputs: u32, weights: u32) -> i32 {
    let pairs = inputs.to_ne_bytes().into_iter().zip(weights.to_ne_bytes());
    pairs.map(|(input, weight)| i32::from(input) * i32::from(weight as i8)).sum()
}
