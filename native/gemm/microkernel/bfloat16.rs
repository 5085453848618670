//! GEMM's [`Microkernel`] for bfloat16, and the rounding of float operands to it.
//!
//! A *word* is an `f32` whose bits hold two bfloat16 values, neighbours along the summed dimension.
//! The right operand is rounded when it is packed. The left one is rounded during the product, a
//! [`Strip`] of a few rows at a time.

use std::ops::Range;
use std::slice::from_raw_parts;

use super::float::copy_block;
use super::{Format, Microkernel, PackedPart, STREAMED_ROWS, VectorKernel, multiplies_on_vectors};
use crate::cpu::pieces;
use crate::gemm::Matrix;
use crate::gemm::panels::{MAX_PANEL_WIDTH, MAX_SLAB_DEPTH};
use crate::gemm::tile::{STRIP_ROWS, Strip, StripCopy};
use crate::simd::{MAX_LANES, Real, Simd};

/// The words from one rounded row of a strip to the next.
const ROW_STRIDE: usize = MAX_SLAB_DEPTH / 2 + MAX_LANES;

/// The microkernel that adds the products of both halves of a word to an `f32` sum.
pub(in crate::gemm) struct BFloat16Dot;

impl<S: Simd> Microkernel<S> for BFloat16Dot {
    const FORMAT: Format = Format::BFloat16;

    multiplies_on_vectors!();

    #[inline(always)]
    fn pack(s: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        let mut floats = [S::Elem::ZERO; STREAMED_ROWS * MAX_PANEL_WIDTH];
        part.for_each_block(
            STREAMED_ROWS,
            #[inline(always)]
            |rows, columns, target, stride| {
                floats[rows.len() * stride..STREAMED_ROWS * stride].fill(S::Elem::ZERO);
                copy_block(s, source, rows, columns, &mut floats, stride);
                for (words, two_rows) in target.chunks_mut(stride).zip(floats.chunks(2 * stride)) {
                    for at in s.offsets(stride) {
                        let (low, high) = (s.read(two_rows, at), s.read(two_rows, stride + at));
                        s.write(words, at, s.pair_across(low, high));
                    }
                }
            },
        );
    }
}

impl<S: Simd> VectorKernel<S> for BFloat16Dot {
    #[inline(always)]
    fn multiply_add(
        s: S,
        left: [S::Vector; 2],
        right: [S::Vector; 2],
        sum: S::Vector,
    ) -> S::Vector {
        s.dot_pairs(left[0], right[0], sum)
    }
}

/// Rounds a strip of the left operand into `copy`, column by column. Each column is the contiguous
/// elements at `column(step)`.
///
/// # Safety
/// The columns must be readable, and `copy` must have room for a column at each step and a vector
/// more. The columns may lie in `copy` itself.
#[inline(always)]
pub(in crate::gemm) unsafe fn round_columns<S: Simd>(
    s: S,
    steps: usize,
    column: impl Fn(usize) -> *const S::Elem,
    copy: *mut S::Elem,
) {
    for pair in 0..steps.div_ceil(2) {
        let mut pairs = [s.constant(0.0); STRIP_ROWS];
        // SAFETY: the caller vouches for it. What passes a column's end has been read.
        unsafe {
            for at in s.offsets(STRIP_ROWS) {
                let low = s.read(from_raw_parts(column(2 * pair), STRIP_ROWS), at);
                let high = match 2 * pair + 1 < steps {
                    true => s.read(from_raw_parts(column(2 * pair + 1), STRIP_ROWS), at),
                    false => s.constant(0.0),
                };
                pairs[at] = s.pair_across(low, high);
            }
            s.offsets(STRIP_ROWS)
                .for_each(|at| s.store(copy.add(pair * STRIP_ROWS + at), pairs[at]));
        }
    }
}

/// Rounds these runs of each of a strip's rows into `copy`, and returns where the rows start there.
///
/// # Safety
/// The runs must be readable from each of the strip's rows.
#[inline(always)]
pub(in crate::gemm) unsafe fn round_rows<T: Real, S: Simd<Elem = T>, O>(
    s: S,
    strip: &Strip<T, O>,
    runs: &[Range<usize>],
    copy: &mut StripCopy<T>,
) -> [*const T; STRIP_ROWS] {
    let start = copy.as_mut_ptr().cast::<T>();
    let (rows, mut steps) = (&strip.left_rows[..strip.height], 0);
    let place = |row: usize, step: usize| {
        start.wrapping_add(row * ROW_STRIDE).cast::<u16>().wrapping_add(step)
    };
    // All rows take a piece before the next, since its edge is the same for each.
    for piece in runs.iter().flat_map(|run| pieces(run.clone(), 2 * S::LANES)) {
        for (row, source) in rows.iter().enumerate() {
            // SAFETY: the caller vouches for the runs. A row of the copy has room for a vector past
            // its last step, and what passes a piece's end is overwritten by the next.
            unsafe {
                let values = from_raw_parts(source.add(piece.start), piece.len());
                let second = match values.len() > S::LANES {
                    true => s.read(values, S::LANES),
                    false => s.constant(0.0),
                };
                let pairs = s.pair_along(s.read(values, 0), second);
                place(row, steps).cast::<S::Vector>().write_unaligned(pairs);
            }
        }
        steps += piece.len();
    }
    if steps % 2 == 1 {
        // SAFETY: that is the other half of each row's last pair.
        (0..rows.len()).for_each(|row| unsafe { place(row, steps).write(0) });
    }
    std::array::from_fn(|row| {
        start.wrapping_add(row.min(strip.height - 1) * ROW_STRIDE).cast_const()
    })
}
