//! Activations whose derivative is computed from their input, such as GELU and SiLU, here called
//! *curves*. Training needs that input kept, so it never fuses them into the layer before.

use std::f64::consts::TAU;
use std::marker::PhantomData;

use crate::cpu::ELEMENT_WORK;
use crate::error::Result;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::simd::{Real, Simd, math, with_simd};

/// The cost of one element, in multiply-adds.
const WORK: usize = 4 * ELEMENT_WORK;

/// An activation function together with its derivative.
pub trait Curve: Send {
    /// The function's value and its derivative at `x`. It must be `#[inline(always)]`.
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2];
}

/// `x Φ(x)`, with the exact normal distribution function.
pub struct Gelu;

impl Curve for Gelu {
    #[inline(always)]
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
        let (cdf, gaussian) = math::normal_cdf(s, x);
        [s.mul(x, cdf), s.mul_add(s.mul(x, gaussian), s.constant(1.0 / TAU.sqrt()), cdf)]
    }
}

/// `x σ(x)`.
pub struct Silu;

impl Curve for Silu {
    #[inline(always)]
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
        let (odds, one) = (math::exp(s, s.sub(s.constant(0.0), x)), s.constant(1.0));
        let gate = s.div(one, s.add(one, odds));
        let value = s.mul(x, gate);
        // The product is `1 - gate`, without its cancellation.
        [value, s.mul_add(value, s.mul(odds, gate), gate)]
    }
}

/// `x tanh(ln(1 + eˣ))`.
pub struct Mish;

impl Curve for Mish {
    #[inline(always)]
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
        // Beyond 25 the gate rounds to 1 in both types, and further on the square would overflow.
        let (bounded, one, two) = (s.min(s.constant(25.0), x), s.constant(1.0), s.constant(2.0));
        let power = math::exp(s, bounded);
        let excess = s.mul(power, s.add(power, two));
        let gate = s.div(excess, s.add(excess, two));
        let tanh_derivative = s.mul(s.div(two, s.add(excess, two)), s.add(one, gate));
        let sigmoid = s.div(power, s.add(power, one));
        [s.mul(x, gate), s.mul_add(s.mul(bounded, sigmoid), tanh_derivative, gate)]
    }
}

/// `λ x` above zero, and `λ α (eˣ - 1)` below, with the constants that keep a variance of one.
pub struct Selu;

impl Curve for Selu {
    #[inline(always)]
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
        const LAMBDA: f64 = 1.050_700_987_355_480_5;
        const ALPHA: f64 = 1.673_263_242_354_377_2;
        let (zero, above, below) =
            (s.constant(0.0), s.constant(LAMBDA), s.constant(LAMBDA * ALPHA));
        [
            s.if_greater(x, zero, s.mul(above, x), s.mul(below, math::exp_minus_one(s, x))),
            s.if_greater(x, zero, above, s.mul(below, math::exp(s, x))),
        ]
    }
}

/// `x / 6 + 1/2`, clamped between 0 and 1.
pub struct Hardsigmoid;

impl Curve for Hardsigmoid {
    #[inline(always)]
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
        let zero = s.constant(0.0);
        let magnitude = s.max(s.sub(zero, x), x);
        let derivative = s.if_greater(s.constant(3.0), magnitude, s.constant(1.0 / 6.0), zero);
        [math::hard_sigmoid(s, x), derivative]
    }
}

/// `x` times its [`Hardsigmoid`].
pub struct Hardswish;

impl Curve for Hardswish {
    #[inline(always)]
    fn at<S: Simd>(s: S, x: S::Vector) -> [S::Vector; 2] {
        let [gate, derivative] = Hardsigmoid::at(s, x);
        [s.mul(x, gate), s.mul_add(x, derivative, gate)]
    }
}

/// The layer that applies the activation `C` to every element.
pub struct Curved<C> {
    size: usize,
    curve: PhantomData<C>,
}

impl<C> Curved<C> {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { size: options.size("size")?, curve: PhantomData })
    }
}

impl<C> Declaration for Curved<C> {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real, C: Curve> Layer<T> for Curved<C> {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.size)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let cpu = &workspace.cpu;
        let share = cpu.items_per_thread(pass.output.len(), WORK);
        cpu.for_each(
            pass.inputs[0].dense()?.chunks(share).zip(pass.output.chunks_mut(share)),
            |(x, y)| {
                with_simd!(cpu.isa, T, |s| for at in s.offsets(y.len()) {
                    s.write(y, at, C::at(s, s.read(x, at))[0]);
                });
            },
        );
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let cpu = &workspace.cpu;
        let share = cpu.items_per_thread(input_gradient.len(), WORK);
        let chunks = pass.inputs[0].dense()?.chunks(share).zip(pass.output_gradient.chunks(share));
        cpu.for_each(chunks.zip(input_gradient.chunks_mut(share)), |((x, dy), dx)| {
            with_simd!(cpu.isa, T, |s| for at in s.offsets(dx.len()) {
                let [_, derivative] = C::at(s, s.read(x, at));
                s.write(dx, at, s.mul(s.read(dy, at), derivative));
            });
        });
        Ok(())
    }
}
