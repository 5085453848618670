//! The forward and backward passes of one attention head on one sequence, whose tokens are called
//! *steps*.
//!
//! It takes a *panel* of queries at a time: as many as the GEMM's microkernel has columns. The
//! scores are computed transposed, keys by queries, which is already how the GEMM wants its right
//! operand packed. So they never leave the cache, and neither keys nor values need packing. In
//! names, *turned* means transposed, and *shares* are the attention probabilities.

use std::ops::Range;

use super::{Attention, softmax};
use crate::cpu::pieces;
use crate::error::{Result, element_count};
use crate::gemm::{Axis, Output, Packed, Panels, Product, Right, Start};
use crate::layers::sequence::{cutter_mut, strided};
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, lines, transpose_strided, with_simd};

/// One head's view of one sequence.
pub struct Head<'a, T> {
    pub layer: &'a Attention,
    pub isa: Isa,
    /// The row's steps. Each has a query, a key and a value of `width`, in which this head's part
    /// starts at `first`. The output's steps are laid out as one of those three.
    pub input: &'a [T],
    pub width: usize,
    pub first: usize,
    /// The layer's relative position biases, if it has any.
    pub weights: &'a [T],
    /// Which of the layer's heads this is.
    pub index: usize,
    /// The number of steps.
    pub len: usize,
    /// The length of this head's part of a query, a key or a value.
    pub size: usize,
    /// The dropout seed, if dropout applies.
    pub seed: Option<u64>,
}

/// A head's scratch space.
pub struct Room<'a, T> {
    panel_width: usize,
    keys: &'a mut [T],
    /// The transposed values in a forward pass, and the transposed keys in a backward one.
    turned: &'a mut [T],
    values: &'a mut [T],
    /// The relative position bias for each query position minus key position, starting at
    /// `1 - len`.
    bias: &'a mut [T],
    /// One over each query's softmax denominator. This and the buffers below hold one panel.
    inverses: &'a mut [T],
    turned_panel: &'a mut [T],
    scores: &'a mut [T],
    score_gradients: &'a mut [T],
    /// Dropout's factor for each score.
    mask: &'a mut [T],
}

impl<'a, T: Real> Room<'a, T> {
    pub fn of(head: &Head<T>, buffer: &'a mut Buffer<T>) -> Result<Self> {
        let panel_width = with_simd!(head.isa, T, |s| Panels::full_width(s));
        let (operand, panel) = (element_count(&[head.len, head.size])?, head.len * panel_width);
        let lens = [
            panel,
            panel,
            panel,
            head.size * panel_width,
            panel_width,
            operand,
            operand,
            operand,
            2 * head.len + panel_width,
        ];
        let room = buffer.reserve_with_slack(lens.iter().sum())?;
        let [scores, score_gradients, mask, turned_panel, inverses, keys, turned, values, bias] =
            lens.map(cutter_mut(room));
        Ok(Self {
            panel_width,
            keys,
            turned,
            values,
            bias,
            inverses,
            turned_panel,
            scores,
            score_gradients,
            mask,
        })
    }
}

/// The indices of the three parts of an input step.
const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;

impl<T: Real> Head<'_, T> {
    /// Writes this head's part of `output`. Its GEMMs meanwhile prefetch `upcoming`.
    pub fn forward(&self, mut room: Room<T>, output: &mut [T], upcoming: &[T]) {
        let mut parts = upcoming.chunks((upcoming.len() / self.len).max(1) * room.panel_width);
        with_simd!(self.isa, T, |s| self.prepare(s, VALUE, &mut room));
        for queries in pieces(0..self.len, room.panel_width) {
            let part = parts.next().unwrap_or_default();
            let (early, late) = part.split_at(part.len() / 2);
            let width = self.score(queries.clone(), &mut room, early);
            let (shares, mixed) =
                (&mut room.scores[..self.len * width], &mut room.turned_panel[..self.size * width]);
            if self.seed.is_some() {
                with_simd!(self.isa, T, |s| lines::multiply(s, shares, room.mask));
            }
            self.times_panel(room.turned, shares, width, mixed, late);
            let target = &mut output[queries.start * self.width + self.first..];
            with_simd!(self.isa, T, |s| {
                for line in mixed.chunks_mut(width) {
                    lines::multiply(s, line, room.inverses);
                }
                transpose_strided(
                    s,
                    (mixed, width),
                    [self.size, queries.len()],
                    (target, self.width),
                );
            });
        }
    }

    /// Writes this head's part of `dx`, and adds to `weight_gradient`.
    pub fn backward(
        &self,
        mut room: Room<T>,
        packed: &mut Packed<T>,
        dy: &[T],
        dx: &mut [T],
        weight_gradient: &mut [T],
    ) -> Result<()> {
        let (all, stride) = (self.width, 3 * self.width);
        with_simd!(self.isa, T, |s| {
            self.prepare(s, KEY, &mut room);
            self.gather(s, VALUE, room.values);
        });
        for queries in pieces(0..self.len, room.panel_width) {
            let width = self.score(queries.clone(), &mut room, &[]);
            let (shares, gradients) = (
                &mut room.scores[..self.len * width],
                &mut room.score_gradients[..self.len * width],
            );
            let turned = &mut room.turned_panel[..self.size * width];
            let dy = &dy[queries.start * all + self.first..];
            with_simd!(self.isa, T, |s| self.turn(s, (dy, all), queries.len(), turned));
            self.times_panel(room.values, turned, width, gradients, &[]);
            with_simd!(self.isa, T, |s| {
                for line in shares.chunks_mut(width) {
                    lines::multiply(s, line, room.inverses);
                }
                if self.seed.is_some() {
                    lines::multiply(s, gradients, room.mask);
                }
                softmax::revert(s, shares, gradients, width);
                if self.seed.is_some() {
                    lines::multiply(s, shares, room.mask);
                }
            });
            self.add_bias_gradient(queries.clone(), gradients, weight_gradient);
            with_simd!(self.isa, T, |s| lines::scale(s, gradients, self.layer.scale()));

            self.times_panel(room.turned, gradients, width, turned, &[]);
            let target = &mut dx[queries.start * stride + self.start(QUERY)..];
            with_simd!(self.isa, T, |s| transpose_strided(
                s,
                (turned, width),
                [self.size, queries.len()],
                (target, stride)
            ));

            let own_queries = &self.input[queries.start * stride + self.start(QUERY)..];
            for (part, left, right, step) in
                [(KEY, gradients, own_queries, stride), (VALUE, shares, dy, all)]
            {
                packed.pack(self.isa, strided(right, [queries.len(), self.size], step))?;
                let start = if queries.start == 0 { Start::Zero } else { Start::Output };
                let rows = Axis::Strided { len: self.len, stride };
                Product::new(
                    strided(left, [self.len, queries.len()], width),
                    packed.right(),
                    start,
                )
                .compute(Output::new(&mut dx[self.start(part)..], rows, self.size));
            }
        }
        Ok(())
    }

    /// Where this head's part of the query, the key or the value starts in a step.
    fn start(&self, third: usize) -> usize {
        third * self.width + self.first
    }

    /// Copies this head's keys or values together. In the input they lie so far apart that they
    /// would compete for a few cache sets.
    #[inline(always)]
    fn gather<S: Simd<Elem = T>>(&self, s: S, third: usize, target: &mut [T]) {
        for (step, line) in self.input.chunks(3 * self.width).zip(target.chunks_mut(self.size)) {
            lines::copy(s, &step[self.start(third)..], line);
        }
    }

    /// Fills the room's `keys` and `bias`, and its `turned` with the transposed keys or values.
    #[inline(always)]
    fn prepare<S: Simd<Elem = T>>(&self, s: S, turned: usize, room: &mut Room<T>) {
        self.gather(s, KEY, room.keys);
        let source = (&self.input[self.start(turned)..], 3 * self.width);
        transpose_strided(s, source, [self.len, self.size], (room.turned, self.len));
        if let Some(buckets) = &self.layer.buckets {
            for (at, bias) in room.bias.iter_mut().enumerate() {
                *bias = self.weights[buckets.of(at, self.len - 1) * self.layer.heads + self.index];
            }
        }
    }

    /// Transposes `count` steps into a panel, with zeros in its other columns.
    #[inline(always)]
    fn turn<S: Simd<Elem = T>>(&self, s: S, source: (&[T], usize), count: usize, panel: &mut [T]) {
        let width = panel.len() / self.size;
        if count < width {
            panel.fill(T::ZERO);
        }
        transpose_strided(s, source, [count, self.size], (panel, width));
    }

    /// Fills the room's `scores`, `inverses` and `mask` for these queries. The scores are left
    /// exponentiated but not normalised. It returns the panel's width: the number of queries,
    /// rounded up to whole vectors.
    fn score(&self, queries: Range<usize>, room: &mut Room<T>, upcoming: &[T]) -> usize {
        let stride = 3 * self.width;
        let width = with_simd!(self.isa, T, |s| {
            let width = queries.len().next_multiple_of(s.lane_count());
            let panel = &mut room.turned_panel[..self.size * width];
            let source = &self.input[queries.start * stride + self.start(QUERY)..];
            self.turn(s, (source, stride), queries.len(), panel);
            lines::scale(s, panel, self.layer.scale());
            width
        });
        let scores = &mut room.scores[..self.len * width];
        self.times_panel(
            room.keys,
            &room.turned_panel[..self.size * width],
            width,
            scores,
            upcoming,
        );
        with_simd!(self.isa, T, |s| {
            if self.layer.buckets.is_some() {
                for (key, line) in scores.chunks_mut(width).enumerate() {
                    lines::add(s, &room.bias[queries.start + self.len - 1 - key..], line);
                }
            }
            softmax::exponentiate(s, scores, &mut room.inverses[..width]);
            if let Some(seed) = self.seed {
                let mask = &mut room.mask[..scores.len()];
                softmax::draw((seed, self.layer.dropout), queries.start, width, mask);
            }
        });
        width
    }

    /// Computes `output = left x panel`, and meanwhile prefetches `upcoming`.
    fn times_panel(&self, left: &[T], panel: &[T], width: usize, output: &mut [T], upcoming: &[T]) {
        let (rows, depth) = (output.len() / width, panel.len() / width);
        let right = Right::new(panel, Panels::of::<T>(self.isa, depth, width));
        let output = Output::new(output, Axis::Strided { len: rows, stride: width }, width);
        Product::new(strided(left, [rows, depth], depth), right, Start::Zero)
            .compute_before(output, upcoming);
    }

    fn add_bias_gradient(&self, queries: Range<usize>, gradients: &[T], sums: &mut [T]) {
        let Some(buckets) = &self.layer.buckets else { return };
        for (key, line) in gradients.chunks(gradients.len() / self.len).enumerate() {
            for (query, &gradient) in queries.clone().zip(line) {
                sums[buckets.of(query, key) * self.layer.heads + self.index] += gradient;
            }
        }
    }
}
