//! Sigmoid, tanh, ReLU, leaky ReLU or the identity as a layer of its own, for where it could not be
//! fused into the layer before it.

use crate::cpu::{ELEMENT_WORK, copy_into};
use crate::error::Result;
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, kept,
};
use crate::simd::{Activation, Real, specialise, with_simd};

pub struct Elementwise {
    size: usize,
    activation: Activation,
}

impl Elementwise {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { size: options.row_size()?, activation: options.activation() })
    }
}

impl Declaration for Elementwise {
    fn needs(options: &Options) -> Needs {
        match options.activation() {
            Activation::Identity => Needs::default(),
            Activation::LeakyRelu(_) => Needs { rereads_inputs: true, ..Needs::default() },
            _ => Needs { rereads_output: true, ..Needs::default() },
        }
    }
}

impl<T: Real> Layer<T> for Elementwise {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.size)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let cpu = &workspace.cpu;
        let share = cpu.items_per_thread(pass.output.len(), ELEMENT_WORK);
        cpu.for_each(
            pass.inputs[0].dense()?.chunks(share).zip(pass.output.chunks_mut(share)),
            |(x, y)| {
                with_simd!(cpu.isa, T, |s| specialise!(self.activation, |constant| {
                    for at in s.offsets(y.len()) {
                        s.write(y, at, constant.value(s, s.read(x, at)));
                    }
                }));
            },
        );
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let Some(input_gradient) = &mut pass.input_gradients[0] else { return Ok(()) };
        let cpu = &workspace.cpu;
        let share = cpu.items_per_thread(input_gradient.len(), ELEMENT_WORK);
        let saved = match self.activation {
            Activation::Identity => {
                copy_into(cpu, pass.output_gradient, input_gradient);
                return Ok(());
            }
            // With a negative slope the output no longer shows the sign of the input, so the input
            // is used.
            Activation::LeakyRelu(_) => pass.inputs[0].dense()?,
            _ => kept(pass.output)?,
        };
        let chunks = saved.chunks(share).zip(pass.output_gradient.chunks(share));
        cpu.for_each(chunks.zip(input_gradient.chunks_mut(share)), |((y, dy), dx)| {
            with_simd!(cpu.isa, T, |s| specialise!(self.activation, |constant| {
                for at in s.offsets(dx.len()) {
                    s.write(dx, at, constant.gradient(s, s.read(y, at), s.read(dy, at)));
                }
            }));
        });
        Ok(())
    }
}
