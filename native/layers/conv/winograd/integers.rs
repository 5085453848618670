//! Scales the transformed tiles and filters of training's forward pass to 16-bit integers. See
//! [`super`] for the method and its words.
//!
//! Winograd's transforms magnify rounding errors five times, so bfloat16 would flip many more ReLUs
//! than it does in a direct convolution. Integers multiply as fast, and have the bits to spare.
//!
//! Each tile and each output channel has one scale, so the scales can wait until the products are
//! transformed back. A dot product is at most the product of its operands' Euclidean lengths.
//! The scales limit those lengths at every position, so no sum can leave 32 bits.

use super::tiles::Images;
use crate::cpu::{Cpu, ELEMENT_WORK, read_ahead};
use crate::simd::lines::for_each_vector;
use crate::simd::{Real, Simd, with_simd};

/// The limit on any one integer, and on the length of a tile's channels at one position.
const LARGEST: f64 = 32_000.0;

/// The limit on the length of a filter's channels at one position. Its product with [`LARGEST`] is
/// a twentieth under 2³¹, which leaves room for what rounding adds.
const LONGEST_FILTER: f64 = 2.0 * LARGEST;

/// Where a transformed tile keeps its scale: in the padding after its positions.
pub fn scale_offset(images: Images) -> usize {
    images.positions * images.channels
}

/// Rounds transformed tiles of floats in place. The first half of each position becomes words, each
/// of which pairs a channel with its counterpart in the second half.
#[inline(always)]
pub fn round_tiles<T: Real, S: Simd<Elem = T>>(s: S, tiles: &mut [T], images: Images) {
    let (zero, half) = (s.constant(0.0), images.channels / 2);
    for tile in tiles.chunks_exact_mut(images.tile_stride()) {
        let (positions, scale) = tile.split_at_mut(scale_offset(images));
        // The largest of each lane bounds every position's length, and needs only one reduction.
        let (mut most, mut all) = (zero, zero);
        for position in positions.chunks_exact(2 * half) {
            let (mut squares, (low, high)) = (zero, position.split_at(half));
            for_each_vector!(s, half, |at| {
                let (low, high) = (s.read(low, at), s.read(high, at));
                squares = s.add(squares, s.mul_add(low, low, s.mul(high, high)));
            });
            (most, all) = (s.max(most, squares), s.add(all, squares));
        }
        // The maximum may have dropped a NaN, which this brings back.
        let squares = s.total(s.mul_add(all, zero, most));
        scale[0] = length(squares, images.channels) / T::of(LARGEST);
        let inverse = s.splat(scale[0].recip());
        for position in positions.chunks_exact_mut(2 * half) {
            let (low, high) = position.split_at_mut(half);
            for_each_vector!(s, half, |at| {
                let (first, second) = (s.read(low, at), s.read(high, at));
                s.write(low, at, s.pair_integers(s.mul(first, inverse), s.mul(second, inverse)));
            });
        }
    }
}

/// Writes the scale of each output channel, whose `K` by `K` filters follow each other in `weight`.
/// They must then take [`super::transforms::unit_filter`], which makes no position longer than the
/// taps that it comes from.
pub fn find_filter_scales<T: Real, const K: usize>(cpu: &Cpu, weight: &[T], scales: &mut [T]) {
    let len = weight.len() / scales.len();
    let share = cpu.items_per_thread(scales.len(), len * ELEMENT_WORK);
    cpu.for_each(weight.chunks(share * len).zip(scales.chunks_mut(share)), |(weight, scales)| {
        with_simd!(cpu.isa, T, |s| for (taps, scale) in weight.chunks(len).zip(scales) {
            let (mut most, mut squares) = (s.constant(0.0), s.constant(0.0));
            for_each_vector!(s, len, |at| {
                read_ahead(taps, at);
                let square = s.mul(s.read(taps, at), s.read(taps, at));
                (most, squares) = (s.max(most, square), s.add(squares, square));
            });
            // No filter is longer than one whose taps all equal the largest.
            let one_filter = T::of(K as f64) * s.reduce(most, T::max).sqrt();
            let all = length(s.total(squares), len);
            let for_length = all / T::of(LONGEST_FILTER);
            let for_values = one_filter.min(all) / T::of(LARGEST);
            // An infinite or NaN length makes the scale NaN, and so the channel's outputs.
            *scale = for_length.max(for_values) + all * T::ZERO;
        });
    });
}

/// The length of `count` values from their sum of squares, with the most that those can have lost by
/// underflow.
#[inline(always)]
fn length<T: Real>(squares: T, count: usize) -> T {
    (squares + T::of(count as f64) * T::min_positive_value()).sqrt()
}
