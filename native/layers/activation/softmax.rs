//! Softmax: `y = exp(x) / Σ exp(x)` over each pixel's channels. A flat row is one pixel.

use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::Result;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, kept,
};
use crate::simd::math::shifted_exps;
use crate::simd::{Real, with_simd};

pub struct Softmax {
    channels: usize,
    pixels: usize,
}

impl Softmax {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { channels: options.size("channels")?, pixels: options.size("pixels")? })
    }

    /// The elements for each thread: whole pixels.
    fn share(&self, cpu: &Cpu, rows: usize) -> usize {
        cpu.items_per_thread(rows * self.pixels, 4 * ELEMENT_WORK * self.channels) * self.channels
    }
}

impl Declaration for Softmax {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_output: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Softmax {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.channels * self.pixels)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (cpu, share) = (&workspace.cpu, self.share(&workspace.cpu, pass.rows));
        cpu.for_each(
            pass.inputs[0].dense()?.chunks(share).zip(pass.output.chunks_mut(share)),
            |(x, y)| {
                with_simd!(cpu.isa, T, |s| for (x, y) in
                    x.chunks(self.channels).zip(y.chunks_mut(self.channels))
                {
                    shifted_exps(s, x, y);
                    let scale = T::of(1.0 / y.iter().map(|y| y.widen()).sum::<f64>());
                    y.iter_mut().for_each(|y| *y *= scale);
                });
            },
        );
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let (cpu, share) = (&workspace.cpu, self.share(&workspace.cpu, pass.rows));
        let chunks = kept(pass.output)?.chunks(share).zip(pass.output_gradient.chunks(share));
        cpu.for_each(chunks.zip(input_gradient.chunks_mut(share)), |((y, dy), dx)| {
            let pixels = y.chunks(self.channels).zip(dy.chunks(self.channels));
            with_simd!(cpu.isa, T, |_s| for ((y, dy), dx) in
                pixels.zip(dx.chunks_mut(self.channels))
            {
                let mean_gradient =
                    T::of(y.iter().zip(dy).map(|(y, dy)| y.widen() * dy.widen()).sum());
                for ((&y, &dy), dx) in y.iter().zip(dy).zip(dx) {
                    *dx = y * (dy - mean_gradient);
                }
            });
        });
        Ok(())
    }
}
