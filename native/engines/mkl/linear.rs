//! A linear layer on MKL's GEMM: `y = activation(x Wᵀ + b)`. `dx`, `dy`, `dw` and `db` are the
//! gradients of `x`, `y`, `W` and `b`.

use super::Mkl;
use crate::error::Result;
use crate::layers::linear::Shape;
use crate::layers::support::epilogue::{add_rows, finish, revert_activation};
use crate::layers::{
    Backward, Declaration, Forward, Layer, Needs, Options, Sizes, Workspace, matrix, matrix_mut,
};
use crate::simd::{Real, with_simd};

/// The library, and the layer's sizes and options. Its weights are `W`, outputs by inputs as in
/// PyTorch, followed by any bias.
pub struct Linear(Mkl, Shape);

impl Linear {
    pub fn new(mkl: Mkl, options: &Options) -> Result<Self> {
        Ok(Self(mkl, Shape::new(options)?))
    }
}

impl Declaration for Linear {
    fn needs(options: &Options) -> Needs {
        Needs { rereads_inputs: true, ..Needs::activated(options) }
    }
}

impl<T: Real> Layer<T> for Linear {
    fn sizes(&self) -> Sizes {
        self.1.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let (cpu, Self(mkl, Shape { inputs, outputs, activation, .. })) = (&workspace.cpu, &*self);
        let (weight, bias) = pass.weights.values.split_at(outputs * inputs);
        // Each thread takes this many rows of the batch.
        let share = cpu.items_per_thread(pass.rows, weight.len());
        let parts = pass.inputs[0]
            .dense()?
            .chunks(share * inputs)
            .zip(pass.output.chunks_mut(share * outputs));
        cpu.for_each(parts, |(x, y)| {
            let weight = matrix(weight, *inputs);
            mkl.multiply(matrix(x, *inputs), weight.t(), 0.0, matrix_mut(y, *outputs));
            // This adds the bias and applies the activation.
            finish(cpu.isa, bias, *activation, y);
        });
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (cpu, mkl) = (&workspace.cpu, self.0);
        let Shape { inputs, outputs, frozen, activation, .. } = self.1;
        // From here on, the output's gradient is the one before the activation.
        revert_activation(cpu, activation, pass.output, pass.output_gradient)?;
        let dy = matrix(pass.output_gradient, outputs);
        if !frozen {
            let (dw, db) = pass.weight_gradient.split_at_mut(outputs * inputs);
            with_simd!(cpu.isa, T, |s| add_rows(s, pass.output_gradient, db));
            // `dw += dyᵀ x`. The 1.0 is BLAS's beta, which keeps the gradient so far.
            mkl.multiply_on(
                cpu,
                dy.t(),
                matrix(pass.inputs[0].dense()?, inputs),
                1.0,
                matrix_mut(dw, inputs),
            );
        }
        if let Some(dx) = &mut pass.input_gradients[0] {
            let weight = matrix(&pass.weights.values[..outputs * inputs], inputs);
            mkl.multiply_on(cpu, dy, weight, 0.0, matrix_mut(dx, inputs));
        }
        Ok(())
    }
}
