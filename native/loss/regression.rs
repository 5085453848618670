//! Regression losses: squared error, absolute error and Huber's loss. A row's loss is the mean over
//! its outputs.

use super::{Loss, LossInputs, Term, mean_of_terms};
use crate::cpu::Cpu;
use crate::error::{Error, Result, require};
use crate::layers::Options;
use crate::simd::Real;

#[derive(Clone, Copy)]
pub enum Regression {
    SquaredError,
    AbsoluteError,
    Huber { delta: f64 },
}

impl Regression {
    pub fn named(kind: &str, options: &Options) -> Result<Self> {
        match kind {
            "squaredError" => Ok(Self::SquaredError),
            "absoluteError" => Ok(Self::AbsoluteError),
            "huber" => {
                let delta = options.real("delta")?;
                require!(delta > 0.0, "Huber's loss needs a delta above 0, but got {delta}");
                Ok(Self::Huber { delta })
            }
            _ => Err(Error::Argument(format!("there is no native loss '{kind}'"))),
        }
    }

    /// The loss and its derivative for one output, where `error` is the output minus its target.
    pub(super) fn term(self, error: f64) -> Term {
        // Unlike `signum`, this is zero at zero.
        let sign = if error == 0.0 { 0.0 } else { error.signum() };
        match self {
            Self::SquaredError => Term { loss: error * error, derivative: 2.0 * error },
            Self::AbsoluteError => Term { loss: error.abs(), derivative: sign },
            Self::Huber { delta } if error.abs() > delta => {
                Term { loss: delta * (error.abs() - delta / 2.0), derivative: delta * sign }
            }
            Self::Huber { .. } => Term { loss: error * error / 2.0, derivative: error },
        }
    }
}

impl<T: Real> Loss<T> for Regression {
    fn evaluate(&self, _: &Cpu, batch: LossInputs<T>, gradient: &mut [T]) -> Result<f64> {
        Ok(mean_of_terms(batch, gradient, |_, output, target| self.term(output - target)))
    }
}
