//! Winograd inference for very few tiles. The usual way would spend its time reading the large
//! transformed filters, so here the filters are transformed in registers as they are needed. The
//! results have the same bits.
//!
//! The module above explains *tiles* and *positions*. A *tap* is one of a filter's nine weights.

use std::ops::Range;

use super::filters::gather;
use super::tiles::Images;
use super::transforms;
use crate::cpu::{Cpu, SharedSlice, SpreadPrefetch, pieces};
use crate::error::{Result, element_count};
use crate::gemm::Panels;
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, with_simd};

/// The side of a filter and of a transformed tile. Those of 5x5 filters would not fit in the
/// registers.
pub const K: usize = 3;
const N: usize = 6;

/// With more tiles than this, transforming the filters repeatedly costs more than reading
/// transformed ones.
pub fn most_tiles<T: Real>(isa: Isa) -> usize {
    with_simd!(isa, T, |s| 2 * tiles_at_once(s))
}

/// The most tiles whose sums are in registers together. Each needs `N` registers.
const MAX_AT_ONCE: usize = 4;

/// The tiles whose sums fit in the registers of this instruction set, beside the filters.
#[inline(always)]
fn tiles_at_once<S: Simd>(_: S) -> usize {
    MAX_AT_ONCE.min(S::REGISTERS / 8)
}

/// The untransformed weights, ordered by vector of output channels, then input channel, then tap.
#[derive(Default)]
pub struct Taps<T: Real>(Buffer<T>);

impl<T: Real> Taps<T> {
    /// Reorders `weight`, which is in PyTorch's order and has `depth` input channels.
    pub fn fill(&mut self, isa: Isa, weight: &[T], depth: usize) -> Result<()> {
        let (lanes, filter_len) = (with_simd!(isa, T, |s| s.lane_count()), depth * K * K);
        let values = self.0.reserve(element_count(&[
            (weight.len() / filter_len).next_multiple_of(lanes),
            filter_len,
        ])?)?;
        for (filters, vectors) in
            weight.chunks(lanes * filter_len).zip(values.chunks_mut(lanes * filter_len))
        {
            for (input, vectors) in vectors.chunks_mut(K * K * lanes).enumerate() {
                let taps = with_simd!(isa, T, |s| gather::<_, K>(
                    s,
                    &filters[input * K * K..],
                    [K * K, filter_len],
                    filters.len() / filter_len
                ));
                for (vector, tap) in vectors.chunks_mut(lanes).zip(taps.as_flattened()) {
                    vector.copy_from_slice(&tap[..lanes]);
                }
            }
        }
        Ok(())
    }

    /// Multiplies the transformed tiles by the filters, at every position.
    pub fn multiply(
        &self,
        cpu: &Cpu,
        (before, from): (&[T], Images),
        (after, to): (&mut [T], Images),
    ) {
        let (isa, count, after) =
            (cpu.isa.exact(), before.len() / from.tile_stride(), SharedSlice::new(after));
        let (lanes, at_once) = with_simd!(isa, T, |s| (s.lane_count(), tiles_at_once(s)));
        let slab_depth = Panels::of::<T>(isa, from.channels, to.channels).slab_depth();
        let share = lanes * to.channels.div_ceil(lanes).div_ceil(cpu.threads());
        cpu.for_each(pieces(0..to.channels, share), |thread_columns| {
            let mut rest = &self.0[thread_columns.start * from.channels * K * K..];
            for columns in pieces(thread_columns, lanes) {
                for slab in pieces(0..from.channels, slab_depth) {
                    let taps =
                        rest.split_off(..slab.len() * K * K * lanes).expect("they were filled");
                    let next = &rest[..taps.len().min(rest.len())];
                    let iterations = 2 * N * slab.len() * count.div_ceil(at_once);
                    let mut upcoming = SpreadPrefetch::over(next, 1, iterations);
                    for tiles in pieces(0..count, at_once) {
                        let (slab, columns) = (slab.clone(), columns.clone());
                        let part = Part { taps, before, from, after, to, tiles, slab, columns };
                        upcoming = with_simd!(isa, T, |s| part.multiply(s, upcoming));
                    }
                }
            }
        });
    }
}

/// One unit of work: a few tiles, a range of input channels, and one vector of output channels that
/// no other thread writes.
struct Part<'a, T> {
    taps: &'a [T],
    before: &'a [T],
    from: Images,
    after: SharedSlice<'a, T>,
    to: Images,
    tiles: Range<usize>,
    /// The input channels. They are cut as the GEMM cuts them, so that the sums round alike.
    slab: Range<usize>,
    columns: Range<usize>,
}

impl<T: Real> Part<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd<Elem = T>>(&self, s: S, mut upcoming: SpreadPrefetch) -> SpreadPrefetch {
        self.line::<S, 0>(s, &mut upcoming);
        self.line::<S, 1>(s, &mut upcoming);
        self.line::<S, 2>(s, &mut upcoming);
        self.line::<S, 3>(s, &mut upcoming);
        self.line::<S, 4>(s, &mut upcoming);
        self.line::<S, 5>(s, &mut upcoming);
        upcoming
    }

    /// Computes row `Y` of the positions. `Y` is a constant so that the compiler drops the
    /// transform's other rows.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
    fn line<S: Simd<Elem = T>, const Y: usize>(&self, s: S, upcoming: &mut SpreadPrefetch) {
        let (from, to, zero) = (self.from, self.to, s.constant(0.0));
        // Missing tiles repeat the last.
        let inputs: [_; MAX_AT_ONCE] = std::array::from_fn(|tile| {
            let tile = (self.tiles.start + tile).min(self.tiles.end - 1);
            let line = &self.before[tile * from.tile_stride() + Y * N * from.channels..];
            line[..N * from.channels].as_ptr()
        });
        let mut sums = [[zero; N]; MAX_AT_ONCE];
        for (input, taps) in self.slab.clone().zip(self.taps.chunks_exact(K * K * S::LANES)) {
            upcoming.turn();
            upcoming.turn();
            let mut line = [zero; K];
            for x in 0..K {
                let mut column = [zero; K];
                for y in 0..K {
                    column[y] = s.read(taps, (K * y + x) * S::LANES);
                }
                line[x] = transforms::filter::<_, K, N>(s, column)[Y];
            }
            let filters = transforms::filter::<_, K, N>(s, line);
            for x in 0..N {
                for tile in 0..tiles_at_once(s) {
                    // SAFETY: the slab lies within a position's channels.
                    let value = s.splat(unsafe { *inputs[tile].add(x * from.channels + input) });
                    sums[tile][x] = s.mul_add(value, filters[x], sums[tile][x]);
                }
            }
        }
        let finished = sums;
        for (tile, sums) in self.tiles.clone().zip(&finished) {
            for (x, &sum) in sums.iter().enumerate() {
                let first =
                    tile * to.tile_stride() + (Y * N + x) * to.channels + self.columns.start;
                let len = self.columns.len();
                // SAFETY: `checked_ptr` checks the range, and no other thread has these columns.
                let target = unsafe {
                    std::slice::from_raw_parts_mut(self.after.checked_ptr(first, len), len)
                };
                s.write(
                    target,
                    0,
                    if self.slab.start == 0 { sum } else { s.add(sum, s.read(target, 0)) },
                );
            }
        }
    }
}
