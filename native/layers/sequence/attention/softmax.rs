//! Softmax and dropout on attention scores. They work on a *panel*: a matrix with a row for each
//! key, and a column for each of a few queries. Each query has its own SIMD lane, so no sum crosses
//! lanes.

use crate::layers::support::random::hash;
use crate::simd::{Real, Simd, math};

/// Turns scores into `exp(score - largest)`, and writes the inverse of each query's sum.
#[inline(always)]
pub fn exponentiate<S: Simd>(s: S, scores: &mut [S::Elem], inverses: &mut [S::Elem]) {
    let width = inverses.len();
    assert!(width % S::LANES == 0);
    for at in s.offsets(width) {
        // Four running maxima take turns, so that no comparison waits for the one before.
        let [mut a, mut b, mut c, mut d] = [s.constant(f64::NEG_INFINITY); 4];
        for line in scores.chunks_exact(width) {
            // SAFETY: a line is whole vectors.
            [a, b, c, d] = [b, c, d, s.max(unsafe { s.load(line.as_ptr().add(at)) }, a)];
        }
        let largest = s.max(s.max(a, b), s.max(c, d));
        let mut sum = s.constant(0.0);
        for line in scores.chunks_exact_mut(width) {
            // SAFETY: as above.
            unsafe {
                let power = math::exp(s, s.sub(s.load(line.as_ptr().add(at)), largest));
                s.store(line.as_mut_ptr().add(at), power);
                sum = s.add(sum, power);
            }
        }
        s.write(inverses, at, s.div(s.constant(1.0), sum));
    }
}

/// The softmax's backward pass. It turns the gradient at the probabilities, `shares`, into that at
/// the scores.
#[inline(always)]
pub fn revert<S: Simd>(s: S, shares: &[S::Elem], gradient: &mut [S::Elem], width: usize) {
    for at in s.offsets(width) {
        let mut expected = s.constant(0.0);
        for (shares, gradient) in shares.chunks_exact(width).zip(gradient.chunks_exact(width)) {
            expected = s.mul_add(s.read(shares, at), s.read(gradient, at), expected);
        }
        for (shares, gradient) in shares.chunks_exact(width).zip(gradient.chunks_exact_mut(width)) {
            s.write(gradient, at, s.mul(s.read(shares, at), s.sub(s.read(gradient, at), expected)));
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
