//! `y = activation(x Wᵀ + b)`, with `W` stored as outputs by inputs.

use super::shortcut::{shortcut, start};
use super::support::epilogue::{finish, revert_and_add};
use super::{
    Backward, Declaration, Forward, Input, Layer, Needs, Options, PerVersion, Sizes, Takes,
    Workspace, matrix, matrix_mut, packs,
};
use crate::cpu::ELEMENT_WORK;
use crate::error::Result;
use crate::gemm::{Packed, Product, Quantised, Start, TILE_ROWS, add_product};
use crate::simd::{Activation, MAX_LANES, Real, transpose_lines, with_simd};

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
    /// Of the weights in the last training pass.
    last_version: Option<u64>,
    /// Of any training pass. A short batch takes the way of the full ones, whose buffers are there.
    most_rows: usize,
}

impl<T: Real> Linear<T> {
    pub fn new(options: &Options) -> Result<Self> {
        let (forward_weights, backward_weights) = Default::default();
        let quantised = options.flag("int8").then(PerVersion::default);
        Ok(Self {
            shape: Shape::new(options)?,
            forward_weights,
            backward_weights,
            quantised,
            last_version: None,
            most_rows: 0,
        })
    }

    /// `yᵀ = W xᵀ`, which packs the rows and leaves the weights where they are. The sums have the same
    /// bits. A thread reads only the weights that it updates, so they stay in its cache.
    fn forward_turned(&self, workspace: &mut Workspace<T>, pass: Forward<T>) -> Result<()> {
        let Workspace { cpu, shared, packs, .. } = workspace;
        let (Shape { inputs, outputs, activation, .. }, rows) = (self.shape, pass.rows);
        let (weight, bias) = pass.weights.values.split_at(outputs * inputs);
        let packed = &mut packs.first(1)?[0];
        packed.pack_on(cpu, matrix(pass.inputs[0].dense()?, inputs).t().into())?;

        let turned = shared.reserve(outputs * rows)?;
        let share = TILE_ROWS * cpu.share(outputs.div_ceil(TILE_ROWS), TILE_ROWS * inputs * rows);
        let parts = weight.chunks(share * inputs).zip(turned.chunks_mut(share * rows));
        cpu.for_each(parts.enumerate(), |(part, (weight, turned))| {
            let own = bias.iter().skip(part * share);
            turned.chunks_mut(rows).zip(own).for_each(|(line, &bias)| line.fill(bias));
            let start = if bias.is_empty() { Start::Zero } else { Start::Output };
            Product {
                left: matrix(weight, inputs).into(),
                right: packed.right(),
                start,
                activation,
            }
            .compute(matrix_mut(turned, rows).into());
        });

        let share = cpu.share(rows, outputs * ELEMENT_WORK);
        cpu.for_each(pass.output.chunks_mut(share * outputs).enumerate(), |(part, y)| {
            let (own, sides) = (&turned[part * share..], [outputs, y.len() / outputs]);
            with_simd!(cpu.isa, T, |s| transpose_lines(s, (own, rows), sides, (y, outputs)));
        });
        Ok(())
    }

    /// Whether the weights seem to change with every pass, and outnumber its rows' values.
    fn turns(&mut self, pass: &Forward<T>) -> bool {
        let Shape { inputs, outputs, .. } = self.shape;
        let version = pass.training.then_some(pass.weights.version);
        let has_changed = std::mem::replace(&mut self.last_version, version) != version;
        if !pass.training {
            return false;
        }
        self.most_rows = self.most_rows.max(pass.rows);
        let fills_vectors = self.most_rows >= 2 * MAX_LANES;
        has_changed && fills_vectors && self.most_rows * (inputs + outputs) < inputs * outputs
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
        if self.turns(&pass) {
            return self.forward_turned(workspace, pass);
        }
        let right = self.forward_weights.shared(pass.weights, |packed| {
            packed.pack_on(cpu, matrix(weight, self.shape.inputs).t().into())
        })?;
        let left = matrix(pass.inputs[0].dense()?, self.shape.inputs).into();
        let start = start(bias, shortcut(pass.inputs)?);
        Product { left, right: right.right(), start, activation: self.shape.activation }
            .compute_on(cpu, matrix_mut(pass.output, self.shape.outputs));
        Ok(())
    }

    fn backward(&mut self, workspace: &mut Workspace<T>, pass: Backward<T>) -> Result<()> {
        let (Workspace { cpu, scratch, .. }, Shape { inputs, outputs, activation, frozen, .. }) =
            (workspace, self.shape);
        let weight_count = outputs * inputs;
        let (weight_gradient, bias_gradient) = pass.weight_gradient.split_at_mut(weight_count);
        let bias_gradient = if frozen { &mut [] } else { bias_gradient };
        revert_and_add(cpu, activation, pass.output, pass.output_gradient, bias_gradient)?;

        let gradient = matrix(pass.output_gradient, outputs);
        match pass.inputs[0] {
            _ if frozen => {}
            Input::Sparse(sparse) => {
                sparse.add_weight_gradient(cpu, pass.output_gradient, inputs, weight_gradient)
            }
            input => {
                let operands =
                    [gradient.reversed_axes().into(), matrix(input.dense()?, inputs).into()];
                add_product(cpu, packs(scratch), operands, weight_gradient)?;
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
