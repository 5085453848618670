//! Matrix transposes, done in squares of eight by eight that stay in registers.

use std::array::from_fn;

use super::{Isa, Real, Simd, with_simd};

/// Transposes each of the `height` by `width` matrices that lie end to end in `source`. With
/// channels and pixels as the two sizes, it converts images between NCHW and channels-last.
pub fn transpose<T: Real>(isa: Isa, source: &[T], [height, width]: [usize; 2], target: &mut [T]) {
    let size = (height * width).max(1);
    for (source, target) in source.chunks_exact(size).zip(target.chunks_exact_mut(size)) {
        with_simd!(isa, T, |s| match height {
            3 => interleave_three(source, target),
            _ => transpose_strided(s, (source, width), [height, width], (target, height)),
        });
    }
}

/// Transposes three rows, such as the colours of a photo, in a loop that the compiler vectorises.
#[inline(always)]
fn interleave_three<T: Real>(source: &[T], target: &mut [T]) {
    let (red, rest) = source.split_at(source.len() / 3);
    let (green, blue) = rest.split_at(red.len());
    let colours = red.iter().zip(green).zip(blue);
    for (pixel, ((&red, &green), &blue)) in target.as_chunks_mut().0.iter_mut().zip(colours) {
        *pixel = [red, green, blue];
    }
}

/// Transposes one `height` by `width` matrix. Each slice comes with its row stride.
#[inline(always)]
pub(crate) fn transpose_strided<S: Simd>(
    s: S,
    (source, source_stride): (&[S::Elem], usize),
    [height, width]: [usize; 2],
    (target, target_stride): (&mut [S::Elem], usize),
) {
    // A band of this many rows keeps the cache lines of both matrices in L1.
    const BAND: usize = 32;
    // The matrix is too small to hold one square.
    if height.min(width) < 8 {
        for row in 0..height {
            for column in 0..width {
                target[column * target_stride + row] = source[row * source_stride + column];
            }
        }
        return;
    }
    assert!(
        (height - 1) * source_stride + width <= source.len()
            && (width - 1) * target_stride + height <= target.len()
    );
    for top in (0..height).step_by(BAND) {
        let rows = top..height.min(top + BAND);
        // The last square in each direction overlaps the one before it, so that all are whole.
        for column in (0..width).step_by(8).map(|column| column.min(width - 8)) {
            for row in rows.clone().step_by(8).map(|row| row.min(height - 8)) {
                let lines =
                    from_fn(|at| source.as_ptr().wrapping_add((row + at) * source_stride + column));
                // SAFETY: the square lies within the matrix, whose ends are checked on both sides.
                unsafe {
                    s.transpose_eight(
                        lines,
                        target.as_mut_ptr().add(column * target_stride + row),
                        target_stride,
                    )
                };
            }
        }
    }
}
