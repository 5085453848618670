//! Concatenates its inputs along their channels. Images are channels-last, so every output pixel is
//! the inputs' pixels one after another.

use std::slice::from_raw_parts_mut;

use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, PerInput, Sizes, Workspace,
    forward_in_any_element,
};
use crate::cpu::{Cpu, ELEMENT_WORK, SharedSlice, read_ahead};
use crate::error::{Result, element_count};
use crate::simd::{Element, Real, lines, with_simd};

pub struct Concat {
    pixels: usize,
    /// The number of channels of each input. `channels` is their sum.
    widths: Vec<usize>,
    channels: usize,
}

impl Concat {
    pub fn new(options: &Options) -> Result<Self> {
        let widths =
            (0..options.size("inputs")?).map(|input| options.size(&format!("channels{input}")));
        let widths: Vec<usize> = widths.collect::<Result<_>>()?;
        let (pixels, channels) = (options.size("pixels")?, widths.iter().sum());
        element_count(&[pixels, channels])?;
        Ok(Self { pixels, widths, channels })
    }

    /// The number of pixels for each thread.
    fn share(&self, cpu: &Cpu, rows: usize) -> usize {
        cpu.items_per_thread(rows * self.pixels, self.channels * ELEMENT_WORK)
    }

    fn run<T: Real, V: Element<T>>(
        &self,
        workspace: &mut Workspace<T>,
        pass: Forward<T, V>,
    ) -> Result<()> {
        let (cpu, inputs) = (&workspace.cpu, Input::all_dense(pass.inputs)?);
        let share = self.share(cpu, pass.rows);
        cpu.for_each(pass.output.chunks_mut(share * self.channels).enumerate(), |(part, y)| {
            let pixels = (part * share..).zip(y.chunks_mut(self.channels));
            with_simd!(cpu.isa, T, |s| for (pixel, mut joined) in pixels {
                for (x, &width) in inputs.iter().zip(&self.widths) {
                    let source = &x[pixel * width..][..width];
                    let target = joined.split_off_mut(..width).expect("the widths add up");
                    for at in s.offsets(width) {
                        read_ahead(source, at);
                        read_ahead(target, at);
                        V::write(s, target, at, V::read(s, source, at));
                    }
                }
            });
        });
        Ok(())
    }
}

impl Declaration for Concat {
    fn needs(_: &Options) -> Needs {
        Needs { offers_bfloat16: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Concat {
    fn sizes(&self) -> Sizes {
        let inputs = self.widths.iter().map(|width| width * self.pixels).collect();
        Sizes { inputs, output: self.channels * self.pixels, ..Sizes::default() }
    }

    forward_in_any_element!(run);

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (share, dy) = (self.share(&workspace.cpu, pass.rows), &*pass.output_gradient);
        let targets: PerInput<_> = pass
            .input_gradients
            .iter_mut()
            .map(|gradient| gradient.as_deref_mut().map(SharedSlice::new))
            .collect();
        workspace.cpu.for_each(dy.chunks(share * self.channels).enumerate(), |(part, dy)| {
            let pixels = (part * share..).zip(dy.chunks(self.channels));
            with_simd!(workspace.cpu.isa, T, |s| for (pixel, mut joined) in pixels {
                for (dx, &width) in targets.iter().zip(&self.widths) {
                    let channels = joined.split_off(..width).expect("the widths add up");
                    if let Some(dx) = dx {
                        // SAFETY: this pixel of each gradient is this thread's alone.
                        let dx = unsafe {
                            from_raw_parts_mut(dx.checked_ptr(pixel * width, width), width)
                        };
                        lines::copy_prefetching(s, channels, dx, read_ahead);
                    }
                }
            });
        });
        Ok(())
    }
}
