//! For inference: a convolution or a linear layer with the batch norm after it folded into its
//! weights and bias.

use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::layers::{
    self, Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Weights,
    Workspace,
};
use crate::memory::{BFloat16, Buffer};
use crate::simd::Real;

/// Its weights are those of the convolution or linear layer, and then those of the batch norm.
pub struct Folded<T: Real, P> {
    /// The convolution or linear layer. It always has a bias, because folding produces one.
    product: Box<dyn Layer<T>>,
    folding: Folding,
    folded: PerVersion<Buffer<T>>,
    /// The type that declares the needs of `product`.
    declarer: PhantomData<P>,
}

impl<T: Real, P> Folded<T, P> {
    pub fn new(kind: &str, options: &Options) -> Result<Self> {
        let product = layers::create(kind, &options.with("bias", 1.0))?;
        let folding = Folding::new(options, product.sizes().weights - options.size("outputs")?)?;
        Ok(Self { product, folding, folded: PerVersion::default(), declarer: PhantomData })
    }

    /// Gives `forward` the product, and this pass with the folded weights.
    fn with_folded<V>(
        &mut self,
        pass: Forward<T, V>,
        forward: impl FnOnce(&mut dyn Layer<T>, Forward<T, V>) -> Result<()>,
    ) -> Result<()> {
        let raw = self.folding.versioned(pass.weights, pass.state);
        let values =
            self.folded.shared(raw, |folded| self.folding.apply(raw.values, pass.state, folded))?;
        forward(&mut *self.product, Forward { weights: Weights { values, ..raw }, ..pass })
    }
}

/// Folds a batch norm into the weights of a *product*, which is a convolution or a linear layer.
pub struct Folding {
    outputs: usize,
    /// The number of the product's weights, without its biases.
    count: usize,
    /// Whether the product has biases before folding.
    bias: bool,
    eps: f64,
    /// The version of the weights, and the running moments, that were last seen.
    seen_version: Option<u64>,
    seen_moments: Buffer<f64>,
    /// The version of the folded weights, which rises whenever either of those changes.
    version: u64,
}

impl Folding {
    pub fn new(options: &Options, count: usize) -> Result<Self> {
        let (outputs, bias) = (options.size("outputs")?, options.flag("bias"));
        let (eps, seen_moments) = (options.real("eps")?, Buffer::zeroed(2 * outputs)?);
        Ok(Self { outputs, count, bias, eps, seen_version: None, seen_moments, version: 0 })
    }

    /// The sizes of the two layers together.
    pub fn sizes(&self, product: Sizes) -> Sizes {
        let weights = self.count + self.outputs * (2 + usize::from(self.bias));
        Sizes { weights, state: 2 * self.outputs, ..product }
    }

    /// These weights, with a version that also changes when the running moments do.
    pub fn versioned<'a, T>(&mut self, weights: Weights<'a, T>, moments: &[f64]) -> Weights<'a, T> {
        if self.seen_version != Some(weights.version) || *self.seen_moments != *moments {
            self.seen_version = Some(weights.version);
            self.seen_moments.copy_from_slice(moments);
            self.version += 1;
        }
        Weights { version: self.version, ..weights }
    }

    /// Writes the product's folded weights, and then its biases.
    pub fn apply<T: Real>(
        &self,
        weights: &[T],
        moments: &[f64],
        folded: &mut Buffer<T>,
    ) -> Result<()> {
        let Self { outputs, count, .. } = *self;
        let (matrix, biases) = folded.reserve(count + outputs)?.split_at_mut(count);
        let norm = &weights[weights.len() - 2 * outputs..];
        let rows = matrix.chunks_mut(count / outputs).zip(weights.chunks(count / outputs));
        for (output, (folded, row)) in rows.enumerate() {
            let scale = norm[output].widen() / (moments[outputs + output] + self.eps).sqrt();
            folded
                .iter_mut()
                .zip(row)
                .for_each(|(slot, weight)| *slot = T::of(weight.widen() * scale));
            let bias = if self.bias { weights[count + output].widen() } else { 0.0 };
            biases[output] =
                T::of((bias - moments[output]) * scale + norm[outputs + output].widen());
        }
        Ok(())
    }
}

impl<T: Real, P: Declaration> Declaration for Folded<T, P> {
    fn needs(options: &Options) -> Needs {
        let Needs { takes, absorbs_curves, offers_bfloat16, offers_int8, .. } = P::needs(options);
        let fused = Needs { absorbs_activation: true, ..Needs::default() };
        Needs { takes, absorbs_curves, offers_bfloat16, offers_int8, ..fused }
    }
}

impl<T: Real, P: Send> Layer<T> for Folded<T, P> {
    fn sizes(&self) -> Sizes {
        self.folding.sizes(self.product.sizes())
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        self.with_folded(pass, |product, pass| product.forward(workspace, pass))
    }

    fn forward_bfloat16(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        self.with_folded(pass, |product, pass| product.forward_bfloat16(workspace, pass))
    }

    fn backward(&mut self, _: &mut Workspace<T>, _: Backward<T>) -> Result<()> {
        Err(Error::State("a folded batch norm serves inference alone".into()))
    }
}
