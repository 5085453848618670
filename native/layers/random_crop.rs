//! Data augmentation, as torchvision's `RandomResizedCrop` and `RandomHorizontalFlip`. In training,
//! each image is replaced by a random window of itself, scaled back to its size, and half of the
//! images are mirrored. The choices are a hash of the pass's seed and the image's position in the
//! batch. For inference the layer only copies. Images are channels-last.

use super::support::random::hash;
use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::error::{Result, element_count, require};
use crate::simd::Real;

/// A window's aspect ratio differs from the image's by at most this factor.
const MAX_ASPECT_RATIO: f64 = 4.0 / 3.0;

pub struct RandomCrop {
    channels: usize,
    /// The image's height and width.
    sides: [usize; 2],
    /// The smallest fraction of the image's area that a window covers.
    min_area: f64,
    /// The seed of the last forward pass, from which the backward pass draws the same windows.
    seed: u64,
}

impl RandomCrop {
    pub fn new(options: &Options) -> Result<Self> {
        let (channels, sides) = (options.size("channels")?, options.pair("input", Options::size)?);
        element_count(&[channels, sides[0], sides[1]])?;
        let min_area = options.real("least")?;
        require!(
            min_area > 0.0 && min_area <= 1.0,
            "a crop keeps a share above 0, up to 1, not {min_area}"
        );
        Ok(Self { channels, sides, min_area, seed: 0 })
    }

    fn size(&self) -> usize {
        self.channels * self.sides[0] * self.sides[1]
    }

    /// Draws the window of the batch's image number `image`, and calls `visit` for each term of the
    /// bilinear interpolation, with the index of the output element, the index of the input
    /// element, and its weight.
    fn for_each_tap<T: Real>(&self, image: usize, mut visit: impl FnMut(usize, usize, T)) {
        // Each image has eight positions in the random sequence, of which it uses five.
        let draw =
            |at: u32| f64::from(hash(self.seed, 8 * image as u32 + at)) / f64::from(u32::MAX);
        let area = self.min_area + (1.0 - self.min_area) * draw(0);
        // The ratio is log-uniform, as in torchvision.
        let aspect_ratio = MAX_ASPECT_RATIO.powf(2.0 * draw(1) - 1.0);
        // These are the window's height and width, as fractions of the image's.
        let fractions =
            [area / aspect_ratio, area * aspect_ratio].map(|square| square.sqrt().min(1.0));
        // For each output position along an axis, find its two input neighbours and their weights.
        let [rows, mut columns] = [0, 1].map(|axis| {
            let side = self.sides[axis];
            let start = draw(2 + axis as u32) * (1.0 - fractions[axis]) * side as f64;
            Vec::from_iter((0..side).map(|at| {
                // The halves map pixel centres to pixel centres, as `align_corners=False` does.
                let place = (start + (at as f64 + 0.5) * fractions[axis] - 0.5)
                    .clamp(0.0, side as f64 - 1.0);
                let (below, rest) = (place as usize, place.fract());
                [(below, T::of(1.0 - rest)), ((below + 1).min(side - 1), T::of(rest))]
            }))
        });
        // This is the horizontal flip.
        if draw(4) < 0.5 {
            columns.reverse();
        }
        let pixels = rows.iter().flat_map(|row| columns.iter().map(move |column| (row, column)));
        for (pixel, (row, column)) in pixels.enumerate() {
            for &(y, down) in row {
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
