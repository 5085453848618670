//! Update rules: how one optimiser step changes one weight, given its gradient. The formulas are
//! those of PyTorch's `SGD` and `AdamW`. Clipping and weight decay are the same for all rules, and
//! [`Update`](super::update::Update) applies them.

use crate::error::{Result, require};
use crate::layers::Options;
use crate::simd::Real;

/// An update rule that keeps `SLOTS` values of state for each weight.
pub trait Rule<const SLOTS: usize>: Copy + Send + Sync + 'static {
    /// Values that are computed once in a step, for all weights of a group.
    type Step: Copy + Sync;

    /// `rate` is the learning rate, and `number` counts steps from 1.
    fn prepare(self, rate: f64, number: f64) -> Self::Step;

    /// The amount to subtract from a weight. It must be `#[inline(always)]`, and simple enough for
    /// the compiler to vectorise.
    fn delta<T: Real>(self, step: Self::Step, gradient: T, state: &mut [T; SLOTS]) -> T;
}

#[derive(Clone, Copy)]
pub struct Sgd;

impl Rule<0> for Sgd {
    type Step = f64;

    fn prepare(self, rate: f64, _: f64) -> f64 {
        rate
    }

    #[inline(always)]
    fn delta<T: Real>(self, rate: f64, gradient: T, _: &mut [T; 0]) -> T {
        T::of(rate) * gradient
    }
}

#[derive(Clone, Copy)]
pub struct SgdWithMomentum {
    momentum: f64,
    nesterov: bool,
}

impl SgdWithMomentum {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { momentum: options.real("momentum")?, nesterov: options.flag("nesterov") })
    }
}

impl Rule<1> for SgdWithMomentum {
    type Step = f64;

    fn prepare(self, rate: f64, _: f64) -> f64 {
        rate
    }

    #[inline(always)]
    fn delta<T: Real>(self, rate: f64, gradient: T, [velocity]: &mut [T; 1]) -> T {
        let momentum = T::of(self.momentum);
        *velocity = momentum * *velocity + gradient;
        T::of(rate) * if self.nesterov { gradient + momentum * *velocity } else { *velocity }
    }
}

#[derive(Clone, Copy)]
pub struct Adam {
    beta1: f64,
    beta2: f64,
    epsilon: f64,
}

/// Adam's bias corrections, which make up for both moments starting at zero.
#[derive(Clone, Copy)]
pub struct BiasCorrections {
    /// The learning rate, divided by the first moment's correction.
    rate: f64,
    /// The factor on the square root of the second moment.
    deviation: f64,
}

impl Adam {
    pub fn new(options: &Options) -> Result<Self> {
        let (beta1, beta2) = (options.real("beta1")?, options.real("beta2")?);
        let epsilon = options.real("epsilon")?;
        require!(
            (0.0..1.0).contains(&beta1) && (0.0..1.0).contains(&beta2),
            "beta1 and beta2 must be at least 0 and below 1, but got {beta1} and {beta2}"
        );
        require!(epsilon >= 0.0, "epsilon must be 0 or more, but got {epsilon}");
        Ok(Self { beta1, beta2, epsilon })
    }
}

/// Its state is the first moment, `mean`, and the second, `square`.
impl Rule<2> for Adam {
    type Step = BiasCorrections;

    fn prepare(self, rate: f64, number: f64) -> BiasCorrections {
        BiasCorrections {
            rate: rate / (1.0 - self.beta1.powf(number)),
            deviation: (1.0 - self.beta2.powf(number)).powf(-0.5),
        }
    }

    #[inline(always)]
    fn delta<T: Real>(self, step: BiasCorrections, gradient: T, [mean, square]: &mut [T; 2]) -> T {
        *mean += T::of(1.0 - self.beta1) * (gradient - *mean);
        *square = T::of(self.beta2) * *square + T::of(1.0 - self.beta2) * gradient * gradient;
        T::of(step.rate) * *mean / (square.sqrt() * T::of(step.deviation) + T::of(self.epsilon))
    }
}
