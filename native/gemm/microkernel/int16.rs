//! GEMM's int16 [`Microkernel`] for each instruction set. Each 32-bit lane, or *word*, holds two
//! signed 16-bit integers, whose dot product is added to an `i32`.
//!
//! It is as fast as bfloat16 and keeps more digits, which Winograd's convolution needs. The caller
//! scales the operands and the sums. Tiles are as wide as float's, so the two share a packed layout.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use super::integer::{add_dots, convert_lanes, dispatch_integers, integer_kernel};
use super::{
    Format, Microkernel, PackedPart, STREAMED_ROWS, Scales, TileShape, VectorKernel,
    WithMicrokernel, multiplies_on_vectors,
};
use crate::gemm::Matrix;
use crate::simd::{Isa, Real, Simd};

/// Runs `work` with the int16 microkernel of `isa`. `T` must be `f32`.
#[inline(always)]
pub(super) fn dispatch<T: Real, W: WithMicrokernel<T>>(isa: Isa, work: W) -> W::Result {
    dispatch_integers!(isa, T, work)
}

#[inline(always)]
fn unscaled<S: Simd>(_: S, sum: S::Vector, _: Scales<S::Elem>) -> S::Vector {
    sum
}

/// Rounds each value to the nearest integer, and packs it.
fn pack<T: Real>(source: Matrix<T>, part: PackedPart<T>) {
    part.for_each_block(STREAMED_ROWS, |rows, columns, target, stride| {
        target.fill(T::ZERO);
        let block = source.part(rows, columns.clone());
        for lane in 0..columns.len() {
            for (row, value) in block.column(lane).enumerate() {
                let half = u32::from(value.widen().round_ties_even() as i16 as u16);
                let word = &mut target[row / 2 * stride + lane];
                *word = T::from_low_bits(word.low_bits() | half << (16 * (row % 2)));
            }
        }
    });
}

#[cfg(target_arch = "x86_64")]
integer_kernel! {
    Vnni: Int16 on "avx512f,avx512vnni", __m512i, 6 x 4, two_words: false,
    convert: _mm512_cvtepi32_ps, scale: unscaled,
    |left, right, sum| _mm512_dpwssd_epi32(sum, left[0], right[0])
}

#[cfg(target_arch = "x86_64")]
integer_kernel! {
    Avx512: Int16 on "avx512f,avx512bw", __m512i, 6 x 4, two_words: false,
    convert: _mm512_cvtepi32_ps, scale: unscaled,
    |left, right, sum| _mm512_add_epi32(sum, _mm512_madd_epi16(left[0], right[0]))
}

#[cfg(target_arch = "x86_64")]
integer_kernel! {
    Avx2: Int16 on "avx2,fma", __m256i, 3 x 3, two_words: false,
    convert: _mm256_cvtepi32_ps, scale: unscaled,
    |left, right, sum| _mm256_add_epi32(sum, _mm256_madd_epi16(left[0], right[0]))
}

#[cfg(target_arch = "aarch64")]
integer_kernel! {
    Neon: Int16 on "neon", int32x4_t, 4 x 4, two_words: false,
    convert: vcvtq_f32_s32, scale: unscaled,
    |left, right, sum| {
        let (left, right) = (vreinterpretq_s16_s32(left[0]), vreinterpretq_s16_s32(right[0]));
        let low = vmull_s16(vget_low_s16(left), vget_low_s16(right));
        vaddq_s32(sum, vpaddq_s32(low, vmull_high_s16(left, right)))
    }
}

/// The microkernel on plain arrays, which runs on any CPU.
struct Portable;

impl<S: Simd> Microkernel<S> for Portable {
    const FORMAT: Format = Format::Int16;

    multiplies_on_vectors!();

    #[inline(always)]
    unsafe fn to_floats(s: S, sum: S::Vector, _: Scales<S::Elem>) -> S::Vector {
        convert_lanes(s, sum)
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
        let product = |left: u32, right: u32| i32::from(left as i16) * i32::from(right as i16);
        add_dots(s, [left[0], right[0], sum], |left, right| {
            product(left, right).wrapping_add(product(left >> 16, right >> 16))
        })
    }
}
