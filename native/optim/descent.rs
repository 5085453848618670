//! The part of an optimiser step that is the same for every update rule: the L2 penalty, gradient
//! clipping and weight decay.
//!
//! The *dense* weights are the network's flat weight tensor, and a *span* is a trained range of it.
//! Embedding tables are stored apart, and only their *touched* rows, those that have a gradient,
//! are updated. Each span and each table has its own [`Factors`] on the learning rate and the
//! decay.

use super::rules::Rule;
use super::update::{Update, take_front};
use super::{Factors, Groups, Optimiser, Trained, TrainedTable};
use crate::cpu::Cpu;
use crate::error::{Result, require};
use crate::layers::Options;
use crate::simd::{Real, with_simd};
use crate::table::{prefetch_ahead, row_at};

/// The optimiser for an update rule `R` that keeps `SLOTS` values of state for each weight.
pub struct GradientDescent<R, const SLOTS: usize> {
    rule: R,
    /// Decoupled weight decay, as in AdamW.
    weight_decay: f64,
    /// The objective gains `l2 / 2` times the squared norm of the trained weights.
    l2: f64,
    /// The gradient's norm is clipped to this. Zero means no clipping.
    max_norm: f64,
    groups: Groups,
}

impl<R: Rule<SLOTS>, const SLOTS: usize> GradientDescent<R, SLOTS> {
    pub fn new(rule: R, options: &Options, groups: Groups) -> Result<Self> {
        Ok(Self {
            rule,
            weight_decay: options.real("weightDecay")?,
            l2: options.real("regParam")?,
            max_norm: options.real("maxGradNorm")?,
            groups,
        })
    }

    /// The L2 penalty of the current weights. Of a table, it counts only the touched rows.
    fn penalty<T: Real>(&self, cpu: &Cpu, trained: &mut Trained<T>) -> f64 {
        if self.l2 > 0.0 {
            self.l2 / 2.0 * self.squared_norm(cpu, Norm::Weights, trained)
        } else {
            0.0
        }
    }

    /// The factor by which clipping scales the gradient. The 1e-6 is that of PyTorch's
    /// `clip_grad_norm_`.
    fn clip<T: Real>(&self, cpu: &Cpu, trained: &mut Trained<T>) -> f64 {
        if self.max_norm == 0.0 {
            return 1.0;
        }
        let norm = self.squared_norm(cpu, Norm::Gradient { l2: self.l2 }, trained).sqrt();
        (self.max_norm / (norm + 1e-6)).min(1.0)
    }

    /// A sum of squares over the spans and the touched rows. It runs on one thread, so its order is
    /// fixed.
    fn squared_norm<T: Real>(&self, cpu: &Cpu, norm: Norm, trained: &mut Trained<T>) -> f64 {
        let mut total = 0.0;
        for span in self.groups.joined() {
            let weights = &trained.weights[span.range.clone()];
            let gradient = &trained.gradient[span.range.clone()];
            total += with_simd!(cpu.isa, T, |_s| norm.of(span.factors, weights, gradient));
        }
        for (table, &factors) in trained.tables.iter_mut().zip(self.groups.tables()) {
            total += with_simd!(cpu.isa, T, |_s| norm.of_touched(factors, table));
        }
        total
    }
}

impl<T: Real, R: Rule<SLOTS>, const SLOTS: usize> Optimiser<T> for GradientDescent<R, SLOTS> {
    fn groups(&self) -> &Groups {
        &self.groups
    }

    fn slots(&self) -> usize {
        SLOTS
    }

    fn step(&self, cpu: &Cpu, rate: f64, number: u64, mut trained: Trained<T>) -> Result<f64> {
        require!(number > 0, "steps count from 1, but got 0");
        let penalty = self.penalty(cpu, &mut trained);
        let clip = self.clip(cpu, &mut trained);
        let update = |factors: Factors| {
            let rate = rate * factors.rate;
            Update {
                rule: self.rule,
                step: self.rule.prepare(rate, number as f64),
                l2: self.l2 * factors.decay,
                clip,
                decay_factor: 1.0 - rate * (self.weight_decay * factors.decay),
            }
        };

        let Trained { weights, gradient, mut state, tables } = trained;
        // `state` is cut into one slice for each value of state, such as Adam's two moments.
        let mut slots = std::array::from_fn(|_| take_front(&mut state, self.groups.trained_len()));
        for span in self.groups.spans() {
            let weights = &mut weights[span.range.clone()];
            update(span.factors).dense(cpu, weights, &mut gradient[span.range.clone()], &mut slots);
        }
        for (table, &factors) in tables.iter_mut().zip(self.groups.tables()) {
            update(factors).rows(cpu, table);
        }
        Ok(penalty)
    }
}

/// Which squared norm to compute.
#[derive(Clone, Copy)]
enum Norm {
    /// The norm of the weights, each square scaled by its group's decay factor.
    Weights,
    /// The norm of the gradient, including the gradient of the L2 penalty.
    Gradient { l2: f64 },
}

impl Norm {
    /// The squared norm of one span, or of one row of a table.
    #[inline(always)]
    fn of<T: Real>(self, factors: Factors, weights: &[T], gradient: &[T]) -> f64 {
        match self {
            Self::Weights => factors.decay * sum_squares(weights, 0.0, weights),
            Self::Gradient { l2 } => sum_squares(gradient, l2 * factors.decay, weights),
        }
    }

    /// The squared norm of a table's touched rows.
    #[inline(always)]
    fn of_touched<T: Real>(self, factors: Factors, trained: &mut TrainedTable<T>) -> f64 {
        let width = trained.table.shape().width;
        let touched = trained.table.gradient_mut().touched();
        let mut total = 0.0;
        for (at, gradient) in touched.sums.chunks(width).enumerate() {
            prefetch_ahead(trained.weights, width, touched.slots, at);
            total += self.of(factors, row_at(trained.weights, touched.slots[at], width), gradient);
        }
        total
    }
}

/// The sum of `(value + factor * other)²`, in double, so that a huge gradient is still clipped.
#[inline(always)]
fn sum_squares<T: Real>(values: &[T], factor: f64, others: &[T]) -> f64 {
    // Sixteen separate sums let the compiler vectorise the loop, and give the same order of
    // additions on every instruction set.
    let mut lanes = [0.0; 16];
    let ((values, last_values), (others, last_others)) =
        (values.as_chunks::<16>(), others.as_chunks::<16>());
    let square = |value: T, other: T| (value.widen() + factor * other.widen()).powi(2);
    for (values, others) in values.iter().zip(others) {
        for lane in 0..lanes.len() {
            lanes[lane] += square(values[lane], others[lane]);
        }
    }
    let last = last_values.iter().zip(last_others).map(|(&value, &other)| square(value, other));
    lanes.into_iter().chain(last).sum()
}
