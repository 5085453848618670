//! Quantizes a layer's inputs, the left operand of an int8 GEMM, to unsigned bytes. It is
//! asymmetric, with a scale and a zero point for each row or group of rows.

use super::DEPTH_MULTIPLE;
use crate::error::Result;
use crate::gemm::{Axis, Matrix};
use crate::memory::{Buffer, Zeroable};
use crate::simd::{Element, Isa, Real, Simd, as_words, with_simd};

/// What some bytes stand for: each is `scale * (byte - zero_point)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantization<T> {
    pub scale: T,
    /// A whole number from 0 to 255.
    pub zero_point: T,
}

// SAFETY: it is two floats.
unsafe impl<T: Real> Zeroable for Quantization<T> {}

impl<T: Real> Quantization<T> {
    /// The one that covers these values. If any is NaN or infinite, the scale is NaN, through which
    /// that reaches the product's outputs.
    #[inline(always)]
    pub fn of<S: Simd<Elem = T>, V: Element<T>>(s: S, values: &[V]) -> Self {
        let zero = s.constant(0.0);
        let (mut least, mut greatest, mut sum) = (zero, zero, zero);
        // Two vectors at a time halve each chain of dependent instructions.
        let (pairs, rest) = values.split_at(values.len() - values.len() % (2 * S::LANES));
        for pair in pairs.chunks_exact(2 * S::LANES) {
            let (first, second) = (V::read(s, pair, 0), V::read(s, pair, S::LANES));
            least = s.min(least, s.min(first, second));
            greatest = s.max(greatest, s.max(first, second));
            sum = s.add(sum, s.add(first, second));
        }
        for at in s.offsets(rest.len()) {
            let values = V::read(s, rest, at);
            (least, greatest, sum) =
                (s.min(least, values), s.max(greatest, values), s.add(sum, values));
        }
        let least = s.reduce(least, |a, b| if a < b { a } else { b });
        let greatest = s.reduce(greatest, |a, b| if a > b { a } else { b });
        let Self { scale, zero_point } = Self::spanning(least, greatest);
        Self { scale: scale + s.total(s.mul(sum, zero)), zero_point }
    }

    /// The one that covers a range, which must include zero.
    #[inline(always)]
    pub fn spanning(least: T, greatest: T) -> Self {
        // Zero is exact, since many activations lie near it. That costs one of the 255 intervals.
        let scale = ((greatest - least) / T::of(254.0)).max(T::min_positive_value());
        Self { scale, zero_point: (-least / scale).ceil() }
    }

    /// Writes the byte of each value. Call it under `with_simd`, where the compiler vectorises it.
    #[inline(always)]
    pub fn apply<V: Element<T>>(self, values: &[V], bytes: &mut [u8]) {
        let inverse = self.scale.recip();
        // Adding this rounds to a whole number, and leaves that in the lowest bits.
        let rounder = T::of((3u64 << (T::MANTISSA_BITS - 1)) as f64) + self.zero_point;
        for (byte, &value) in bytes.iter_mut().zip(values) {
            *byte = (value.to_real() * inverse + rounder).low_bits() as u8;
        }
    }
}

/// Room for rows of bytes, each with a quantization of its own.
#[derive(Default)]
pub struct QuantizedRows<T: Real> {
    bytes: Buffer<u8>,
    quantizations: Buffer<Quantization<T>>,
}

impl<T: Real> QuantizedRows<T> {
    /// Quantizes rows of `width` values. The bytes that pad a row meet weights of zero.
    pub fn quantize<V: Element<T>>(
        &mut self,
        isa: Isa,
        values: &[V],
        width: usize,
    ) -> Result<Matrix<'_, T>> {
        let (rows, row_bytes) = (values.len() / width, width.next_multiple_of(DEPTH_MULTIPLE));
        let bytes = self.bytes.reserve_with_slack(rows * row_bytes)?;
        let quantizations = self.quantizations.reserve_with_slack(rows)?;
        with_simd!(isa, T, |s| {
            let targets = bytes.chunks_mut(row_bytes).zip(quantizations.iter_mut());
            for (row, (bytes, quantization)) in values.chunks(width).zip(targets) {
                *quantization = Quantization::of(s, row);
                quantization.apply(row, bytes);
            }
        });
        let words = row_bytes / size_of::<T>();
        let (rows, columns) =
            (Axis::Strided { len: rows, stride: words }, Axis::Strided { len: words, stride: 1 });
        Ok(Matrix::new(as_words(bytes), rows, columns).of_bytes(quantizations, 1))
    }
}
