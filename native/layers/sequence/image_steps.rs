//! Turns an image into a sequence, as a vision transformer does after its patch embedding. The
//! first step of the sequence is a learned vector (the class token), and each pixel's channels are
//! one more step.

use crate::error::Result;
use crate::layers::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::simd::Real;

/// Its weights are the class token.
pub struct ImageSteps {
    /// The number of values in a step, which is the image's number of channels.
    width: usize,
    /// The number of values in an image.
    size: usize,
    frozen: bool,
}

impl ImageSteps {
    pub fn new(options: &Options) -> Result<Self> {
        let width = options.size("channels")?;
        Ok(Self { width, size: width * options.size("pixels")?, frozen: options.flag("frozen") })
    }
}

impl Declaration for ImageSteps {
    fn needs(_: &Options) -> Needs {
        Needs::default()
    }
}

impl<T: Real> Layer<T> for ImageSteps {
    fn sizes(&self) -> Sizes {
        Sizes { output: self.width + self.size, weights: self.width, ..Sizes::same(self.size) }
    }

    fn forward(&mut self, _: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let images = pass.inputs[0].dense()?.chunks(self.size);
        for (image, steps) in images.zip(pass.output.chunks_mut(self.width + self.size)) {
            steps[..self.width].copy_from_slice(pass.weights.values);
            steps[self.width..].copy_from_slice(image);
        }
        Ok(())
    }

    fn backward(&mut self, _: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        for (row, steps) in pass.output_gradient.chunks(self.width + self.size).enumerate() {
            if !self.frozen {
                pass.weight_gradient.iter_mut().zip(steps).for_each(|(sum, &term)| *sum += term);
            }
            if let Some(images) = &mut pass.input_gradients[0] {
                images[row * self.size..][..self.size].copy_from_slice(&steps[self.width..]);
            }
        }
        Ok(())
    }
}
