//! GEMM's [`Microkernel`] for `f32` and `f64`: one fused multiply-add for each element. Packing its
//! right operand only copies it, in groups of columns called panels.

use std::ops::Range;

use super::{Format, Microkernel, PackedPart, STREAMED_ROWS, VectorKernel, multiplies_on_vectors};
use crate::cpu::read_ahead;
use crate::gemm::Matrix;
use crate::gemm::panels::MAX_PANEL_WIDTH;
use crate::simd::Simd;

/// The microkernel that needs no more than the fused multiply-add (FMA) of any [`Simd`].
pub(in crate::gemm) struct Fma;

impl<S: Simd> Microkernel<S> for Fma {
    const FORMAT: Format = Format::Float;

    multiplies_on_vectors!();

    #[inline(always)]
    fn pack(s: S, source: Matrix<S::Elem>, part: PackedPart<S::Elem>) {
        let streams = part.panels.len() > 1 && source.columns.is_run(0..part.layout.width);
        let rows_at_once = if streams { STREAMED_ROWS } else { part.layout.slab_depth };
        part.for_each_block(
            rows_at_once,
            #[inline(always)]
            |rows, columns, target, stride| copy_block(s, source, rows, columns, target, stride),
        );
    }
}

impl<S: Simd> VectorKernel<S> for Fma {
    #[inline(always)]
    fn multiply_add(
        s: S,
        left: [S::Vector; 2],
        right: [S::Vector; 2],
        sum: S::Vector,
    ) -> S::Vector {
        s.mul_add(left[0], right[0], sum)
    }
}

/// Copies a block of `source` into rows of `stride` elements, a whole number of vectors.
#[inline(always)]
pub(in crate::gemm) fn copy_block<S: Simd>(
    s: S,
    source: Matrix<S::Elem>,
    rows: Range<usize>,
    columns: Range<usize>,
    target: &mut [S::Elem],
    stride: usize,
) {
    assert!(rows.end <= source.rows.len() && columns.end <= source.columns.len());
    let target = &mut target[..rows.len() * stride];
    if source.columns.is_run(columns.clone()) {
        let first = source.columns.offset(columns.start);
        let (whole, edge) = (columns.len() / S::LANES * S::LANES, columns.len() % S::LANES);
        assert!(columns.len().next_multiple_of(S::LANES) <= stride);
        for (row, line) in rows.zip(target.chunks_exact_mut(stride)) {
            // SAFETY: these are consecutive elements of the matrix, and the line has whole vectors.
            unsafe {
                let (from, to) =
                    (source.start.add(source.rows.offset(row) + first), line.as_mut_ptr());
                for at in s.offsets(whole) {
                    read_ahead(std::slice::from_raw_parts(from, whole), at);
                    s.store(to.add(at), s.load(from.add(at)));
                }
                if edge > 0 {
                    s.store(to.add(whole), s.load_first(from.add(whole), edge));
                }
            }
        }
    } else {
        let mut offsets = [0; MAX_PANEL_WIDTH];
        let offsets = &mut offsets[..columns.len()];
        for (offset, column) in offsets.iter_mut().zip(columns) {
            *offset = source.columns.offset(column);
        }
        // A transposed source moves in squares of eight by eight, and what they leave moves one
        // element at a time.
        let in_squares = if source.rows.is_run(rows.clone()) { rows.len() / 8 * 8 } else { 0 };
        let (squares, rest) = offsets.as_chunks::<8>();
        for (index, (row, line)) in rows.clone().zip(target.chunks_exact_mut(stride)).enumerate() {
            let done = if index < in_squares { offsets.len() - rest.len() } else { 0 };
            if done < stride {
                s.write(line, stride - S::LANES, s.constant(0.0));
                let row = source.rows.offset(row);
                for (value, offset) in line[done..].iter_mut().zip(&offsets[done..]) {
                    // SAFETY: this is an element of the matrix.
                    *value = unsafe { *source.start.add(row + offset) };
                }
            }
        }
        for (square, offsets) in squares.iter().enumerate() {
            for index in (0..in_squares).step_by(8) {
                let row = source.rows.offset(rows.start + index);
                let sources = offsets.map(|offset| source.start.wrapping_add(row + offset));
                // SAFETY: these are eight rows of eight columns, in the matrix and in the target.
                unsafe {
                    s.transpose_eight(
                        sources,
                        target.as_mut_ptr().add(index * stride + 8 * square),
                        stride,
                    )
                };
            }
        }
    }
}
