//! The recurrence of an LSTM or a GRU on one thread. A *sweep* takes a group of rows (sequences)
//! through their steps together, so that each time step is one small GEMM for all rows that are
//! still running.

use super::cells::{Cell, NextStep, PreviousStep, Step};
use super::{Dimensions, strided};
use crate::cpu::SharedSlice;
use crate::error::{Result, element_count};
use crate::gemm::{Product, Right, Start};
use crate::layers::matrix_mut;
use crate::layers::sequence::Steps;
use crate::memory::Buffer;
use crate::simd::{Isa, Real, lines, with_simd};

/// One thread's part of a batch.
pub struct Sweep<'a, T> {
    pub isa: Isa,
    pub dimensions: Dimensions,
    /// Where each row's time steps lie among those of the whole batch.
    pub steps: Steps<'a>,
    /// The rows of this sweep, longest first, so that those still running at any time are a prefix.
    /// No other sweep has any of them.
    pub rows: &'a [usize],
    /// The values that every step of the batch saves for the backward pass. See [`Cell`].
    pub saved: SharedSlice<'a, T>,
}

impl<T: Real> Sweep<'_, T> {
    /// Runs the rows from their first step to their last, and writes each step's hidden state to
    /// `output`. `weights` and `bias` are `weight_hh` and `bias_hh`. The saved values must already
    /// hold the input's contribution to the gates.
    pub fn forward<C: Cell>(
        &self,
        (weights, bias): (Right<T>, Start<T>),
        output: SharedSlice<T>,
        scratch: &mut Buffer<T>,
    ) -> Result<()> {
        let Dimensions { size, gates, .. } = self.dimensions;
        let [hidden, carried, products] = self.reserve(scratch)?;
        let next_step = self.next_step(true);
        for time in 0..self.len(self.rows[0]) {
            let rows = self.active(time);
            let products = &mut products[..rows.len() * gates];
            Product::new(strided(hidden, [rows.len(), size], size), weights, bias)
                .compute(matrix_mut(products, gates).into());
            let lines = hidden.chunks_mut(size).zip(carried.chunks_mut(size));
            with_simd!(self.isa, T, |s| for (at, (hidden, carried)) in
                lines.take(rows.len()).enumerate()
            {
                let step = self.step(rows[at], time);
                // SAFETY: the steps of these rows are this sweep's alone.
                let (saved, y) = unsafe { (self.saved(step), line(output, step * size, size)) };
                C::forward(
                    s,
                    Step { hidden, carried, saved, next_step },
                    &products[at * gates..][..gates],
                );
                for at in s.offsets(size) {
                    next_step.prefetch_output(y, at);
                    s.write(y, at, s.read(hidden, at));
                }
            });
        }
        Ok(())
    }

    /// Backpropagation through time, which replaces the saved values by the gates' gradients. `y`
    /// is the layer's output and `dy` its gradient. `zeros` is a zero vector of the hidden size,
    /// for the state before the first step.
    pub fn backward<C: Cell>(
        &self,
        weights: Right<T>,
        [y, dy, zeros]: [&[T]; 3],
        scratch: &mut Buffer<T>,
    ) -> Result<()> {
        let Dimensions { size, gates, .. } = self.dimensions;
        let [hidden, carried, gradients] = self.reserve(scratch)?;
        let next_step = self.next_step(false);
        for time in (0..self.len(self.rows[0])).rev() {
            let rows = self.active(time);
            let lines = hidden.chunks_mut(size).zip(carried.chunks_mut(size));
            with_simd!(self.isa, T, |s| for (at, (hidden, carried)) in
                lines.take(rows.len()).enumerate()
            {
                let step = self.step(rows[at], time);
                let previous = match time.checked_sub(1).map(|time| self.step(rows[at], time)) {
                    Some(step) => PreviousStep {
                        output: &y[step * size..],
                        // SAFETY: as in `forward`, and it is another step than the one below.
                        last_saved: unsafe { &self.saved(step)[gates..] },
                    },
                    None => PreviousStep { output: zeros, last_saved: zeros },
                };
                // SAFETY: as in `forward`.
                let saved = unsafe { self.saved(step) };
                C::backward(
                    s,
                    Step { hidden, carried, saved, next_step },
                    previous,
                    &dy[step * size..],
                );
                // Gather the gradients that flow back through `weight_hh`.
                for (target, vector) in gradients[at * gates..].chunks_mut(size).zip(C::RECURRENT) {
                    lines::copy(s, &saved[vector * size..], target);
                }
            });
            // Multiplying them by `weight_hh` gives the previous hidden state's gradient.
            if time > 0 {
                Product::new(strided(gradients, [rows.len(), gates], gates), weights, Start::Zero)
                    .compute(matrix_mut(&mut hidden[..rows.len() * size], size).into());
            }
        }
        Ok(())
    }

    /// Reserves, for every row, a zeroed hidden state, a zeroed carried state, and space for its
    /// gates.
    fn reserve<'a>(&self, scratch: &'a mut Buffer<T>) -> Result<[&'a mut [T]; 3]> {
        let Dimensions { size, gates, .. } = self.dimensions;
        let all = scratch.reserve(element_count(&[self.rows.len(), 2 * size + gates])?)?;
        let (lines, gates) = all.split_at_mut(2 * size * self.rows.len());
        lines.fill(T::ZERO);
        let (hidden, carried) = lines.split_at_mut(size * self.rows.len());
        Ok([hidden, carried, gates])
    }

    /// The number of time steps in a row.
    fn len(&self, row: usize) -> usize {
        self.steps.of(row, 1).len()
    }

    /// The rows that have a step at `time`.
    fn active(&self, time: usize) -> &[usize] {
        &self.rows[..self.rows.partition_point(|&row| self.len(row) > time)]
    }

    /// The index, among all steps of the batch, of a row's step at `time`.
    #[inline(always)]
    fn step(&self, row: usize, time: usize) -> usize {
        let row_steps = self.steps.of(row, 1);
        if self.dimensions.reversed { row_steps.end - 1 - time } else { row_steps.start + time }
    }

    /// The prefetch offsets to the next step in time if `later` is set, and otherwise to the
    /// previous one.
    fn next_step(&self, later: bool) -> NextStep {
        let sign = if later == self.dimensions.reversed { -1 } else { 1 };
        NextStep {
            saved: sign * self.dimensions.stride as isize,
            output: sign * self.dimensions.size as isize,
        }
    }

    /// The saved values of one step.
    ///
    /// # Safety
    /// Nothing else may touch this step while the result lives.
    #[inline(always)]
    unsafe fn saved<'a>(&self, step: usize) -> &'a mut [T] {
        // SAFETY: the caller vouches for it.
        unsafe { line(self.saved, step * self.dimensions.stride, self.dimensions.stride) }
    }
}

/// Borrows `len` values from `start` on, in a slice that other threads also write.
///
/// # Safety
/// Nothing else may touch these values while the result lives, and `values` must outlast it.
#[inline(always)]
unsafe fn line<'a, T>(values: SharedSlice<T>, start: usize, len: usize) -> &'a mut [T] {
    // SAFETY: `checked_ptr` checks the bounds, and the caller vouches for the rest.
    unsafe { std::slice::from_raw_parts_mut(values.checked_ptr(start, len), len) }
}
