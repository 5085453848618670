//! Squeeze-and-excitation, as in MobileNetV3. Each channel of an image is multiplied by a gate,
//! which two small linear layers compute from the means of the channels. ReLU follows the first
//! layer, and a hard sigmoid the second.

use super::activation::curves::{Curve, Hardsigmoid};
use super::support::epilogue::add_rows;
use super::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, forward_in_any_element,
};
use crate::cpu::{ELEMENT_WORK, FlushDenormals};
use crate::error::{Result, element_count};
use crate::simd::{Element, Real, Simd, lines, matvec, with_simd};

/// Its weights are the first layer's matrix and biases, and then the second layer's.
pub struct SqueezeExcite {
    channels: usize,
    pixels: usize,
    /// The number of hidden units between the two linear layers.
    reduced: usize,
    frozen: bool,
}

/// One image's gate, with the intermediate values that its backward pass needs.
struct Gate<'a, T> {
    means: &'a mut [T],
    hidden: &'a mut [T],
    values: &'a mut [T],
    /// The hard sigmoid's derivative for each channel.
    derivatives: &'a mut [T],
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

    /// The elements of a [`Gate`].
    fn gate_len(&self) -> usize {
        3 * self.channels + self.reduced
    }

    /// Lays a [`Gate`] out in `buffer`.
    fn gate_in<'a, T>(&self, buffer: &'a mut [T]) -> Gate<'a, T> {
        let (means, buffer) = buffer.split_at_mut(self.channels);
        let (hidden, buffer) = buffer.split_at_mut(self.reduced);
        let (values, derivatives) = buffer.split_at_mut(self.channels);
        Gate { means, hidden, values, derivatives }
    }

    /// The first layer's weights, and the second's.
    fn layers<'a, T>(&self, weights: &'a [T]) -> (&'a [T], &'a [T]) {
        weights.split_at(self.reduced * (self.channels + 1))
    }

    /// Computes the gate of one image.
    #[inline(always)]
    fn compute_gate<T: Real, S: Simd<Elem = T>, V: Element<T>>(
        &self,
        s: S,
        weights: &[T],
        image: &[V],
        gate: &mut Gate<T>,
    ) {
        let (reducing, expanding) = self.layers(weights);
        gate.means.fill(T::ZERO);
        add_rows(s, image, gate.means);
        lines::scale(s, gate.means, T::of(1.0 / self.pixels as f64));
        affine(s, reducing, gate.means, gate.hidden);
        gate.hidden.iter_mut().filter(|sum| **sum < T::ZERO).for_each(|sum| *sum = T::ZERO);
        affine(s, expanding, gate.hidden, gate.values);
        for at in s.offsets(self.channels) {
            let [value, derivative] = Hardsigmoid::at(s, s.read(gate.values, at));
            s.write(gate.values, at, value);
            s.write(gate.derivatives, at, derivative);
        }
    }

    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, size) = (workspace, self.channels * self.pixels);
        let share = cpu.items_per_thread(pass.rows, 2 * ELEMENT_WORK * size) * size;
        let parts = pass.inputs[0].dense()?.chunks(share).zip(pass.output.chunks_mut(share));
        cpu.try_for_each_with(scratch, parts, |scratch, (x, y)| {
            let mut gate = self.gate_in(scratch.values.reserve(self.gate_len())?);
            with_simd!(cpu.isa, T, |s| for (x, y) in x.chunks(size).zip(y.chunks_mut(size)) {
                self.compute_gate(s, pass.weights.values, x, &mut gate);
                for (x, y) in x.chunks(self.channels).zip(y.chunks_mut(self.channels)) {
                    for at in s.offsets(self.channels) {
                        V::write(s, y, at, s.mul(V::read(s, x, at), s.read(gate.values, at)));
                    }
                }
            });
            Ok(())
        })
    }

    /// Writes one image's input gradient, if `dx` is given. It leaves the gradients at the two
    /// linear layers' outputs in `sums`.
    #[inline(always)]
    fn image_backward<T: Real, S: Simd<Elem = T>>(
        &self,
        s: S,
        (weights, gate): (&[T], Gate<T>),
        (x, dy): (&[T], &[T]),
        (sums, dx): (&mut [T], Option<&mut [T]>),
    ) {
        let (channels, (reducing, expanding)) = (self.channels, self.layers(weights));
        let (hidden_gradient, gate_gradient) = sums.split_at_mut(self.reduced);
        gate_gradient.fill(T::ZERO);
        for (x, dy) in x.chunks(channels).zip(dy.chunks(channels)) {
            lines::add_products(s, x, dy, gate_gradient);
        }
        lines::multiply(s, gate_gradient, gate.derivatives);
        matvec::multiply_transposed(s, expanding, gate_gradient.iter().copied(), hidden_gradient);
        for (gradient, &hidden) in hidden_gradient.iter_mut().zip(&*gate.hidden) {
            *gradient = if hidden > T::ZERO { *gradient } else { T::ZERO };
        }
        let Some(dx) = dx else { return };
        let mean_gradient = gate.derivatives;
        let per_pixel =
            hidden_gradient.iter().map(|&gradient| gradient / T::of(self.pixels as f64));
        matvec::multiply_transposed(s, reducing, per_pixel, mean_gradient);
        for (dy, dx) in dy.chunks(channels).zip(dx.chunks_mut(channels)) {
            lines::copy(s, mean_gradient, dx);
            lines::add_products(s, dy, gate.values, dx);
        }
    }
}

/// A linear layer whose `weights` are a matrix and then the biases.
#[inline(always)]
fn affine<S: Simd>(s: S, weights: &[S::Elem], inputs: &[S::Elem], outputs: &mut [S::Elem]) {
    let (matrix, biases) = weights.split_at(inputs.len() * outputs.len());
    matvec::multiply(s, matrix, inputs, outputs);
    lines::add(s, biases, outputs);
}

/// Adds one image's gradient of such a layer's weights to `sums`.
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
        Needs { rereads_inputs: true, offers_bfloat16: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for SqueezeExcite {
    fn sizes(&self) -> Sizes {
        let weights = 2 * self.channels * self.reduced + self.channels + self.reduced;
        Sizes { weights, ..Sizes::same(self.channels * self.pixels) }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, shared, .. }, size) = (workspace, self.channels * self.pixels);
        let (weights, per_image) =
            (pass.weights.values, self.gate_len() + self.reduced + self.channels);
        let buffers = shared.reserve(element_count(&[pass.rows, per_image])?)?;
        let mut input_gradients = pass.input_gradients[0].as_mut().map(|all| all.chunks_mut(size));
        let inputs = pass.inputs[0].dense()?.chunks(size).zip(pass.output_gradient.chunks(size));
        let images = inputs.zip(buffers.chunks_mut(per_image));
        let images = images.map(|image| (image, input_gradients.as_mut().and_then(Iterator::next)));
        cpu.for_each(images, |(((x, dy), buffer), dx)| {
            let (gate, sums) = buffer.split_at_mut(self.gate_len());
            let mut gate = self.gate_in(gate);
            with_simd!(cpu.isa, T, |s| {
                self.compute_gate(s, weights, x, &mut gate);
                self.image_backward(s, (weights, gate), (x, dy), (sums, dx));
            });
        });
        if !self.frozen {
            let _mode = FlushDenormals::new();
            let (reducing, expanding) =
                pass.weight_gradient.split_at_mut(self.layers(weights).0.len());
            with_simd!(cpu.isa, T, |s| for buffer in buffers.chunks_mut(per_image) {
                let (gate, sums) = buffer.split_at_mut(self.gate_len());
                let (gate, (hidden_gradient, gate_gradient)) =
                    (self.gate_in(gate), sums.split_at(self.reduced));
                add_affine_gradient(s, gate.means, hidden_gradient, reducing);
                add_affine_gradient(s, gate.hidden, gate_gradient, expanding);
            });
        }
        Ok(())
    }
}
