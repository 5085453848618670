//! The layers of the `native` engine, and the [`Layer`] trait through which the JNI bridge runs the
//! layers of every engine.
//!
//! A *row* is one example of a batch. A layer is made for one row shape and then serves batches of
//! any size. Images are channels-last: their axes are row, height, width and channel.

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
mod residual;
mod scaling;
mod sequence;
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

use crate::error::{Error, Result};
use crate::memory::BFloat16;
use crate::simd::Real;
use crate::table::TableShape;

/// One layer's forward and backward passes, computed in `T`. The caller owns the weights, inputs
/// and output. It checks every pass against the layer's [`Sizes`] and [`Needs`], and never passes a
/// batch of no rows.
pub trait Layer<T: Real>: Send {
    fn sizes(&self) -> Sizes;

    /// The shape of the embedding table that its passes must be given, if it looks ids up.
    fn table_shape(&self) -> Option<TableShape> {
        None
    }

    /// How many of its last weights, such as a bias, it still reads once an inference pass on dense
    /// rows has put the others into a shared cache. Such passes may then be given only those. `None`
    /// means that it always needs them all.
    fn unpacked_weights(&self) -> Option<usize> {
        None
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()>;
    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()>;

    /// An inference pass on activations that are stored in bfloat16, if its [`Needs`] offer that.
    /// The workspace's CPU must compute in bfloat16.
    fn forward_bfloat16(&mut self, _: &mut Workspace<T>, _: Forward<T, BFloat16>) -> Result<()> {
        Err(Error::Argument("the layer has no pass for bfloat16 activations; pass floats".into()))
    }

    /// Writes the output of the last training pass again from the same input, so that training need
    /// not keep it. It is called only if the layer's [`Needs`] offer that.
    fn replay(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        self.forward(workspace, pass)
    }
}

/// Implements both forward passes of [`Layer`] by a method that is generic over the stored type.
macro_rules! forward_in_any_element {
    ($method:ident) => {
        fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
            self.$method(workspace, pass)
        }

        fn forward_bfloat16(
            &mut self,
            workspace: &mut Workspace<T>,
            pass: Forward<T, $crate::memory::BFloat16>,
        ) -> Result<()> {
            match const { size_of::<T>() == 4 } {
                true => self.$method(workspace, pass),
                false => unreachable!("a CPU computes in bfloat16 only for floats"),
            }
        }
    };
}
pub(crate) use forward_in_any_element;

/// A layer's element counts: those of one row for the inputs and output, and those of the whole
/// layer for the rest. An input whose rows vary in length has 0.
#[derive(Clone, Debug, Default)]
pub struct Sizes {
    pub inputs: Vec<usize>,
    pub output: usize,
    pub weights: usize,
    /// The values that are learned without a gradient, such as batch norm's running moments.
    pub state: usize,
}

impl Sizes {
    /// The sizes of a layer with one input, an output of the same size, and nothing to learn.
    pub(crate) fn same(size: usize) -> Self {
        Self { inputs: vec![size], output: size, ..Self::default() }
    }
}

/// Views values as a row-major matrix.
pub(crate) fn matrix<T>(values: &[T], width: usize) -> ArrayView2<'_, T> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("whole rows")
}

pub(crate) fn matrix_mut<T>(values: &mut [T], width: usize) -> ArrayViewMut2<'_, T> {
    ArrayViewMut2::from_shape((values.len() / width, width), values).expect("whole rows")
}
