//! `y = activation(x Wᵀ + b)`, with `W` stored as outputs by inputs.

use super::epilogue::{add_rows, finish, revert_activation};
use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, PerVersion, Sizes, Takes,
    Workspace, matrix, matrix_mut,
};
use crate::activation::Activation;
use crate::error::Result;
use crate::gemm::{Packed, Product, Quantised, Start};
use crate::simd::{Real, with_simd};

/// A linear layer's options, on any engine.
#[derive(Clone, Copy)]
pub struct Shape {
    pub inputs: usize,
    pub outputs: usize,
    pub bias: bool,
    pub frozen: bool,
    pub activation: Activation,
}

impl Shape {
    pub fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            inputs: options.size("inputs")?,
            outputs: options.size("outputs")?,
            bias: options.flag("bias"),
            frozen: options.flag("frozen"),
            activation: options.activation(),
        })
    }

    pub fn sizes(self) -> Sizes {
        let weights = self.outputs * (self.inputs + usize::from(self.bias));
        Sizes { inputs: vec![self.inputs], output: self.outputs, weights, state: 0 }
    }
}

pub struct Linear<T: Real> {
    shape: Shape,
    forward_weights: PerVersion<Packed<T>>,
    backward_weights: PerVersion<Packed<T>>,
    /// If its forward passes multiply 8-bit integers.
    quantised: Option<PerVersion<Quantised<T>>>,
}

impl<T: Real> Linear<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let (forward_weights, backward_weights) = Default::default();
        let quantised = options.flag("int8").then(PerVersion::default);
        Ok(Self { shape: Shape::new(options)?, forward_weights, backward_weights, quantised })
    }
}

impl<T: Real> Declaration for Linear<T> {
    fn needs(options: &Options) -> Needs {
        Needs {
            takes: Takes::DenseOrSparse,
            rereads_inputs: true,
            absorbs_curves: true,
            ..Needs::activated(options)
        }
    }
}

impl<T: Real> Layer<T> for Linear<T> {
    fn sizes(&self) -> Sizes {
        self.shape.sizes()
    }

    fn forward(&mut self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let cpu = &workspace.cpu;
        let (weight, bias) = pass.weights.values.split_at(self.shape.outputs * self.shape.inputs);
        if let Input::Sparse(sparse) = pass.inputs[0] {
            sparse.multiply(cpu, weight, self.shape.inputs, pass.output);
            finish(cpu.isa, bias, self.shape.activation, pass.output);
            return Ok(());
        }
        if let Some(quantised) = &mut self.quantised {
            let Shape { inputs, outputs, activation, .. } = self.shape;
            let right =
                quantised.shared(pass.weights, |own| own.pack(cpu.isa, weight, bias, inputs))?;
            let share = cpu.share(pass.rows, inputs * outputs);
            let x = pass.inputs[0].dense()?.chunks(share * inputs);
            let parts = x.zip(pass.output.chunks_mut(share * outputs));
            return cpu.try_for_each_with(&mut workspace.scratch, parts, |scratch, (x, y)| {
                right.multiply(x, activation, y, &mut scratch.bytes)
            });
        }
        let right = self.forward_weights.shared(pass.weights, |packed| {
            packed.pack_on(cpu, matrix(weight, self.shape.inputs).t().into())
        })?;
        let left = matrix(pass.inputs[0].dense()?, self.shape.inputs).into();
        let start = if self.shape.bias { Start::Bias(bias) } else { Start::Zero };
        Product { left, right: right.right(), start, activation: self.shape.activation }
            .compute_on(cpu, matrix_mut(pass.output, self.shape.outputs));
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (cpu, packed) = (&workspace.cpu, &mut workspace.scratch[0].packed);
        let weight_count = self.shape.outputs * self.shape.inputs;
        let (weight_gradient, bias_gradient) = pass.weight_gradient.split_at_mut(weight_count);
        revert_activation(cpu, self.shape.activation, pass.output, pass.output_gradient)?;

        let gradient = matrix(pass.output_gradient, self.shape.outputs);
        if !self.shape.frozen {
            with_simd!(cpu.isa, T, |s| add_rows(s, pass.output_gradient, bias_gradient));
            if let Input::Sparse(sparse) = pass.inputs[0] {
                let inputs = self.shape.inputs;
                sparse.add_weight_gradient(cpu, pass.output_gradient, inputs, weight_gradient);
            } else {
                packed.pack_on(cpu, matrix(pass.inputs[0].dense()?, self.shape.inputs).into())?;
                Product::new(gradient.t().into(), packed.right(), Start::Output)
                    .compute_on(cpu, matrix_mut(weight_gradient, self.shape.inputs));
            }
        }

        if let Some(input_gradient) = &mut pass.input_gradients[0] {
            let weight = matrix(&pass.weights.values[..weight_count], self.shape.inputs);
            let right = self
                .backward_weights
                .get(pass.weights.version, |packed| packed.pack_on(cpu, weight.into()))?;
            Product::new(gradient.into(), right.right(), Start::Zero)
                .compute_on(cpu, matrix_mut(input_gradient, self.shape.inputs));
        }
        Ok(())
    }
}
