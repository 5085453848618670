//! The gradients of all four parameters, in one pass over those of the gates. A thread takes some
//! gates through all steps, so no sum depends on the thread count.

use std::ops::Range;

use super::{Sizing, strided};
use crate::cpu::{Cpu, pieces, prefetch};
use crate::error::{Result, element_count};
use crate::gemm::{Axis, Matrix, Product, Start};
use crate::layers::matrix_mut;
use crate::layers::support::workspace::Scratch;
use crate::simd::{Isa, MAX_LANES, Real, lines, with_simd};

/// So many steps of a thread's gates stay in the cache for both products and the biases.
const STEPS_AT_ONCE: usize = 160;

/// How early a step is asked for.
const STEPS_AHEAD: usize = 3;

/// In place of the step before a row's first.
pub const NO_STEP: usize = usize::MAX;

pub struct WeightGradient<'a, T> {
    pub sizing: Sizing,
    /// What the steps kept, once it has become gradients.
    pub kept: &'a [T],
    pub recurrent_columns: &'a [usize],
    pub x: &'a [T],
    pub y: &'a [T],
    /// For each step, the one whose output it took.
    pub earlier: &'a [usize],
}

impl<T: Real> WeightGradient<'_, T> {
    /// The last two parameters may be empty.
    pub fn add_to(
        &self,
        cpu: &Cpu,
        scratch: &mut [Scratch<T>],
        mut parameters: [&mut [T]; 4],
    ) -> Result<()> {
        let Sizing { inputs, size, gates, .. } = self.sizing;
        let work = (MAX_LANES * (inputs + size)).saturating_mul(self.earlier.len());
        let share = MAX_LANES * cpu.share(gates.div_ceil(MAX_LANES), work);
        let widths = parameters.each_ref().map(|whole| whole.len() / gates);
        let parts = pieces(0..gates, share).map(move |own| {
            let part = |at: usize| parameters[at].split_off_mut(..own.len() * widths[at]);
            (std::array::from_fn(part).map(|part| part.expect("the caller sized them")), own)
        });
        cpu.try_for_each(parts.zip(scratch), |((parameters, own), scratch)| {
            self.add_gates(cpu.isa, own, scratch, parameters)
        })
    }

    /// The sums are made transposed, so that the wide gradients are packed, and read as they lie.
    fn add_gates(
        &self,
        isa: Isa,
        own: Range<usize>,
        Scratch { turned: packed, values, sums, .. }: &mut Scratch<T>,
        [of_input, recurrent, input_bias, recurrent_bias]: [&mut [T]; 4],
    ) -> Result<()> {
        let Sizing { inputs, size, stride, .. } = self.sizing;
        let (width, columns) = (own.len(), &self.recurrent_columns[own.clone()]);
        let span = columns[width - 1] + 1 - own.start;
        let sums = sums.reserve(element_count(&[inputs + size, width])? + span)?;
        sums.fill(T::ZERO);
        let (input_sums, sums) = sums.split_at_mut(inputs * width);
        let (recurrent_sums, totals) = sums.split_at_mut(size * width);
        let (subtotals, before) = values.reserve(span + STEPS_AT_ONCE * size)?.split_at_mut(span);

        for steps in pieces(0..self.earlier.len(), STEPS_AT_ONCE) {
            let (count, kept) = (steps.len(), &self.kept[steps.start * stride..steps.end * stride]);
            with_simd!(isa, T, |s| {
                subtotals.fill(T::ZERO);
                for line in kept.chunks(stride) {
                    for at in s.steps(span) {
                        prefetch(line.as_ptr().wrapping_add(STEPS_AHEAD * stride + own.start + at));
                        let sum = s.add(s.read(subtotals, at), s.read(line, own.start + at));
                        s.write(subtotals, at, sum);
                    }
                }
                lines::add(s, subtotals, totals);
                for (line, &step) in before.chunks_mut(size).zip(&self.earlier[steps.clone()]) {
                    match step {
                        NO_STEP => line.fill(T::ZERO),
                        _ => lines::copy(s, &self.y[step * size..], line),
                    }
                }
            });
            packed.pack(isa, strided(&kept[own.start..], [count, width], stride))?;
            let x = strided(&self.x[steps.start * inputs..], [count, inputs], inputs);
            Product::new(x.transposed(), packed.right(), Start::Output)
                .compute(matrix_mut(input_sums, width).into());
            if span != width {
                let rows = Axis::Strided { len: count, stride };
                packed.pack(isa, Matrix::new(kept, rows, Axis::Listed(columns)))?;
            }
            let before = strided(before, [count, size], size);
            Product::new(before.transposed(), packed.right(), Start::Output)
                .compute(matrix_mut(recurrent_sums, width).into());
        }

        for (target, sums, len) in
            [(of_input, input_sums, inputs), (recurrent, recurrent_sums, size)]
        {
            let mut target = matrix_mut(target, len);
            target.zip_mut_with(&matrix_mut(sums, width).t(), |value, &sum| *value += sum);
        }
        for (at, (first, second)) in input_bias.iter_mut().zip(recurrent_bias).enumerate() {
            *first += totals[at];
            *second += totals[columns[at] - own.start];
        }
        Ok(())
    }
}
