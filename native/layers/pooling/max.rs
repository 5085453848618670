//! Max pooling. Where a window has several equal maxima, the first in row-major order gets the
//! gradient.

use std::ops::Range;

use crate::cpu::{Cpu, ELEMENT_WORK, pieces, read_ahead};
use crate::error::{Result, require};
use crate::layers::support::argmax::{Argmax, MAX_IMAGE, NanTracker, find_argmax, scatter_add};
use crate::layers::support::window::Window;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::memory::{BFloat16, Buffer};
use crate::simd::{Element, Real, Simd, with_simd};

pub struct MaxPool {
    window: Window,
    /// Where each maximum of the last training pass came from.
    positions: Buffer<u32>,
    /// False if no layer before it is trained. A training pass then records no positions.
    has_backward: bool,
}

impl MaxPool {
    pub fn new(options: &Options) -> Result<Self> {
        let window = Window::pooling(options)?;
        require!(window.input_size() <= MAX_IMAGE, "an image may have up to {MAX_IMAGE} values");
        let has_backward = options.find("inputGradient") != Some(0.0);
        Ok(Self { window, positions: Buffer::default(), has_backward })
    }

    /// The forward pass that records no positions.
    fn pool_values<T: Real, V: Element<T>>(&self, cpu: &Cpu, pass: Forward<T, V>) -> Result<()> {
        let window = &self.window;
        let (x, line) = (pass.inputs[0].dense()?, window.output[1] * window.channels);
        let lines = pass.rows * window.output[0];
        let share = cpu.items_per_thread(lines, x.len() / lines * ELEMENT_WORK);
        let parts = pieces(0..lines, share).zip(pass.output.chunks_mut(share * line));
        cpu.for_each(parts, |(lines, y)| with_simd!(cpu.isa, T, |s| pool(s, window, x, lines, y)));
        Ok(())
    }
}

impl Declaration for MaxPool {
    fn needs(_: &Options) -> Needs {
        Needs { offers_bfloat16: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for MaxPool {
    fn sizes(&self) -> Sizes {
        self.window.pooling_sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        if pass.training && self.has_backward {
            let positions = self.positions.reserve(pass.output.len())?;
            let mut argmax = Argmax { values: pass.output, positions };
            find_argmax(&workspace.cpu, &self.window, None, pass.inputs[0].dense()?, &mut argmax);
            return Ok(());
        }
        self.pool_values(&workspace.cpu, pass)
    }

    fn forward_bfloat16(
        &mut self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, BFloat16>,
    ) -> Result<()> {
        self.pool_values(&workspace.cpu, pass)
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (cpu, window) = (&workspace.cpu, &self.window);
        let (inputs, outputs) = window.pooling_shares(cpu, pass.rows);
        let dy = &*pass.output_gradient;
        require!(
            dy.len() <= self.positions.len(),
            "the backward pass needs a training pass before it"
        );
        let gradients = dy.chunks(outputs).zip(self.positions.chunks(outputs));
        cpu.for_each(input_gradient.chunks_mut(inputs).zip(gradients), |(dx, (dy, positions))| {
            let (input, output) = (window.input_size(), window.output_pixels() * window.channels);
            // Image by image, so that the zeros are still cached when they are added to.
            let gradients = dy.chunks(output).zip(positions.chunks(output));
            for (dx, (dy, positions)) in dx.chunks_mut(input).zip(gradients) {
                dx.fill(T::ZERO);
                scatter_add(window.channels, dy, positions, dx);
            }
        });
        Ok(())
    }
}

/// Pools the output rows `lines`, counted through all images, without recording positions.
#[inline(always)]
fn pool<S: Simd, V: Element<S::Elem>>(
    s: S,
    window: &Window,
    x: &[V],
    lines: Range<usize>,
    y: &mut [V],
) {
    let channels = window.channels;
    window.for_each_patch(
        lines,
        #[inline(always)]
        |patch| {
            for at in s.offsets(channels) {
                let (mut largest, mut nans) = (s.constant(f64::NEG_INFINITY), NanTracker::new(s));
                patch.for_each_pixel(
                    #[inline(always)]
                    |pixel| {
                        read_ahead(x, pixel + at);
                        // Lanes past the last channel belong to the next pixel, and are dropped below.
                        let value = V::read(s, x, pixel + at);
                        largest = s.max(value, largest);
                        nans.watch(s, value);
                    },
                );
                V::write(
                    s,
                    &mut y[..patch.output + channels],
                    patch.output + at,
                    nans.propagate(s, largest),
                );
            }
        },
    );
}
