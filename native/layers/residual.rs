//! For inference: a linear layer or a convolution, fused with the residual connection after it. Its
//! second input is the other term of that sum.

use std::marker::PhantomData;

use super::{Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace};
use crate::error::{Error, Result, require};
use crate::gemm::Start;
use crate::memory::BFloat16;
use crate::simd::Real;

/// Wraps the linear layer or convolution, here called the *product*, and declares a second input
/// for it. The product adds that input itself, through [`residual`] and [`start`]. `P` is the type
/// that declares the product's needs.
pub struct ResidualProduct<T: Real, P>(Box<dyn Layer<T>>, PhantomData<P>);

impl<T: Real, P: Declaration> ResidualProduct<T, P> {
    pub fn new(kind: &str, options: &Options) -> Result<Self> {
        require!(Self::accepts(options), "such a '{kind}' cannot be fused with a sum");
        Ok(Self(super::create(kind, options)?, PhantomData))
    }
}

impl<T: Real, P: Declaration> Declaration for ResidualProduct<T, P> {
    fn needs(options: &Options) -> Needs {
        let Needs { absorbs_curves, offers_bfloat16, offers_int8, .. } = P::needs(options);
        let fused = Needs { absorbs_activation: true, ..Needs::default() };
        Needs { absorbs_curves, offers_bfloat16, offers_int8, ..fused }
    }

    /// Only linear layers and ungrouped 1x1 convolutions can be fused.
    fn accepts(options: &Options) -> bool {
        let is_one = |name: &str| options.find(name).is_none_or(|value| value == 1.0);
        ["kernelHeight", "kernelWidth", "groups"].into_iter().all(is_one)
    }
}

impl<T: Real, P: Send> Layer<T> for ResidualProduct<T, P> {
    fn sizes(&self) -> Sizes {
        let mut sizes = self.0.sizes();
        sizes.inputs.push(sizes.output);
        sizes
    }

    fn unpacked_weights(&self) -> Option<usize> {
        self.0.unpacked_weights()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        self.0.forward(workspace, Forward { training: false, ..pass })
    }

    fn forward_bfloat16(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        self.0.forward_bfloat16(workspace, pass)
    }

    fn backward(&mut self, _: &mut Workspace<T>, _: Backward<T>) -> Result<()> {
        Err(Error::State("a product that is fused with a sum serves inference alone".into()))
    }
}

/// The sum's other term, if the product is fused with one.
pub fn residual<'a, T: Real, V: Copy>(inputs: &[Input<'a, T, V>]) -> Result<Option<&'a [V]>> {
    inputs.get(1).map(|input| input.dense()).transpose()
}

/// The values from which a layer's GEMM starts its sums: the bias, which is empty if there is none,
/// and the residual.
pub fn start<'a, T, V>(bias: &'a [T], residual: Option<&'a [V]>) -> Start<'a, T, V> {
    let bias = Some(bias).filter(|values| !values.is_empty());
    match residual {
        Some(values) => Start::Residual { bias, values },
        None => bias.map_or(Start::Zero, Start::Bias),
    }
}
