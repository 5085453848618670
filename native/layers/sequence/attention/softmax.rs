//! Softmax and dropout on attention scores. They work on a *panel*: a matrix with a row for each
//! key, and a column for each of a few queries. Each query has its own SIMD lane, so no sum crosses
//! lanes.

use std::f64::consts::LOG2_E;

use super::panel;
use crate::layers::support::random::hash;
use crate::simd::{Element, Real, Simd, math};

/// Turns scores into `exp(scale · (score - largest))`, and replaces each query's `largest` score
/// with the inverse of their sum.
///
/// If `V` is bfloat16, the results fill the first half of the panel. Each float there holds those
/// of two neighbouring keys, as a product's right operand must.
#[inline(always)]
pub fn exponentiate<S: Simd, V: Element<S::Elem>>(
    s: S,
    scores: &mut [S::Elem],
    scale: S::Elem,
    largest: &mut [S::Elem],
) {
    let (width, factor) = (largest.len(), s.splat(scale * Real::of(LOG2_E)));
    let keys = scores.len() / width;
    for column in s.offsets(width) {
        let (most, mut sum) = (panel::read(s, largest, column), s.constant(0.0));
        macro_rules! power {
            ($key:expr) => {{
                let score = panel::read(s, scores, $key * width + column);
                math::exp2_of_negative::<S, V>(s, s.mul(s.sub(score, most), factor))
            }};
        }
        for pair in 0..keys.div_ceil(2) {
            let (key, is_whole) = (2 * pair, 2 * pair + 1 < keys);
            let first = power!(key);
            let second = if is_whole { power!(key + 1) } else { s.constant(0.0) };
            sum = s.add(sum, s.add(first, second));
            if V::IS_BFLOAT16 {
                panel::write(s, scores, pair * width + column, s.pair_across(first, second));
            } else {
                panel::write(s, scores, key * width + column, first);
                if is_whole {
                    panel::write(s, scores, (key + 1) * width + column, second);
                }
            }
        }
        panel::write(s, largest, column, s.div(s.constant(1.0), sum));
    }
}

/// The softmax's backward pass. It turns the gradient at the probabilities into that at the scores.
#[inline(always)]
pub fn revert<S: Simd>(s: S, probabilities: &[S::Elem], gradient: &mut [S::Elem], width: usize) {
    for at in s.offsets(width) {
        let mut expected = s.constant(0.0);
        for (probabilities, gradient) in
            probabilities.chunks_exact(width).zip(gradient.chunks_exact(width))
        {
            expected = s.mul_add(s.read(probabilities, at), s.read(gradient, at), expected);
        }
        for (probabilities, gradient) in
            probabilities.chunks_exact(width).zip(gradient.chunks_exact_mut(width))
        {
            s.write(
                gradient,
                at,
                s.mul(s.read(probabilities, at), s.sub(s.read(gradient, at), expected)),
            );
        }
    }
}

/// Writes dropout's factors for the queries from `first` on. They do not depend on the panel's
/// width.
#[inline(always)]
pub fn draw<T: Real>((seed, p): (u64, f64), first: usize, width: usize, mask: &mut [T]) {
    let (threshold, scale) = ((p * f64::from(u32::MAX)) as u32, T::of(1.0 / (1.0 - p)));
    for (key, line) in mask.chunks_exact_mut(width).enumerate() {
        // A query's index fits in 16 bits, so every pair of key and query has its own position.
        let start = ((key << 16) + first) as u32;
        for (lane, factor) in line.iter_mut().enumerate() {
            let stays = hash(seed, start.wrapping_add(lane as u32)) >= threshold;
            *factor = if stays { scale } else { T::ZERO };
        }
    }
}
