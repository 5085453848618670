//! Inference on a few tiles, which would spend its time reading large transformed filters. They are
//! transformed in registers instead, as they are needed. The sums have the same bits.

use std::ops::Range;

use super::filters::gather;
use super::tiles::Images;
use super::transforms;
use crate::cpu::{Cpu, Shared, Trickle, pieces};
use crate::error::{Result, element_count};
use crate::gemm::Panels;
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, with_simd};

/// The side of a filter, and of a tile. Those of 5x5 filters would not fit in the registers.
pub const K: usize = 3;
const N: usize = 6;

/// Beyond this, transforming the filters again and again costs more than reading them.
pub fn most_tiles<T: Real>(isa: Isa) -> usize {
    with_simd!(isa, T, |s| 2 * tiles_at_once(s))
}

const MAX_AT_ONCE: usize = 4;

#[inline(always)]
fn tiles_at_once<S: Simd>(_: S) -> usize {
    MAX_AT_ONCE.min(S::REGISTERS / 8)
}

/// For each vector of outputs, each input and each tap, that vector of weights.
#[derive(Default)]
pub struct Taps<T: Real>(Buffer<T>);

impl<T: Real> Taps<T> {
    pub fn fill(&mut self, isa: Isa, weight: &[T], depth: usize) -> Result<()> {
        let (lanes, each) = (with_simd!(isa, T, |s| s.lane_count()), depth * K * K);
        let values = self
            .0
            .reserve(element_count(&[(weight.len() / each).next_multiple_of(lanes), each])?)?;
        for (filters, vectors) in weight.chunks(lanes * each).zip(values.chunks_mut(lanes * each)) {
            for (input, vectors) in vectors.chunks_mut(K * K * lanes).enumerate() {
                let taps = with_simd!(isa, T, |s| gather::<_, K>(
                    s,
                    &filters[input * K * K..],
                    [K * K, each],
                    filters.len() / each
                ));
                for (vector, tap) in vectors.chunks_mut(lanes).zip(taps.as_flattened()) {
                    vector.copy_from_slice(&tap[..lanes]);
                }
            }
        }
        Ok(())
    }

    /// The tiles' products, one for each position.
    pub fn multiply(
        &self,
        cpu: &Cpu,
        (before, from): (&[T], Images),
        (after, to): (&mut [T], Images),
    ) {
        let (isa, count, after) =
            (cpu.isa.exact(), before.len() / from.tile_stride(), Shared::new(after));
        let (lanes, at_once) = with_simd!(isa, T, |s| (s.lane_count(), tiles_at_once(s)));
        let slab_depth = Panels::of::<T>(isa, from.channels, to.channels).slab_depth();
        let share = lanes * to.channels.div_ceil(lanes).div_ceil(cpu.threads());
        cpu.for_each(pieces(0..to.channels, share), |own| {
            let mut rest = &self.0[own.start * from.channels * K * K..];
            for columns in pieces(own, lanes) {
                for slab in pieces(0..from.channels, slab_depth) {
                    let taps =
                        rest.split_off(..slab.len() * K * K * lanes).expect("they were filled");
                    let next = &rest[..taps.len().min(rest.len())];
                    let turns = 2 * N * slab.len() * count.div_ceil(at_once);
                    let mut upcoming = Trickle::over(next, 1, turns);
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

/// Some tiles, a slab of their inputs, and a vector of outputs that is one thread's alone.
struct Part<'a, T> {
    taps: &'a [T],
    before: &'a [T],
    from: Images,
    after: Shared<'a, T>,
    to: Images,
    tiles: Range<usize>,
    slab: Range<usize>,
    columns: Range<usize>,
}

impl<T: Real> Part<'_, T> {
    #[inline(always)]
    fn multiply<S: Simd<Elem = T>>(&self, s: S, mut upcoming: Trickle) -> Trickle {
        self.line::<S, 0>(s, &mut upcoming);
        self.line::<S, 1>(s, &mut upcoming);
        self.line::<S, 2>(s, &mut upcoming);
        self.line::<S, 3>(s, &mut upcoming);
        self.line::<S, 4>(s, &mut upcoming);
        self.line::<S, 5>(s, &mut upcoming);
        upcoming
    }

    /// One line of positions. With a constant `Y`, the transform's other lines are never computed.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "constant bounds unroll into registers")]
    fn line<S: Simd<Elem = T>, const Y: usize>(&self, s: S, upcoming: &mut Trickle) {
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
                // SAFETY: `reach` checks the range, and no other thread has these columns.
                let target =
                    unsafe { std::slice::from_raw_parts_mut(self.after.reach(first, len), len) };
                s.write(
                    target,
                    0,
                    if self.slab.start == 0 { sum } else { s.add(sum, s.read(target, 0)) },
                );
            }
        }
    }
}
