//! Quantile regression: a regression loss for each target's point prediction, and the pinball loss
//! for its quantiles.
//!
//! An output row has the point predictions of all targets, then the quantiles of the first target,
//! then those of the second, and so on.

use super::regression::Regression;
use super::{Loss, LossInputs, Term, mean_of_terms};
use crate::cpu::Cpu;
use crate::error::{Result, require};
use crate::layers::Options;
use crate::simd::Real;

pub struct QuantileLoss {
    /// The loss of the point predictions, such as the squared error.
    point: Regression,
    /// The probability of each quantile, such as 0.9.
    levels: Vec<f64>,
    /// Whether a row's targets come twice: for the point loss, and then for the quantiles. The
    /// tabular regressor uses this to learn the quantiles of a transformed label.
    separate_targets: bool,
}

impl QuantileLoss {
    pub fn new(point: Regression, options: &Options) -> Result<Self> {
        let each = (0..options.size("quantiles")?).map(|at| options.real(&format!("quantile{at}")));
        let levels = each.collect::<Result<Vec<_>>>()?;
        for &level in &levels {
            require!(
                level > 0.0 && level < 1.0,
                "a quantile must be between 0 and 1, but got {level}"
            );
        }
        Ok(Self { point, levels, separate_targets: options.flag("separateTargets") })
    }
}

impl<T: Real> Loss<T> for QuantileLoss {
    fn target_width(&self, width: usize) -> usize {
        width / (1 + self.levels.len()) * (1 + usize::from(self.separate_targets))
    }

    fn evaluate(&self, _: &Cpu, batch: LossInputs<T>, gradient: &mut [T]) -> Result<f64> {
        let (levels, targets) = (self.levels.len(), batch.width / (1 + self.levels.len()));
        require!(
            targets * (1 + levels) == batch.width,
            "each target needs {} outputs, but there are {}",
            1 + levels,
            batch.width
        );
        // Repeat the targets so that each output has its own.
        let mut target = Vec::with_capacity(batch.output.len());
        for row in batch.target.chunks(Loss::<T>::target_width(self, batch.width)) {
            target.extend_from_slice(&row[..targets]);
            let of_quantiles = row[row.len() - targets..].iter();
            target.extend(of_quantiles.flat_map(|&value| std::iter::repeat_n(value, levels)));
        }
        Ok(mean_of_terms(
            LossInputs { target: &target, ..batch },
            gradient,
            |column, output, target| {
                let error = output - target;
                let Some(quantile) = column.checked_sub(targets) else {
                    return self.point.term(error);
                };
                // The pinball loss has the slope `1 - level` above the target, and `-level` below.
                let derivative = f64::from(error > 0.0) - self.levels[quantile % levels];
                Term { loss: derivative * error, derivative }
            },
        ))
    }
}
