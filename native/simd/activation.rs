//! The activations that can be fused into the layer before them, as functions on vectors.

use crate::simd::{Element, Simd, math};

/// An element-wise function. GELU and Hardswish are called *curves*: their gradient needs their
/// input, while the output is enough for the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Identity,
    Sigmoid,
    Tanh,
    Relu,
    /// Its derivative can be recovered from its output only if the negative slope is zero or more.
    LeakyRelu(f64),
    /// The derivative of these two cannot be recovered from their output, so they are fused only
    /// for inference.
    Gelu,
    Hardswish,
}

/// Repeats `$body` for each activation but the curves, with `$known` bound to it as a constant.
/// That moves the `match` out of the loops in the body.
macro_rules! specialise {
    ($activation:expr, |$known:ident| $body:expr) => {
        specialise!($activation, $known, $body, Identity, Sigmoid, Tanh, Relu)
    };
    ($activation:expr, $known:ident, $body:expr, $($variant:ident),+) => {
        match $activation {
            $($crate::simd::Activation::$variant => {
                let $known = $crate::simd::Activation::$variant;
                $body
            })+
            $crate::simd::Activation::LeakyRelu(slope) => {
                let $known = $crate::simd::Activation::LeakyRelu(slope);
                $body
            }
            _ => unreachable!("a curve is only applied to a product's finished rows"),
        }
    };
}
pub(crate) use specialise;

impl Activation {
    pub fn is_curve(self) -> bool {
        matches!(self, Self::Gelu | Self::Hardswish)
    }

    #[inline(always)]
    pub fn value<S: Simd>(self, s: S, input: S::Vector) -> S::Vector {
        match self {
            Self::Identity => input,
            Self::Sigmoid => math::sigmoid(s, input),
            Self::Tanh => math::tanh(s, input),
            Self::Relu => s.max(s.constant(0.0), input),
            Self::LeakyRelu(slope) => {
                s.if_greater(input, s.constant(0.0), input, s.mul(input, s.constant(slope)))
            }
            Self::Gelu => math::gelu::<S, S::Elem>(s, input),
            Self::Hardswish => s.mul(input, math::hard_sigmoid(s, input)),
        }
    }

    /// The gradient at the activation's input, from its output and the gradient there.
    #[inline(always)]
    pub fn gradient<S: Simd>(self, s: S, output: S::Vector, gradient: S::Vector) -> S::Vector {
        match self {
            Self::Identity => gradient,
            Self::Sigmoid => s.mul(gradient, s.mul(output, s.sub(s.constant(1.0), output))),
            Self::Tanh => s.mul(gradient, s.sub(s.constant(1.0), s.mul(output, output))),
            Self::Relu => s.if_greater(output, s.constant(0.0), gradient, s.constant(0.0)),
            Self::LeakyRelu(slope) => {
                s.if_greater(output, s.constant(0.0), gradient, s.mul(gradient, s.constant(slope)))
            }
            Self::Gelu | Self::Hardswish => {
                unreachable!("a curve's output does not tell its slope")
            }
        }
    }

    #[inline(always)]
    pub fn apply<S: Simd, V: Element<S::Elem>>(self, s: S, values: &mut [V]) {
        match self {
            Self::Identity => {}
            Self::Gelu => apply_gelu(s, values),
            Self::Hardswish => Self::Hardswish.apply_known(s, values),
            _ => specialise!(self, |known| known.apply_known(s, values)),
        }
    }

    #[inline(always)]
    fn apply_known<S: Simd, V: Element<S::Elem>>(self, s: S, values: &mut [V]) {
        for at in s.offsets(values.len()) {
            V::write(s, values, at, self.value(s, V::read(s, values, at)));
        }
    }

    /// Turns the gradient at the output into the gradient at the input, in place.
    #[inline(always)]
    pub fn revert<S: Simd>(self, s: S, output: &[S::Elem], gradient: &mut [S::Elem]) {
        specialise!(self, |known| for at in s.offsets(gradient.len()) {
            s.write(gradient, at, known.gradient(s, s.read(output, at), s.read(gradient, at)));
        });
    }
}

/// Applies GELU to several vectors at a time, because each is one long chain of dependent
/// instructions.
#[inline(always)]
fn apply_gelu<S: Simd, V: Element<S::Elem>>(s: S, values: &mut [V]) {
    const VECTORS: usize = 4;
    let mut groups = values.chunks_exact_mut(VECTORS * S::LANES);
    for group in &mut groups {
        let mut vectors = [s.constant(0.0); VECTORS];
        for (at, vector) in vectors.iter_mut().enumerate() {
            *vector = math::gelu::<S, V>(s, V::read(s, group, at * S::LANES));
        }
        for (at, vector) in vectors.into_iter().enumerate() {
            V::write(s, group, at * S::LANES, vector);
        }
    }
    let rest = groups.into_remainder();
    for at in s.offsets(rest.len()) {
        V::write(s, rest, at, math::gelu::<S, V>(s, V::read(s, rest, at)));
    }
}
