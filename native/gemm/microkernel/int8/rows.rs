//! Quantizes a layer's inputs, the left operand of an int8 GEMM, to unsigned bytes. It is
//! asymmetric, with a scale and a zero point for each row.

use super::DEPTH_MULTIPLE;
use crate::error::Result;
use crate::gemm::{Axis, Format, Matrix};
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, with_simd};

/// Room for quantized rows. A value is its row's scale times its byte's distance from the row's
/// zero point, and those two numbers follow the row's bytes.
#[derive(Default)]
pub struct QuantizedRows<T: Real>(Buffer<T>);

impl<T: Real> QuantizedRows<T> {
    /// Quantizes rows of `width` values. The bytes that pad a row meet weights of zero.
    pub fn quantize(&mut self, isa: Isa, values: &[T], width: usize) -> Result<Matrix<'_, T>> {
        let (rows, words) = (values.len() / width, width.next_multiple_of(DEPTH_MULTIPLE) / 4);
        let stride = words + Format::Int8.scale_words();
        let stored = self.0.reserve_with_slack(rows * stride)?;
        with_simd!(isa, T, |s| for (row, line) in
            values.chunks(width).zip(stored.chunks_mut(stride))
        {
            let (words, scales) = line.split_at_mut(words);
            // SAFETY: any bytes are a valid float, and any float is valid bytes.
            let (_, bytes, _) = unsafe { words.align_to_mut::<u8>() };
            scales.copy_from_slice(&quantize_row(s, row, bytes));
        });
        let (rows, columns) =
            (Axis::Strided { len: rows, stride }, Axis::Strided { len: words, stride: 1 });
        Ok(Matrix { format: Format::Int8, ..Matrix::new(stored, rows, columns) })
    }
}

/// Writes the row's bytes, and returns its scale and zero point.
#[inline(always)]
fn quantize_row<T: Real, S: Simd<Elem = T>>(s: S, row: &[T], bytes: &mut [u8]) -> [T; 2] {
    let zero = s.constant(0.0);
    let (mut least, mut greatest, mut sum) = (zero, zero, zero);
    // Two vectors at a time halve each chain of dependent instructions.
    let (pairs, rest) = row.split_at(row.len() - row.len() % (2 * S::LANES));
    for pair in pairs.chunks_exact(2 * S::LANES) {
        let (first, second) = (s.read(pair, 0), s.read(pair, S::LANES));
        least = s.min(least, s.min(first, second));
        greatest = s.max(greatest, s.max(first, second));
        sum = s.add(sum, s.add(first, second));
    }
    for at in s.offsets(rest.len()) {
        let values = s.read(rest, at);
        (least, greatest, sum) =
            (s.min(least, values), s.max(greatest, values), s.add(sum, values));
    }
    let [lows, highs] = [s.lanes(least), s.lanes(greatest)];
    let (mut least, mut greatest) = (T::ZERO, T::ZERO);
    for lane in 0..S::LANES {
        least = if lows[lane] < least { lows[lane] } else { least };
        greatest = if highs[lane] > greatest { highs[lane] } else { greatest };
    }
    // Zero is exact, since many activations lie near it. That costs one of the 255 intervals.
    let scale = ((greatest - least) / T::of(254.0)).max(T::min_positive_value());
    let (inverse, zero_point) = (scale.recip(), (-least / scale).ceil());
    // Adding this rounds to a whole number, and leaves that in the lowest bits.
    let rounder = T::of((3u64 << (T::MANTISSA_BITS - 1)) as f64) + zero_point;
    for (byte, &value) in bytes.iter_mut().zip(row) {
        *byte = (value * inverse + rounder).low_bits() as u8;
    }
    // NaN and infinity reach the outputs through the scale.
    [scale + s.total(s.mul(sum, zero)), zero_point]
}
