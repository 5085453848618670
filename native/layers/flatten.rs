//! Flattens each example of a batch. The kernel only copies. It declares that it needs row-major
//! input, so the planner in Scala first converts a channels-last image to PyTorch's order of
//! channel, height and width.

use super::{Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::copy_into;
use crate::error::Result;
use crate::simd::Real;

pub struct Flatten {
    size: usize,
}

impl Flatten {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self { size: options.size("size")? })
    }
}

impl Declaration for Flatten {
    fn needs(_: &Options) -> Needs {
        Needs { row_major: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Flatten {
    fn sizes(&self) -> Sizes {
        Sizes::same(self.size)
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        copy_into(&workspace.cpu, pass.inputs[0].dense()?, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            copy_into(&workspace.cpu, pass.output_gradient, input_gradient);
        }
        Ok(())
    }
}
