//! Sparse input rows in CSR form, and a linear layer's products with them. These use the weights
//! without packing them, so their cost depends on the number of non-zero values, not on the width
//! of the rows.

use super::ids::IdRows;
use crate::cpu::{Cpu, ELEMENT_WORK};
use crate::error::{Result, require};
use crate::memory::Buffer;
use crate::simd::Real;

/// A batch of sparse rows: the column index and the value of each stored entry.
#[derive(Default)]
pub struct SparseRows<T: Real> {
    columns: IdRows,
    /// One for each of `columns`.
    values: Buffer<T>,
}

impl<T: Real> SparseRows<T> {
    /// Replaces the rows. `fill` writes the `starts` row offsets, and a column index for each of
    /// `values`.
    pub fn write(
        &mut self,
        starts: usize,
        values: &[T],
        fill: impl FnOnce(&mut [i32], &mut [i32]) -> Result<()>,
    ) -> Result<()> {
        self.columns.write(starts, values.len(), |starts, columns| {
            self.values.reserve_with_slack(values.len())?.copy_from_slice(values);
            fill(starts, columns)
        })
    }

    pub fn check(&self, rows: usize, width: usize) -> Result<()> {
        self.columns.check(rows)?;
        require!(
            self.columns.of(0..rows).iter().all(|&column| (column as usize) < width),
            "the sparse rows do not fit {rows} rows of {width}"
        );
        Ok(())
    }

    #[inline(always)]
    fn row(&self, row: usize) -> impl Iterator<Item = (usize, T)> {
        let columns = self.columns.of(row..row + 1).iter().map(|&column| column as usize);
        columns.zip(self.values[self.columns.span(row..row + 1)].iter().copied())
    }

    /// The number of entries that the first `rows` rows store.
    fn entries(&self, rows: usize) -> usize {
        self.columns.span(0..rows).len()
    }

    /// `output = self x weightᵀ`, for a weight of `inputs` columns.
    pub fn multiply(&self, cpu: &Cpu, weight: &[T], inputs: usize, output: &mut [T]) {
        let outputs = weight.len() / inputs;
        let rows = output.len() / outputs;
        let share = cpu.items_per_thread(rows, self.entries(rows) / rows * outputs * ELEMENT_WORK);
        cpu.for_each(output.chunks_mut(share * outputs).enumerate(), |(part, output)| {
            // One output's weights at a time, so that frequent columns stay cached.
            for (at, weights) in weight.chunks(inputs).enumerate() {
                for (row, sums) in (part * share..).zip(output.chunks_mut(outputs)) {
                    sums[at] = self
                        .row(row)
                        .fold(T::ZERO, |sum, (column, x)| sum + product(cpu, x, weights[column]));
                }
            }
        });
    }

    /// `sums += gradientᵀ x self`, for sums of `inputs` columns.
    pub fn add_weight_gradient(&self, cpu: &Cpu, gradient: &[T], inputs: usize, sums: &mut [T]) {
        let outputs = sums.len() / inputs;
        let share =
            cpu.items_per_thread(outputs, self.entries(gradient.len() / outputs) * ELEMENT_WORK);
        cpu.for_each(sums.chunks_mut(share * inputs).enumerate(), |(part, sums)| {
            for (at, sums) in (part * share..).zip(sums.chunks_mut(inputs)) {
                for (row, row_gradient) in gradient.chunks(outputs).enumerate() {
                    self.row(row)
                        .for_each(|(column, x)| sums[column] += product(cpu, x, row_gradient[at]));
                }
            }
        });
    }
}

/// Multiplies two values, rounding them to bfloat16 first if a dense product would.
#[inline(always)]
fn product<T: Real>(cpu: &Cpu, a: T, b: T) -> T {
    let [a, b] = if cpu.isa.pairs() { T::pair(a, b).unpair() } else { [a, b] };
    a * b
}
