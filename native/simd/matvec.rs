//! Products of a row-major matrix and a vector (level 2 of BLAS), for sizes at which packing for a
//! GEMM would cost more than the arithmetic.
//!
//! The matrix's width is the length of `vector`, or of `output` in the transposed product. `s` is
//! the instruction set.

use super::{Real, Simd, lines};

/// `output = matrix · vector`.
#[inline(always)]
pub fn multiply<S: Simd>(s: S, matrix: &[S::Elem], vector: &[S::Elem], output: &mut [S::Elem]) {
    for (row, product) in matrix.chunks(vector.len()).zip(output) {
        *product = lines::dot(s, row, vector);
    }
}

/// `output = matrixᵀ · factors`: the sum of the matrix's rows, each times its factor.
#[inline(always)]
pub fn multiply_transposed<S: Simd>(
    s: S,
    matrix: &[S::Elem],
    factors: impl Iterator<Item = S::Elem>,
    output: &mut [S::Elem],
) {
    output.fill(S::Elem::ZERO);
    for (row, factor) in matrix.chunks(output.len()).zip(factors) {
        lines::add_scaled(s, row, factor, output);
    }
}

/// `matrix += factors · vectorᵀ`: each row gains `vector` times that row's factor.
#[inline(always)]
pub fn add_outer<S: Simd>(s: S, factors: &[S::Elem], vector: &[S::Elem], matrix: &mut [S::Elem]) {
    for (row, &factor) in matrix.chunks_mut(vector.len()).zip(factors) {
        lines::add_scaled(s, vector, factor, row);
    }
}
