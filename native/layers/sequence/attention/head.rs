//! The forward pass of one attention head on one sequence, whose tokens are called *steps*.
//!
//! It takes a few queries at a time, and transposes them into a *panel*, in which each has its own
//! SIMD lane. Their scores then have a row for each key. So the softmax never sums across lanes,
//! the scores stay in the cache, and neither keys nor values need transposing.
//!
//! Steps are stored as `V`. If that is bfloat16, both products take their operands in it, and only
//! the sums and the softmax are in float. A *word* is one float, or two bfloat16 values.

use std::ops::Range;

use super::panel::{self, Left, MAX_TILE_ROWS, MAX_VECTORS};
use super::{Attention, softmax};
use crate::cpu::prefetch;
use crate::error::{Result, element_count};
use crate::layers::sequence::cutter_mut;
use crate::memory::Buffer;
use crate::simd::{
    Element, Isa, MAX_LANES, Real, Simd, as_words, as_words_mut, lines, transpose_strided,
    with_simd,
};

/// The indices of the three parts of an input step.
pub const QUERY: usize = 0;
pub const KEY: usize = 1;
pub const VALUE: usize = 2;

/// One head's view of one sequence.
pub struct Head<'a, T, V = T> {
    pub layer: &'a Attention,
    pub isa: Isa,
    /// The sequence's steps, each with its query, its key and its value.
    pub input: &'a [V],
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
pub struct HeadBuffers<'a, T> {
    /// A copy of the head's values in a forward pass, and of its keys in a backward one.
    pub gathered: &'a mut [T],
    /// The relative position bias for each query position minus key position, starting at
    /// `1 - len`. It is divided by the scale of the scores, which is applied after it.
    bias: &'a mut [T],
    /// One over each query's softmax denominator. This and the buffers below hold one panel.
    pub inverses: &'a mut [T],
    /// Transposed steps: first the queries, and then the head's result for them.
    pub transposed: &'a mut [T],
    pub scores: &'a mut [T],
    pub score_gradients: &'a mut [T],
    /// Dropout's factor for each score.
    pub mask: &'a mut [T],
}

impl<'a, T: Real> HeadBuffers<'a, T> {
    pub fn of<V>(head: &Head<T, V>, buffer: &'a mut Buffer<T>) -> Result<Self> {
        const WIDEST: usize = MAX_VECTORS * MAX_LANES;
        // A product writes whole tiles.
        let panel = |rows: usize| rows.next_multiple_of(MAX_TILE_ROWS) * WIDEST;
        let (of_scores, of_steps) = (panel(head.len), panel(head.size));
        let (operand, distances) = (element_count(&[head.len, head.size])?, 2 * head.len + WIDEST);
        let lens = [WIDEST, of_steps, of_scores, of_scores, of_scores, operand, distances];
        let [inverses, transposed, scores, score_gradients, mask, gathered, bias] =
            lens.map(cutter_mut(buffer.reserve_with_slack(lens.iter().sum())?));
        Ok(Self { gathered, bias, inverses, transposed, scores, score_gradients, mask })
    }
}

impl<T: Real, V: Element<T>> Head<'_, T, V> {
    const PER_WORD: usize = if V::IS_BFLOAT16 { 2 } else { 1 };

    /// Writes this head's part of the sequence's `output`.
    pub fn forward(&self, mut buffers: HeadBuffers<T>, output: &mut [V]) {
        let output: &mut [T] = as_words_mut(output);
        self.prepare(VALUE, &mut buffers);
        for queries in self.panels() {
            let width = self.score(queries.clone(), &mut buffers, output);
            with_simd!(self.isa, T, |s| {
                if self.seed.is_some() {
                    lines::multiply(s, &mut buffers.scores[..self.len * width], buffers.mask);
                }
                self.mix_values(s, width, &mut buffers);
                let (words, stride) = (self.size / Self::PER_WORD, output.len() / self.len);
                let target = (&mut output[queries.start * stride + self.index * words..], stride);
                transpose_strided(s, (buffers.transposed, width), [words, queries.len()], target);
            });
        }
    }

    /// The queries of each panel.
    pub fn panels(&self) -> impl Iterator<Item = Range<usize>> + use<T, V> {
        panel::divide(self.len, with_simd!(self.isa, T, |s| s.lane_count()))
    }

    /// Where this head's part of the query, the key or the value starts in a step.
    pub fn start(&self, third: usize) -> usize {
        third * self.layer.width + self.index * self.size
    }

    /// This head's queries, keys or values, in place, with a row for each step.
    pub fn operand(&self, third: usize) -> Left<'_, T> {
        let words = as_words(&self.input[self.start(third)..]);
        Left { words, rows: self.len, strides: [3 * self.layer.width / Self::PER_WORD, 1] }
    }

    /// The transpose of what [`prepare`](Self::prepare) has gathered.
    pub fn gathered_operand<'a>(&self, gathered: &'a [T]) -> Left<'a, T> {
        Left { words: gathered, rows: self.size, strides: [1, self.size] }
    }

    /// Fills the `bias` buffer, and copies the keys or the values into `gathered`. In the input
    /// they lie so far apart that they would compete for a few cache sets. A product sums them over
    /// the steps, so in bfloat16 each word gets the elements of two steps.
    pub fn prepare(&self, third: usize, buffers: &mut HeadBuffers<T>) {
        let stride = 3 * self.layer.width;
        let groups = self.input[self.start(third)..].chunks(Self::PER_WORD * stride);
        let groups = groups.zip(buffers.gathered.chunks_mut(self.size));
        with_simd!(self.isa, T, |s| for (steps, line) in groups {
            for at in s.offsets(self.size) {
                let first = V::read(s, steps, at);
                let words = match V::IS_BFLOAT16 {
                    false => first,
                    true if steps.len() <= stride => s.pair_across(first, s.constant(0.0)),
                    true => s.pair_across(first, V::read(s, steps, stride + at)),
                };
                s.write(line, at, words);
            }
        });
        if let Some(buckets) = &self.layer.buckets {
            let unscale = self.layer.scale::<T>().recip();
            for (at, bias) in buffers.bias.iter_mut().enumerate() {
                let bucket = buckets.of(at, self.len - 1);
                *bias = self.weights[bucket * self.layer.heads + self.index] * unscale;
            }
        }
    }

    /// Transposes some steps into `panel`, with zeros in its other columns. It returns the panel's
    /// width, which is their number rounded up to whole vectors.
    #[inline(always)]
    pub fn transpose<S: Simd<Elem = T>>(
        &self,
        s: S,
        (source, stride): (&[T], usize),
        steps: Range<usize>,
        panel: &mut [T],
    ) -> usize {
        let (words, width) = (self.size / Self::PER_WORD, steps.len().next_multiple_of(S::LANES));
        for word in 0..words {
            panel::write(s, panel, (word + 1) * width - S::LANES, s.constant(0.0));
        }
        let source = (&source[steps.start * stride..], stride);
        transpose_strided(s, source, [steps.len(), words], (panel, width));
        width
    }

    /// Fills the buffers `scores`, `inverses` and `mask` for these queries, and returns the panel's
    /// width. The scores are left exponentiated but not normalised, in words. Meanwhile it
    /// prefetches the next head's part of the input and of `output`.
    pub fn score(
        &self,
        queries: Range<usize>,
        buffers: &mut HeadBuffers<T>,
        output: &[T],
    ) -> usize {
        let HeadBuffers { bias, inverses, transposed, scores, mask, .. } = buffers;
        with_simd!(self.isa, T, |s| {
            let Left { words, strides, .. } = self.operand(QUERY);
            let width = self.transpose(s, (words, strides[0]), queries.clone(), transposed);
            let (largest, is_biased) = (&mut inverses[..width], self.layer.buckets.is_some());
            largest.fill(T::neg_infinity());
            panel::multiply::<_, V>(
                s,
                self.operand(KEY),
                (&transposed[..self.size / Self::PER_WORD * width], width),
                #[inline(always)]
                |first, column, sums| {
                    if column == 0 && queries.start == 0 {
                        self.prefetch_next_head(first..first + sums.len(), output);
                    }
                    let mut most = panel::read(s, largest, column);
                    for (key, &(mut score)) in (first..).zip(sums) {
                        if is_biased {
                            let distance = queries.start + (self.len - 1).saturating_sub(key);
                            score = s.add(score, panel::read(s, bias, distance + column));
                        }
                        panel::write(s, scores, key * width + column, score);
                        most = s.max(score, most);
                    }
                    panel::write(s, largest, column, most);
                },
            );
            let scores = &mut scores[..self.len * width];
            softmax::exponentiate::<_, V>(s, scores, self.layer.scale(), largest);
            if let Some(seed) = self.seed {
                let mask = &mut mask[..scores.len()];
                softmax::draw((seed, self.layer.dropout), queries.start, width, mask);
            }
            width
        })
    }

    /// Prefetches what the next head reads and writes at these steps. After the last head, that is
    /// the first one's part of the next sequence.
    #[inline(always)]
    fn prefetch_next_head(&self, steps: Range<usize>, output: &[T]) {
        let (width, is_last) = (self.layer.width, self.index + 1 == self.layer.heads);
        let (skipped, start) =
            if is_last { (self.len, 0) } else { (0, self.start(QUERY) + self.size) };
        for step in steps.start + skipped..steps.end + skipped {
            for at in (start..start + self.size).step_by(64 / size_of::<V>()) {
                for third in [QUERY, KEY, VALUE] {
                    prefetch(self.input.as_ptr().wrapping_add((3 * step + third) * width + at));
                }
                prefetch(output.as_ptr().cast::<V>().wrapping_add(step * width + at));
            }
        }
    }

    /// Sums the values, weighted by each query's probabilities, into the `transposed` buffer.
    #[inline(always)]
    fn mix_values<S: Simd<Elem = T>>(&self, s: S, width: usize, buffers: &mut HeadBuffers<T>) {
        let HeadBuffers { gathered, inverses, transposed, scores, .. } = buffers;
        panel::multiply::<_, V>(
            s,
            self.gathered_operand(gathered),
            (&scores[..self.len.div_ceil(Self::PER_WORD) * width], width),
            #[inline(always)]
            |first, column, sums| {
                let inverse = panel::read(s, inverses, column);
                for (word, sums) in (first / Self::PER_WORD..).zip(sums.chunks(Self::PER_WORD)) {
                    let words = match V::IS_BFLOAT16 {
                        true => s.pair_across(s.mul(sums[0], inverse), s.mul(sums[1], inverse)),
                        false => s.mul(sums[0], inverse),
                    };
                    panel::write(s, transposed, word * width + column, words);
                }
            },
        );
    }
}
