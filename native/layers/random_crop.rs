//! In training, each image becomes a random window of itself, scaled back to its size, and half of
//! them are mirrored. The choices are a hash of the pass's seed and the image's place in it.

use super::support::random::hash;
use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::error::{Result, element_count, require};
use crate::simd::Real;

/// A window is at most this much wider or taller in its proportions than the image.
const STRETCH: f64 = 4.0 / 3.0;

pub struct RandomCrop {
    channels: usize,
    sides: [usize; 2],
    /// The least share of the image's area that a window has.
    least: f64,
    seed: u64,
}

impl RandomCrop {
    pub fn new(options: &Options) -> Result<Self> {
        let (channels, sides) = (options.size("channels")?, options.pair("input", Options::size)?);
        element_count(&[channels, sides[0], sides[1]])?;
        let least = options.real("least")?;
        require!(least > 0.0 && least <= 1.0, "a crop keeps a share above 0, up to 1, not {least}");
        Ok(Self { channels, sides, least, seed: 0 })
    }

    fn size(&self) -> usize {
        self.channels * self.sides[0] * self.sides[1]
    }

    /// Calls `visit` with each output element, an input element that bears on it, and its weight.
    fn for_each_tap<T: Real>(&self, image: usize, mut visit: impl FnMut(usize, usize, T)) {
        let draw =
            |at: u32| f64::from(hash(self.seed, 8 * image as u32 + at)) / f64::from(u32::MAX);
        let area = self.least + (1.0 - self.least) * draw(0);
        let stretch = STRETCH.powf(2.0 * draw(1) - 1.0);
        let shares = [area / stretch, area * stretch].map(|square| square.sqrt().min(1.0));
        let [lines, mut columns] = [0, 1].map(|axis| {
            let side = self.sides[axis];
            let start = draw(2 + axis as u32) * (1.0 - shares[axis]) * side as f64;
            Vec::from_iter((0..side).map(|at| {
                let place =
                    (start + (at as f64 + 0.5) * shares[axis] - 0.5).clamp(0.0, side as f64 - 1.0);
                let (below, rest) = (place as usize, place.fract());
                [(below, T::of(1.0 - rest)), ((below + 1).min(side - 1), T::of(rest))]
            }))
        });
        if draw(4) < 0.5 {
            columns.reverse();
        }
        let pixels = lines.iter().flat_map(|line| columns.iter().map(move |column| (line, column)));
        for (pixel, (line, column)) in pixels.enumerate() {
            for &(y, down) in line {
                for &(x, across) in column {
                    let source = (y * self.sides[1] + x) * self.channels;
                    for channel in 0..self.channels {
                        visit(pixel * self.channels + channel, source + channel, down * across);
                    }
                }
            }
        }
    }
}

impl Declaration for RandomCrop {
    fn needs(_: &Options) -> Needs {
        Needs::default()
    }
}

impl<T: Real> Layer<T> for RandomCrop {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.size())
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let inputs = pass.inputs[0].dense()?;
        self.seed = pass.seed;
        if !pass.training {
            pass.output.copy_from_slice(inputs);
            return Ok(());
        }
        let images = inputs.chunks(self.size()).zip(pass.output.chunks_mut(self.size()));
        workspace.cpu.for_each(images.enumerate(), |(image, (x, y))| {
            y.fill(T::ZERO);
            self.for_each_tap(image, |output, input, weight: T| y[output] += weight * x[input]);
        });
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(gradients) = &mut pass.input_gradients[0] else { return Ok(()) };
        let images =
            pass.output_gradient.chunks(self.size()).zip(gradients.chunks_mut(self.size()));
        workspace.cpu.for_each(images.enumerate(), |(image, (dy, dx))| {
            dx.fill(T::ZERO);
            self.for_each_tap(image, |output, input, weight: T| dx[input] += weight * dy[output]);
        });
        Ok(())
    }
}
