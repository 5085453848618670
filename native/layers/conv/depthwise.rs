//! Depthwise convolution, in which each channel has a filter of its own. A SIMD vector's lanes are
//! neighbouring channels. A *tap* is one position of the filter.

use super::geometry::Geometry;
use crate::error::{Result, element_count};
use crate::layers::support::epilogue::{add_rows, revert_activation};
use crate::layers::{
    Backward, Forward, Layer, PerVersion, Sizes, Workspace, forward_in_any_element,
};
use crate::memory::Buffer;
use crate::simd::{Activation, Element, Real, Simd, convert, with_simd};

/// The number of output pixels whose sums are in registers together.
const PIXELS: usize = 7;

pub struct Depthwise<T: Real> {
    geometry: Geometry,
    /// The weights as [`Geometry::pack_by_tap`] lays them out.
    packed_weights: PerVersion<Buffer<T>>,
}

impl<T: Real> Depthwise<T> {
    pub fn new(geometry: Geometry) -> Self {
        Self { geometry, packed_weights: PerVersion::default() }
    }

    fn run<V: Element<T>>(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, g) = (workspace, &self.geometry);
        let packed_weights = self
            .packed_weights
            .get(pass.weights.version, |packed| g.pack_by_tap(pass.weights.values, packed))?;
        let (share, _) = g.batching(cpu, pass.rows);
        let inputs = pass.inputs[0].dense()?.chunks(share * g.input_size());
        let parts = inputs.zip(pass.output.chunks_mut(share * g.output_size()));
        cpu.try_for_each_with(scratch, parts, |scratch, (x, y)| {
            let padded = scratch.values.reserve(g.patches.padded_size())?;
            for (x, y) in x.chunks(g.input_size()).zip(y.chunks_mut(g.output_size())) {
                // Each input is read many times, so bfloat16 is widened once, as it is padded.
                with_simd!(cpu.isa, T, |s| g.patches.pad(
                    x,
                    (padded, T::ZERO),
                    #[inline(always)]
                    |line, inside| convert(s, line, inside)
                ));
                with_simd!(cpu.isa, T, |s| convolve(s, g, packed_weights, padded, y));
            }
            Ok(())
        })
    }
}

impl<T: Real> Layer<T> for Depthwise<T> {
    fn sizes(&self) -> Sizes {
        self.geometry.sizes()
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, shared, .. }, g) = (workspace, &self.geometry);
        revert_activation(cpu, g.activation, pass.output, pass.output_gradient)?;
        let gradients = pass.output_gradient.chunks(g.output_size());
        if !g.frozen {
            let parts = shared.reserve(element_count(&[pass.rows, g.parameter_count()])?)?;
            let images = pass.inputs[0].dense()?.chunks(g.input_size()).zip(gradients.clone());
            let images = images.zip(parts.chunks_mut(g.parameter_count()));
            cpu.try_for_each_with(scratch, images, |scratch, ((x, dy), part)| {
                let padded = g.patches.padded(x, &mut scratch.values)?;
                with_simd!(cpu.isa, T, |s| weight_gradient(s, g, padded, dy, part));
                Ok(())
            })?;
            g.collect_weight_gradient(cpu, parts, pass.weight_gradient);
        }
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let packed_weights = self
            .packed_weights
            .get(pass.weights.version, |packed| g.pack_by_tap(pass.weights.values, packed))?;
        let images = gradients.zip(input_gradient.chunks_mut(g.input_size()));
        cpu.try_for_each_with(scratch, images, |scratch, (dy, dx)| {
            g.patches.sum_padded(dx, pass.adds, &mut scratch.values, |padded| {
                with_simd!(cpu.isa, T, |s| add_input_gradient(s, g, packed_weights, dy, padded))
            })
        })
    }
}

/// Convolves one padded image.
#[inline(always)]
fn convolve<S: Simd, V: Element<S::Elem>>(
    s: S,
    g: &Geometry,
    packed_weights: &[S::Elem],
    padded: &[S::Elem],
    y: &mut [V],
) {
    let (channels, taps, line) = (g.outputs, &g.patches.taps[..], g.padded_outputs());
    let pixels = &g.patches.pixels[..y.len() / channels];
    assert!(pixels[pixels.len() - 1] + taps[taps.len() - 1] + channels <= padded.len());
    for (tile_pixels, y) in pixels.chunks(PIXELS).zip(y.chunks_mut(PIXELS * channels)) {
        let starts: [_; PIXELS] = std::array::from_fn(|pixel| {
            padded.as_ptr().wrapping_add(tile_pixels[pixel.min(tile_pixels.len() - 1)])
        });
        for at in s.offsets(channels) {
            let mut sums = [s.read(packed_weights, taps.len() * line + at); PIXELS];
            macro_rules! sum {
                (|$address:ident| $load:expr) => {
                    for (tap, &offset) in taps.iter().enumerate() {
                        let weights = s.read(packed_weights, tap * line + at);
                        for (sum, start) in sums.iter_mut().zip(starts) {
                            let $address = start.wrapping_add(offset + at);
                            // SAFETY: offsets rise, and the last pixel's last tap is checked above.
                            *sum = s.mul_add(unsafe { $load }, weights, *sum);
                        }
                    }
                };
            }
            match channels - at {
                lanes if lanes < S::LANES => sum!(|address| s.load_first(address, lanes)),
                _ => sum!(|address| s.load(address)),
            }
            for (pixel, sum) in sums.into_iter().enumerate() {
                if pixel < tile_pixels.len() {
                    let value = match g.activation {
                        Activation::Relu => Activation::Relu.value(s, sum),
                        Activation::Hardswish => Activation::Hardswish.value(s, sum),
                        _ => sum,
                    };
                    V::write(s, &mut y[pixel * channels..][..channels], at, value);
                }
            }
        }
        // The other activations are too long to repeat for each pixel in the loop above.
        if !matches!(g.activation, Activation::Relu | Activation::Hardswish) {
            g.activation.apply(s, y);
        }
    }
}

/// Writes one image's weight gradient: a row of channels for each tap, and then one for the biases
/// if there are any.
#[inline(always)]
fn weight_gradient<S: Simd>(
    s: S,
    g: &Geometry,
    padded: &[S::Elem],
    dy: &[S::Elem],
    part: &mut [S::Elem],
) {
    let channels = g.outputs;
    part.fill(Real::ZERO);
    let (sums, bias_sums) = part.split_at_mut(g.weight_count());
    add_rows(s, dy, bias_sums);
    for (pixels, dy) in g.patches.pixels.chunks(PIXELS).zip(dy.chunks(PIXELS * channels)) {
        for (&offset, line) in g.patches.taps.iter().zip(sums.chunks_mut(channels)) {
            for at in s.offsets(channels) {
                let mut sum = s.read(line, at);
                for (start, dy) in pixels.iter().zip(dy.chunks(channels)) {
                    sum = s.mul_add(s.read(padded, start + offset + at), s.read(dy, at), sum);
                }
                s.write(line, at, sum);
            }
        }
    }
}

/// Adds each output's gradient, times the filter, to the inputs of one padded image that it read.
#[inline(always)]
fn add_input_gradient<S: Simd>(
    s: S,
    g: &Geometry,
    packed_weights: &[S::Elem],
    dy: &[S::Elem],
    padded: &mut [S::Elem],
) {
    let channels = g.outputs;
    for (start, dy) in g.patches.pixels.iter().zip(dy.chunks(channels)) {
        for (offset, line) in g.patches.taps.iter().zip(packed_weights.chunks(g.padded_outputs())) {
            let dx = &mut padded[start + offset..][..channels];
            for at in s.offsets(channels) {
                s.write(dx, at, s.mul_add(s.read(dy, at), s.read(line, at), s.read(dx, at)));
            }
        }
    }
}
