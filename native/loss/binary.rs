//! Binary cross-entropy with logits, as PyTorch's `BCEWithLogitsLoss`: `-p t ln σ(z) - (1 - t) ln
//! σ(-z)` for each logit `z`, with the target `t` and the weight `p` of the positive class.

use super::{ClassSettings, Loss, LossInputs, Term, mean_of_terms};
use crate::cpu::Cpu;
use crate::error::{Result, require};
use crate::simd::Real;

pub struct BinaryCrossEntropy(pub(super) ClassSettings);

impl<T: Real> Loss<T> for BinaryCrossEntropy {
    fn evaluate(&self, _: &Cpu, scored: LossInputs<T>, gradient: &mut [T]) -> Result<f64> {
        let classes = &self.0;
        classes.check_width(scored.width)?;
        for target in scored.target {
            require!((0.0..=1.0).contains(target), "a label must be from 0 to 1, but got {target}");
        }
        Ok(mean_of_terms(scored, gradient, |column, logit, target| {
            let target = target * (1.0 - classes.smoothing) + classes.smoothing / 2.0;
            term(logit, classes.weight(column) * target, 1.0 - target)
        }))
    }
}

/// `positive` and `negative` weigh the two logarithms.
fn term(logit: f64, positive: f64, negative: f64) -> Term {
    // Only an exponential of at most 1 is taken, so a large logit neither overflows nor cancels.
    let odds = (-logit.abs()).exp();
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
