//! Optimisers: SGD, with or without momentum, and Adam. A step updates the weights in one pass over
//! them, and leaves the gradient zeroed for the next step.
//!
//! The *dense weights* are a network's flat weight tensor. Embedding tables are stored apart from
//! it, as [`crate::table`] describes. A *slot* is one value of state for each weight, such as
//! Adam's first moment.

mod descent;
mod groups;
mod rules;
mod update;

use descent::GradientDescent;
pub use groups::{Factors, Groups, Span};
use rules::{Adam, Sgd, SgdWithMomentum};

use crate::cpu::Cpu;
use crate::error::{Error, Result};
use crate::layers::Options;
use crate::simd::Real;
use crate::table::Table;

/// Creates a built-in optimiser. `solver` is the value of the Spark param of that name.
pub fn create<T: Real>(
    solver: &str,
    options: &Options,
    groups: Groups,
) -> Result<Box<dyn Optimiser<T>>> {
    Ok(match solver {
        "adam" => Box::new(GradientDescent::new(Adam::new(options)?, options, groups)?),
        "sgd" if options.real("momentum")? == 0.0 => {
            Box::new(GradientDescent::new(Sgd, options, groups)?)
        }
        "sgd" => Box::new(GradientDescent::new(SgdWithMomentum::new(options)?, options, groups)?),
        _ => return Err(Error::Argument(format!("there is no native solver '{solver}'"))),
    })
}

/// Updates weights from their gradient. The caller owns all tensors, and sizes them by
/// [`groups`](Self::groups) and [`slots`](Self::slots).
pub trait Optimiser<T: Real>: Send + Sync {
    fn groups(&self) -> &Groups;

    /// How many values of state it keeps for each weight, such as two for Adam's moments.
    fn slots(&self) -> usize;

    /// Makes optimiser step `number`, counted from 1, at the learning rate `rate`. It returns the
    /// L2 penalty of the weights before the step.
    fn step(&self, cpu: &Cpu, rate: f64, number: u64, trained: Trained<T>) -> Result<f64>;
}

/// The tensors that a step updates.
pub struct Trained<'a, 'b, T: Real> {
    pub weights: &'a mut [T],
    pub gradient: &'a mut [T],
    /// The optimiser's state for the dense weights: the first slot of every trained weight, then
    /// the second.
    pub state: &'a mut [T],
    pub tables: &'a mut [TrainedTable<'b, T>],
}

/// An embedding table that a step updates. Only its touched rows change, which are those that have
/// a gradient.
pub struct TrainedTable<'a, T: Real> {
    pub table: &'a mut Table<T>,
    /// The weights of the rows that this task holds in memory.
    pub weights: &'a mut [T],
    /// The optimiser's state, row by row, so that an update finds all of a row's slots together.
    pub state: &'a mut [T],
}
