//! The mean of a loss over some members of an ensemble, which are the small networks that the
//! tabular estimators train side by side. An output row has all outputs of the first member, then
//! those of the second, and so on.
//!
//! The last value of a row's target, its *choice*, selects the members, which count from 0:
//!
//! - `0` means all members.
//! - `m + 1` means all but member `m`, which keeps that row for its validation.
//! - `-(m + 1)` means member `m` alone.
//! - `-(members + 1)` means the loss of the members' mean output.

use super::{Loss, LossInputs};
use crate::cpu::Cpu;
use crate::error::{Result, require};
use crate::simd::Real;

/// Applies the loss `inner` to each member's outputs, weighted as the row's choice says.
pub struct EnsembleLoss<T: Real> {
    pub inner: Box<dyn Loss<T>>,
    pub members: usize,
    /// A row's target is the target of `inner`, then this many values that only the validation
    /// metric reads, and then the choice.
    pub ignored: usize,
}

impl<T: Real> EnsembleLoss<T> {
    /// The weight of a member's loss, in a row with this choice.
    fn member_weight(&self, choice: f64, member: usize) -> f64 {
        let (count, is_named) = (self.members as f64, choice.abs() == (member + 1) as f64);
        if choice == 0.0 || choice < -count {
            1.0 / count
        } else if choice > 0.0 {
            f64::from(!is_named) / (count - 1.0)
        } else {
            f64::from(is_named)
        }
    }

    /// Fails unless `choice` is one of the values listed above. An ensemble of one cannot leave a
    /// member out.
    fn check(&self, choice: f64) -> Result<()> {
        let count = self.members as f64;
        let greatest = if self.members > 1 { count } else { 0.0 };
        require!(
            (-count - 1.0..=greatest).contains(&choice) && choice.fract() == 0.0,
            "a target must end in a choice among {count} members, but got {choice}"
        );
        Ok(())
    }
}

impl<T: Real> Loss<T> for EnsembleLoss<T> {
    fn target_width(&self, width: usize) -> usize {
        self.inner.target_width(width / self.members) + self.ignored + 1
    }

    /// Evaluates `inner` once, on a batch in which each member's outputs count as a row of their
    /// own. That batch has the same elements in the same order, so it shares `gradient`.
    fn evaluate(&self, cpu: &Cpu, batch: LossInputs<T>, gradient: &mut [T]) -> Result<f64> {
        let (members, width) = (self.members, batch.width / self.members);
        require!(
            batch.width.is_multiple_of(members),
            "{members} members cannot share {} outputs",
            batch.width
        );
        let (mut output, mut target, mut weights) = (batch.output.to_vec(), Vec::new(), Vec::new());
        let targets = batch.target.chunks(self.target_width(batch.width));
        for ((row, row_target), weight) in
            output.chunks_mut(batch.width).zip(targets).zip(batch.row_weights)
        {
            let (&choice, label) = row_target.split_last().expect("a target has a choice");
            self.check(choice)?;
            if choice < -(members as f64) {
                // Each member then gets the mean's gradient times `1 / members`, as the chain rule
                // requires.
                average(row, width);
            }
            for member in 0..members {
                target.extend_from_slice(&label[..label.len() - self.ignored]);
                weights.push(weight * self.member_weight(choice, member));
            }
        }
        let by_member =
            LossInputs { width, output: &output, target: &target, row_weights: &weights };
        self.inner.evaluate(cpu, by_member, gradient)
    }
}

/// Replaces each member's outputs by the mean of all members'.
fn average<T: Real>(row: &mut [T], width: usize) {
    let members = T::of((row.len() / width) as f64);
    for column in 0..width {
        let sum = row[column..].iter().step_by(width).fold(T::ZERO, |sum, &value| sum + value);
        row[column..].iter_mut().step_by(width).for_each(|value| *value = sum / members);
    }
}
