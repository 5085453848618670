//! Softmax cross-entropy of logits against one class index in each row, as PyTorch's
//! `CrossEntropyLoss`: `-Σ q ln softmax(z)`, where `q` is the smoothed label times the class
//! weights.
//!
//! `s` gives the SIMD operations of the CPU's instruction set, and `widen` converts to `f64`.

use super::{ClassSettings, Loss, LossInputs};
use crate::cpu::{Cpu, FlushDenormals};
use crate::error::{Result, require};
use crate::simd::{Real, Simd, math, with_simd};

pub struct CrossEntropy(pub(super) ClassSettings);

impl<T: Real> Loss<T> for CrossEntropy {
    fn target_width(&self, _: usize) -> usize {
        1
    }

    fn evaluate(&self, cpu: &Cpu, batch: LossInputs<T>, gradient: &mut [T]) -> Result<f64> {
        let (classes, LossInputs { width, output, target, row_weights }) = (&self.0, batch);
        classes.check_width(width)?;
        for &label in target {
            require!(
                label >= 0.0 && label < width as f64 && label.fract() == 0.0,
                "a label must be a class index from 0 to {}, but got {label}",
                width - 1
            );
        }
        let _mode = FlushDenormals::new();
        let mut total = 0.0;
        let rows = output.chunks(width).zip(gradient.chunks_mut(width));
        with_simd!(cpu.isa, T, |s| for (row, (logits, gradient)) in rows.enumerate() {
            let (label, weight) = (target[row] as usize, row_weights[row]);
            total += if classes.smoothing == 0.0 {
                hard_label_row(s, logits, label, weight * classes.weight(label), gradient)
            } else {
                smoothed_row(s, classes, logits, label, weight, gradient)
            };
        });
        Ok(total)
    }
}

/// Returns one row's loss without label smoothing, and writes its gradient, which is
/// `weight * (softmax - one_hot)`.
#[inline(always)]
fn hard_label_row<T: Real, S: Simd<Elem = T>>(
    s: S,
    logits: &[T],
    label: usize,
    weight: f64,
    gradient: &mut [T],
) -> f64 {
    // `gradient` first holds `exp(logit - largest)` for each class.
    let largest = math::shifted_exps(s, logits, gradient);
    // The other classes are summed separately, so that a confident row's tiny loss and gradient are
    // not lost to rounding.
    let label_exp = std::mem::take(&mut gradient[label]).widen();
    let others: f64 = gradient.iter().map(|value| value.widen()).sum();
    let scale = weight / (label_exp + others);
    for at in s.offsets(gradient.len()) {
        s.write(gradient, at, s.mul(s.read(gradient, at), s.constant(scale)));
    }
    gradient[label] = T::of(-others * scale);
    // The bracket is `ln Σ exp(logit) - logits[label]`. `ln_1p` stays accurate when the shifted
    // exponentials sum to nearly 1.
    weight * ((label_exp - 1.0 + others).ln_1p() + (largest.widen() - logits[label].widen()))
}

/// Returns one row's loss with label smoothing, and writes its gradient.
#[inline(always)]
fn smoothed_row<T: Real, S: Simd<Elem = T>>(
    s: S,
    classes: &ClassSettings,
    logits: &[T],
    label: usize,
    weight: f64,
    gradient: &mut [T],
) -> f64 {
    // `gradient` first holds `exp(logit - largest)` for each class.
    let largest = math::shifted_exps(s, logits, gradient).widen();
    let sum: f64 = gradient.iter().map(|value| value.widen()).sum();
    let (log_sum, uniform) = (sum.ln(), classes.smoothing / logits.len() as f64);
    // This is `q` for one class, times the row's weight.
    let target_of = |class: usize| {
        let unsmoothed = if class == label { 1.0 - classes.smoothing } else { 0.0 };
        weight * classes.weight(class) * (unsmoothed + uniform)
    };
    // The gradient is `Σq * softmax - q`. With weights, `Σq` need not be 1.
    let scale = (0..logits.len()).map(target_of).sum::<f64>() / sum;
    let mut loss = 0.0;
    for (class, (logit, gradient)) in logits.iter().zip(gradient).enumerate() {
        loss += target_of(class) * (log_sum + (largest - logit.widen()));
        *gradient = T::of(scale * gradient.widen() - target_of(class));
    }
    loss
}
