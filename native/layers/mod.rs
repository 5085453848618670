//! Layers. Each is made for one row shape and then serves batches of any size. Images are
//! channels-last: rows, then height, then width, then channels.

mod activation;
pub(crate) mod batch_norm;
mod boltzmann;
mod concat;
pub(crate) mod conv;
mod dropout;
mod embedding;
mod ensemble;
mod flatten;
mod layer_norm;
pub(crate) mod linear;
mod local_response_norm;
mod pooling;
mod product;
mod random_crop;
mod registry;
mod scaling;
mod sequence;
mod shortcut;
mod squeeze_excite;
mod sum;
pub mod support;

use ndarray::{ArrayView2, ArrayViewMut2};

pub use registry::{Kind, create};
pub use support::needs::{Declaration, Needs, Takes};
pub use support::options::Options;
pub(crate) use support::pass::kept;
pub use support::pass::{Backward, Forward, Input, PerInput, Weights};
pub use support::workspace::Workspace;
pub(crate) use support::workspace::{Packs, PerVersion, Scratch, packs};

use crate::error::Result;
use crate::simd::Real;
use crate::table::TableShape;

/// The caller holds every pass to the layer's [`Sizes`] and [`Needs`], and never passes a batch of
/// no rows.
pub trait Layer<T: Real>: Send {
    fn sizes(&self) -> Sizes;

    /// The table that its passes must be given, if it looks ids up.
    fn table_shape(&self) -> Option<TableShape> {
        None
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()>;
    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()>;

    /// Writes the output of the last training pass again, from the same input, if its [`Needs`] offer that.
    fn replay(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        self.forward(workspace, pass)
    }
}

/// Element counts: a row's for the inputs and output, the whole layer's for the rest. An input
/// whose rows vary in length has 0.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub inputs: Vec<usize>,
    pub output: usize,
    pub weights: usize,
    pub state: usize,
}

impl Sizes {
    /// One input, an output of the same size, and nothing to learn.
    pub(crate) fn same(size: usize) -> Self {
        Self { inputs: vec![size], output: size, ..Self::default() }
    }
}

pub(crate) fn matrix<T>(values: &[T], width: usize) -> ArrayView2<'_, T> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("whole rows")
}

pub(crate) fn matrix_mut<T>(values: &mut [T], width: usize) -> ArrayViewMut2<'_, T> {
    ArrayViewMut2::from_shape((values.len() / width, width), values).expect("whole rows")
}
