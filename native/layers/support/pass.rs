//! The arguments of a layer's forward and backward passes, which the JNI bridge puts together for
//! each call.

use smallvec::SmallVec;

use super::ids::IdRows;
use super::sparse::SparseRows;
use crate::error::{Error, Result};
use crate::memory::WeightCache;
use crate::simd::Real;
use crate::table::{ResidentRows, TrainedRows};

/// One entry for each input of a layer. Up to eight need no allocation.
pub type PerInput<V> = SmallVec<[V; 8]>;

/// An input of a layer that computes in `T`. Dense values are stored as `V`.
#[derive(Clone, Copy)]
pub enum Input<'a, T: Real, V = T> {
    Dense(&'a [V]),
    Sparse(&'a SparseRows<T>),
    Ids(&'a IdRows),
    /// The input was not kept, because the backward pass does not read it.
    NotKept,
    /// The input lies in the tensor for its own gradient, and the backward pass overwrites it.
    InGradient,
}

impl<'a, T: Real, V: Copy> Input<'a, T, V> {
    /// Its values, or an error if it is no tensor.
    pub fn dense(self) -> Result<&'a [V]> {
        match self {
            Self::Dense(values) => Ok(values),
            _ => Err(self.refusal("a tensor")),
        }
    }

    pub fn all_dense(inputs: &[Self]) -> Result<PerInput<&'a [V]>> {
        inputs.iter().map(|input| input.dense()).collect()
    }

    pub fn ids(self) -> Result<&'a IdRows> {
        match self {
            Self::Ids(ids) => Ok(ids),
            _ => Err(self.refusal("ids")),
        }
    }

    /// The error for an input that is not of the `wanted` form.
    pub(in crate::layers) fn refusal(&self, wanted: &str) -> Error {
        let given = match self {
            Self::Dense(_) => "a tensor",
            Self::Sparse(_) => "sparse rows",
            Self::Ids(_) => "ids",
            Self::NotKept | Self::InGradient => "nothing",
        };
        Error::Argument(format!("this pass needs {wanted} as its input, but got {given}"))
    }
}

/// A layer's parameters, one after another, each in PyTorch's element order.
#[derive(Clone, Copy)]
pub struct Weights<'a, T> {
    pub values: &'a [T],
    /// Equal versions promise equal values.
    pub version: u64,
    /// Where forms derived from the weights, such as packed matrices, are kept if other networks
    /// share these weights.
    pub cache: Option<&'a WeightCache>,
}

impl<'a, T> Weights<'a, T> {
    /// Weights that no other network uses.
    pub fn unshared(values: &'a [T], version: u64) -> Self {
        Self { values, version, cache: None }
    }
}

/// A forward pass that computes in `T`, and whose dense inputs and output are stored as `V`.
pub struct Forward<'a, T: Real, V = T> {
    pub rows: usize,
    pub training: bool,
    /// Decides the random choices of this pass.
    pub seed: u64,
    pub weights: Weights<'a, T>,
    /// The rows of an embedding layer's table that are in memory.
    pub table: Option<ResidentRows<'a, T>>,
    /// What the layer learns without a gradient, such as batch norm's running moments.
    pub state: &'a mut [f64],
    pub inputs: &'a [Input<'a, T, V>],
    pub output: &'a mut [V],
}

/// A backward pass, which follows a training [`Forward`] with the same rows. It has the inputs and
/// the output if the layer's [`Needs`](crate::layers::Needs) ask for them.
pub struct Backward<'a, 'b, T: Real> {
    pub rows: usize,
    pub weights: Weights<'a, T>,
    pub inputs: &'a [Input<'a, T>],
    pub output: Option<&'a [T]>,
    /// The layer may overwrite this.
    pub output_gradient: &'a mut [T],
    /// A tensor for each input whose gradient is wanted. The layer overwrites it.
    pub input_gradients: &'a mut [Option<&'b mut [T]>],
    /// Whether the input's gradient is added to instead. Only a layer that says it can is asked.
    pub adds: bool,
    /// The layer adds to this.
    pub weight_gradient: &'a mut [T],
    /// The rows of an embedding layer's table, with the gradient to add to.
    pub table: Option<TrainedRows<'a, T>>,
}

/// The output of a [`Backward`], for a layer that has declared that it reads it.
pub fn kept<T>(output: Option<&[T]>) -> Result<&[T]> {
    output.ok_or_else(|| Error::Argument("this pass reads the layer's output; pass it".into()))
}
