//! The left operand: a band of rows as bytes.

use super::{BAND_ROWS, OCTET};
use crate::error::Result;
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, with_simd};

/// A value is its row's `scale` times its byte's distance from the row's `zero`.
#[derive(Default)]
pub struct QuantisedRows<T: Real> {
    /// Whole octets for each row of a whole band. What no value fills meets weights of zero.
    pub(super) bytes: Buffer<u8>,
    pub(super) scales_and_zeros: Vec<[T; 2]>,
}

impl<T: Real> QuantisedRows<T> {
    pub(super) fn fill(&mut self, isa: Isa, values: &[T], width: usize) -> Result<()> {
        let depth = width.next_multiple_of(OCTET);
        let bytes = self.bytes.reserve(BAND_ROWS * depth)?;
        self.scales_and_zeros.clear();
        with_simd!(
            isa,
            T,
            |s| for (row, bytes) in values.chunks(width).zip(bytes.chunks_mut(depth)) {
                self.scales_and_zeros.push(quantise(s, row, bytes));
            }
        );
        Ok(())
    }
}

#[inline(always)]
fn quantise<T: Real, S: Simd<Elem = T>>(s: S, row: &[T], bytes: &mut [u8]) -> [T; 2] {
    let zero = s.constant(0.0);
    let (mut least, mut greatest, mut spoiled) = (zero, zero, zero);
    // Two vectors at a time halve each chain of dependent instructions.
    let (pairs, rest) = row.split_at(row.len() - row.len() % (2 * S::LANES));
    for pair in pairs.chunks_exact(2 * S::LANES) {
        let (first, second) = (s.read(pair, 0), s.read(pair, S::LANES));
        least = s.min(least, s.min(first, second));
        greatest = s.max(greatest, s.max(first, second));
        spoiled = s.add(spoiled, s.add(first, second));
    }
    for at in s.steps(rest.len()) {
        let values = s.read(rest, at);
        (least, greatest, spoiled) =
            (s.min(least, values), s.max(greatest, values), s.add(spoiled, values));
    }
    let [lows, highs] = [s.lanes(least), s.lanes(greatest)];
    let (mut least, mut greatest) = (T::ZERO, T::ZERO);
    for lane in 0..S::LANES {
        least = if lows[lane] < least { lows[lane] } else { least };
        greatest = if highs[lane] > greatest { highs[lane] } else { greatest };
    }
    // Zero is exact, since many activations lie near it. That costs one of the 255 intervals.
    let scale = ((greatest - least) / T::of(254.0)).max(T::min_positive_value());
    let (inverse, origin) = (scale.recip(), (-least / scale).ceil());
    // Adding this rounds to a whole number, and leaves that in the lowest bits.
    let rounder = T::of((3u64 << (T::MANTISSA_BITS - 1)) as f64) + origin;
    for (byte, &value) in bytes.iter_mut().zip(row) {
        *byte = (value * inverse + rounder).low_bits() as u8;
    }
    // NaN and infinity reach the outputs through the scale.
    [scale + s.total(s.mul(spoiled, zero)), origin]
}
