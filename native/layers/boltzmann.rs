//! A restricted Boltzmann machine, with binary hidden units. Its weights are the matrix, hidden by
//! visible, the hidden biases and the visible ones. Gaussian visible units have a variance of one.
//!
//! A draw is a hash of the pass's seed and the unit's position, so threads do not change it.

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

/// What it gives for a row.
#[derive(Clone, Copy, PartialEq)]
enum Gives {
    /// The hidden probabilities.
    Hidden,
    FreeEnergy,
    /// The visible means, for a row of hidden values.
    Visible,
    /// The visible means at the end of a chain that starts from the row.
    Sample,
    /// The mean squared error of the reconstruction. Its "gradient" is the row's weight, with which
    /// the backward pass adds the contrast between the row and a chain.
    Contrast,
}

pub struct Boltzmann<T: Real> {
    units: Units,
    gives: Gives,
    /// The persistent ones, which the state holds as hidden probabilities; 0 starts each from a row.
    chains: usize,
    frozen: bool,
    /// Towards the hidden units, and towards the visible ones.
    packed: PerVersion<[Packed<T>; 2]>,
    /// Of the rows, and then of the chains.
    hidden: Buffer<T>,
    /// Of the chains.
    visible: Buffer<T>,
}

#[derive(Clone, Copy)]
struct Units {
    visible: usize,
    hidden: usize,
    gaussian: bool,
    gibbs_steps: usize,
}

/// The weights, at work in one pass.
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
            ("hidden", Gives::Hidden),
            ("freeEnergy", Gives::FreeEnergy),
            ("visible", Gives::Visible),
            ("sample", Gives::Sample),
            ("contrast", Gives::Contrast),
        ];
        let gives = options.one_of(&flags).unwrap_or(Gives::Hidden);
        let chains = options.count("chains")?;
        element_count(&[units.visible + 1, units.hidden + 1])?;
        element_count(&[chains, units.visible + units.hidden])?;
        let (packed, hidden, visible) = Default::default();
        Ok(Self { units, gives, chains, frozen: options.flag("frozen"), packed, hidden, visible })
    }
}

impl<T: Real> Machine<'_, T> {
    fn up(&self, visible: &[T], activation: Activation, hidden: &mut [T]) {
        let (left, start) =
            (matrix(visible, self.units.visible).into(), Start::Bias(self.hidden_bias));
        Product { left, right: self.packed[0].right(), start, activation }
            .compute_on(self.cpu, matrix_mut(hidden, self.units.hidden));
    }

    fn down(&self, hidden: &[T], visible: &mut [T]) {
        let activation =
            if self.units.gaussian { Activation::Identity } else { Activation::Sigmoid };
        let (left, start) =
            (matrix(hidden, self.units.hidden).into(), Start::Bias(self.visible_bias));
        Product { left, right: self.packed[1].right(), start, activation }
            .compute_on(self.cpu, matrix_mut(visible, self.units.visible));
    }

    /// Replaces means by draws.
    fn draw(&self, seed: u64, gaussian: bool, values: &mut [T]) {
        let share = self.cpu.share(values.len(), 2 * ELEMENT_WORK);
        self.cpu.for_each(values.chunks_mut(share).enumerate(), |(part, values)| {
            let first = (part * share) as u32;
            match gaussian {
                true => add_noise(seed, first, values),
                false => with_simd!(self.cpu.isa, T, |_s| flip(seed, first, values)),
            }
        });
    }

    /// Gibbs sampling from hidden probabilities. It ends on the visible means.
    fn wander(&self, seed: u64, hidden: &mut [T], visible: &mut [T]) {
        for step in 0..self.units.gibbs_steps {
            if step > 0 {
                self.draw(turn(seed, 2 * step), self.units.gaussian, visible);
                self.up(visible, Activation::Sigmoid, hidden);
            }
            self.draw(turn(seed, 2 * step + 1), false, hidden);
            self.down(hidden, visible);
        }
    }

    /// `sums` are the hidden units' inputs.
    #[inline(always)]
    fn free_energy<S: Simd<Elem = T>>(&self, s: S, visible: &[T], sums: &mut [T]) -> T {
        let (zero, one) = (s.constant(0.0), s.constant(1.0));
        for at in s.steps(sums.len()) {
            let sum = s.read(sums, at);
            let small = math::exp(s, s.min(s.sub(zero, sum), sum));
            s.write(sums, at, s.add(s.max(zero, sum), math::ln(s, s.add(one, small))));
        }
        let pairs = visible.iter().zip(self.visible_bias);
        let alone = match self.units.gaussian {
            true => T::of(pairs.map(|(&own, &bias)| (own - bias).widen().powi(2) / 2.0).sum()),
            false => -lines::dot(s, visible, self.visible_bias),
        };
        alone - lines::sum(s, sums)
    }
}

/// A seed for each draw of a pass.
fn turn(seed: u64, number: usize) -> u64 {
    u64::from(hash(seed, 2 * number as u32)) << 32 | u64::from(hash(seed, 2 * number as u32 + 1))
}

/// From 0 to under 1, and exact in either type.
#[inline(always)]
fn uniform<T: Real>(seed: u64, position: u32) -> T {
    T::of(f64::from((hash(seed, position) >> 8) as i32 as f32 / (1 << 24) as f32))
}

#[inline(always)]
fn flip<T: Real>(seed: u64, first: u32, values: &mut [T]) {
    for (at, value) in values.iter_mut().enumerate() {
        let is_on = uniform::<T>(seed, first.wrapping_add(at as u32)) < *value;
        *value = if is_on { T::one() } else { T::ZERO };
    }
}

/// By Box and Muller's method.
fn add_noise<T: Real>(seed: u64, first: u32, values: &mut [T]) {
    for (at, value) in values.iter_mut().enumerate() {
        let [length, angle] =
            [seed, !seed].map(|own| uniform::<f32>(own, first.wrapping_add(at as u32)));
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
        let (input, output) = match self.gives {
            Gives::Hidden => (visible, hidden),
            Gives::Visible => (hidden, visible),
            Gives::Sample => (visible, visible),
            Gives::FreeEnergy | Gives::Contrast => (visible, 1),
        };
        let weights = hidden * visible + hidden + visible;
        Sizes { inputs: vec![input], output, weights, state: self.chains * hidden }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, shared, .. }, units) = (workspace, self.units);
        let (weight, biases) = pass.weights.values.split_at(units.hidden * units.visible);
        let packed = self.packed.shared(pass.weights, |[up, down]| {
            up.pack_on(cpu, matrix(weight, units.visible).t().into())?;
            down.pack_on(cpu, matrix(weight, units.visible).into())
        })?;
        let (hidden_bias, visible_bias) = biases.split_at(units.hidden);
        let machine = Machine { cpu, units, packed, hidden_bias, visible_bias };
        let (x, chains) =
            (pass.inputs[0].dense()?, if self.chains > 0 { self.chains } else { pass.rows });
        let all = self.hidden.reserve(element_count(&[pass.rows + chains, units.hidden])?)?;
        let (hidden, of_chains) = all.split_at_mut(pass.rows * units.hidden);
        match self.gives {
            Gives::Hidden => machine.up(x, Activation::Sigmoid, pass.output),
            Gives::Visible => machine.down(x, pass.output),
            Gives::FreeEnergy => {
                machine.up(x, Activation::Identity, hidden);
                let rows = x.chunks(units.visible).zip(hidden.chunks_mut(units.hidden));
                with_simd!(cpu.isa, T, |s| for ((x, sums), y) in rows.zip(pass.output) {
                    *y = machine.free_energy(s, x, sums);
                });
            }
            Gives::Sample => {
                machine.up(x, Activation::Sigmoid, hidden);
                machine.wander(pass.seed, hidden, pass.output);
            }
            Gives::Contrast => {
                machine.up(x, Activation::Sigmoid, hidden);
                let errors = shared.reserve(x.len())?;
                machine.down(hidden, errors);
                let rows = errors.chunks_mut(units.visible).zip(x.chunks(units.visible));
                with_simd!(cpu.isa, T, |s| for ((errors, x), y) in rows.zip(pass.output) {
                    lines::add_scaled(s, x, -T::one(), errors);
                    *y = lines::dot(s, errors, errors) / T::of(units.visible as f64);
                });
                if pass.training {
                    let visible = self.visible.reserve(element_count(&[chains, units.visible])?)?;
                    match self.chains {
                        0 => of_chains.copy_from_slice(hidden),
                        _ => of_chains
                            .iter_mut()
                            .zip(&*pass.state)
                            .for_each(|(own, &kept)| *own = T::of(kept)),
                    }
                    machine.wander(pass.seed, of_chains, visible);
                    machine.draw(turn(pass.seed, 0), units.gaussian, visible);
                    machine.up(visible, Activation::Sigmoid, of_chains);
                    pass.state
                        .iter_mut()
                        .zip(of_chains)
                        .for_each(|(kept, own)| *kept = own.widen());
                }
            }
        }
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        require!(
            self.gives == Gives::Contrast && pass.input_gradients[0].is_none(),
            "a Boltzmann machine learns by contrast alone, and passes no gradient on"
        );
        if self.frozen {
            return Ok(());
        }
        let Workspace { cpu, scratch, .. } = workspace;
        let (units, weights) = (self.units, &*pass.output_gradient);
        let chains = if self.chains > 0 { self.chains } else { pass.rows };
        // Persistent chains belong to no row, so they share the rows' weight evenly.
        let even = T::of(weights.iter().map(|own| own.widen()).sum::<f64>() / chains as f64);
        let (of_weight, of_biases) =
            pass.weight_gradient.split_at_mut(units.hidden * units.visible);
        let (of_hidden, of_visible) = of_biases.split_at_mut(units.hidden);
        let (of_rows, of_chains) = self.hidden.split_at_mut(pass.rows * units.hidden);
        let of_chain = |row: usize| if self.chains > 0 { even } else { weights[row] };
        let phases: [(_, _, &dyn Fn(usize) -> T); 2] = [
            (pass.inputs[0].dense()?, of_rows, &|row| -weights[row]),
            (
                &self.visible[..chains * units.visible],
                &mut of_chains[..chains * units.hidden],
                &of_chain,
            ),
        ];
        for (visible, hidden, weight_of) in phases {
            with_simd!(cpu.isa, T, |s| {
                let rows = visible.chunks(units.visible).zip(hidden.chunks_mut(units.hidden));
                for (row, (visible, hidden)) in rows.enumerate() {
                    lines::scale(s, hidden, weight_of(row));
                    lines::add_scaled(s, visible, weight_of(row), of_visible);
                }
                add_rows(s, hidden, of_hidden);
            });
            let operands = [
                matrix(hidden, units.hidden).reversed_axes().into(),
                matrix(visible, units.visible).into(),
            ];
            add_product(cpu, packs(scratch), operands, of_weight)?;
        }
        Ok(())
    }
}
