//! Attention for each row's first step alone, with its projections of queries, keys and values.
//!
//! One query needs no keys: it goes back through their weights, and meets the steps as they are.
//! Likewise the steps are mixed first, and then projected once. The keys' bias moves all scores
//! alike, so it plays no part. A thread takes whole heads, whose weights stay in its cache.

use ndarray::Axis;

use super::{Attention, softmax};
use crate::error::{Result, element_count};
use crate::layers::sequence::{Lengths, cutter, cutter_mut};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, matrix_mut,
};
use crate::memory::Buffer;
use crate::simd::{Isa, Real, Simd, lines, math, matvec, with_simd};

/// Its weights are those of a linear layer from a step to its query, key and value. Distances
/// do not bias its scores.
pub struct FirstAttention(Attention);

/// One head's part of the weights, or of their gradient. A matrix has a line for each of its values.
struct Projections<V> {
    query: V,
    key: V,
    value: V,
    query_bias: V,
    value_bias: V,
}

/// What one head makes of one row.
struct Mixing<'a, T> {
    /// Scaled, as the scores need it.
    query: &'a mut [T],
    /// A step's score is its product with this.
    probe: &'a mut [T],
    mixed: &'a mut [T],
    /// These have a value for each step. Dropout leaves `kept` of the `shares`.
    shares: &'a mut [T],
    kept: &'a mut [T],
    /// For the backward pass: as long as `query`, and as `probe`.
    query_gradient: &'a mut [T],
    probe_gradient: &'a mut [T],
}

/// What one head adds to the gradient of one row: two lines, each with a factor for every step,
/// and a line for the first step.
struct Terms<V> {
    probe: V,
    mixed_gradient: V,
    first_gradient: V,
    score_gradients: V,
    kept: V,
}

impl FirstAttention {
    pub fn new(options: &Options) -> Result<Self> {
        let layer = Attention::new(options)?;
        element_count(&[3, layer.width, layer.width + 1])?;
        Ok(Self(layer))
    }

    /// Each head's. `cut` gives the next so many values of the weights.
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

    /// `cut` gives the next so many values of a head's terms.
    fn terms<V>(&self, steps: usize, cut: impl FnMut(usize) -> V) -> Terms<V> {
        let width = self.0.width;
        let [probe, mixed_gradient, first_gradient, score_gradients, kept] =
            [width, width, width, steps, steps].map(cut);
        Terms { probe, mixed_gradient, first_gradient, score_gradients, kept }
    }

    /// `x` is a row of at least one step.
    fn mix<'a, T: Real>(
        &self,
        isa: Isa,
        (own, seed): (&Projections<&[T]>, Option<u64>),
        x: &[T],
        buffer: &'a mut Buffer<T>,
    ) -> Result<Mixing<'a, T>> {
        let (width, size, steps) = (self.0.width, self.0.head_size(), x.len() / self.0.width);
        let lens = [width, width, width, size, size, steps, steps];
        let [probe, mixed, probe_gradient, query, query_gradient, shares, kept] =
            lens.map(cutter_mut(buffer.reserve_with_slack(lens.iter().sum())?));
        with_simd!(isa, T, |s| {
            matvec::multiply(s, own.query, &x[..width], query);
            lines::add(s, own.query_bias, query);
            lines::scale(s, query, self.0.scale());
            matvec::multiply_transposed(s, own.key, query.iter().copied(), probe);
            matvec::multiply(s, x, probe, kept);
            math::shifted_exps(s, kept, shares);
            lines::scale(s, shares, lines::sum(s, shares).recip());
            match seed {
                Some(seed) => softmax::draw((seed, self.0.dropout), 0, 1, kept),
                None => kept.fill(T::one()),
            }
            lines::multiply(s, kept, shares);
            matvec::multiply_transposed(s, x, kept.iter().copied(), mixed);
        });
        Ok(Mixing { query, probe, mixed, shares, kept, query_gradient, probe_gradient })
    }

    #[inline(always)]
    fn revert<T: Real, S: Simd<Elem = T>>(
        &self,
        s: S,
        (own, x, dy): (&Projections<&[T]>, &[T], &[T]),
        mixing: &mut Mixing<T>,
        terms: Terms<&mut [T]>,
    ) {
        matvec::multiply_transposed(s, own.value, dy.iter().copied(), terms.mixed_gradient);
        let (gradients, of_bias) = (terms.score_gradients, lines::dot(s, dy, own.value_bias));
        matvec::multiply(s, x, terms.mixed_gradient, gradients);
        for (gradient, &kept) in gradients.iter_mut().zip(&*mixing.kept) {
            *gradient = (*gradient + of_bias) * kept;
        }
        lines::add_scaled(s, mixing.shares, -lines::sum(s, gradients), gradients);
        matvec::multiply_transposed(s, x, gradients.iter().copied(), mixing.probe_gradient);
        matvec::multiply(s, own.key, mixing.probe_gradient, mixing.query_gradient);
        lines::scale(s, mixing.query_gradient, self.0.scale());
        matvec::multiply_transposed(
            s,
            own.query,
            mixing.query_gradient.iter().copied(),
            terms.first_gradient,
        );
        lines::copy(s, mixing.probe, terms.probe);
        lines::copy(s, mixing.kept, terms.kept);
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
        cpu.try_for_each_with(scratch, parts, |scratch, (head, (mut output, own))| {
            for (row, y) in output.rows_mut().into_iter().enumerate() {
                let (x, seed) = (&x[steps.of(row, width)], self.0.seed_of(row, head));
                if x.is_empty() {
                    continue;
                }
                let y = y.into_slice().expect("a head's values lie together");
                let mixing = self.mix(cpu.isa, (own, seed), x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| {
                    matvec::multiply(s, own.value, mixing.mixed, y);
                    lines::add_scaled(s, own.value_bias, lines::sum(s, mixing.kept), y);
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
        cpu.try_for_each_with(scratch, parts, |scratch, (head, ((own, sums), terms))| {
            let mut cut = cutter_mut(terms);
            for row in 0..pass.rows {
                let (x, seed) = (&x[steps.of(row, width)], self.0.seed_of(row, head));
                let terms = self.terms(x.len() / width, &mut cut);
                if x.is_empty() {
                    continue;
                }
                let dy = &dy[row * width + head * size..][..size];
                let mut mixing = self.mix(cpu.isa, (own, seed), x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| {
                    self.revert(s, (own, x, dy), &mut mixing, terms);
                    if !self.0.frozen {
                        matvec::add_outer(s, mixing.query_gradient, &x[..width], sums.query);
                        matvec::add_outer(s, mixing.query, mixing.probe_gradient, sums.key);
                        matvec::add_outer(s, dy, mixing.mixed, sums.value);
                        lines::add(s, mixing.query_gradient, sums.query_bias);
                        lines::add_scaled(s, dy, lines::sum(s, mixing.kept), sums.value_bias);
                    }
                });
            }
            Ok(())
        })?;

        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let all_terms = &*all_terms;
        cpu.for_each(steps.split(pass.rows, width, input_gradient), |(row, dx)| {
            let own = steps.of(row, 1);
            dx.fill(T::ZERO);
            for terms in all_terms.chunks(each_head).filter(|_| !own.is_empty()) {
                let terms = self.terms(own.len(), cutter(&terms[terms_before(row, own.start)..]));
                with_simd!(cpu.isa, T, |s| {
                    matvec::add_outer(s, terms.score_gradients, terms.probe, dx);
                    matvec::add_outer(s, terms.kept, terms.mixed_gradient, dx);
                    lines::add(s, terms.first_gradient, &mut dx[..width]);
                });
            }
        });
        Ok(())
    }
}
