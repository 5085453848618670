//! GEMM's [`Microkernel`] for 16-bit integers. They multiply as fast as bfloat16, and can have
//! several more bits of precision.
//!
//! The caller scales both operands so that no sum leaves 32 bits, and stores them as *words* of two
//! integers, in the layout of floats. The sums are stored as floats, without those scales.

use super::float::Fma;
use super::{Format, Microkernel, PackedPart, Scales, VectorKernel, multiplies_on_vectors};
use crate::gemm::Matrix;
use crate::simd::Simd;

pub(in crate::gemm) struct Int16Dot;

impl<S: Simd> Microkernel<S> for Int16Dot {
    const FORMAT: Format = Format::Int16;

    multiplies_on_vectors!();

    /// The source's elements must be words already.
    #[inline(always)]
    fn pack(s: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        Fma::pack(s, source, part);
    }

    #[inline(always)]
    unsafe fn to_floats(s: S, sum: S::Vector, _: Scales<S::Elem>) -> S::Vector {
        s.integers_to_floats(sum)
    }
}

impl<S: Simd> VectorKernel<S> for Int16Dot {
    #[inline(always)]
    fn multiply_add(
        s: S,
        left: [S::Vector; 2],
        right: [S::Vector; 2],
        sum: S::Vector,
    ) -> S::Vector {
        s.dot_integers(left[0], right[0], sum)
    }
}
