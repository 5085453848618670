//! Matrix transposes, done in squares of eight by eight that stay in registers.

use std::array::from_fn;

use super::{Isa, Real, Simd, with_simd};

/// Transposes each of a run of `height` by `width` matrices, which turns row-major images into
/// channels-last ones and back.
pub fn transpose<T: Real>(isa: Isa, source: &[T], [height, width]: [usize; 2], target: &mut [T]) {
    let size = (height * width).max(1);
    for (source, target) in source.chunks_exact(size).zip(target.chunks_exact_mut(size)) {
        with_simd!(isa, T, |s| transpose_lines(
            s,
            (source, width),
            [height, width],
            (target, height)
        ));
    }
}

/// Transposes one matrix. Each side comes with the distance between its lines.
#[inline(always)]
pub(crate) fn transpose_lines<S: Simd>(
    s: S,
    (source, from): (&[S::Elem], usize),
    [height, width]: [usize; 2],
    (target, to): (&mut [S::Elem], usize),
) {
    // So many rows keep the lines of both sides in L1.
    const BAND: usize = 32;
    if height.min(width) < 8 {
        for row in 0..height {
            for column in 0..width {
                target[column * to + row] = source[row * from + column];
            }
        }
        return;
    }
    assert!(
        (height - 1) * from + width <= source.len() && (width - 1) * to + height <= target.len()
    );
    for top in (0..height).step_by(BAND) {
        let rows = top..height.min(top + BAND);
        // The last squares step back, so that all are whole.
        for column in (0..width).step_by(8).map(|column| column.min(width - 8)) {
            for row in rows.clone().step_by(8).map(|row| row.min(height - 8)) {
                let lines = from_fn(|at| source.as_ptr().wrapping_add((row + at) * from + column));
                // SAFETY: the square lies within the matrix, whose ends are checked on both sides.
                unsafe { s.transpose_eight(lines, target.as_mut_ptr().add(column * to + row), to) };
            }
        }
    }
}
