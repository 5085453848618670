//! Attention for only the first step (token) of each row (sequence), together with the projections
//! to queries, keys and values. An encoder that pools its first token needs no more of its last
//! layer.
//!
//! With one query, the keys need not be computed: the query is multiplied by the transposed key
//! weights, and the result by the input steps directly. Likewise the input steps are averaged
//! first, and the average is projected to a value once. The key bias adds the same amount to every
//! score, so the softmax removes it. Each thread takes whole heads, whose weights stay in its
//! cache.

use ndarray::Axis;

use super::{Attention, softmax};
use crate::error::{Result, element_count};
use crate::layers::sequence::{Lengths, cutter, cutter_mut};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, matrix_mut,
};
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, lines, math, matvec, with_simd};

/// Its weights are those of one linear layer from a step to its query, key and value. It has no
/// relative position bias.
pub struct FirstAttention(Attention);

/// One head's part of the weights, or of their gradient. Each matrix has a row for each of the
/// head's dimensions.
struct Projections<V> {
    query: V,
    key: V,
    value: V,
    query_bias: V,
    value_bias: V,
}

/// The intermediate values of one head for one row.
struct HeadState<'a, T> {
    /// The query, already multiplied by the scale of the scores.
    query: &'a mut [T],
    /// The query times the key weights. A step's score is its dot product with this.
    key_query: &'a mut [T],
    /// The sum of the input steps, weighted by `after_dropout`.
    mixed: &'a mut [T],
    /// The attention probability of each step, before and after dropout.
    probabilities: &'a mut [T],
    after_dropout: &'a mut [T],
    /// Space for the backward pass.
    query_gradient: &'a mut [T],
    key_query_gradient: &'a mut [T],
}

/// One head's contribution to the input gradient of one row. Every step gets `key_query` and
/// `mixed_gradient`, scaled by its entry in `score_gradients` and `after_dropout`. The first step
/// also gets `first_gradient`.
struct GradientTerms<V> {
    key_query: V,
    mixed_gradient: V,
    first_gradient: V,
    score_gradients: V,
    after_dropout: V,
}

impl FirstAttention {
    pub fn new(options: &Options) -> Result<Self> {
        let layer = Attention::new(options)?;
        element_count(&[3, layer.width, layer.width + 1])?;
        Ok(Self(layer))
    }

    /// Splits the weights, or their gradient, by head. `cut(n)` returns their next `n` values.
    fn by_head<V>(&self, mut cut: impl FnMut(usize) -> V) -> Vec<Projections<V>> {
        let (size, heads) = (self.0.head_size(), self.0.heads);
        let matrix = size * self.0.width;
        let [query, key, value, query_bias, _, value_bias] =
            [matrix, matrix, matrix, size, size, size]
                .map(|len| Vec::from_iter((0..heads).map(|_| cut(len))));
        let matrices = query.into_iter().zip(key).zip(value);
        Vec::from_iter(matrices.zip(query_bias.into_iter().zip(value_bias)).map(
            |(((query, key), value), (query_bias, value_bias))| Projections {
                query,
                key,
                value,
                query_bias,
                value_bias,
            },
        ))
    }

    /// Splits one row's terms off a buffer. `cut(n)` returns its next `n` values.
    fn terms<V>(&self, steps: usize, cut: impl FnMut(usize) -> V) -> GradientTerms<V> {
        let width = self.0.width;
        let [key_query, mixed_gradient, first_gradient, score_gradients, after_dropout] =
            [width, width, width, steps, steps].map(cut);
        GradientTerms { key_query, mixed_gradient, first_gradient, score_gradients, after_dropout }
    }

    /// Runs one head on the row `x`, which has at least one step, up to the projection of the
    /// values.
    fn attend<'a, T: Real>(
        &self,
        isa: Isa,
        (weights, seed): (&Projections<&[T]>, Option<u64>),
        x: &[T],
        buffer: &'a mut Buffer<T>,
    ) -> Result<HeadState<'a, T>> {
        let (width, size, steps) = (self.0.width, self.0.head_size(), x.len() / self.0.width);
        let lens = [width, width, width, size, size, steps, steps];
        let [
            key_query,
            mixed,
            key_query_gradient,
            query,
            query_gradient,
            probabilities,
            after_dropout,
        ] = lens.map(cutter_mut(buffer.reserve_with_slack(lens.iter().sum())?));
        with_simd!(isa, T, |s| {
            matvec::multiply(s, weights.query, &x[..width], query);
            lines::add(s, weights.query_bias, query);
            lines::scale(s, query, self.0.scale());
            matvec::multiply_transposed(s, weights.key, query.iter().copied(), key_query);
            matvec::multiply(s, x, key_query, after_dropout);
            math::shifted_exps(s, after_dropout, probabilities);
            lines::scale(s, probabilities, lines::sum(s, probabilities).recip());
            match seed {
                Some(seed) => softmax::draw((seed, self.0.dropout), 0, 1, after_dropout),
                None => after_dropout.fill(T::one()),
            }
            lines::multiply(s, after_dropout, probabilities);
            matvec::multiply_transposed(s, x, after_dropout.iter().copied(), mixed);
        });
        Ok(HeadState {
            query,
            key_query,
            mixed,
            probabilities,
            after_dropout,
            query_gradient,
            key_query_gradient,
        })
    }

    /// The backward pass of one head for one row, from the output gradient `dy`.
    #[inline(always)]
    fn head_backward<T: Real, S: Simd<Elem = T>>(
        &self,
        s: S,
        (weights, x, dy): (&Projections<&[T]>, &[T], &[T]),
        state: &mut HeadState<T>,
        terms: GradientTerms<&mut [T]>,
    ) {
        matvec::multiply_transposed(s, weights.value, dy.iter().copied(), terms.mixed_gradient);
        let (gradients, bias_term) = (terms.score_gradients, lines::dot(s, dy, weights.value_bias));
        matvec::multiply(s, x, terms.mixed_gradient, gradients);
        for (gradient, &after_dropout) in gradients.iter_mut().zip(&*state.after_dropout) {
            *gradient = (*gradient + bias_term) * after_dropout;
        }
        lines::add_scaled(s, state.probabilities, -lines::sum(s, gradients), gradients);
        matvec::multiply_transposed(s, x, gradients.iter().copied(), state.key_query_gradient);
        matvec::multiply(s, weights.key, state.key_query_gradient, state.query_gradient);
        lines::scale(s, state.query_gradient, self.0.scale());
        matvec::multiply_transposed(
            s,
            weights.query,
            state.query_gradient.iter().copied(),
            terms.first_gradient,
        );
        lines::copy(s, state.key_query, terms.key_query);
        lines::copy(s, state.after_dropout, terms.after_dropout);
    }
}

impl Declaration for FirstAttention {
    fn needs(options: &Options) -> Needs {
        Needs { pools_steps: true, ..Lengths::needs(options) }
    }
}

impl<T: Real> Layer<T> for FirstAttention {
    fn sizes(&self) -> Sizes {
        let width = self.0.width;
        Sizes {
            output: width,
            weights: 3 * width * (width + 1),
            ..self.0.lengths.sizes(width, width)
        }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let Workspace { cpu, scratch, .. } = workspace;
        self.0.start(&pass);
        let (steps, x) = (self.0.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let (width, heads) = (self.0.width, self.by_head(cutter(pass.weights.values)));
        pass.output.fill(T::ZERO);
        let mut output = matrix_mut(pass.output, width);
        let parts =
            output.axis_chunks_iter_mut(Axis(1), self.0.head_size()).zip(&heads).enumerate();
        cpu.try_for_each_with(scratch, parts, |scratch, (head, (mut output, weights))| {
            for (row, y) in output.rows_mut().into_iter().enumerate() {
                let (x, seed) = (&x[steps.of(row, width)], self.0.seed_of(row, head));
                if x.is_empty() {
                    continue;
                }
                let y = y.into_slice().expect("a head's values lie together");
                let state = self.attend(cpu.isa, (weights, seed), x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| {
                    matvec::multiply(s, weights.value, state.mixed, y);
                    lines::add_scaled(s, weights.value_bias, lines::sum(s, state.after_dropout), y);
                });
            }
            Ok(())
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Workspace { cpu, scratch, shared, .. } = workspace;
        let (steps, x) = (self.0.lengths.in_pass(pass.inputs)?, pass.inputs[0].dense()?);
        let (width, size, dy) = (self.0.width, self.0.head_size(), &*pass.output_gradient);
        let terms_before = |row: usize, steps: usize| 3 * width * row + 2 * steps;
        let each_head = terms_before(pass.rows, x.len() / width);
        let all_terms = shared.reserve_with_slack(element_count(&[self.0.heads, each_head])?)?;
        let heads = self.by_head(cutter(pass.weights.values));
        let sums = self.by_head(cutter_mut(pass.weight_gradient));
        let parts = heads.iter().zip(sums).zip(all_terms.chunks_mut(each_head)).enumerate();
        cpu.try_for_each_with(scratch, parts, |scratch, (head, ((weights, sums), terms))| {
            let mut cut = cutter_mut(terms);
            for row in 0..pass.rows {
                let (x, seed) = (&x[steps.of(row, width)], self.0.seed_of(row, head));
                let terms = self.terms(x.len() / width, &mut cut);
                if x.is_empty() {
                    continue;
                }
                let dy = &dy[row * width + head * size..][..size];
                let mut state = self.attend(cpu.isa, (weights, seed), x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| {
                    self.head_backward(s, (weights, x, dy), &mut state, terms);
                    if !self.0.frozen {
                        matvec::add_outer(s, state.query_gradient, &x[..width], sums.query);
                        matvec::add_outer(s, state.query, state.key_query_gradient, sums.key);
                        matvec::add_outer(s, dy, state.mixed, sums.value);
                        lines::add(s, state.query_gradient, sums.query_bias);
                        lines::add_scaled(
                            s,
                            dy,
                            lines::sum(s, state.after_dropout),
                            sums.value_bias,
                        );
                    }
                });
            }
            Ok(())
        })?;

        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let all_terms = &*all_terms;
        cpu.for_each(steps.split(pass.rows, width, input_gradient), |(row, dx)| {
            let row_steps = steps.of(row, 1);
            dx.fill(T::ZERO);
            for terms in all_terms.chunks(each_head).filter(|_| !row_steps.is_empty()) {
                let terms = self
                    .terms(row_steps.len(), cutter(&terms[terms_before(row, row_steps.start)..]));
                with_simd!(cpu.isa, T, |s| {
                    matvec::add_outer(s, terms.score_gradients, terms.key_query, dx);
                    matvec::add_outer(s, terms.after_dropout, terms.mixed_gradient, dx);
                    lines::add(s, terms.first_gradient, &mut dx[..width]);
                });
            }
        });
        Ok(())
    }
}
