//! Moves filters of `K` by `K` taps into Winograd's domain, and their gradients out of it.

use super::tiles::Pairing;
use super::transforms::{self, paired_squares, square};
use crate::cpu::{Cpu, Shared, pieces, prefetch, read_ahead};
use crate::error::{Result, element_count};
use crate::gemm::{Panels, Right};
use crate::memory::Buffer;
use crate::simd::{Isa, MAX_LANES, Real, Simd, transpose_lines, with_simd};

/// The rows of a panel that a thread takes at a time, and how many of them it prefetches ahead.
const PART_ROWS: usize = 128;
const ROWS_AHEAD: usize = 4;

/// A packed matrix for each position.
pub struct Filters<'a, T> {
    values: &'a [T],
    stride: usize,
    panels: Panels,
    pub pairing: Pairing,
}

/// Which way filters lead.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    /// From the layer's outputs to its inputs.
    Transposed,
    /// Transposed, and with the taps turned about.
    Reversed,
}

/// The elements from one position's matrix to the next, with room for padding. The spare cache
/// line spreads the positions over the sets.
pub fn position_stride(depth: usize, width: usize) -> usize {
    depth * width.next_multiple_of(MAX_LANES) + MAX_LANES
}

/// The values of [`Filters`], for as long as the weights stay the same.
#[derive(Default)]
pub struct Kept<T: Real>(pub Buffer<T>);

impl<'a, T: Real> Filters<'a, T> {
    /// Over what [`new`](Self::new) has written.
    pub fn over<const N: usize>(
        cpu: &Cpu,
        (values, direction): (&'a [T], Direction),
        [depth, width]: [usize; 2],
    ) -> Self {
        // Rounding an output would flip rectifiers, which harms gradients more than rounding them.
        let pairing = match direction {
            Direction::Forward => Pairing::None,
            _ => Pairing::Channels.if_possible::<N>(cpu.isa, depth),
        };
        let depth = pairing.stored_channels(depth);
        let panels = Panels::of::<T>(cpu.isa.exact(), depth, width);
        Self { values, stride: position_stride(depth, width), panels, pairing }
    }

    /// For a product from `depth` channels to `width`.
    pub fn new<const K: usize, const N: usize>(
        cpu: &Cpu,
        (weight, direction): (&[T], Direction),
        [depth, width]: [usize; 2],
        buffer: &'a mut Buffer<T>,
    ) -> Result<Self> {
        let Self { panels, stride, pairing, .. } =
            Self::over::<N>(cpu, (&[], direction), [depth, width]);
        let values = buffer.reserve(element_count(&[N * N, stride])?)?;
        let steps = if direction == Direction::Forward { [1, depth] } else { [width, 1] };
        let (steps, reversed) =
            (steps.map(|filters| filters * K * K), direction == Direction::Reversed);
        let (target, stored) = (Shared::new(values), pairing.stored_channels(depth));
        let parts = pieces(0..stored, PART_ROWS);
        cpu.for_each(0..parts.len() * panels.count(), |part| {
            let rows = parts.clone().nth(part / panels.count()).expect("it was counted");
            let columns = panels.columns_of(part % panels.count());
            with_simd!(cpu.isa, T, |s| for row in rows {
                let line = panels.offset(row, columns.clone());
                for at in s.steps(columns.len()) {
                    let column = columns.start + at;
                    let lanes = s.lane_count().min(width - column);
                    let filters = &weight[row * steps[0] + column * steps[1]..];
                    let turned = |at: usize| if reversed { K - 1 - at } else { at };
                    let start = target.reach(line + at, (N * N - 1) * stride + s.lane_count());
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
                    if s.pairs() && N == Pairing::SUITED_SIDE && pairing != Pairing::None {
                        let high = gather(s, &filters[stored * steps[0]..], steps, lanes);
                        paired_squares(
                            s,
                            #[inline(always)]
                            |line| transforms::filter::<_, K, N>(s, line),
                            #[inline(always)]
                            |half, y, x| s.read(&[&low, &high][half][turned(y)][turned(x)], 0),
                            store,
                        );
                    } else {
                        square(
                            s,
                            #[inline(always)]
                            |line| transforms::filter::<_, K, N>(s, line),
                            #[inline(always)]
                            |y, x| s.read(&low[turned(y)][turned(x)], 0),
                            store,
                        );
                    }
                }
            });
        });
        Ok(Self { values, stride, panels, pairing })
    }

    /// The next position's values, if there is one.
    pub fn after(&self, position: usize) -> &[T] {
        self.values
            .get((position + 1) * self.stride..(position + 2) * self.stride)
            .unwrap_or_default()
    }

    pub fn at(&self, isa: Isa, position: usize) -> Right<'_, T> {
        let values = &self.values[position * self.stride..][..self.stride];
        self.pairing.operand(isa, Right::new(values, self.panels))
    }
}

/// Each tap of so many filters, which start `apart` from each other. Those of the next row lie
/// `down` from them.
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
    transpose_lines(s, (filters, apart), [lanes, last], (target, MAX_LANES));
    for lane in 0..lanes {
        taps[K - 1][K - 1][lane] = filters[lane * apart + last];
    }
    taps
}

/// `sums` has a matrix of outputs by inputs for each position.
pub fn add_gradient<T: Real, const K: usize, const N: usize>(
    cpu: &Cpu,
    sums: &[T],
    gradient: &mut [T],
) {
    /// Filters for a thread at a time: whole vectors.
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
                        let own = &sums[(N * y + x) * stride + first..][..MAX_LANES];
                        prefetch(own.as_ptr().wrapping_add(8 * MAX_LANES));
                        s.read(own, 0)
                    },
                    #[inline(always)]
                    |y, x, vector| s.write(&mut taps[y][x], 0, vector),
                );
                let source = (taps.as_flattened().as_flattened(), MAX_LANES);
                transpose_lines(s, source, [K * K, s.lane_count().max(8)], (by_filter, K * K));
                for at in s.steps(filters.len()) {
                    read_ahead(filters, at);
                    s.write(filters, at, s.add(s.read(filters, at), s.read(by_filter, at)));
                }
            }
        });
    });
}
