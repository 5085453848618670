//! What a kernel asks of its caller, and what it can do for it. The JVM's planner chooses kernels,
//! fusions and buffers from these declarations, and the JNI bridge checks every call against them.

use crate::error::{Result, require};
use crate::layers::{Backward, Input, Options, Sizes};
use crate::simd::{Activation, Real};

/// What a kind of layer declares. It follows from the options alone, so that planning makes no
/// layer and allocates no tensor.
pub trait Declaration {
    fn needs(options: &Options) -> Needs;

    /// False for valid options that are beyond this kernel, so that the planner takes another.
    fn accepts(_: &Options) -> bool {
        true
    }
}

/// A kernel's requirements and abilities. By default it takes dense channels-last rows, its
/// backward pass reads neither inputs nor output, and it offers nothing optional.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    pub takes: Takes,
    /// Whether its inputs and output are in PyTorch's element order instead of channels-last. Other
    /// engines state their memory layouts separately.
    pub row_major: bool,
    /// These two say what the backward pass reads. Training keeps nothing else.
    pub rereads_inputs: bool,
    pub rereads_output: bool,
    /// Whether it can add its input's gradient to an earlier one.
    pub adds_gradient: bool,
    /// Whether its backward pass can find the first input in the tensor for that input's gradient,
    /// and overwrite it there. It then rereads no other input.
    pub overwrites_input: bool,
    /// Whether it can compute its output again for the backward pass, for less than keeping it
    /// would cost.
    pub replays: bool,
    /// Whether it applies the activation that its options name.
    pub absorbs_activation: bool,
    /// Whether that activation may also be a *curve*: GELU or hardswish. Their derivatives need
    /// their inputs, so they are fused only for inference.
    pub absorbs_curves: bool,
    /// Whether it gives one output for a whole sequence, and not one for each of its time steps.
    pub pools_steps: bool,
    /// Whether it has a forward pass whose inputs and output are stored in bfloat16.
    pub offers_bfloat16: bool,
    /// Whether it multiplies in int8 when it gets the flag `int8`.
    pub offers_int8: bool,
}

/// The forms that an input may have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Takes {
    #[default]
    Dense,
    DenseOrSparse,
    Ids,
    /// The time steps of all sequences, end to end. The last input is rows of ids, whose lengths
    /// say where each sequence lies.
    Steps,
}

impl Needs {
    /// The needs of a kernel that ends in an activation, and computes that activation's derivative
    /// from the output.
    pub fn activated(options: &Options) -> Self {
        Self {
            absorbs_activation: true,
            rereads_output: options.activation() != Activation::Identity,
            ..Self::default()
        }
    }

    /// Whether a kernel of this kind can end in `activation`.
    pub fn admits(&self, kind: &str, activation: Activation) -> bool {
        match activation {
            Activation::Identity => true,
            Activation::Gelu | Activation::Hardswish => self.absorbs_curves,
            // That kernel is the activation itself, and rereads its input for any leaky slope.
            _ if kind == "activation" => true,
            // A negative slope hides the input's sign, and does not keep the order of its values.
            Activation::LeakyRelu(slope) => self.absorbs_activation && slope >= 0.0,
            _ => self.absorbs_activation,
        }
    }

    /// Fails unless each input has a form that the kernel takes.
    pub fn check_forward<T: Real, V: Copy>(
        &self,
        sizes: &Sizes,
        rows: usize,
        inputs: &[Input<T, V>],
    ) -> Result<()> {
        for (at, (input, &width)) in inputs.iter().zip(&sizes.inputs).enumerate() {
            let takes = match self.takes {
                Takes::Steps if at + 1 == inputs.len() => Takes::Ids,
                takes => takes,
            };
            takes.check(input, rows, width)?;
        }
        Ok(())
    }

    /// Fails if the pass asks for something that the kernel does not offer, or lacks a tensor that
    /// it rereads.
    pub fn check_backward<T: Real>(&self, sizes: &Sizes, pass: &Backward<T>) -> Result<()> {
        let overwrites = matches!(pass.inputs[0], Input::InGradient);
        let wants_gradient = pass.input_gradients[0].is_some();
        require!(
            !pass.adds || self.adds_gradient,
            "the layer cannot add to its input's gradient; give it a tensor to write"
        );
        require!(
            !overwrites || self.overwrites_input,
            "the layer cannot write a gradient over its input; give each a tensor of its own"
        );
        require!(
            wants_gradient || !(pass.adds || overwrites),
            "the input's gradient has no tensor to land in; pass one"
        );
        require!(
            !wants_gradient || self.takes != Takes::Ids,
            "ids have no gradient; pass no tensor for one"
        );
        require!(
            pass.output.is_some() || !self.rereads_output,
            "the layer's backward pass reads its output; keep it, and pass it"
        );
        if self.rereads_inputs && !overwrites {
            let reread = if self.overwrites_input { &pass.inputs[..1] } else { pass.inputs };
            self.check_forward(sizes, pass.rows, reread)?;
        }
        Ok(())
    }
}

impl Takes {
    fn check<T: Real, V: Copy>(self, input: &Input<T, V>, rows: usize, width: usize) -> Result<()> {
        match (input, self) {
            (Input::Dense(_), Takes::Dense | Takes::DenseOrSparse | Takes::Steps) => Ok(()),
            (Input::Sparse(sparse), Takes::DenseOrSparse) => sparse.check(rows, width),
            (Input::Ids(ids), Takes::Ids) => ids.check(rows),
            (_, Takes::Dense | Takes::Steps) => Err(input.refusal("a tensor")),
            (_, Takes::DenseOrSparse) => Err(input.refusal("a tensor or sparse rows")),
            (_, Takes::Ids) => Err(input.refusal("ids")),
        }
    }
}
