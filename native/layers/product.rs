//! The element-wise product of several inputs, as in a gated unit: `y = x₁ x₂ …`. Matrix products
//! are in [`crate::gemm`].

use super::{Backward, Declaration, Forward, Input, Layer, Needs, Options, Sizes, Workspace};
use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::{Result, require};
use crate::simd::{Real, with_simd};

/// Each input's gradient reads all the others, so the work grows with the square of this.
const MAX_INPUTS: usize = 1 << 10;

pub struct Product {
    inputs: usize,
    size: usize,
}

impl Product {
    pub fn new(options: &Options) -> Result<Self> {
        let inputs = options.size("inputs")?;
        require!(inputs <= MAX_INPUTS, "a product takes up to {MAX_INPUTS} inputs; nest several");
        Ok(Self { inputs, size: options.row_size()? })
    }
}

impl Declaration for Product {
    fn needs(_: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::default() }
    }
}

impl<T: Real> Layer<T> for Product {
    fn sizes(&self) -> Sizes {
        Sizes { inputs: vec![self.size; self.inputs], output: self.size, ..Sizes::default() }
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        multiply(&workspace.cpu, &Input::all_dense(pass.inputs)?, pass.output);
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let mut factors = Input::all_dense(pass.inputs)?;
        for (index, gradient) in pass.input_gradients.iter_mut().enumerate() {
            let Some(gradient) = gradient else { continue };
            // Dividing the output by this input would fail where it is zero.
            let factor = std::mem::replace(&mut factors[index], pass.output_gradient);
            multiply(&workspace.cpu, &factors, gradient);
            factors[index] = factor;
        }
        Ok(())
    }
}

/// Sets `products` to the element-wise product of the `factors`.
fn multiply<T: Real>(cpu: &Cpu, factors: &[&[T]], products: &mut [T]) {
    let share = cpu.items_per_thread(products.len(), ELEMENT_WORK);
    cpu.for_each(products.chunks_mut(share).enumerate(), |(part, products)| {
        with_simd!(cpu.isa, T, |s| for at in s.offsets(products.len()) {
            let mut product = s.constant(1.0);
            for factor in factors {
                product = s.mul(product, s.read(factor, part * share + at));
            }
            s.write(products, at, product);
        });
    });
}
