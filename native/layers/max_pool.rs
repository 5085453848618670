//! Each window's largest value. Of equal ones, the first in row order gets the gradient.

use std::ops::Range;

use super::window::Window;
use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, kept};
use crate::cpu::{ELEMENT_WORK, pieces, read_ahead};
use crate::error::Result;
use crate::simd::{Real, Simd, with_simd};

pub struct MaxPool(Window);

impl MaxPool {
    pub fn new(options: &Options) -> Result<Self> {
        Window::pooling(options).map(Self)
    }
}

impl Declaration for MaxPool {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, rereads_output: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for MaxPool {
    fn sizes(&self) -> Sizes {
        self.0.pooling_sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (cpu, window) = (&workspace.cpu, &self.0);
        let (x, line) = (pass.inputs[0].dense()?, window.output[1] * window.channels);
        let lines = pass.rows * window.output[0];
        let share = cpu.share(lines, x.len() / lines * ELEMENT_WORK);
        cpu.for_each(
            pieces(0..lines, share).zip(pass.output.chunks_mut(share * line)),
            |(lines, y)| {
                with_simd!(cpu.isa, T, |s| pool(s, window, x, lines, y));
            },
        );
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (cpu, window) = (&workspace.cpu, &self.0);
        let (inputs, outputs) = window.pooling_shares(cpu, pass.rows);
        let before = pass.inputs[0].dense()?.chunks(inputs).zip(input_gradient.chunks_mut(inputs));
        let after = kept(pass.output)?.chunks(outputs).zip(pass.output_gradient.chunks(outputs));
        cpu.for_each(before.zip(after), |((x, dx), (y, dy))| {
            let (input, output) = (window.input_size(), window.output_pixels() * window.channels);
            // Image by image, so that the zeros are still cached when they are added to.
            let after = y.chunks(output).zip(dy.chunks(output));
            for ((x, dx), (y, dy)) in x.chunks(input).zip(dx.chunks_mut(input)).zip(after) {
                dx.fill(T::ZERO);
                with_simd!(cpu.isa, T, |s| route(s, window, x, y, dy, dx));
            }
        });
        Ok(())
    }
}

#[inline(always)]
fn pool<S: Simd>(s: S, window: &Window, x: &[S::Elem], lines: Range<usize>, y: &mut [S::Elem]) {
    let (channels, zero) = (window.channels, s.constant(0.0));
    window.for_each_patch(
        lines,
        #[inline(always)]
        |patch| {
            for at in s.steps(channels) {
                let (mut largest, mut nan) = (s.constant(f64::NEG_INFINITY), zero);
                patch.for_each_pixel(
                    #[inline(always)]
                    |pixel| {
                        read_ahead(x, pixel + at);
                        // Lanes past the last channel belong to the next pixel, and are dropped below.
                        let value = s.read(x, pixel + at);
                        largest = s.max(value, largest);
                        // Clamping to zero leaves only a NaN, which `max` would lose.
                        nan = s.add(nan, s.min(zero, s.max(zero, value)));
                    },
                );
                s.write(&mut y[..patch.output + channels], patch.output + at, s.add(largest, nan));
            }
        },
    );
}

/// Finds each maximum again, which costs less than storing where it was.
#[inline(always)]
fn route<S: Simd>(
    s: S,
    window: &Window,
    x: &[S::Elem],
    y: &[S::Elem],
    dy: &[S::Elem],
    dx: &mut [S::Elem],
) {
    let (channels, zero) = (window.channels, s.constant(0.0));
    window.for_each_patch(
        0..window.output[0],
        #[inline(always)]
        |patch| {
            for at in s.steps(channels) {
                let largest = s.read(y, patch.output + at);
                let mut unclaimed = s.read(dy, patch.output + at);
                patch.for_each_pixel(
                    #[inline(always)]
                    |pixel| {
                        read_ahead(x, pixel + at);
                        let (value, sums) = (s.read(x, pixel + at), &mut dx[..pixel + channels]);
                        let claimed = s.if_greater(largest, value, zero, unclaimed);
                        unclaimed = s.if_greater(largest, value, unclaimed, zero);
                        s.write(sums, pixel + at, s.add(s.read(sums, pixel + at), claimed));
                    },
                );
            }
        },
    );
}
