//! The activation of an ensemble's hidden layers: SiLU and dropout, fused into one pass.

use crate::error::Result;
use crate::layers::activation::curves::{Curve, Silu};
use crate::layers::support::random::hash;
use crate::memory::Buffer;
use crate::simd::{Real, Simd};

/// The number of different dropout masks in one pass.
const MASKS: usize = 1 << 13;

/// The dropout masks of one pass. A row's mask is a window at a random offset into one long random
/// array. That costs a load for each element, whereas a hash would cost as much as the activation.
#[derive(Default)]
pub struct DropoutMasks<T: Real> {
    /// 0 for a unit that is dropped, and 1 / (1 - probability) for one that is kept.
    factors: Buffer<T>,
    seed: u64,
}

impl<T: Real> DropoutMasks<T> {
    /// Draws new masks for rows of `width` units, each of which is dropped with this `probability`.
    pub fn draw(&mut self, seed: u64, probability: f64, width: usize) -> Result<()> {
        let threshold = (probability * f64::from(u32::MAX)) as u32;
        let scale = T::of(1.0 / (1.0 - probability));
        self.seed = seed;
        for (at, factor) in self.factors.reserve(MASKS + width)?.iter_mut().enumerate() {
            *factor = if hash(seed, at as u32) >= threshold { scale } else { T::ZERO };
        }
        Ok(())
    }

    /// Applies SiLU and dropout in place, and saves the derivative of both. `key` must differ
    /// between layers and members, so that their masks do.
    #[inline(always)]
    pub fn activate<S: Simd<Elem = T>>(
        &self,
        s: S,
        (key, width): (usize, usize),
        values: &mut [T],
        derivatives: &mut [T],
    ) {
        // Adding to the high half gives each key a seed of its own, unlike that of `factors`.
        let seed = self.seed.wrapping_add((key as u64 + 1) << 32);
        let rows = values.chunks_mut(width).zip(derivatives.chunks_mut(width));
        for (row, (values, derivatives)) in rows.enumerate() {
            let mask = &self.factors[hash(seed, row as u32) as usize % MASKS..][..width];
            for at in s.offsets(width) {
                let ([value, derivative], factor) =
                    (Silu::at(s, s.read(values, at)), s.read(mask, at));
                s.write(values, at, s.mul(value, factor));
                s.write(derivatives, at, s.mul(derivative, factor));
            }
        }
    }
}

/// Applies SiLU alone, for inference.
#[inline(always)]
pub fn activate<S: Simd>(s: S, values: &mut [S::Elem]) {
    for at in s.offsets(values.len()) {
        s.write(values, at, Silu::at(s, s.read(values, at))[0]);
    }
}
