//! Squeeze-and-excitation: each channel of an image times a gate, which two small linear layers
//! make from the channels' means. ReLU follows the first, and a hard sigmoid the second.

use super::activation::curves::{Curve, Hardsigmoid};
use super::support::epilogue::add_rows;
use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::{ELEMENT_WORK, FlushDenormals};
use crate::error::{Result, element_count};
use crate::simd::{Real, Simd, lines, matvec, with_simd};

/// Its weights are each layer's matrix and then its biases.
pub struct SqueezeExcite {
    channels: usize,
    pixels: usize,
    reduced: usize,
    frozen: bool,
}

/// What one image's gate is made of.
struct Gate<'a, T> {
    means: &'a mut [T],
    hidden: &'a mut [T],
    values: &'a mut [T],
    slopes: &'a mut [T],
}

impl SqueezeExcite {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            channels: options.size("channels")?,
            pixels: options.size("pixels")?,
            reduced: options.size("reduced")?,
            frozen: options.flag("frozen"),
        })
    }

    fn gate_len(&self) -> usize {
        3 * self.channels + self.reduced
    }

    fn gate_in<'a, T>(&self, room: &'a mut [T]) -> Gate<'a, T> {
        let (means, room) = room.split_at_mut(self.channels);
        let (hidden, room) = room.split_at_mut(self.reduced);
        let (values, slopes) = room.split_at_mut(self.channels);
        Gate { means, hidden, values, slopes }
    }

    /// The first layer's weights, and the second's.
    fn layers<'a, T>(&self, weights: &'a [T]) -> (&'a [T], &'a [T]) {
        weights.split_at(self.reduced * (self.channels + 1))
    }

    #[inline(always)]
    fn open<T: Real, S: Simd<Elem = T>>(
        &self,
        s: S,
        weights: &[T],
        image: &[T],
        gate: &mut Gate<T>,
    ) {
        let (reducing, expanding) = self.layers(weights);
        gate.means.fill(T::ZERO);
        add_rows(s, image, gate.means);
        lines::scale(s, gate.means, T::of(1.0 / self.pixels as f64));
        affine(s, reducing, gate.means, gate.hidden);
        gate.hidden.iter_mut().filter(|sum| **sum < T::ZERO).for_each(|sum| *sum = T::ZERO);
        affine(s, expanding, gate.hidden, gate.values);
        for at in s.steps(self.channels) {
            let [value, slope] = Hardsigmoid::at(s, s.read(gate.values, at));
            s.write(gate.values, at, value);
            s.write(gate.slopes, at, slope);
        }
    }

    /// Writes one image's gradient. It leaves those at the two layers' sums in `sums`.
    #[inline(always)]
    fn revert<T: Real, S: Simd<Elem = T>>(
        &self,
        s: S,
        (weights, gate): (&[T], Gate<T>),
        (x, dy): (&[T], &[T]),
        (sums, dx): (&mut [T], Option<&mut [T]>),
    ) {
        let (channels, (reducing, expanding)) = (self.channels, self.layers(weights));
        let (early, late) = sums.split_at_mut(self.reduced);
        late.fill(T::ZERO);
        for (x, dy) in x.chunks(channels).zip(dy.chunks(channels)) {
            lines::add_products(s, x, dy, late);
        }
        lines::multiply(s, late, gate.slopes);
        matvec::multiply_transposed(s, expanding, late.iter().copied(), early);
        for (gradient, &hidden) in early.iter_mut().zip(&*gate.hidden) {
            *gradient = if hidden > T::ZERO { *gradient } else { T::ZERO };
        }
        let Some(dx) = dx else { return };
        let of_means = gate.slopes;
        let per_pixel = early.iter().map(|&gradient| gradient / T::of(self.pixels as f64));
        matvec::multiply_transposed(s, reducing, per_pixel, of_means);
        for (dy, dx) in dy.chunks(channels).zip(dx.chunks_mut(channels)) {
            lines::copy(s, of_means, dx);
            lines::add_products(s, dy, gate.values, dx);
        }
    }
}

#[inline(always)]
fn affine<S: Simd>(s: S, weights: &[S::Elem], inputs: &[S::Elem], outputs: &mut [S::Elem]) {
    let (matrix, biases) = weights.split_at(inputs.len() * outputs.len());
    matvec::multiply(s, matrix, inputs, outputs);
    lines::add(s, biases, outputs);
}

#[inline(always)]
fn add_affine_gradient<S: Simd>(
    s: S,
    inputs: &[S::Elem],
    gradients: &[S::Elem],
    sums: &mut [S::Elem],
) {
    let (matrix, biases) = sums.split_at_mut(inputs.len() * gradients.len());
    matvec::add_outer(s, gradients, inputs, matrix);
    lines::add(s, gradients, biases);
}

impl Declaration for SqueezeExcite {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for SqueezeExcite {
    fn sizes(&self) -> Sizes {
        let weights = 2 * self.channels * self.reduced + self.channels + self.reduced;
        Sizes { weights, ..Sizes::same(self.channels * self.pixels) }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, size) = (workspace, self.channels * self.pixels);
        let share = cpu.share(pass.rows, 2 * ELEMENT_WORK * size) * size;
        let parts = pass.inputs[0].dense()?.chunks(share).zip(pass.output.chunks_mut(share));
        cpu.try_for_each_with(scratch, parts, |scratch, (x, y)| {
            let mut gate = self.gate_in(scratch.values.reserve(self.gate_len())?);
            with_simd!(cpu.isa, T, |s| for (x, y) in x.chunks(size).zip(y.chunks_mut(size)) {
                self.open(s, pass.weights.values, x, &mut gate);
                for (x, y) in x.chunks(self.channels).zip(y.chunks_mut(self.channels)) {
                    for at in s.steps(self.channels) {
                        s.write(y, at, s.mul(s.read(x, at), s.read(gate.values, at)));
                    }
                }
            });
            Ok(())
        })
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, shared, .. }, size) = (workspace, self.channels * self.pixels);
        let (weights, each) = (pass.weights.values, self.gate_len() + self.reduced + self.channels);
        let rooms = shared.reserve(element_count(&[pass.rows, each])?)?;
        let mut wanted = pass.input_gradients[0].as_mut().map(|all| all.chunks_mut(size));
        let known = pass.inputs[0].dense()?.chunks(size).zip(pass.output_gradient.chunks(size));
        let images = known.zip(rooms.chunks_mut(each));
        let images = images.map(|image| (image, wanted.as_mut().and_then(Iterator::next)));
        cpu.for_each(images, |(((x, dy), room), dx)| {
            let (gate, sums) = room.split_at_mut(self.gate_len());
            let mut gate = self.gate_in(gate);
            with_simd!(cpu.isa, T, |s| {
                self.open(s, weights, x, &mut gate);
                self.revert(s, (weights, gate), (x, dy), (sums, dx));
            });
        });
        if !self.frozen {
            let _mode = FlushDenormals::new();
            let (reducing, expanding) =
                pass.weight_gradient.split_at_mut(self.layers(weights).0.len());
            with_simd!(cpu.isa, T, |s| for room in rooms.chunks_mut(each) {
                let (gate, sums) = room.split_at_mut(self.gate_len());
                let (gate, (early, late)) = (self.gate_in(gate), sums.split_at(self.reduced));
                add_affine_gradient(s, gate.means, early, reducing);
                add_affine_gradient(s, gate.hidden, late, expanding);
            });
        }
        Ok(())
    }
}
