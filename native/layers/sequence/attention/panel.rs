//! The small matrix products inside attention. The right operand is a *panel*: a row-major matrix
//! of up to three vectors across, with a column for each of a few queries.
//!
//! These products sum as few as 16 terms, so [`crate::gemm`] would spend a third of their time on
//! starting and finishing tiles. Here the caller gets the sums while they are still in registers.
//!
//! Both operands are made of *words*. A word is one float, or two bfloat16 values that are
//! neighbours along the summed dimension.

use std::array::from_fn;
use std::ops::Range;

use crate::simd::{Element, Simd};

/// The most vectors across a panel.
pub const MAX_VECTORS: usize = 3;

/// The most rows that are summed at a time, on any instruction set.
pub const MAX_TILE_ROWS: usize = 8;

/// The rows that are summed at a time. Their sums fill three quarters of the registers.
pub const fn tile_rows<S: Simd>() -> usize {
    S::REGISTERS / 4
}

/// Divides `len` queries into the fewest panels, as evenly as whole vectors allow. A panel of one
/// vector has too few sums to hide the latency of a multiply-add.
pub fn divide(len: usize, lanes: usize) -> impl Iterator<Item = Range<usize>> {
    let vectors = len.div_ceil(lanes);
    let count = vectors.div_ceil(MAX_VECTORS);
    let start = move |panel: usize| len.min(vectors * panel / count * lanes);
    (0..count).map(move |panel| start(panel)..start(panel + 1))
}

/// A left operand. Its element `(i, j)` is `words[i * strides[0] + j * strides[1]]`.
#[derive(Clone, Copy)]
pub struct Left<'a, T> {
    pub words: &'a [T],
    pub rows: usize,
    pub strides: [usize; 2],
}

/// Multiplies `left` by a panel of `width` columns, with words that hold values of type `V`.
///
/// It calls `finish(row, column, sums)` with the vectors at `column` of the [`tile_rows`] rows from
/// `row` on. Rows past the end repeat the last. `finish` must be marked `#[inline(always)]`.
#[inline(always)]
pub fn multiply<S: Simd, V: Element<S::Elem>>(
    s: S,
    left: Left<S::Elem>,
    (panel, width): (&[S::Elem], usize),
    finish: impl FnMut(usize, usize, &[S::Vector]),
) {
    assert!(width % S::LANES == 0);
    match width / S::LANES {
        1 => multiply_in_tiles::<S, V, 1>(s, left, panel, finish),
        2 => multiply_in_tiles::<S, V, 2>(s, left, panel, finish),
        3 => multiply_in_tiles::<S, V, 3>(s, left, panel, finish),
        vectors => unreachable!("no panel has {vectors} vectors"),
    }
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
fn multiply_in_tiles<S: Simd, V: Element<S::Elem>, const VECTORS: usize>(
    s: S,
    Left { words, rows, strides: [down, across] }: Left<S::Elem>,
    panel: &[S::Elem],
    mut finish: impl FnMut(usize, usize, &[S::Vector]),
) {
    let (width, height) = (VECTORS * S::LANES, tile_rows::<S>());
    assert!((rows - 1) * down + (panel.len() / width - 1) * across < words.len());
    for first in (0..rows).step_by(height) {
        let starts: [_; MAX_TILE_ROWS] =
            from_fn(|row| words.as_ptr().wrapping_add((first + row).min(rows - 1) * down));
        let mut sums = [[s.constant(0.0); MAX_TILE_ROWS]; VECTORS];
        for (term, line) in panel.chunks_exact(width).enumerate() {
            let mut right = [s.constant(0.0); VECTORS];
            for vector in 0..VECTORS {
                right[vector] = s.read(line, vector * S::LANES);
            }
            for row in 0..height {
                // SAFETY: the assertion has checked the furthest element.
                let word = s.splat(unsafe { *starts[row].add(term * across) });
                for vector in 0..VECTORS {
                    sums[vector][row] = s.pin(match V::IS_BFLOAT16 {
                        true => s.dot_pairs(word, right[vector], sums[vector][row]),
                        false => s.mul_add(word, right[vector], sums[vector][row]),
                    });
                }
            }
        }
        // Written out, because a loop that stayed a loop would keep the sums in memory.
        finish(first, 0, &sums[0][..height]);
        if VECTORS > 1 {
            finish(first, S::LANES, &sums[1][..height]);
        }
        if VECTORS > 2 {
            finish(first, 2 * S::LANES, &sums[2][..height]);
        }
    }
}

/// The vector at `values[at]`, which must be whole. That spares the code for a partial one.
#[inline(always)]
pub fn read<S: Simd>(s: S, values: &[S::Elem], at: usize) -> S::Vector {
    s.read(&values[at..at + S::LANES], 0)
}

/// Stores a whole vector at `values[at]`.
#[inline(always)]
pub fn write<S: Simd>(s: S, values: &mut [S::Elem], at: usize, vector: S::Vector) {
    s.write(&mut values[at..at + S::LANES], 0, vector);
}
