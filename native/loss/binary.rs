//! Binary cross-entropy with logits, as PyTorch's `BCEWithLogitsLoss`. For a logit `z`, a target
//! `t` and the positive class's weight `p` (`pos_weight`), it is `-p t ln σ(z) - (1 - t) ln σ(-z)`.
//! A row's loss is the mean over its logits.

use super::{ClassSettings, Loss, LossInputs, Term, mean_of_terms};
use crate::cpu::Cpu;
use crate::error::{Result, require};
use crate::simd::Real;

pub struct BinaryCrossEntropy(pub(super) ClassSettings);

impl<T: Real> Loss<T> for BinaryCrossEntropy {
    fn evaluate(&self, _: &Cpu, batch: LossInputs<T>, gradient: &mut [T]) -> Result<f64> {
        let classes = &self.0;
        classes.check_width(batch.width)?;
        for target in batch.target {
            require!((0.0..=1.0).contains(target), "a label must be from 0 to 1, but got {target}");
        }
        Ok(mean_of_terms(batch, gradient, |column, logit, target| {
            // Label smoothing moves the target towards one half.
            let target = target * (1.0 - classes.smoothing) + classes.smoothing / 2.0;
            term(logit, classes.weight(column) * target, 1.0 - target)
        }))
    }
}

/// The loss `-positive ln σ(logit) - negative ln σ(-logit)`, and its derivative.
fn term(logit: f64, positive: f64, negative: f64) -> Term {
    // Only an exponential of at most 1 is taken, so a large logit neither overflows nor cancels.
    let odds = (-logit.abs()).exp();
    // These are `σ(|logit|)` and `σ(-|logit|)`.
    let (likely, unlikely) = (1.0 / (1.0 + odds), odds / (1.0 + odds));
    let shared = (positive + negative) * odds.ln_1p();
    if logit >= 0.0 {
        Term {
            loss: shared + negative * logit,
            derivative: negative * likely - positive * unlikely,
        }
    } else {
        Term {
            loss: shared - positive * logit,
            derivative: negative * unlikely - positive * likely,
        }
    }
}
