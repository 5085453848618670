//! What a kernel asks of its caller, and what it can do for it. The planner builds on these
//! declarations, and the bridge holds every call to them.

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

/// The default takes dense channels-last rows, reads nothing again, and has no shortcut.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Needs {
    pub takes: Takes,
    /// Whether its inputs and output are row-major. Another engine chooses layouts in its offer.
    pub row_major: bool,
    /// What the backward pass reads. Training keeps nothing else.
    pub rereads_inputs: bool,
    pub rereads_output: bool,
    /// Whether it can add its input's gradient to an earlier one.
    pub adds_gradient: bool,
    /// Whether it can find its first input in the place of that input's gradient. It rereads no other.
    pub overwrites_input: bool,
    /// Whether it can write its output again, for less than keeping it would cost.
    pub replays: bool,
    /// Whether it applies the activation that its options name.
    pub absorbs_activation: bool,
    /// Whether that may be a curve, for inference.
    pub absorbs_curves: bool,
    /// Whether it gives one output for all of a row's steps, and not one for each.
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
    /// The steps of sequences, end to end. A last input of ids says where each row's steps lie.
    Steps,
}

impl Needs {
    /// For a kernel that ends in an activation, and tells its slope from the output.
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
