//! For inference: a convolution or a linear layer with the batch norm after it folded into its
//! weights and bias.

use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::layers::{
    self, Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Weights,
    Workspace,
};
use crate::memory::Buffer;
use crate::simd::Real;

/// Its weights are those of the convolution or linear layer, and then those of the batch norm.
pub struct Folded<T: Real, P> {
    /// The convolution or linear layer. It always has a bias, because folding produces one.
    product: Box<dyn Layer<T>>,
    folding: Folding,
    folded: PerVersion<Buffer<T>>,
    source: Source,
    /// The version of the folded weights, which rises whenever `source` changes.
    version: u64,
    /// The type that declares the needs of `product`.
    declarer: PhantomData<P>,
}

/// The sizes and options that folding needs.
struct Folding {
    outputs: usize,
    /// The number of weights of the convolution or linear layer, without its biases.
    count: usize,
    /// Whether that layer has biases before folding.
    bias: bool,
    eps: f64,
}

/// What the folded weights were computed from. They are computed again when either changes.
struct Source {
    weights_version: Option<u64>,
    moments: Buffer<f64>,
}

impl<T: Real, P> Folded<T, P> {
    pub fn new(kind: &str, options: &Options) -> Result<Self> {
        let product = layers::create(kind, &options.with("bias", 1.0))?;
        let outputs = options.size("outputs")?;
        let (count, bias) = (product.sizes().weights - outputs, options.flag("bias"));
        Ok(Self {
            product,
            folding: Folding { outputs, count, bias, eps: options.real("eps")? },
            folded: PerVersion::default(),
            source: Source { weights_version: None, moments: Buffer::zeroed(2 * outputs)? },
            version: 0,
            declarer: PhantomData,
        })
    }
}

impl Folding {
    fn apply<T: Real>(&self, weights: &[T], moments: &[f64], folded: &mut Buffer<T>) -> Result<()> {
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
        let Needs { takes, absorbs_curves, offers_int8, .. } = P::needs(options);
        Needs { takes, absorbs_curves, offers_int8, absorbs_activation: true, ..Needs::default() }
    }
}

impl<T: Real, P: Send> Layer<T> for Folded<T, P> {
    fn sizes(&self) -> Sizes {
        let Folding { outputs, count, bias, .. } = self.folding;
        let weights = count + outputs * (2 + usize::from(bias));
        Sizes { weights, state: 2 * outputs, ..self.product.sizes() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        if self.source.weights_version != Some(pass.weights.version)
            || *self.source.moments != *pass.state
        {
            self.source.weights_version = Some(pass.weights.version);
            self.source.moments.copy_from_slice(pass.state);
            self.version += 1;
        }
        let raw = Weights { version: self.version, ..pass.weights };
        let values =
            self.folded.shared(raw, |folded| self.folding.apply(raw.values, pass.state, folded))?;
        let weights = Weights { values, ..raw };
        self.product.forward(workspace, Forward { weights, ..pass })
    }

    fn backward(&mut self, _: &mut Workspace<T>, _: Backward<T>) -> Result<()> {
        Err(Error::State("a folded batch norm serves inference alone".into()))
    }
}
