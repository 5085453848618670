//! What follows each hidden product: SiLU and dropout, in one pass.

use crate::error::Result;
use crate::layers::activation::curves::{Curve, Silu};
use crate::layers::support::random::hash;
use crate::memory::Buffer;
use crate::simd::{Real, Simd};

/// The different masks of one pass.
const MASKS: usize = 1 << 13;

/// One pass's dropout. A row's mask is a random stretch of one random line, which costs a load
/// where a hash of each element would cost as much as the activation.
#[derive(Default)]
pub struct Noise<T: Real> {
    line: Buffer<T>,
    seed: u64,
}

impl<T: Real> Noise<T> {
    pub fn draw(&mut self, seed: u64, p: f64, width: usize) -> Result<()> {
        let (threshold, scale) = ((p * f64::from(u32::MAX)) as u32, T::of(1.0 / (1.0 - p)));
        self.seed = seed;
        for (at, factor) in self.line.reserve(MASKS + width)?.iter_mut().enumerate() {
            *factor = if hash(seed, at as u32) >= threshold { scale } else { T::ZERO };
        }
        Ok(())
    }

    /// Turns sums into values in place, and keeps their `slopes`. `key` tells layers apart.
    #[inline(always)]
    pub fn activate<S: Simd<Elem = T>>(
        &self,
        s: S,
        (key, width): (usize, usize),
        values: &mut [T],
        slopes: &mut [T],
    ) {
        let seed = self.seed.wrapping_add((key as u64 + 1) << 32);
        let rows = values.chunks_mut(width).zip(slopes.chunks_mut(width));
        for (row, (values, slopes)) in rows.enumerate() {
            let mask = &self.line[hash(seed, row as u32) as usize % MASKS..][..width];
            for at in s.steps(width) {
                let ([value, slope], factor) = (Silu::at(s, s.read(values, at)), s.read(mask, at));
                s.write(values, at, s.mul(value, factor));
                s.write(slopes, at, s.mul(slope, factor));
            }
        }
    }
}

/// For scoring, which drops nothing.
#[inline(always)]
pub fn activate<S: Simd>(s: S, values: &mut [S::Elem]) {
    for at in s.steps(values.len()) {
        s.write(values, at, Silu::at(s, s.read(values, at))[0]);
    }
}
