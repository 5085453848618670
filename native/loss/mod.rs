//! Losses. Each returns the weighted sum of its rows' losses, and writes the gradient of that sum.
//!
//! They run on one thread. A loss is a small part of a training step, and this way its sum is
//! always added in the same order.

mod binary;
mod cross_entropy;
mod members;
mod quantiles;
mod regression;

use binary::BinaryCrossEntropy;
use cross_entropy::CrossEntropy;
use members::EnsembleLoss;
use quantiles::QuantileLoss;
use regression::Regression;

use crate::cpu::{Cpu, FlushDenormals};
use crate::error::{Error, Result, require};
use crate::layers::Options;
use crate::simd::Real;

/// Creates a built-in loss by name. Empty `class_weights` mean that every class has the weight 1.
///
/// The option `quantiles` adds the pinball loss to a regression loss, and `members` applies the
/// result to each member of an ensemble.
pub fn create<T: Real>(
    kind: &str,
    options: &Options,
    class_weights: Vec<f64>,
) -> Result<Box<dyn Loss<T>>> {
    let loss: Box<dyn Loss<T>> = match kind {
        "crossEntropy" => Box::new(CrossEntropy(ClassSettings::new(options, class_weights)?)),
        "binaryCrossEntropy" => {
            Box::new(BinaryCrossEntropy(ClassSettings::new(options, class_weights)?))
        }
        _ => {
            let loss = Regression::named(kind, options)?;
            require!(class_weights.is_empty(), "the loss {kind} has no classes; pass no weights");
            match options.find("quantiles") {
                Some(_) => Box::new(QuantileLoss::new(loss, options)?),
                None => Box::new(loss),
            }
        }
    };
    Ok(match options.find("members") {
        Some(_) => {
            let ignored = options.optional_count("ignoredTargets")?.unwrap_or(0);
            Box::new(EnsembleLoss { inner: loss, members: options.size("members")?, ignored })
        }
        None => loss,
    })
}

/// A loss function with its gradient. The caller must pass the same number of rows in every slice,
/// and a width above zero.
pub trait Loss<T: Real>: Send + Sync {
    /// How many target values it needs for an output row of `width` values.
    fn target_width(&self, width: usize) -> usize {
        width
    }

    /// Returns the weighted sum of the rows' losses, and writes its gradient with respect to the
    /// outputs.
    fn evaluate(&self, cpu: &Cpu, batch: LossInputs<T>, gradient: &mut [T]) -> Result<f64>;
}

/// A batch of a network's outputs, `width` values in each row, with their targets and a weight for
/// each row.
#[derive(Clone, Copy)]
pub struct LossInputs<'a, T> {
    pub width: usize,
    pub output: &'a [T],
    pub target: &'a [f64],
    pub row_weights: &'a [f64],
}

/// The label smoothing and class weights of a classification loss.
struct ClassSettings {
    smoothing: f64,
    weights: Option<Vec<f64>>,
}

impl ClassSettings {
    fn new(options: &Options, weights: Vec<f64>) -> Result<Self> {
        let smoothing = options.find("labelSmoothing").unwrap_or(0.0);
        require!(
            (0.0..=1.0).contains(&smoothing),
            "labelSmoothing must be from 0 to 1, but got {smoothing}"
        );
        for weight in &weights {
            require!(
                weight.is_finite() && *weight >= 0.0,
                "a class weight must be finite and 0 or more, but got {weight}"
            );
        }
        Ok(Self { smoothing, weights: (!weights.is_empty()).then_some(weights) })
    }

    /// Fails unless the class weights, if there are any, are as many as a row's outputs.
    fn check_width(&self, width: usize) -> Result<()> {
        match &self.weights {
            Some(weights) if weights.len() != width => Err(Error::Argument(format!(
                "there are {} class weights for {width} outputs; pass one for each",
                weights.len()
            ))),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn weight(&self, class: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[class])
    }
}

/// One output's loss, and its derivative.
struct Term {
    loss: f64,
    derivative: f64,
}

/// Evaluates an element-wise loss, in which a row's loss is the mean over its outputs. `term` gets
/// an output's column, its value and its target. The result and `gradient` are those of
/// [`Loss::evaluate`].
fn mean_of_terms<T: Real>(
    batch: LossInputs<T>,
    gradient: &mut [T],
    term: impl Fn(usize, f64, f64) -> Term,
) -> f64 {
    let LossInputs { width, output, target, row_weights } = batch;
    let _mode = FlushDenormals::new();
    let mut total = 0.0;
    let rows = output.chunks(width).zip(target.chunks(width)).zip(gradient.chunks_mut(width));
    for (((output, target), gradient), weight) in rows.zip(row_weights) {
        let weight = weight / width as f64;
        for (column, gradient) in gradient.iter_mut().enumerate() {
            let Term { loss, derivative } = term(column, output[column].widen(), target[column]);
            total += weight * loss;
            *gradient = T::of(weight * derivative);
        }
    }
    total
}
