//! Takes some rows through their steps side by side, on one thread.

use super::cells::{Ahead, Before, Cell, Step};
use super::{Sizing, strided};
use crate::cpu::Shared;
use crate::error::{Result, element_count};
use crate::gemm::{Product, Right, Start};
use crate::layers::matrix_mut;
use crate::layers::sequence::Steps;
use crate::memory::Buffer;
use crate::simd::{Isa, Real, lines, with_simd};

pub struct Sweep<'a, T> {
    pub isa: Isa,
    pub sizing: Sizing,
    pub steps: Steps<'a>,
    /// The longest first, so that those which have a step at some time come first. No other sweep
    /// has any of them.
    pub rows: &'a [usize],
    pub kept: Shared<'a, T>,
}

impl<T: Real> Sweep<'_, T> {
    pub fn forward<C: Cell>(
        &self,
        (weights, bias): (Right<T>, Start<T>),
        output: Shared<T>,
        scratch: &mut Buffer<T>,
    ) -> Result<()> {
        let Sizing { size, gates, .. } = self.sizing;
        let [hidden, carried, products] = self.room(scratch)?;
        let ahead = self.ahead(true);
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
                let (kept, y) = unsafe { (self.kept(step), line(output, step * size, size)) };
                C::forward(
                    s,
                    Step { hidden, carried, kept, ahead },
                    &products[at * gates..][..gates],
                );
                for at in s.steps(size) {
                    ahead.fetch_output(y, at);
                    s.write(y, at, s.read(hidden, at));
                }
            });
        }
        Ok(())
    }

    /// `zeros` is a line of them.
    pub fn backward<C: Cell>(
        &self,
        weights: Right<T>,
        [y, dy, zeros]: [&[T]; 3],
        scratch: &mut Buffer<T>,
    ) -> Result<()> {
        let Sizing { size, gates, .. } = self.sizing;
        let [hidden, carried, gradients] = self.room(scratch)?;
        let ahead = self.ahead(false);
        for time in (0..self.len(self.rows[0])).rev() {
            let rows = self.active(time);
            let lines = hidden.chunks_mut(size).zip(carried.chunks_mut(size));
            with_simd!(self.isa, T, |s| for (at, (hidden, carried)) in
                lines.take(rows.len()).enumerate()
            {
                let step = self.step(rows[at], time);
                let before = match time.checked_sub(1).map(|time| self.step(rows[at], time)) {
                    Some(step) => Before {
                        output: &y[step * size..],
                        // SAFETY: as in `forward`, and it is another step than the one below.
                        last_line: unsafe { &self.kept(step)[gates..] },
                    },
                    None => Before { output: zeros, last_line: zeros },
                };
                // SAFETY: as in `forward`.
                let kept = unsafe { self.kept(step) };
                C::backward(s, Step { hidden, carried, kept, ahead }, before, &dy[step * size..]);
                for (target, own) in gradients[at * gates..].chunks_mut(size).zip(C::RECURRENT) {
                    lines::copy(s, &kept[own * size..], target);
                }
            });
            if time > 0 {
                Product::new(strided(gradients, [rows.len(), gates], gates), weights, Start::Zero)
                    .compute(matrix_mut(&mut hidden[..rows.len() * size], size).into());
            }
        }
        Ok(())
    }

    /// Zeroed hidden and carried lines, and room for each row's gates.
    fn room<'a>(&self, scratch: &'a mut Buffer<T>) -> Result<[&'a mut [T]; 3]> {
        let Sizing { size, gates, .. } = self.sizing;
        let all = scratch.reserve(element_count(&[self.rows.len(), 2 * size + gates])?)?;
        let (lines, gates) = all.split_at_mut(2 * size * self.rows.len());
        lines.fill(T::ZERO);
        let (hidden, carried) = lines.split_at_mut(size * self.rows.len());
        Ok([hidden, carried, gates])
    }

    fn len(&self, row: usize) -> usize {
        self.steps.of(row, 1).len()
    }

    fn active(&self, time: usize) -> &[usize] {
        &self.rows[..self.rows.partition_point(|&row| self.len(row) > time)]
    }

    #[inline(always)]
    fn step(&self, row: usize, time: usize) -> usize {
        let own = self.steps.of(row, 1);
        if self.sizing.reversed { own.end - 1 - time } else { own.start + time }
    }

    /// Towards the steps that are `later` in time, or else earlier.
    fn ahead(&self, later: bool) -> Ahead {
        let sign = if later == self.sizing.reversed { -1 } else { 1 };
        Ahead { kept: sign * self.sizing.stride as isize, output: sign * self.sizing.size as isize }
    }

    /// # Safety
    /// Nothing else may touch this step while the result lives.
    #[inline(always)]
    unsafe fn kept<'a>(&self, step: usize) -> &'a mut [T] {
        // SAFETY: the caller vouches for it.
        unsafe { line(self.kept, step * self.sizing.stride, self.sizing.stride) }
    }
}

/// # Safety
/// Nothing else may touch these values while the result lives, and `values` must outlast it.
#[inline(always)]
unsafe fn line<'a, T>(values: Shared<T>, start: usize, len: usize) -> &'a mut [T] {
    // SAFETY: `reach` checks the bounds, and the caller vouches for the rest.
    unsafe { std::slice::from_raw_parts_mut(values.reach(start, len), len) }
}
