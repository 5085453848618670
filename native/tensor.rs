//! Native storage for weights, activations and gradients. Shapes and layouts are the planner's
//! business; a tensor knows only its length.

use std::array::from_fn;
use std::ops::Range;

use crate::arena::Plot;
use crate::buffer::Buffer;
use crate::cpu::{Cpu, ELEMENT_WORK, pieces};
use crate::error::{Error, Result, require};
use crate::shelf::Shelf;
use crate::simd::{Isa, Real, Simd, with_simd};

pub struct Tensor<T: Real> {
    values: Buffer<T>,
    /// In place of values of its own.
    plot: Option<Plot<T>>,
    version: u64,
    shelf: Option<Shelf>,
}

impl<T: Real> Tensor<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        Ok(Self { values: Buffer::zeroed(len)?, plot: None, version: 0, shelf: None })
    }

    pub(crate) fn move_to(&mut self, plot: Plot<T>) -> Result<()> {
        require!(
            self.values.is_empty() && self.shelf.is_none(),
            "only an empty tensor can be placed; make one"
        );
        self.plot = Some(plot);
        self.version += 1;
        Ok(())
    }

    pub(crate) fn leave_if(&mut self, is_taken: impl FnOnce(&Plot<T>) -> bool) {
        self.plot.take_if(|plot| is_taken(plot));
    }

    fn all(&self) -> &[T] {
        self.plot.as_ref().map_or(&self.values, Plot::values)
    }

    /// From here on it is only read, so that networks can share it and what they derive from it.
    pub fn seal(&mut self) {
        self.shelf.get_or_insert_default();
    }

    pub fn shelf(&self) -> Option<&Shelf> {
        self.shelf.as_ref()
    }

    /// Changes whenever the values may have, which tells a layer to pack its weights again.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn slice(&self, offset: usize, len: usize) -> Result<&[T]> {
        Ok(&self.all()[self.checked(offset, len)?])
    }

    pub fn slice_mut(&mut self, offset: usize, len: usize) -> Result<&mut [T]> {
        require!(self.shelf.is_none(), "the tensor is shared, so it cannot change; make another");
        let range = self.checked(offset, len)?;
        self.version += 1;
        Ok(&mut self.plot.as_mut().map_or(&mut *self.values, Plot::values_mut)[range])
    }

    fn checked(&self, offset: usize, len: usize) -> Result<Range<usize>> {
        let held = self.all().len();
        offset.checked_add(len).filter(|&end| end <= held).map(|end| offset..end).ok_or_else(|| {
            Error::Argument(format!("{len} values from {offset} do not fit a tensor of {held}"))
        })
    }
}

/// Adds `values` to `totals` and leaves zeros behind.
pub fn drain_into<T: Real>(cpu: &Cpu, values: &mut [T], totals: &mut [f64]) {
    let share = cpu.share(values.len(), ELEMENT_WORK);
    cpu.for_each(values.chunks_mut(share).zip(totals.chunks_mut(share)), |(values, totals)| {
        with_simd!(cpu.isa, T, |_s| for (value, total) in values.iter_mut().zip(totals) {
            *total += std::mem::take(value).widen();
        });
    });
}

pub fn copy_into<T: Real>(cpu: &Cpu, source: &[T], target: &mut [T]) {
    let share = cpu.share(source.len(), ELEMENT_WORK);
    cpu.for_each(source.chunks(share).zip(target.chunks_mut(share)), |(source, target)| {
        target.copy_from_slice(source);
    });
}

pub fn add_into<T: Real>(cpu: &Cpu, values: &[T], sums: &mut [T]) {
    let share = cpu.share(values.len(), ELEMENT_WORK);
    cpu.for_each(values.chunks(share).zip(sums.chunks_mut(share)), |(values, sums)| {
        with_simd!(cpu.isa, T, |_s| for (sum, &value) in sums.iter_mut().zip(values) {
            *sum += value;
        });
    });
}

/// Transposes each of a run of `height` by `width` matrices, which turns row-major images into
/// channels-last ones and back.
pub fn transpose<T: Real>(isa: Isa, source: &[T], [height, width]: [usize; 2], target: &mut [T]) {
    let size = (height * width).max(1);
    for (source, target) in source.chunks_exact(size).zip(target.chunks_exact_mut(size)) {
        with_simd!(isa, T, |s| transpose_lines(
            s,
            (source, width),
            [height, width],
            (target, height)
        ));
    }
}

/// Transposes one matrix. Each side comes with the distance between its lines.
#[inline(always)]
pub(crate) fn transpose_lines<S: Simd>(
    s: S,
    (source, from): (&[S::Elem], usize),
    [height, width]: [usize; 2],
    (target, to): (&mut [S::Elem], usize),
) {
    // So many rows keep the lines of both sides in L1.
    const BAND: usize = 32;
    if height.min(width) < 8 {
        for row in 0..height {
            for column in 0..width {
                target[column * to + row] = source[row * from + column];
            }
        }
        return;
    }
    assert!(
        (height - 1) * from + width <= source.len() && (width - 1) * to + height <= target.len()
    );
    for rows in pieces(0..height, BAND) {
        // The last squares step back, so that all are whole.
        for column in (0..width).step_by(8).map(|column| column.min(width - 8)) {
            for row in rows.clone().step_by(8).map(|row| row.min(height - 8)) {
                let lines = from_fn(|at| source.as_ptr().wrapping_add((row + at) * from + column));
                // SAFETY: the square lies within the matrix, whose ends are checked on both sides.
                unsafe { s.transpose_eight(lines, target.as_mut_ptr().add(column * to + row), to) };
            }
        }
    }
}
