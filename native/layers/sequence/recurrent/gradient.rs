//! The gradients of a recurrent layer's weights and biases, in one pass over the gradients of its
//! gates.
//!
//! A *step* is one time step of one sequence. A *gate value* is one element of one gate, and has
//! one row in each weight matrix. Each thread takes some gate values through all steps of the
//! batch, so no sum depends on the thread count.

use std::ops::Range;

use super::{Dimensions, strided};
use crate::cpu::{Cpu, pieces, prefetch};
use crate::error::{Result, element_count};
use crate::gemm::{Axis, Matrix, Product, Start};
use crate::layers::matrix_mut;
use crate::layers::support::workspace::Scratch;
use crate::simd::{Isa, MAX_LANES, Real, lines, with_simd};

/// This many steps of a thread's gates stay in the cache while both GEMMs and the bias sums read
/// them.
const STEPS_AT_ONCE: usize = 160;

/// How many steps ahead to prefetch.
const STEPS_AHEAD: usize = 3;

/// Stands for the step before a sequence's first, which does not exist.
pub const NO_STEP: usize = usize::MAX;

/// What the weight gradient is computed from. `x` and `y` are the layer's input and output.
pub struct WeightGradient<'a, T> {
    pub dimensions: Dimensions,
    /// The steps' saved values, which the backward pass has turned into gradients.
    pub saved: &'a [T],
    /// For each gate value, the index within a step's saved values of its gradient for `weight_hh`.
    /// That for `weight_ih` is at the gate value's own index. They differ only in a GRU's new gate.
    pub recurrent_columns: &'a [usize],
    pub x: &'a [T],
    pub y: &'a [T],
    /// For each step, the step whose output was its hidden state.
    pub previous_step: &'a [usize],
}

impl<T: Real> WeightGradient<'_, T> {
    /// Adds to the gradients of `weight_ih`, `weight_hh`, `bias_ih` and `bias_hh`. The last two are
    /// empty in a layer without biases.
    pub fn add_to(
        &self,
        cpu: &Cpu,
        scratch: &mut [Scratch<T>],
        mut parameters: [&mut [T]; 4],
    ) -> Result<()> {
        let Dimensions { inputs, size, gates, .. } = self.dimensions;
        // The threads divide the gate values in whole SIMD vectors.
        let work = (MAX_LANES * (inputs + size)).saturating_mul(self.previous_step.len());
        let per_thread = MAX_LANES * cpu.items_per_thread(gates.div_ceil(MAX_LANES), work);
        // Each parameter has this many elements for each gate value, and is cut accordingly.
        let widths = parameters.each_ref().map(|whole| whole.len() / gates);
        let parts = pieces(0..gates, per_thread).map(move |range| {
            let part = |at: usize| parameters[at].split_off_mut(..range.len() * widths[at]);
            (std::array::from_fn(part).map(|part| part.expect("the caller sized them")), range)
        });
        cpu.try_for_each(parts.zip(scratch), |((parameters, range), scratch)| {
            self.add_gates(cpu.isa, range, scratch, parameters)
        })
    }

    /// Adds the gradients for the gate values in `range`. They are computed transposed, so that the
    /// wide gate gradients are the packed operand, and are read in memory order.
    fn add_gates(
        &self,
        isa: Isa,
        range: Range<usize>,
        Scratch { turned: packed, values, sums, .. }: &mut Scratch<T>,
        [input_weights, recurrent, input_bias, recurrent_bias]: [&mut [T]; 4],
    ) -> Result<()> {
        let Dimensions { inputs, size, stride, .. } = self.dimensions;
        let (width, columns) = (range.len(), &self.recurrent_columns[range.clone()]);
        // The number of saved values, from `range.start` on, that cover both gradients. It exceeds
        // `width` only if the range reaches into a GRU's new gate.
        let span = columns[width - 1] + 1 - range.start;
        let sums = sums.reserve(element_count(&[inputs + size, width])? + span)?;
        sums.fill(T::ZERO);
        let (input_sums, sums) = sums.split_at_mut(inputs * width);
        let (recurrent_sums, totals) = sums.split_at_mut(size * width);
        let (subtotals, previous_outputs) =
            values.reserve(span + STEPS_AT_ONCE * size)?.split_at_mut(span);

        for steps in pieces(0..self.previous_step.len(), STEPS_AT_ONCE) {
            let (count, saved) =
                (steps.len(), &self.saved[steps.start * stride..steps.end * stride]);
            // Sum the gate gradients for the biases, and gather each step's previous hidden state.
            with_simd!(isa, T, |s| {
                subtotals.fill(T::ZERO);
                for line in saved.chunks(stride) {
                    for at in s.offsets(span) {
                        prefetch(
                            line.as_ptr().wrapping_add(STEPS_AHEAD * stride + range.start + at),
                        );
                        let sum = s.add(s.read(subtotals, at), s.read(line, range.start + at));
                        s.write(subtotals, at, sum);
                    }
                }
                lines::add(s, subtotals, totals);
                for (line, &step) in
                    previous_outputs.chunks_mut(size).zip(&self.previous_step[steps.clone()])
                {
                    match step {
                        NO_STEP => line.fill(T::ZERO),
                        _ => lines::copy(s, &self.y[step * size..], line),
                    }
                }
            });
            // `input_sums += xᵀ · gate gradients`, and then the same with the previous hidden
            // states.
            packed.pack(isa, strided(&saved[range.start..], [count, width], stride))?;
            let x = strided(&self.x[steps.start * inputs..], [count, inputs], inputs);
            Product::new(x.transposed(), packed.right(), Start::Output)
                .compute(matrix_mut(input_sums, width).into());
            if span != width {
                let rows = Axis::Strided { len: count, stride };
                packed.pack(isa, Matrix::new(saved, rows, Axis::Listed(columns)))?;
            }
            let previous_outputs = strided(previous_outputs, [count, size], size);
            Product::new(previous_outputs.transposed(), packed.right(), Start::Output)
                .compute(matrix_mut(recurrent_sums, width).into());
        }

        // Transpose the sums into PyTorch's order, and add them to the gradients.
        for (target, sums, len) in
            [(input_weights, input_sums, inputs), (recurrent, recurrent_sums, size)]
        {
            let mut target = matrix_mut(target, len);
            target.zip_mut_with(&matrix_mut(sums, width).t(), |value, &sum| *value += sum);
        }
        for (at, (first, second)) in input_bias.iter_mut().zip(recurrent_bias).enumerate() {
            *first += totals[at];
            *second += totals[columns[at] - range.start];
        }
        Ok(())
    }
}
