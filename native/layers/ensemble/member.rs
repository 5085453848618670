//! The forward and backward passes of one *member* of an [`Ensemble`](super::Ensemble): a
//! multilayer perceptron. It gathers its features, multiplies each by a learned scale, and runs
//! them through its linear layers.

use std::mem::swap;

use super::architecture::{Architecture, Parameters};
use super::hidden::{self, DropoutMasks};
use super::numbers::{Knots, sum_levels, sum_levels_backward};
use crate::cpu::Cpu;
use crate::error::{Result, element_count, require};
use crate::gemm::{Packed, Product, Start};
use crate::layers::support::epilogue::add_rows;
use crate::layers::{PerVersion, Scratch, Weights, matrix, matrix_mut};
use crate::memory::Buffer;
use crate::simd::lines::{add_products, copy, multiply};
use crate::simd::{Real, Simd, with_simd};

/// Inference takes this many rows at a time, so that their activations stay in L2.
const SCORED_ROWS: usize = 192;

/// What every member needs for one pass.
pub struct MemberContext<'a, T> {
    pub architecture: &'a Architecture,
    /// The threads that are left for one member.
    pub cpu: &'a Cpu,
    /// The weights of all members, with a version that changes whenever they do.
    pub weights: Weights<'a, T>,
    /// The rows of the ensemble's input.
    pub input: &'a [T],
}

/// What one member keeps between passes. Its weights come with each pass.
pub struct Member<T: Real> {
    index: usize,
    /// The table of the numeric embeddings: the sum of their levels, which `numbers` describes.
    curves: PerVersion<Buffer<T>>,
    /// The hidden layers, and then the output layer.
    layers: Vec<Dense<T>>,
    /// The number of rows in the last training pass.
    rows: usize,
}

/// One linear layer of a member, with its weights packed for the GEMM of each pass.
#[derive(Default)]
struct Dense<T: Real> {
    forward: PerVersion<Packed<T>>,
    backward: PerVersion<Packed<T>>,
    /// The layer's inputs in the last training pass, and their derivatives with respect to the
    /// pre-activations before them. For the first layer, `derivatives` has the unscaled features.
    inputs: Buffer<T>,
    derivatives: Buffer<T>,
}

impl<T: Real> Member<T> {
    /// The member at this `index` of the ensemble, with nothing cached yet.
    pub fn new(architecture: &Architecture, index: usize) -> Self {
        let layers = (0..=architecture.depth).map(|_| Dense::default()).collect();
        Self { index, curves: PerVersion::default(), layers, rows: 0 }
    }

    /// The forward pass for inference.
    pub fn score(
        &mut self,
        context: &MemberContext<T>,
        scratch: &mut Scratch<T>,
        output: &mut [T],
    ) -> Result<()> {
        let (architecture, isa) = (context.architecture, context.cpu.isa);
        let parameters = architecture.of_member(context.weights.values, self.index);
        let curves = context.curves(&mut self.curves, &parameters)?;
        // Each layer reads `values` and writes `spare`, and then the two change places.
        let (mut values, mut spare) = (&mut scratch.values, &mut scratch.spare);
        let inputs = context.input.chunks(SCORED_ROWS * architecture.input_size());
        for (input, output) in inputs.zip(output.chunks_mut(SCORED_ROWS * architecture.outputs)) {
            let rows = output.len() / architecture.outputs;
            let features = values.reserve(rows * architecture.features())?;
            with_simd!(isa, T, |s| {
                gather(s, architecture, self.index, curves, input, features);
                features
                    .chunks_mut(parameters.scale.len())
                    .for_each(|row| multiply(s, row, parameters.scale));
            });
            for (at, Dense { forward, .. }) in self.layers.iter_mut().enumerate() {
                let inputs = &values[..rows * architecture.inputs_of(at)];
                if at == architecture.depth {
                    context.linear(forward, parameters.layers[at], inputs, output)?;
                } else {
                    let sums = spare.reserve(rows * architecture.width)?;
                    context.linear(forward, parameters.layers[at], inputs, sums)?;
                    with_simd!(isa, T, |s| hidden::activate(s, sums));
                    swap(&mut values, &mut spare);
                }
            }
        }
        Ok(())
    }

    /// The forward pass for training, which applies dropout and saves what `backward` needs.
    pub fn train(
        &mut self,
        context: &MemberContext<T>,
        masks: &DropoutMasks<T>,
        output: &mut [T],
    ) -> Result<()> {
        let (architecture, isa, rows) =
            (context.architecture, context.cpu.isa, output.len() / context.architecture.outputs);
        let parameters = architecture.of_member(context.weights.values, self.index);
        // If this pass fails, no backward pass may use what it has half written.
        self.rows = 0;
        let curves = context.curves(&mut self.curves, &parameters)?;
        let (scaled, features) = self.layers[0].reserve(rows, architecture.features())?;
        with_simd!(isa, T, |s| {
            gather(s, architecture, self.index, curves, context.input, features);
            scaled.copy_from_slice(features);
            scaled
                .chunks_mut(parameters.scale.len())
                .for_each(|row| multiply(s, row, parameters.scale));
        });
        for at in 0..=architecture.depth {
            let (layer, later) = self.layers[at..].split_first_mut().expect("it has this layer");
            let inputs = &layer.inputs[..rows * architecture.inputs_of(at)];
            if let Some(next) = later.first_mut() {
                // A hidden layer writes straight into the saved inputs of the next one.
                let (sums, derivatives) = next.reserve(rows, architecture.width)?;
                context.linear(&mut layer.forward, parameters.layers[at], inputs, sums)?;
                let key = self.index * architecture.depth + at;
                with_simd!(isa, T, |s| masks.activate(
                    s,
                    (key, architecture.width),
                    sums,
                    derivatives
                ));
            } else {
                context.linear(&mut layer.forward, parameters.layers[at], inputs, output)?;
            }
        }
        self.rows = rows;
        Ok(())
    }

    /// Adds the weight gradient to `gradients`, and writes the gradient of the member's table
    /// embeddings to `looked_up`.
    pub fn backward(
        &mut self,
        context: &MemberContext<T>,
        scratch: &mut Scratch<T>,
        output_gradient: &[T],
        mut gradients: Parameters<&mut [T]>,
        looked_up: &mut [T],
    ) -> Result<()> {
        let (architecture, cpu, rows) = (context.architecture, context.cpu, self.rows);
        require!(
            rows * architecture.input_size() == context.input.len(),
            "a backward pass must follow a training pass of the same rows"
        );
        let parameters = architecture.of_member(context.weights.values, self.index);
        let Scratch { values, spare, packed, sums: curves, .. } = scratch;
        let (mut values, mut spare) = (values, spare);
        architecture.split_gradient(
            output_gradient,
            self.index,
            values.reserve(rows * architecture.outputs)?,
        );
        // Backpropagation: `values` has the gradient of a layer's outputs, and `spare` gets that of
        // its inputs.
        for (at, layer) in self.layers.iter_mut().enumerate().rev() {
            let (inputs, outputs) = (architecture.inputs_of(at), architecture.outputs_of(at));
            let (dy, dx) = (&values[..rows * outputs], spare.reserve(rows * inputs)?);
            if !architecture.frozen {
                // The bias's gradient gains the sum of the rows of dy, and the weight's gains dyᵀ ·
                // x.
                let [weight_gradient, bias_gradient] = &mut gradients.layers[at];
                with_simd!(cpu.isa, T, |s| add_rows(s, dy, bias_gradient));
                packed.pack_on(cpu, matrix(&layer.inputs[..rows * inputs], inputs).into())?;
                Product::new(matrix(dy, outputs).t().into(), packed.right(), Start::Output)
                    .compute_on(cpu, matrix_mut(weight_gradient, inputs));
            }

            // dx = dy · weight, times the derivative of the activation that gave the inputs.
            let weight = matrix(parameters.layers[at][0], inputs);
            let right = layer
                .backward
                .get(context.weights.version, |packed| packed.pack_on(cpu, weight.into()))?;
            Product::new(matrix(dy, outputs).into(), right.right(), Start::Zero)
                .compute_on(cpu, matrix_mut(dx, inputs));
            if at > 0 {
                with_simd!(cpu.isa, T, |s| multiply(s, dx, &layer.derivatives));
            }
            swap(&mut values, &mut spare);
        }

        let knots = Knots::finest(architecture);
        // `values` now has the gradient of the scaled features. It goes on to the scale, to the
        // numeric embeddings, and to the table embeddings, which are the last features.
        let curves = curves.reserve(knots.table_len())?;
        curves.fill(T::ZERO);
        let (width, features) = (architecture.features(), &self.layers[0].derivatives);
        let rows = values.chunks_mut(width).zip(context.input.chunks(architecture.input_size()));
        with_simd!(cpu.isa, T, |s| {
            for (row, (gradient, input)) in rows.enumerate() {
                if !architecture.frozen {
                    add_products(s, gradient, &features[row * width..], gradients.scale);
                }
                multiply(s, gradient, parameters.scale);
                knots.backward(gradient, &input[..architecture.places], curves);
                let of_tables = &gradient[width - architecture.looked_up()..];
                copy(s, of_tables, &mut looked_up[row * of_tables.len()..][..of_tables.len()]);
            }
            if !architecture.frozen {
                sum_levels_backward(architecture, curves, &mut gradients.levels);
            }
        });
        Ok(())
    }
}

impl<T: Real> Dense<T> {
    /// Reserves and returns the buffers for its inputs and their derivatives.
    fn reserve(&mut self, rows: usize, width: usize) -> Result<(&mut [T], &mut [T])> {
        let len = element_count(&[rows, width])?;
        Ok((self.inputs.reserve(len)?, self.derivatives.reserve(len)?))
    }
}

impl<T: Real> MemberContext<'_, T> {
    /// The table of the numeric embeddings, summed again if the weights have changed.
    fn curves<'a>(
        &self,
        cached: &'a mut PerVersion<Buffer<T>>,
        parameters: &Parameters<&[T]>,
    ) -> Result<&'a Buffer<T>> {
        cached.get(self.weights.version, |curves| {
            let sum = curves.reserve(Knots::finest(self.architecture).table_len())?;
            with_simd!(self.cpu.isa, T, |_s| sum_levels(
                self.architecture,
                &parameters.levels,
                sum
            ));
            Ok(())
        })
    }

    /// Runs a linear layer, packing its weights if they have changed.
    fn linear(
        &self,
        packed: &mut PerVersion<Packed<T>>,
        [weight, bias]: [&[T]; 2],
        inputs: &[T],
        sums: &mut [T],
    ) -> Result<()> {
        let width = weight.len() / bias.len();
        let right = packed.get(self.weights.version, |packed| {
            packed.pack_on(self.cpu, matrix(weight, width).t().into())
        })?;
        Product::new(matrix(inputs, width).into(), right.right(), Start::Bias(bias))
            .compute_on(self.cpu, matrix_mut(sums, bias.len()));
        Ok(())
    }
}

/// Writes a member's features for each row of `input`: the embeddings of the numbers, which it looks
/// up in `curves`, then the plain values, and then its own vector from each embedding table.
#[inline(always)]
fn gather<T: Real, S: Simd<Elem = T>>(
    s: S,
    architecture: &Architecture,
    member: usize,
    curves: &[T],
    input: &[T],
    features: &mut [T],
) {
    let knots = Knots::finest(architecture);
    for (input, row) in
        input.chunks(architecture.input_size()).zip(features.chunks_mut(architecture.features()))
    {
        let (embedded, rest) = row.split_at_mut(architecture.embedded());
        let (plain, looked_up) = rest.split_at_mut(architecture.plain);
        knots.embed(curves, &input[..architecture.places], embedded);
        copy(s, &input[architecture.places..], plain);
        for table in 0..architecture.tables {
            let target =
                &mut looked_up[table * architecture.table_width..][..architecture.table_width];
            copy(s, &input[architecture.table_range(member, table)], target);
        }
    }
}
