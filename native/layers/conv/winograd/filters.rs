//! Applies Winograd's transform to `K` by `K` filters, and its transpose to their gradients. A
//! filter's weights are its *taps*, and a transformed filter has `N` by `N` *positions*. See
//! [`super`] for the method.

use super::integers::find_filter_scales;
use super::tiles::Pairing;
use super::transforms::{self, paired_squares, square};
use crate::cpu::{Cpu, SharedSlice, pieces, prefetch, read_ahead};
use crate::error::{Result, element_count};
use crate::gemm::{Matrix, Panels, Product, Right, Start};
use crate::memory::Buffer;
use crate::simd::{Isa, MAX_LANES, Real, Simd, transpose_strided, with_simd};

/// The rows of a packed panel that a thread takes at a time, and how many rows ahead it prefetches.
const PART_ROWS: usize = 128;
const ROWS_AHEAD: usize = 4;

/// The transformed filters: a packed GEMM operand for each position.
pub struct Filters<'a, T> {
    values: &'a [T],
    stride: usize,
    panels: Panels,
    /// How the tiles that it multiplies are paired as they are transformed.
    pub pairing: Pairing,
    /// If the filters are integers, each output channel's scale. Otherwise it is empty.
    pub scales: &'a [T],
}

/// Which pass the filters are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    /// For training in bfloat16, where the filters are rounded to [integers](super::integers).
    IntegerForward,
    /// For inference on activations in bfloat16, to which the filters are rounded too.
    RoundedForward,
    /// For the input gradient as the transpose of the forward pass: from output to input channels.
    Transposed,
    /// For the input gradient as a convolution: transposed, and rotated by 180 degrees.
    Reversed,
}

/// The elements from one position's matrix to the next, including padding. The extra cache line
/// keeps the positions from mapping to the same cache sets.
pub fn position_stride(depth: usize, width: usize) -> usize {
    depth * width.next_multiple_of(MAX_LANES) + MAX_LANES
}

/// The values of [`Filters`], cached for as long as the weights stay the same.
#[derive(Default)]
pub struct CachedFilters<T: Real>(pub Buffer<T>);

impl<'a, T: Real> Filters<'a, T> {
    /// A view of values that [`new`](Self::new) has written before.
    pub fn over<const N: usize>(
        cpu: &Cpu,
        (values, direction): (&'a [T], Direction),
        [depth, width]: [usize; 2],
    ) -> Self {
        let pairing = match direction {
            Direction::Forward | Direction::IntegerForward => Pairing::None,
            _ => Pairing::Channels.if_possible::<N>(cpu.isa, depth),
        };
        let is_of_integers = direction == Direction::IntegerForward;
        let depth = if is_of_integers { depth / 2 } else { pairing.stored_channels(depth) };
        let (panels, stride) =
            (Panels::of::<T>(cpu.isa.exact(), depth, width), position_stride(depth, width));
        let scales = values.get(N * N * stride..).filter(|_| is_of_integers).unwrap_or_default();
        Self { values, stride, panels, pairing, scales }
    }

    /// Transforms and packs the weights for GEMMs from `depth` channels to `width`.
    pub fn new<const K: usize, const N: usize>(
        cpu: &Cpu,
        (weight, direction): (&[T], Direction),
        [depth, width]: [usize; 2],
        buffer: &'a mut Buffer<T>,
    ) -> Result<Self> {
        let Self { panels, stride, pairing, .. } =
            Self::over::<N>(cpu, (&[], direction), [depth, width]);
        let (is_of_integers, len) =
            (direction == Direction::IntegerForward, element_count(&[N * N, stride])?);
        let all = buffer.reserve(len + if is_of_integers { width } else { 0 })?;
        let (values, scales) = all.split_at_mut(len);
        if is_of_integers {
            find_filter_scales::<T, K>(cpu, weight, scales);
        }
        let steps = match direction {
            Direction::Transposed | Direction::Reversed => [width, 1],
            _ => [1, depth],
        };
        let (steps, reversed) =
            (steps.map(|filters| filters * K * K), direction == Direction::Reversed);
        let (target, stored) = (SharedSlice::new(values), panels.depth());
        let parts = pieces(0..stored, PART_ROWS);
        cpu.for_each(0..parts.len() * panels.count(), |part| {
            let rows = parts.clone().nth(part / panels.count()).expect("it was counted");
            let columns = panels.columns_of(part % panels.count());
            with_simd!(cpu.isa, T, |s| for row in rows {
                let line = panels.offset(row, columns.clone());
                for at in s.offsets(columns.len()) {
                    let column = columns.start + at;
                    let lanes = s.lane_count().min(width - column);
                    let filters = &weight[row * steps[0] + column * steps[1]..];
                    let flipped = |at: usize| if reversed { K - 1 - at } else { at };
                    let start =
                        target.checked_ptr(line + at, (N * N - 1) * stride + s.lane_count());
                    let store = std::convert::identity(
                        #[inline(always)]
                        |y: usize, x: usize, vector| {
                            let place = start.wrapping_add((N * y + x) * stride);
                            prefetch(place.wrapping_add(ROWS_AHEAD * columns.len()));
                            // SAFETY: that is within reach, and this part is this thread's alone.
                            unsafe { s.store(place, vector) }
                        },
                    );
                    let low = gather::<_, K>(s, filters, steps, lanes);
                    let can_pair = s.pairs() && N == Pairing::SUITED_SIDE;
                    if can_pair && is_of_integers {
                        let high = gather(s, &filters[stored * steps[0]..], steps, lanes);
                        let inverse = s.div(s.constant(1.0), s.read(scales, column));
                        paired_squares(
                            s,
                            #[inline(always)]
                            |line| transforms::unit_filter::<_, K, N>(s, line),
                            #[inline(always)]
                            |half, y, x| s.mul(s.read(&[&low, &high][half][y][x], 0), inverse),
                            #[inline(always)]
                            |y, x, [low, high]| store(y, x, s.pair_integers(low, high)),
                        );
                    } else if can_pair && pairing != Pairing::None {
                        let high = gather(s, &filters[stored * steps[0]..], steps, lanes);
                        paired_squares(
                            s,
                            #[inline(always)]
                            |line| transforms::filter::<_, K, N>(s, line),
                            #[inline(always)]
                            |half, y, x| s.read(&[&low, &high][half][flipped(y)][flipped(x)], 0),
                            #[inline(always)]
                            |y, x, [low, high]| store(y, x, s.pair_across(low, high)),
                        );
                    } else {
                        square(
                            s,
                            #[inline(always)]
                            |line| transforms::filter::<_, K, N>(s, line),
                            #[inline(always)]
                            |y, x| s.read(&low[flipped(y)][flipped(x)], 0),
                            store,
                        );
                    }
                }
            });
        });
        Ok(Self::over::<N>(cpu, (all, direction), [depth, width]))
    }

    /// The next position's values, if there is one.
    pub fn after(&self, position: usize) -> &[T] {
        self.values
            .get((position + 1) * self.stride..(position + 2) * self.stride)
            .unwrap_or_default()
    }

    pub fn are_integers(&self) -> bool {
        !self.scales.is_empty()
    }

    /// The product of one position of some tiles with that position's filters.
    pub fn product(&self, isa: Isa, tiles: Matrix<'a, T>, position: usize) -> Product<'a, T> {
        let right = Right::new(&self.values[position * self.stride..][..self.stride], self.panels);
        if self.are_integers() {
            let words = tiles.part(0..tiles.shape()[0], 0..self.panels.depth());
            return Product::new(
                words.of_integer_pairs(),
                right.of_integer_pairs(isa),
                Start::Zero,
            );
        }
        Product::new(tiles, self.pairing.operand(isa, right), Start::Zero)
    }
}

/// Loads `lanes` filters, `apart` elements from each other, as one vector for each tap. The filters
/// of the next row of the panel lie `down` elements further, which is used for prefetching.
#[inline(always)]
pub fn gather<S: Simd, const K: usize>(
    s: S,
    filters: &[S::Elem],
    [down, apart]: [usize; 2],
    lanes: usize,
) -> [[[S::Elem; MAX_LANES]; K]; K] {
    let mut taps = [[[S::Elem::ZERO; MAX_LANES]; K]; K];
    for lane in 0..lanes {
        prefetch(filters.as_ptr().wrapping_add(lane * apart + ROWS_AHEAD * down));
    }
    // All taps but the last make whole squares of eight.
    let (target, last) = (taps.as_flattened_mut().as_flattened_mut(), K * K - 1);
    transpose_strided(s, (filters, apart), [lanes, last], (target, MAX_LANES));
    for lane in 0..lanes {
        taps[K - 1][K - 1][lane] = filters[lane * apart + last];
    }
    taps
}

/// Transforms the weight gradient back, and adds it to `gradient`. `sums` has a matrix of output by
/// input channels for each position.
pub fn add_gradient<T: Real, const K: usize, const N: usize>(
    cpu: &Cpu,
    sums: &[T],
    gradient: &mut [T],
) {
    /// The filters that a thread takes at a time: a whole number of vectors.
    const PART: usize = 1 << 10;
    let stride = sums.len() / (N * N);
    cpu.for_each(gradient.chunks_mut(PART * K * K).enumerate(), |(part, gradient)| {
        with_simd!(cpu.isa, T, |s| {
            let mut taps = [[[T::ZERO; MAX_LANES]; K]; K];
            let mut by_filter = taps;
            let by_filter = by_filter.as_flattened_mut().as_flattened_mut();
            for (index, filters) in gradient.chunks_mut(s.lane_count() * K * K).enumerate() {
                let first = part * PART + index * s.lane_count();
                square(
                    s,
                    #[inline(always)]
                    |line| transforms::filter_gradient::<_, N, K>(s, line),
                    #[inline(always)]
                    |y, x| {
                        let line = &sums[(N * y + x) * stride + first..][..MAX_LANES];
                        prefetch(line.as_ptr().wrapping_add(8 * MAX_LANES));
                        s.read(line, 0)
                    },
                    #[inline(always)]
                    |y, x, vector| s.write(&mut taps[y][x], 0, vector),
                );
                let source = (taps.as_flattened().as_flattened(), MAX_LANES);
                transpose_strided(s, source, [K * K, s.lane_count().max(8)], (by_filter, K * K));
                for at in s.offsets(filters.len()) {
                    read_ahead(filters, at);
                    s.write(filters, at, s.add(s.read(filters, at), s.read(by_filter, at)));
                }
            }
        });
    });
}
