//! Maps the name by which the JVM asks for a layer to the kernel of the `native` engine. Some
//! kernels, such as `foldedConv`, `pooledConv` and `residualLinear`, are several layers in one.

use super::activation::curves::{Curved, Gelu, Hardsigmoid, Hardswish, Mish, Selu, Silu};
use super::activation::elementwise::Elementwise;
use super::activation::softmax::Softmax;
use super::batch_norm::{BatchNorm, Folded, Pooled, Residual};
use super::boltzmann::Boltzmann;
use super::concat::Concat;
use super::conv::{self, AveragedConv, Conv, PooledConv};
use super::dropout::Dropout;
use super::embedding::{Embedding, EmbeddingBag};
use super::ensemble::Ensemble;
use super::flatten::Flatten;
use super::layer_norm::LayerNorm;
use super::linear::Linear;
use super::local_response_norm::LocalResponseNorm;
use super::pooling::average::AvgPool;
use super::pooling::max::MaxPool;
use super::product::Product;
use super::random_crop::RandomCrop;
use super::residual::ResidualProduct;
use super::scaling::{Scale, UnitLength};
use super::sequence::{
    Attention, FirstAttention, Gru, ImageSteps, Lstm, Neighbours, Positions, Recurrent, StepPooling,
};
use super::squeeze_excite::SqueezeExcite;
use super::sum::Sum;
use super::{Declaration, Layer, Needs, Options};
use crate::error::{Error, Result};
use crate::simd::Real;

type Create<T> = fn(&Options) -> Result<Box<dyn Layer<T>>>;

/// One kind of layer: its [`Declaration`] to the JVM's planner, which chooses the kernels and
/// buffers of a network, and how to create it.
pub struct Kind<T: Real> {
    pub name: &'static str,
    pub accepts: fn(&Options) -> bool,
    pub needs: fn(&Options) -> Needs,
    create: Create<T>,
}

impl<T: Real> Kind<T> {
    /// A kind whose needs the type `L` declares.
    fn of<L: Declaration>(name: &'static str, create: Create<T>) -> Self {
        Self { name, accepts: L::accepts, needs: L::needs, create }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        /// A kind that its type's `new` makes.
        macro_rules! plain {
            ($name:literal, $layer:ty) => {
                Self::of::<$layer>($name, |options| Ok(Box::new(<$layer>::new(options)?)))
            };
        }
        /// A convolution or a linear layer that is fused with the residual sum after it.
        macro_rules! residual {
            ($name:literal, $inner:literal, $product:ty) => {
                Self::of::<ResidualProduct<T, $product>>($name, |options| {
                    Ok(Box::new(ResidualProduct::<T, $product>::new($inner, options)?))
                })
            };
        }
        [
            plain!("activation", Elementwise),
            plain!("attention", Attention),
            plain!("averagedConv", AveragedConv<T>),
            plain!("avgPool", AvgPool<T>),
            plain!("batchNorm", BatchNorm<T>),
            plain!("boltzmann", Boltzmann<T>),
            plain!("concat", Concat),
            Self::of::<Conv<T>>("conv", conv::create),
            plain!("dropout", Dropout),
            plain!("embedding", Embedding),
            plain!("embeddingBag", EmbeddingBag),
            plain!("ensemble", Ensemble<T>),
            plain!("firstAttention", FirstAttention),
            plain!("flatten", Flatten),
            Self::of::<Folded<T, Conv<T>>>("foldedConv", conv::create_folded),
            Self::of::<Folded<T, Linear<T>>>("foldedLinear", |options| {
                Ok(Box::new(Folded::<T, Linear<T>>::new("linear", options)?))
            }),
            plain!("gelu", Curved<Gelu>),
            plain!("gru", Recurrent<T, Gru>),
            plain!("hardsigmoid", Curved<Hardsigmoid>),
            plain!("hardswish", Curved<Hardswish>),
            plain!("imageSteps", ImageSteps),
            plain!("layerNorm", LayerNorm),
            plain!("linear", Linear<T>),
            plain!("localResponseNorm", LocalResponseNorm),
            plain!("lstm", Recurrent<T, Lstm>),
            plain!("maxPool", MaxPool),
            plain!("mish", Curved<Mish>),
            plain!("neighbours", Neighbours),
            plain!("pooledBatchNorm", Pooled<T>),
            plain!("pooledConv", PooledConv<T>),
            plain!("positions", Positions),
            plain!("product", Product),
            plain!("randomCrop", RandomCrop),
            plain!("residualBatchNorm", Residual<T>),
            residual!("residualConv", "conv", Conv<T>),
            residual!("residualFoldedConv", "foldedConv", Conv<T>),
            plain!("residualLayerNorm", LayerNorm),
            residual!("residualLinear", "linear", Linear<T>),
            plain!("scale", Scale),
            plain!("selu", Curved<Selu>),
            plain!("silu", Curved<Silu>),
            plain!("softmax", Softmax),
            plain!("squeezeExcite", SqueezeExcite),
            plain!("stepPooling", StepPooling),
            plain!("sum", Sum),
            plain!("unitLength", UnitLength),
        ]
        .into_iter()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|kind| kind.name == name)
    }
}

/// Creates a layer of the kind with this name.
pub fn create<T: Real>(kind: &str, options: &Options) -> Result<Box<dyn Layer<T>>> {
    match Kind::named(kind) {
        Some(known) => (known.create)(options),
        None => Err(Error::Argument(format!("there is no native layer '{kind}'"))),
    }
}
