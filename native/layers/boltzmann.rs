//! A restricted Boltzmann machine with binary hidden units, and binary or Gaussian visible units.
//! Gaussian units have a variance of one. Its weights are the matrix (hidden by visible), then the
//! hidden biases, then the visible biases.
//!
//! The stages `RestrictedBoltzmannMachine` and `DeepBeliefNetwork` run on this layer. A *row* is
//! one example of a batch, and a *step* is one round of Gibbs sampling.
//!
//! Each random draw is a hash of the pass's seed and the unit's position, so the thread count does
//! not change the result.

use super::support::epilogue::add_rows;
use super::support::random::hash;
use super::{
    Backward, Declaration, Forward, Layer, Needs, Options, PerVersion, Sizes, Workspace, matrix,
    matrix_mut, packs,
};
use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::{Result, element_count, require};
use crate::gemm::{Packed, Product, Start, add_product};
use crate::memory::Buffer;
use crate::simd::{Activation, Real, Simd, lines, math, with_simd};

/// What the layer outputs for each row.
#[derive(Clone, Copy, PartialEq)]
enum Output {
    /// The hidden probabilities.
    Hidden,
    /// The free energy, which is the row's negative log-likelihood up to a constant.
    FreeEnergy,
    /// The visible means, for a row of hidden values.
    Visible,
    /// The visible means at the end of a Gibbs chain that starts from the row.
    Sample,
    /// For training by contrastive divergence. The output is the mean squared reconstruction error.
    /// The backward pass takes the row's weight in place of an output gradient, and adds the
    /// difference between the statistics of the row and those of a Gibbs chain.
    Contrast,
}

/// The machine as a layer. Its options choose which [`Output`] it computes.
pub struct Boltzmann<T: Real> {
    units: Units,
    output_kind: Output,
    /// The number of chains in persistent contrastive divergence. Their hidden probabilities are
    /// the layer's state, and carry over from batch to batch. With 0, each row starts a chain of
    /// its own.
    chains: usize,
    frozen: bool,
    /// The weight matrix in GEMM's packed order, for computing the hidden units, and for computing
    /// the visible ones. It is packed again when the weights change.
    packed: PerVersion<[Packed<T>; 2]>,
    /// The hidden probabilities of the rows, and then those of the chains.
    hidden: Buffer<T>,
    /// The visible units of the chains.
    visible: Buffer<T>,
}

/// The numbers of units, whether the visible ones are Gaussian, and the length of a Gibbs chain.
#[derive(Clone, Copy)]
struct Units {
    visible: usize,
    hidden: usize,
    gaussian: bool,
    gibbs_steps: usize,
}

/// The machine with its weights, for the length of one pass.
struct Machine<'a, T: Real> {
    cpu: &'a Cpu,
    units: Units,
    packed: &'a [Packed<T>; 2],
    hidden_bias: &'a [T],
    visible_bias: &'a [T],
}

impl<T: Real> Boltzmann<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let units = Units {
            visible: options.size("visibleSize")?,
            hidden: options.size("hiddenSize")?,
            gaussian: options.flag("gaussian"),
            gibbs_steps: options.size("steps")?,
        };
        let flags = [
            ("hidden", Output::Hidden),
            ("freeEnergy", Output::FreeEnergy),
            ("visible", Output::Visible),
            ("sample", Output::Sample),
            ("contrast", Output::Contrast),
        ];
        let output_kind = options.one_of(&flags).unwrap_or(Output::Hidden);
        let chains = options.count("chains")?;
        // These only check that the sizes of the weights and of the chains do not overflow.
        element_count(&[units.visible + 1, units.hidden + 1])?;
        element_count(&[chains, units.visible + units.hidden])?;
        let (packed, hidden, visible) = Default::default();
        Ok(Self {
            units,
            output_kind,
            chains,
            frozen: options.flag("frozen"),
            packed,
            hidden,
            visible,
        })
    }
}

impl<T: Real> Machine<'_, T> {
    /// `hidden = activation(visible Wᵀ + hidden_bias)`. With a sigmoid, these are the hidden units'
    /// probabilities.
    fn hidden_given_visible(&self, visible: &[T], activation: Activation, hidden: &mut [T]) {
        let (left, start) =
            (matrix(visible, self.units.visible).into(), Start::Bias(self.hidden_bias));
        Product { left, right: self.packed[0].right(), start, activation }
            .compute_on(self.cpu, matrix_mut(hidden, self.units.hidden));
    }

    /// Writes the visible units' means: `hidden W + visible_bias`, with a sigmoid for binary units.
    fn visible_given_hidden(&self, hidden: &[T], visible: &mut [T]) {
        let activation =
            if self.units.gaussian { Activation::Identity } else { Activation::Sigmoid };
        let (left, start) =
            (matrix(hidden, self.units.hidden).into(), Start::Bias(self.visible_bias));
        Product { left, right: self.packed[1].right(), start, activation }
            .compute_on(self.cpu, matrix_mut(visible, self.units.visible));
    }

    /// Replaces each mean by a sample from its distribution.
    fn sample(&self, seed: u64, gaussian: bool, values: &mut [T]) {
        let per_thread = self.cpu.items_per_thread(values.len(), 2 * ELEMENT_WORK);
        self.cpu.for_each(values.chunks_mut(per_thread).enumerate(), |(part, values)| {
            let first = (part * per_thread) as u32;
            match gaussian {
                true => add_noise(seed, first, values),
                false => with_simd!(self.cpu.isa, T, |_s| sample_binary(seed, first, values)),
            }
        });
    }

    /// Runs Gibbs sampling from the probabilities in `hidden`, which it overwrites, and leaves the
    /// last visible means in `visible`. It derives seeds from number 1 on, so 0 is left for the
    /// caller.
    fn run_chain(&self, seed: u64, hidden: &mut [T], visible: &mut [T]) {
        for step in 0..self.units.gibbs_steps {
            if step > 0 {
                self.sample(derive_seed(seed, 2 * step), self.units.gaussian, visible);
                self.hidden_given_visible(visible, Activation::Sigmoid, hidden);
            }
            self.sample(derive_seed(seed, 2 * step + 1), false, hidden);
            self.visible_given_hidden(hidden, visible);
        }
    }

    /// The free energy of one row: a term for the visible units, minus the softplus of each hidden
    /// unit's pre-activation. `sums` are those pre-activations, and are overwritten.
    #[inline(always)]
    fn free_energy<S: Simd<Elem = T>>(&self, s: S, visible: &[T], sums: &mut [T]) -> T {
        let (zero, one) = (s.constant(0.0), s.constant(1.0));
        for at in s.offsets(sums.len()) {
            let sum = s.read(sums, at);
            // Softplus is computed as `max(0, x) + ln(1 + exp(-|x|))`, which cannot overflow.
            let small = math::exp(s, s.min(s.sub(zero, sum), sum));
            s.write(sums, at, s.add(s.max(zero, sum), math::ln(s, s.add(one, small))));
        }
        let pairs = visible.iter().zip(self.visible_bias);
        let visible_term = match self.units.gaussian {
            true => T::of(pairs.map(|(&unit, &bias)| (unit - bias).widen().powi(2) / 2.0).sum()),
            false => -lines::dot(s, visible, self.visible_bias),
        };
        visible_term - lines::sum(s, sums)
    }
}

/// Derives a separate seed for each round of sampling in a pass.
fn derive_seed(seed: u64, number: usize) -> u64 {
    u64::from(hash(seed, 2 * number as u32)) << 32 | u64::from(hash(seed, 2 * number as u32 + 1))
}

/// A uniform number in `[0, 1)`. It has 24 random bits, which an `f32` holds exactly, so both
/// precisions draw the same number.
#[inline(always)]
fn uniform<T: Real>(seed: u64, position: u32) -> T {
    T::of(f64::from((hash(seed, position) >> 8) as i32 as f32 / (1 << 24) as f32))
}

/// Replaces each probability by a draw of 0 or 1. `first` is the position of `values[0]` in the
/// whole batch.
#[inline(always)]
fn sample_binary<T: Real>(seed: u64, first: u32, values: &mut [T]) {
    for (at, value) in values.iter_mut().enumerate() {
        let is_on = uniform::<T>(seed, first.wrapping_add(at as u32)) < *value;
        *value = if is_on { T::one() } else { T::ZERO };
    }
}

/// Adds standard normal noise, by the Box-Muller transform.
fn add_noise<T: Real>(seed: u64, first: u32, values: &mut [T]) {
    for (at, value) in values.iter_mut().enumerate() {
        let [length, angle] =
            [seed, !seed].map(|seed| uniform::<f32>(seed, first.wrapping_add(at as u32)));
        let normal = (-2.0 * (1.0 - length).ln()).sqrt() * (std::f32::consts::TAU * angle).cos();
        *value += T::of(normal.into());
    }
}

impl<T: Real> Declaration for Boltzmann<T> {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Boltzmann<T> {
    fn sizes(&self) -> Sizes {
        let Units { visible, hidden, .. } = self.units;
        let (input, output) = match self.output_kind {
            Output::Hidden => (visible, hidden),
            Output::Visible => (hidden, visible),
            Output::Sample => (visible, visible),
            Output::FreeEnergy | Output::Contrast => (visible, 1),
        };
        let weights = hidden * visible + hidden + visible;
        Sizes { inputs: vec![input], output, weights, state: self.chains * hidden }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, shared, .. }, units) = (workspace, self.units);
        let (weight, biases) = pass.weights.values.split_at(units.hidden * units.visible);
        let packed = self.packed.shared(pass.weights, |[to_hidden, to_visible]| {
            to_hidden.pack_on(cpu, matrix(weight, units.visible).t().into())?;
            to_visible.pack_on(cpu, matrix(weight, units.visible).into())
        })?;
        let (hidden_bias, visible_bias) = biases.split_at(units.hidden);
        let machine = Machine { cpu, units, packed, hidden_bias, visible_bias };
        let (x, chains) =
            (pass.inputs[0].dense()?, if self.chains > 0 { self.chains } else { pass.rows });
        let all = self.hidden.reserve(element_count(&[pass.rows + chains, units.hidden])?)?;
        let (hidden, chain_hidden) = all.split_at_mut(pass.rows * units.hidden);
        match self.output_kind {
            Output::Hidden => machine.hidden_given_visible(x, Activation::Sigmoid, pass.output),
            Output::Visible => machine.visible_given_hidden(x, pass.output),
            Output::FreeEnergy => {
                machine.hidden_given_visible(x, Activation::Identity, hidden);
                let rows = x.chunks(units.visible).zip(hidden.chunks_mut(units.hidden));
                with_simd!(cpu.isa, T, |s| for ((x, sums), y) in rows.zip(pass.output) {
                    *y = machine.free_energy(s, x, sums);
                });
            }
            Output::Sample => {
                machine.hidden_given_visible(x, Activation::Sigmoid, hidden);
                machine.run_chain(pass.seed, hidden, pass.output);
            }
            Output::Contrast => {
                machine.hidden_given_visible(x, Activation::Sigmoid, hidden);
                let errors = shared.reserve(x.len())?;
                machine.visible_given_hidden(hidden, errors);
                let rows = errors.chunks_mut(units.visible).zip(x.chunks(units.visible));
                with_simd!(cpu.isa, T, |s| for ((errors, x), y) in rows.zip(pass.output) {
                    lines::add_scaled(s, x, -T::one(), errors);
                    *y = lines::dot(s, errors, errors) / T::of(units.visible as f64);
                });
                if pass.training {
                    // Run the chains, and keep their last samples for the backward pass.
                    let visible = self.visible.reserve(element_count(&[chains, units.visible])?)?;
                    match self.chains {
                        0 => chain_hidden.copy_from_slice(hidden),
                        _ => chain_hidden
                            .iter_mut()
                            .zip(&*pass.state)
                            .for_each(|(probability, &saved)| *probability = T::of(saved)),
                    }
                    machine.run_chain(pass.seed, chain_hidden, visible);
                    machine.sample(derive_seed(pass.seed, 0), units.gaussian, visible);
                    machine.hidden_given_visible(visible, Activation::Sigmoid, chain_hidden);
                    pass.state
                        .iter_mut()
                        .zip(chain_hidden)
                        .for_each(|(saved, probability)| *saved = probability.widen());
                }
            }
        }
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        require!(
            self.output_kind == Output::Contrast && pass.input_gradients[0].is_none(),
            "a Boltzmann machine learns by contrast alone, and passes no gradient on"
        );
        if self.frozen {
            return Ok(());
        }
        let Workspace { cpu, scratch, .. } = workspace;
        // The output gradient holds each row's weight in the loss. See `Output::Contrast`.
        let (units, weights) = (self.units, &*pass.output_gradient);
        let chains = if self.chains > 0 { self.chains } else { pass.rows };
        // Persistent chains belong to no row, so they share the rows' weight evenly.
        let mean_weight =
            T::of(weights.iter().map(|weight| weight.widen()).sum::<f64>() / chains as f64);
        let (matrix_gradient, bias_gradients) =
            pass.weight_gradient.split_at_mut(units.hidden * units.visible);
        let (hidden_gradient, visible_gradient) = bias_gradients.split_at_mut(units.hidden);
        let (row_hidden, chain_hidden) = self.hidden.split_at_mut(pass.rows * units.hidden);
        let chain_weight = |row: usize| if self.chains > 0 { mean_weight } else { weights[row] };
        // The gradient is the chains' statistics (the negative phase) minus the rows' (the positive
        // phase). Each entry has visible units, hidden probabilities and a signed weight for each
        // row.
        let phases: [(_, _, &dyn Fn(usize) -> T); 2] = [
            (pass.inputs[0].dense()?, row_hidden, &|row| -weights[row]),
            (
                &self.visible[..chains * units.visible],
                &mut chain_hidden[..chains * units.hidden],
                &chain_weight,
            ),
        ];
        for (visible, hidden, weight_of) in phases {
            with_simd!(cpu.isa, T, |s| {
                let rows = visible.chunks(units.visible).zip(hidden.chunks_mut(units.hidden));
                for (row, (visible, hidden)) in rows.enumerate() {
                    lines::scale(s, hidden, weight_of(row));
                    lines::add_scaled(s, visible, weight_of(row), visible_gradient);
                }
                add_rows(s, hidden, hidden_gradient);
            });
            let operands = [
                matrix(hidden, units.hidden).reversed_axes().into(),
                matrix(visible, units.visible).into(),
            ];
            add_product(cpu, packs(scratch), operands, matrix_gradient)?;
        }
        Ok(())
    }
}
