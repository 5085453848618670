//! The resampling kernel behind all resizing: a horizontal pass, and then a vertical one.
//!
//! It takes a band of source rows at a time, and transposes the band so that each SIMD lane holds
//! one row. The horizontal pass then works on whole vectors, whatever the filter's width. Its result
//! is transposed back, and each row is added to the few output rows that read it.

use super::weights::AxisWeights;
use crate::cpu::pieces;
use crate::error::{Result, element_count};
use crate::memory::Buffer;
use crate::simd::transpose_strided;
use crate::simd::{Isa, Real, Simd, with_simd};

/// This many pixels of each row are converted and transposed at a time, so that they stay in L1.
const CHUNK_PIXELS: usize = 80;

/// How values are computed: in `f64` for a network that the user has defined, and in `f32` to match
/// Pillow. Saved models depend on both to the last bit.
pub trait Arithmetic: Real {
    fn multiply_add<S: Simd>(s: S, a: S::Vector, b: S::Vector, sum: S::Vector) -> S::Vector;

    /// Rounds the result of a pass.
    fn round_pass<S: Simd>(s: S, values: S::Vector) -> S::Vector;
}

/// Nothing is rounded. The multiply-add is not fused, so that every CPU gives the same bits.
impl Arithmetic for f64 {
    #[inline(always)]
    fn multiply_add<S: Simd>(s: S, a: S::Vector, b: S::Vector, sum: S::Vector) -> S::Vector {
        s.add(sum, s.mul(a, b))
    }

    #[inline(always)]
    fn round_pass<S: Simd>(_: S, values: S::Vector) -> S::Vector {
        values
    }
}

/// Values run from 0 to 255, and each pass rounds them to whole numbers, as Pillow's does.
impl Arithmetic for f32 {
    #[inline(always)]
    fn multiply_add<S: Simd>(s: S, a: S::Vector, b: S::Vector, sum: S::Vector) -> S::Vector {
        s.mul_add(a, b, sum)
    }

    #[inline(always)]
    fn round_pass<S: Simd>(s: S, values: S::Vector) -> S::Vector {
        // Adding `rounder` leaves a float no bits for a fraction. The nudge rounds a half upwards.
        let (rounder, nudge) = (s.constant(f64::from(3 << 22)), s.constant(1e-3));
        let clamped = s.min(s.constant(255.0), s.max(s.constant(0.0), values));
        s.sub(s.add(s.add(clamped, nudge), rounder), rounder)
    }
}

/// Returns the resampled image in channel, row, column order.
///
/// `read(y, x, pixels)` fills `pixels` from source row `y`, starting at column `x`. If `normalise`
/// has a shift and a scale for each channel, the results become `(rounded - shift) * scale`.
pub fn resample<T: Arithmetic, const CHANNELS: usize>(
    isa: Isa,
    [rows, columns]: [&AxisWeights; 2],
    read: impl Fn(usize, usize, &mut [[T; CHANNELS]]),
    normalise: Option<[(T, T); CHANNELS]>,
) -> Result<Buffer<T>> {
    let (height, width) = (rows.output_len(), columns.output_len());
    let (source_columns, row_len) = (columns.source_range(), CHANNELS * width);
    let lanes = with_simd!(isa, T, |s| s.lane_count());
    // An image with fewer rows than lanes may be very wide, so the unused lanes take no memory.
    let band_height = lanes.min(rows.source_range().len());
    let chunk_len = CHANNELS * CHUNK_PIXELS;

    let mut output = Buffer::<T>::zeroed(element_count(&[CHANNELS, height, width])?)?;
    let mut band = Buffer::zeroed(element_count(&[CHANNELS, source_columns.len(), band_height])?)?;
    let mut scratch = Buffer::<T>::zeroed((chunk_len + 2 * row_len) * lanes)?;
    let (chunk, scratch) = scratch.split_at_mut(chunk_len * lanes);
    let (resized_band, resized_rows) = scratch.split_at_mut(row_len * lanes);

    with_simd!(isa, T, |s| {
        let (lanes, chunk_len) = (s.lane_count(), CHANNELS * CHUNK_PIXELS);
        for band_rows in pieces(rows.source_range(), lanes) {
            let targets = band.chunks_mut(chunk_len * band_height);
            for (xs, target) in pieces(source_columns.clone(), CHUNK_PIXELS).zip(targets) {
                for (y, row) in band_rows.clone().zip(chunk.chunks_exact_mut(chunk_len)) {
                    read(y, xs.start, &mut row.as_chunks_mut().0[..xs.len()]);
                }
                let size = [band_rows.len(), CHANNELS * xs.len()];
                if lanes < 8 && band_height == lanes {
                    interleave(s, (chunk, chunk_len), target);
                } else {
                    transpose_strided(s, (chunk, chunk_len), size, (target, band_height));
                }
            }
            // The first call is compiled for a known stride, and so needs no checks for partial vectors.
            if band_height == lanes {
                horizontal_pass::<_, CHANNELS>(s, columns, (&band, lanes), resized_band);
            } else {
                horizontal_pass::<_, CHANNELS>(s, columns, (&band, band_height), resized_band);
            }
            let size = [row_len, band_rows.len()];
            transpose_strided(s, (resized_band, lanes), size, (resized_rows, row_len));

            for (y, resized_row) in band_rows.zip(resized_rows.chunks(row_len)) {
                for (output_y, weight) in rows.readers_of(y) {
                    for (channel, values) in resized_row.chunks(width).enumerate() {
                        let sums = &mut output[(channel * height + output_y) * width..][..width];
                        add_weighted(s, values, weight, sums);
                    }
                }
            }
        }
        for (plane, &(shift, scale)) in
            output.chunks_mut(height * width).zip(normalise.iter().flatten())
        {
            for at in s.offsets(plane.len()) {
                let rounded = T::round_pass(s, s.read(plane, at));
                s.write(plane, at, s.mul(s.sub(rounded, s.splat(shift)), s.splat(scale)));
            }
        }
    });
    Ok(output)
}

/// Makes each column of `rows` a vector. `transpose_strided` is slow with fewer than eight rows.
#[inline(always)]
fn interleave<S: Simd>(_: S, (rows, stride): (&[S::Elem], usize), vectors: &mut [S::Elem]) {
    let rows = &rows[..S::LANES * stride];
    for (column, vector) in (0..stride).zip(vectors.chunks_exact_mut(S::LANES)) {
        for (lane, value) in vector.iter_mut().enumerate() {
            *value = rows[lane * stride + column];
        }
    }
}

/// `band` has a vector for each source pixel and channel, `band_height` values apart. `resized`
/// gets a vector for each channel and output pixel, so its channels are no longer interleaved.
#[inline(always)]
fn horizontal_pass<S: Simd<Elem: Arithmetic>, const CHANNELS: usize>(
    s: S,
    columns: &AxisWeights,
    (band, band_height): (&[S::Elem], usize),
    resized: &mut [S::Elem],
) {
    let pixel_len = CHANNELS * band_height;
    for (x, (first, weights)) in columns.by_output().enumerate() {
        let mut sums = [s.constant(0.0); CHANNELS];
        for (&weight, pixel) in
            weights.iter().zip(band[first * pixel_len..].chunks_exact(pixel_len))
        {
            for (channel, sum) in sums.iter_mut().enumerate() {
                let values = s.read(pixel, channel * band_height);
                *sum = S::Elem::multiply_add(s, s.constant(weight), values, *sum);
            }
        }
        for (channel, sum) in sums.into_iter().enumerate() {
            let at = (channel * columns.output_len() + x) * S::LANES;
            s.write(resized, at, S::Elem::round_pass(s, sum));
        }
    }
}

/// `sums += values * weight`.
#[inline(always)]
fn add_weighted<S: Simd<Elem: Arithmetic>>(
    s: S,
    values: &[S::Elem],
    weight: f64,
    sums: &mut [S::Elem],
) {
    let weight = s.constant(weight);
    // Whole vectors have a loop of their own, which needs no bounds checks.
    let whole = sums.len() / S::LANES * S::LANES;
    for (sums, values) in sums.chunks_exact_mut(S::LANES).zip(values.chunks_exact(S::LANES)) {
        s.write(sums, 0, S::Elem::multiply_add(s, s.read(values, 0), weight, s.read(sums, 0)));
    }
    if whole < sums.len() {
        let sum = S::Elem::multiply_add(s, s.read(values, whole), weight, s.read(sums, whole));
        s.write(sums, whole, sum);
    }
}
