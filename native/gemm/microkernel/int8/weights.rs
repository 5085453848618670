//! Quantizes a layer's weights, the right operand of an int8 GEMM, to signed bytes. It is
//! symmetric, with a scale for each column. Four of a column's bytes are stored in one float,
//! called a *word*.

use super::DEPTH_MULTIPLE;
use crate::gemm::Matrix;
use crate::gemm::microkernel::PackedPart;
use crate::simd::Real;

/// Among each eight weights of a column, the two groups whose products are added in 16 bits on a
/// CPU without the VNNI instructions.
const GROUPS: [[usize; 4]; 2] = [[0, 1, 4, 5], [2, 3, 6, 7]];

/// What a group's weights of one sign may add up to before rounding. After it they reach at most
/// 128, so with inputs up to 255 no 16-bit sum overflows.
const GROUP_LIMIT: f64 = 126.0;

/// Quantizes and packs some columns. A column's words are followed by its scale, and by the sum of
/// its bytes, with which the product takes a row's zero point out again.
pub fn pack<T: Real>(source: Matrix<T>, part: PackedPart<T>) {
    let depth = part.layout.depth;
    assert_eq!(part.rows, 0..depth, "a scale needs the whole column");
    let mut weights = Vec::with_capacity(depth);
    part.for_each_block(depth, |_, columns, target, stride| {
        target.fill(T::ZERO);
        let (words, scales) = target.split_at_mut(target.len() - 2 * stride);
        for (lane, column) in columns.enumerate() {
            weights.clear();
            weights.extend(source.column(column));
            let scale = largest_group(&weights) / GROUP_LIMIT;
            let (inverse, mut total) = (if scale > 0.0 { 1.0 / scale } else { 0.0 }, 0);
            for (word, four) in words[lane..].iter_mut().step_by(stride).zip(weights.chunks(4)) {
                let mut bytes = [0; 4];
                for (byte, weight) in bytes.iter_mut().zip(four) {
                    let rounded = (weight.widen() * inverse).round_ties_even() as i8;
                    (*byte, total) = (rounded as u8, total + i32::from(rounded));
                }
                *word = T::from_low_bits(u32::from_ne_bytes(bytes));
            }
            (scales[lane], scales[stride + lane]) = (T::of(scale), T::of(f64::from(total)));
        }
    });
}

/// The largest sum of one sign's weights in any group, or NaN if any weight is.
#[inline(always)]
fn largest_group<T: Real>(column: &[T]) -> f64 {
    let mut largest = 0.0;
    for eight in column.chunks(DEPTH_MULTIPLE) {
        for group in GROUPS {
            let weights = group.map(|at| eight.get(at).map_or(0.0, |weight| weight.widen()));
            let (sum, magnitudes) = (weights.iter().sum::<f64>(), weights.map(f64::abs));
            let of_one_sign = (magnitudes.iter().sum::<f64>() + sum.abs()) / 2.0;
            if of_one_sign > largest || of_one_sign.is_nan() {
                largest = of_one_sign;
            }
        }
    }
    largest
}
