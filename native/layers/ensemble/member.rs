//! One perceptron of an ensemble: its features, each times a learned scale, and then its layers.

use std::mem::swap;

use super::design::{Design, Parameters};
use super::hidden::{self, Noise};
use super::numbers::{Knots, revert_levels, sum_levels};
use crate::cpu::Cpu;
use crate::error::{Result, element_count, require};
use crate::gemm::{Packed, Product, Start};
use crate::layers::support::epilogue::add_rows;
use crate::layers::{PerVersion, Scratch, Weights, matrix, matrix_mut};
use crate::memory::Buffer;
use crate::simd::lines::{add_products, copy, multiply};
use crate::simd::{Real, Simd, with_simd};

/// So many rows are scored together, to keep their values in L2.
const SCORED_ROWS: usize = 192;

/// What all members get for a pass.
pub struct Job<'a, T> {
    pub design: &'a Design,
    /// The threads that are left for one member.
    pub cpu: &'a Cpu,
    pub weights: Weights<'a, T>,
    pub input: &'a [T],
}

pub struct Member<T: Real> {
    index: usize,
    /// The sum of the levels.
    curves: PerVersion<Buffer<T>>,
    layers: Vec<Dense<T>>,
    /// Those of the last training pass.
    rows: usize,
}

#[derive(Default)]
struct Dense<T: Real> {
    forward: PerVersion<Packed<T>>,
    backward: PerVersion<Packed<T>>,
    /// From the last training pass: its inputs, and their slopes by the sums or scales before them.
    inputs: Buffer<T>,
    slopes: Buffer<T>,
}

impl<T: Real> Member<T> {
    pub fn new(design: &Design, index: usize) -> Self {
        let layers = (0..=design.depth).map(|_| Dense::default()).collect();
        Self { index, curves: PerVersion::default(), layers, rows: 0 }
    }

    pub fn score(
        &mut self,
        job: &Job<T>,
        scratch: &mut Scratch<T>,
        output: &mut [T],
    ) -> Result<()> {
        let (design, isa) = (job.design, job.cpu.isa);
        let own = design.of_member(job.weights.values, self.index);
        let curves = job.curves(&mut self.curves, &own)?;
        let (mut values, mut spare) = (&mut scratch.values, &mut scratch.spare);
        let inputs = job.input.chunks(SCORED_ROWS * design.input_size());
        for (input, output) in inputs.zip(output.chunks_mut(SCORED_ROWS * design.outputs)) {
            let rows = output.len() / design.outputs;
            let features = values.reserve(rows * design.features())?;
            with_simd!(isa, T, |s| {
                gather(s, design, self.index, curves, input, features);
                features.chunks_mut(own.scale.len()).for_each(|row| multiply(s, row, own.scale));
            });
            for (at, Dense { forward, .. }) in self.layers.iter_mut().enumerate() {
                let inputs = &values[..rows * design.inputs_of(at)];
                if at == design.depth {
                    job.sums(forward, own.layers[at], inputs, output)?;
                } else {
                    let sums = spare.reserve(rows * design.width)?;
                    job.sums(forward, own.layers[at], inputs, sums)?;
                    with_simd!(isa, T, |s| hidden::activate(s, sums));
                    swap(&mut values, &mut spare);
                }
            }
        }
        Ok(())
    }

    pub fn train(&mut self, job: &Job<T>, noise: &Noise<T>, output: &mut [T]) -> Result<()> {
        let (design, isa, rows) = (job.design, job.cpu.isa, output.len() / job.design.outputs);
        let own = design.of_member(job.weights.values, self.index);
        self.rows = 0;
        let curves = job.curves(&mut self.curves, &own)?;
        let (scaled, features) = self.layers[0].room(rows, design.features())?;
        with_simd!(isa, T, |s| {
            gather(s, design, self.index, curves, job.input, features);
            scaled.copy_from_slice(features);
            scaled.chunks_mut(own.scale.len()).for_each(|row| multiply(s, row, own.scale));
        });
        for at in 0..=design.depth {
            let (layer, later) = self.layers[at..].split_first_mut().expect("it has this layer");
            let inputs = &layer.inputs[..rows * design.inputs_of(at)];
            if let Some(next) = later.first_mut() {
                let (sums, slopes) = next.room(rows, design.width)?;
                job.sums(&mut layer.forward, own.layers[at], inputs, sums)?;
                let key = self.index * design.depth + at;
                with_simd!(isa, T, |s| noise.activate(s, (key, design.width), sums, slopes));
            } else {
                job.sums(&mut layer.forward, own.layers[at], inputs, output)?;
            }
        }
        self.rows = rows;
        Ok(())
    }

    /// Adds to `gradients`, and writes the gradient at the values that it `looked_up`.
    pub fn revert(
        &mut self,
        job: &Job<T>,
        scratch: &mut Scratch<T>,
        output_gradient: &[T],
        mut gradients: Parameters<&mut [T]>,
        looked_up: &mut [T],
    ) -> Result<()> {
        let (design, cpu, rows) = (job.design, job.cpu, self.rows);
        require!(
            rows * design.input_size() == job.input.len(),
            "a backward pass must follow a training pass of the same rows"
        );
        let own = design.of_member(job.weights.values, self.index);
        let Scratch { values, spare, packed, sums: curves, .. } = scratch;
        let (mut values, mut spare) = (values, spare);
        design.split_gradient(output_gradient, self.index, values.reserve(rows * design.outputs)?);
        for (at, layer) in self.layers.iter_mut().enumerate().rev() {
            let (inputs, outputs) = (design.inputs_of(at), design.outputs_of(at));
            let (above, below) = (&values[..rows * outputs], spare.reserve(rows * inputs)?);
            if !design.frozen {
                let [weight_gradient, bias_gradient] = &mut gradients.layers[at];
                with_simd!(cpu.isa, T, |s| add_rows(s, above, bias_gradient));
                packed.pack_on(cpu, matrix(&layer.inputs[..rows * inputs], inputs).into())?;
                Product::new(matrix(above, outputs).t().into(), packed.right(), Start::Output)
                    .compute_on(cpu, matrix_mut(weight_gradient, inputs));
            }

            let weight = matrix(own.layers[at][0], inputs);
            let right = layer
                .backward
                .get(job.weights.version, |packed| packed.pack_on(cpu, weight.into()))?;
            Product::new(matrix(above, outputs).into(), right.right(), Start::Zero)
                .compute_on(cpu, matrix_mut(below, inputs));
            if at > 0 {
                with_simd!(cpu.isa, T, |s| multiply(s, below, &layer.slopes));
            }
            swap(&mut values, &mut spare);
        }

        let knots = Knots::finest(design);
        let curves = curves.reserve(knots.table_len())?;
        curves.fill(T::ZERO);
        let (width, features) = (design.features(), &self.layers[0].slopes);
        let rows = values.chunks_mut(width).zip(job.input.chunks(design.input_size()));
        with_simd!(cpu.isa, T, |s| {
            for (row, (gradient, input)) in rows.enumerate() {
                if !design.frozen {
                    add_products(s, gradient, &features[row * width..], gradients.scale);
                }
                multiply(s, gradient, own.scale);
                knots.revert(gradient, &input[..design.places], curves);
                let last = &gradient[width - design.looked_up()..];
                copy(s, last, &mut looked_up[row * last.len()..][..last.len()]);
            }
            if !design.frozen {
                revert_levels(design, curves, &mut gradients.levels);
            }
        });
        Ok(())
    }
}

impl<T: Real> Dense<T> {
    /// For its inputs and their slopes.
    fn room(&mut self, rows: usize, width: usize) -> Result<(&mut [T], &mut [T])> {
        let len = element_count(&[rows, width])?;
        Ok((self.inputs.reserve(len)?, self.slopes.reserve(len)?))
    }
}

impl<T: Real> Job<'_, T> {
    fn curves<'a>(
        &self,
        known: &'a mut PerVersion<Buffer<T>>,
        own: &Parameters<&[T]>,
    ) -> Result<&'a Buffer<T>> {
        known.get(self.weights.version, |curves| {
            let sum = curves.reserve(Knots::finest(self.design).table_len())?;
            with_simd!(self.cpu.isa, T, |_s| sum_levels(self.design, &own.levels, sum));
            Ok(())
        })
    }

    fn sums(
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

/// Writes a member's features for each row of `input`.
#[inline(always)]
fn gather<T: Real, S: Simd<Elem = T>>(
    s: S,
    design: &Design,
    member: usize,
    curves: &[T],
    input: &[T],
    features: &mut [T],
) {
    let knots = Knots::finest(design);
    for (input, row) in
        input.chunks(design.input_size()).zip(features.chunks_mut(design.features()))
    {
        let (embedded, rest) = row.split_at_mut(design.embedded());
        let (plain, looked_up) = rest.split_at_mut(design.plain);
        knots.embed(curves, &input[..design.places], embedded);
        copy(s, &input[design.places..], plain);
        for table in 0..design.tables {
            let own = &mut looked_up[table * design.table_width..][..design.table_width];
            copy(s, &input[design.stretch(member, table)], own);
        }
    }
}
